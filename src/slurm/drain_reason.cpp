#include "slurm/drain_reason.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/report.h"

namespace gpunode {
namespace {

constexpr std::string_view kReasonPrefix = "gpunode[";
constexpr std::string_view kBootPrefix = " (boot ";
constexpr std::string_view kAfterReboot = " (reboot ordered)";
constexpr size_t kLongestReasonText = 240;

// FNV-1a, folded. It shows an edit, such as an administrator's "keep drained"; it is no secret.
std::string sealed(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return fmt::format("{} #{:04x}", text, (hash >> 16U) ^ (hash & 0xffffU));
}

// The reason passes through scontrol's quoting, sinfo's columns and the accounting database.
std::string plain_ascii(std::string_view text) {
  std::string plain;
  for (const char c : text.substr(0, kLongestReasonText)) {
    const bool fits = c > ' ' && c <= '~' && !contains("\"\\|{}", {&c, 1});
    if (fits || !plain.ends_with(' ')) plain += fits ? c : ' ';
  }
  return std::string(trim(plain));
}

// slurmctld adds these to whatever reason a node has, in any order.
std::string_view without_slurms_remarks(std::string_view text) {
  const size_t at = text.rfind(" : ");
  const bool is_remark =
      at != std::string_view::npos &&
      has({"Not responding", "reboot issued", "reboot complete", "reboot timed out"}, text.substr(at + 3));
  return is_remark ? text.substr(0, at) : text;
}

std::string stage_text(const DrainProgress& progress) {
  if (progress.stage == DrainStage::none) return {};
  const bool is_after = progress.has_rebooted && progress.stage != DrainStage::rebooting;
  return fmt::format(" {}{}", progress.stage, is_after ? kAfterReboot : "");
}

// Takes the note off the end of `said`.
std::optional<DrainProgress> parse_progress(std::string_view stage, std::string_view& said) {
  if (stage.empty()) return DrainProgress();
  const auto names = names_of(DrainStage());
  const auto* const name = std::ranges::find(names, trim(cut(stage, kAfterReboot).first));
  if (name == names.end()) return std::nullopt;
  const auto [text, note] = cut(said, " {");
  said = text;
  DrainProgress progress{.stage = static_cast<DrainStage>(name - names.begin()),
                         .note = std::string(trim(note, "}"))};
  progress.has_rebooted = progress.stage == DrainStage::rebooting || stage.ends_with(kAfterReboot);
  return progress;
}

}  // namespace

std::string to_text(const DrainReason& reason) {
  const std::string cause = reason.tests.empty()
                                ? reason.finding
                                : fmt::format("check {} {}{}", join(reason.tests, ","), name_of(reason.level),
                                              reason.floors.empty() ? "" : " " + join(reason.floors, ","));
  const std::string boot =
      reason.boot.empty() ? "" : fmt::format("{}{})", kBootPrefix, plain_ascii(reason.boot));
  const std::string note = plain_ascii(reason.progress.note);
  return sealed(fmt::format("{}{}]{}: {}{}{}", kReasonPrefix, cause, stage_text(reason.progress),
                            plain_ascii(reason.text), boot, note.empty() ? "" : " {" + note + "}"));
}

std::optional<DrainReason> parse_drain_reason(std::string_view text) {
  while (without_slurms_remarks(text) != text) text = without_slurms_remarks(text);
  const std::string_view body = text.substr(0, text.rfind(" #"));
  if (!body.starts_with(kReasonPrefix) || sealed(body) != text) return std::nullopt;
  auto [head, said] = cut(body.substr(kReasonPrefix.size()), ": ");
  const auto [cause, stage] = cut(head, "]");
  const std::optional<DrainProgress> progress = parse_progress(stage, said);
  if (!progress) return std::nullopt;
  const Views parts = words(cause);
  if (parts.size() == 1) {
    const auto [summary, boot] = cut(said, kBootPrefix);
    return DrainReason{.finding = std::string(cause),
                       .text = std::string(summary),
                       .boot = std::string(trim(boot, ")")),
                       .progress = *progress};
  }
  const std::optional<CheckLevel> level = parts.size() > 2 ? check_level_named(parts[2]) : std::nullopt;
  if (!level) return std::nullopt;
  return DrainReason{.tests = owned(words(parts[1], ",")),
                     .level = *level,
                     .floors = owned(words(parts.size() > 3 ? parts[3] : "", ",")),
                     .text = std::string(said),
                     .progress = *progress};
}

std::optional<DrainReason> own_drain(const SlurmNode& node) {
  std::optional<DrainReason> reason = parse_drain_reason(node.reason);
  // A completed reboot clears the drain.
  const bool is_held =
      reason && (has(node.states, "DRAIN") || (has(node.states, "DOWN") && reason->progress.has_rebooted));
  return is_held ? reason : std::nullopt;
}

ClearsBy DrainReason::clears_by() const {
  const CatalogEntry* entry = find_entry(finding);
  return entry != nullptr ? entry->effect.clears_by : ClearsBy::scan;
}

std::optional<DrainReason> revise_reason(const DrainReason& held, DrainReason fresh) {
  if (fresh.tests.empty()) {
    const bool asks_less =
        !held.tests.empty() || (held.clears_by() == ClearsBy::test && fresh.clears_by() != ClearsBy::test);
    // An unfinished repair only stands for the fault that it has hidden.
    const bool is_same = fresh.finding == held.finding || fresh.finding == kRepairUnfinished;
    return asks_less || is_same ? std::nullopt : std::optional(fresh);
  }
  Strings tests = held.tests;
  for (const std::string& test : fresh.tests) add_once(tests, test);
  fresh.tests = tests;
  fresh.level = std::max(fresh.level, held.level);
  Strings floors = held.floors;
  for (const std::string& floor : fresh.floors) add_once(floors, floor);
  fresh.floors = floors;
  if (fresh.tests == held.tests && fresh.level == held.level && fresh.floors == held.floors)
    return std::nullopt;
  return fresh;
}

}  // namespace gpunode
