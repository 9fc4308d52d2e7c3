#include <algorithm>
#include <array>
#include <cmath>

#include "checks/check.h"
#include "diagnose/report_json.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, 3> kLevelNames = {"quick", "standard", "long"};
constexpr std::array<std::string_view, 4> kIfBusyNames = {"skip", "fail", "wait", "share"};

template <class Enum, size_t Size>
std::optional<Enum> enum_named(const std::array<std::string_view, Size>& names, std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  return found != names.end() ? std::optional(static_cast<Enum>(found - names.begin())) : std::nullopt;
}

// More digits than a measurement has would only be noise.
Tree rounded(double value) {
  if (value == std::floor(value) && std::abs(value) < 1e15) return static_cast<int64_t>(value);
  const double scale = std::pow(10.0, std::max(4 - std::floor(std::log10(std::abs(value))), 0.0));
  return std::round(value * scale) / scale;
}

Tree checked_gpus_to_json(const std::vector<CheckedGpu>& gpus) {
  Tree list = Tree::List();
  for (const CheckedGpu& gpu : gpus) {
    list.push(Tree::object({{"index", gpu.index},
                            {"uuid", Tree::text_or_null(gpu.uuid)},
                            {"address", Tree::text_or_null(gpu.address)},
                            {"model", Tree::text_or_null(gpu.model)}}));
  }
  return list;
}

void add_chain(const ChainOutcome& chain, Tree& result) {
  Tree causes = Tree::List();
  for (const ChainCause& cause : chain.causes) {
    causes.push(Tree::object({{"id", cause.id},
                              {"summary", cause.summary},
                              {"confirmed", cause.is_confirmed},
                              {"fix", steps_to_json(cause.fix)}}));
  }
  result.append("request", Tree::text_or_null(chain.request));
  result.append("link", chain.broken_link ? Tree(name_of(*chain.broken_link)) : Tree());
  result.append("error", Tree::text_or_null(chain.error));
  result.append("causes", causes);
}

Tree timeline_to_json(const Timeline& timeline) {
  Tree points = Tree::List();
  for (const Timeline::Point& point : timeline.points()) {
    Tree& object = points.push(Tree::object({{"seconds", rounded(point.seconds)},
                                             {"pulsed", point.is_pulsed},
                                             {"clock_reasons", point.clock_reasons}}));
    for (const Quantity quantity : kQuantities) {
      const Timeline::Range& range = point.of(quantity);
      object.append(std::string(name_of(quantity)),
                    range.count == 0
                        ? Tree()
                        : Tree::List{rounded(range.low), rounded(range.mean()), rounded(range.high)});
    }
  }
  return points;
}

Tree counts_to_json(const std::optional<ErrorCounts>& counts) {
  Tree object;
  for (const ErrorCounter& counter : kErrorCounters) {
    if (counts) object.append(std::string(counter.name), count_in(counts, counter.name));
  }
  return object;
}

Tree card_record_to_json(const CardRecord& record, bool is_full) {
  Tree logged = Tree::List();
  for (const LoggedFault& fault : record.logged)
    logged.push(Tree::object({{"xid", fault.xid != 0 ? Tree(fault.xid) : Tree()}, {"text", fault.text}}));
  Tree history = Tree::List();
  for (const PastEvent& event : record.history)
    history.push(Tree::object({{"time", event.time}, {"id", event.id}, {"text", event.text}}));
  const BoardIdentity& board = record.board;
  return Tree::object({{"index", record.index},
                       {"uuid", Tree::text_or_null(record.uuid)},
                       {"serial", Tree::text_or_null(board.serial)},
                       {"part_number", Tree::text_or_null(board.part_number)},
                       {"vbios", Tree::text_or_null(board.vbios)},
                       {"inforom", Tree::text_or_null(board.inforom)},
                       {"gsp_firmware", Tree::text_or_null(board.gsp_firmware)},
                       {"before", counts_to_json(record.before)},
                       {"after", counts_to_json(record.after)},
                       {"logged", is_full ? logged : Tree()},
                       {"history", is_full ? history : Tree()},
                       {"history_gap", Tree::text_or_null(record.history_gap)}});
}

Tree result_to_json(const CheckResult& result, bool is_full) {
  Tree figures = Tree::List();
  for (const Figure& figure : result.figures)
    figures.push(
        Tree::object({{"name", figure.name}, {"value", rounded(figure.value)}, {"unit", figure.unit}}));
  Tree object = Tree::object({{"test", result.test},
                              {"part", Tree::text_or_null(result.part)},
                              {"gpus", checked_gpus_to_json(result.gpus)},
                              {"status", name_of(result.status)},
                              {"reason", Tree::text_or_null(result.reason)},
                              {"kind", Tree::text_or_null(result.kind)},
                              {"figures", figures}});
  if (result.test == kContainerTest) add_chain(result.chain, object);
  if (is_full && result.timeline.samples() > 0) object.append("timeline", timeline_to_json(result.timeline));
  return object;
}

}  // namespace

Strings check_test_names() { return {"cuda", "memory", "bandwidth", "compute", "nccl"}; }

std::string_view name_of(CheckLevel level) { return kLevelNames.at(static_cast<size_t>(level)); }

std::optional<CheckLevel> check_level_named(std::string_view name) {
  return enum_named<CheckLevel>(kLevelNames, name);
}

std::optional<IfBusy> if_busy_named(std::string_view name) { return enum_named<IfBusy>(kIfBusyNames, name); }

Tree check_to_json(const CheckReport& report) {
  Strings models;
  for (const CheckedGpu& gpu : report.gpus) add_once(models, gpu.model);
  std::ranges::sort(models);
  const bool is_full = report.records_read == Records::before_and_after;
  Tree records = Tree::List();
  for (const CardRecord& record : report.records) records.push(card_record_to_json(record, is_full));
  Tree results = Tree::List();
  for (const CheckResult& result : report.results) results.push(result_to_json(result, is_full));
  return Tree::object({{"schema", "gpunode.check/1"},
                       {"status", name_of(report.status)},
                       {"reason", report.reason},
                       {"busy", report.busy},
                       {"node", Tree::text_or_null(report.node)},
                       {"driver_version", Tree::text_or_null(report.driver_version)},
                       {"gpu_model", Tree::text_or_null(join(models))},
                       {"level", name_of(report.level)},
                       {"started", report.started},
                       {"seconds", rounded(report.seconds)},
                       {"gpus", checked_gpus_to_json(report.gpus)},
                       {"results", results},
                       {"shared", report.shared},
                       {"burn_in_seconds", report.burn_in_seconds},
                       {"notes", report.notes},
                       {"records", records}});
}

int exit_code_of(CheckStatus status) {
  if (status == CheckStatus::failed) return 1;
  return status == CheckStatus::unknown ? 3 : 0;
}

}  // namespace gpunode
