#include "cli/check_output.h"

#include <array>

#include "base/format.h"
#include "checks/steps.h"
#include "checks/wording.h"
#include "knowledge/fix_route.h"
#include "metrics/exposition.h"

namespace gpunode {
namespace {

constexpr std::array kCheckStatuses = {CheckStatus::passed, CheckStatus::failed, CheckStatus::skipped,
                                       CheckStatus::unknown};

std::string paint_status(const Terminal& terminal, CheckStatus status) {
  constexpr std::array kTones = {Tone::green, Tone::red, Tone::dim, Tone::yellow};
  return terminal.paint(kTones.at(static_cast<size_t>(status)), name_of(status));
}

Labels labels_of_result(const CheckResult& result) {
  Labels labels = {{"test", result.test}, {"part", result.part}};
  if (result.test == "nccl" || result.test == kContainerTest || result.gpus.empty()) return labels;
  labels.add("gpu", std::to_string(result.gpus.front().index)).add("UUID", result.gpus.front().uuid);
  if (result.gpus.size() == 2) labels.add("peer", std::to_string(result.gpus.back().index));
  return labels;
}

constexpr size_t kChainIndent = 9;

std::string chain_row(const Terminal& terminal, std::string_view label, std::string_view text) {
  if (text.empty()) return "";
  return terminal.paint(Tone::dim, pad(fmt::format("  {}", label), kChainIndent)) +
         terminal.wrap(text, kChainIndent) + "\n";
}

std::string render_chain_causes(const Terminal& terminal, const std::vector<ChainCause>& causes) {
  if (causes.empty()) return "";
  const ChainCause& first = causes.front();
  std::string out = chain_row(terminal, first.is_confirmed ? "cause" : "likely",
                              fmt::format("[{}] {}", first.id, first.summary));
  for (const FixStep& step : first.fix) {
    out += chain_row(terminal, &step == first.fix.data() ? "fix" : "", step.text);
    // A command is never wrapped, so that it can be pasted.
    if (!step.command.empty())
      out += std::string(kChainIndent + 2, ' ') +
             terminal.paint(Tone::cyan, printable(command_for_reader(step))) + "\n";
  }
  Strings others;
  for (size_t at = 1; at < causes.size() && !first.is_confirmed; ++at) others.push_back(causes[at].id);
  return out + chain_row(terminal, "or", join(others));
}

std::string render_chain(const Terminal& terminal, const CheckResult& result) {
  const ChainOutcome& chain = result.chain;
  std::string out =
      fmt::format("{}  {}\n", pad(paint_status(terminal, result.status), kChainIndent - 2),
                  terminal.paint(Tone::bold, printable(chain.request.empty() ? result.part : chain.request)));
  // It made no request. Its reason may hold commands, which are never wrapped.
  if (chain.request.empty()) return out + std::string(kChainIndent, ' ') + printable(result.reason) + "\n\n";
  if (result.status == CheckStatus::passed)
    out += chain_row(terminal, "seen", printable(name_gpus(result)) + "; NVML and CUDA start");
  out +=
      chain_row(terminal, chain.broken_link ? "link" : "note",
                chain.broken_link ? fmt::format("{}: {}", *chain.broken_link, result.reason) : result.reason);
  return out + chain_row(terminal, "error", chain.error) + render_chain_causes(terminal, chain.causes) + "\n";
}

std::string render_records(const CheckReport& report) {
  std::vector<Strings> rows = {{"GPU", "SERIAL", "REMAPPED ROWS", "LIFETIME UNCORRECTED"}};
  for (const CardRecord& record : report.records) {
    Strings& row = rows.emplace_back(Strings{
        std::to_string(record.index), record.board.serial.empty() ? "-" : printable(record.board.serial)});
    for (const std::string_view name : {"remapped_rows", "lifetime_uncorrected"}) {
      const std::optional<uint64_t> count = count_in(record.after ? record.after : record.before, name);
      row.push_back(count ? std::to_string(*count) : "-");
    }
  }
  return rows.size() > 1 ? format_table(rows) + "\n" : "";
}

}  // namespace

std::string render_check(const Terminal& terminal, const CheckReport& report) {
  Strings heading = count_models(report);
  heading.insert(heading.begin(), report.node);
  if (!report.driver_version.empty()) heading.push_back("driver " + report.driver_version);
  if (report.results.empty() || report.results.front().test != kContainerTest)
    heading.push_back(fmt::format("level {}", name_of(report.level)));
  heading.push_back(fmt::format("{:.1f} s", report.seconds));
  std::string out = terminal.paint(Tone::bold, printable(join(heading, " · "))) + "\n\n";

  std::vector<Strings> rows = {{"TEST", "ON", "STATUS", "DETAILS"}};
  for (const CheckResult& result : report.results) {
    if (result.test == kContainerTest) {
      out += render_chain(terminal, result);
      continue;
    }
    rows.push_back({name_test(result), printable(name_place(result)), paint_status(terminal, result.status),
                    printable(describe_result(result))});
  }
  if (rows.size() > 1) out += format_table(rows) + "\n";
  out += render_records(report);
  for (const std::string& note : report.notes)
    out += terminal.paint(Tone::yellow, "note") + ": " +
           terminal.wrap(note, std::string_view("note: ").size()) + "\n";
  return out + paint_status(terminal, report.status) + ": " +
         terminal.wrap(report.reason, name_of(report.status).size() + 2) + "\n";
}

std::string check_to_prometheus(const CheckReport& report) {
  std::string out;
  Family status(out, "gpunode_check_status", "gauge",
                "1 for the status of the last check, and 0 for the others.");
  for (const CheckStatus one : kCheckStatuses)
    status.add({{"status", name_of(one)}}, one == report.status ? 1 : 0);
  const Labels level = {{"level", name_of(report.level)}};
  Family(out, "gpunode_check_timestamp_seconds", "gauge", "When the last check began.")
      .add(level, report.started);
  Family(out, "gpunode_check_duration_seconds", "gauge", "How long it took.")
      .add(level, fmt::format("{:.3f}", report.seconds));
  Family results(out, "gpunode_check_result", "gauge", "1 for each result, with its status.");
  for (const CheckResult& result : report.results)
    results.add(labels_of_result(result).add("status", name_of(result.status)), 1);
  Family figures(out, "gpunode_check_figure", "gauge", "What a test measured, in the unit of its label.");
  for (const CheckResult& result : report.results) {
    for (const Figure& figure : result.figures) {
      figures.add(labels_of_result(result).add("figure", figure.name).add("unit", figure.unit),
                  fmt::format("{}", figure.value));
    }
  }
  return out;
}

}  // namespace gpunode
