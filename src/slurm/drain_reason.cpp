#include "slurm/drain_reason.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::string_view kReasonPrefix = "gpunode[";
constexpr std::string_view kBootPrefix = " (boot ";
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
    const bool fits = c > ' ' && c <= '~' && !contains("\"\\|", {&c, 1});
    if (fits || !plain.ends_with(' ')) plain += fits ? c : ' ';
  }
  return std::string(trim(plain));
}

}  // namespace

std::string to_text(const DrainReason& reason) {
  const std::string cause = reason.tests.empty()
                                ? reason.finding
                                : fmt::format("check {} {}{}", join(reason.tests, ","), name_of(reason.level),
                                              reason.floors.empty() ? "" : " " + join(reason.floors, ","));
  const std::string boot =
      reason.boot.empty() ? "" : fmt::format("{}{})", kBootPrefix, plain_ascii(reason.boot));
  return sealed(fmt::format("{}{}]: {}{}", kReasonPrefix, cause, plain_ascii(reason.text), boot));
}

std::optional<DrainReason> parse_drain_reason(std::string_view text) {
  // slurmctld adds these to whatever reason a node has.
  for (const std::string_view added : {" : Not responding", " : reboot issued"}) {
    if (text.ends_with(added)) text.remove_suffix(added.size());
  }
  const std::string_view body = text.substr(0, text.rfind(" #"));
  if (!body.starts_with(kReasonPrefix) || sealed(body) != text) return std::nullopt;
  const auto [cause, said] = cut(body.substr(kReasonPrefix.size()), "]: ");
  const Views parts = words(cause);
  if (parts.size() == 1) {
    const auto [summary, boot] = cut(said, kBootPrefix);
    return DrainReason{
        .finding = std::string(cause), .text = std::string(summary), .boot = std::string(trim(boot, ")"))};
  }
  const std::optional<CheckLevel> level = parts.size() > 2 ? check_level_named(parts[2]) : std::nullopt;
  if (!level) return std::nullopt;
  return DrainReason{.tests = owned(words(parts[1], ",")),
                     .level = *level,
                     .floors = owned(words(parts.size() > 3 ? parts[3] : "", ",")),
                     .text = std::string(said)};
}

ClearsBy DrainReason::clears_by() const {
  const CatalogEntry* entry = find_entry(finding);
  return entry != nullptr ? entry->effect.clears_by : ClearsBy::scan;
}

std::optional<DrainReason> revise_reason(const DrainReason& held, DrainReason fresh) {
  if (fresh.tests.empty()) {
    const bool asks_less =
        !held.tests.empty() || (held.clears_by() == ClearsBy::test && fresh.clears_by() != ClearsBy::test);
    return asks_less || fresh.finding == held.finding ? std::nullopt : std::optional(fresh);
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
