#include "fleet/answer.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "diagnose/report_json.h"
#include "fleet/node_report.h"
#include "health/health.h"
#include "history/timeline.h"
#include "host/log_time.h"
#include "snapshot/snapshot_file.h"

namespace gpunode {
namespace {

constexpr size_t kLongestSummary = 400;
constexpr size_t kMostSubjects = 16;
constexpr size_t kMostOfANode = 256;  // faults, speeds or unchecked areas
constexpr size_t kMostEventsOfANode = 200;

void add_speed(NodeSpeed speed, NodeAnswer& answer) {
  const auto same = std::ranges::find_if(answer.speeds, [&](const NodeSpeed& one) {
    return one.figure == speed.figure && one.run == speed.run && one.kind == speed.kind;
  });
  if (same != answer.speeds.end()) {
    if (speed.value < same->value) *same = std::move(speed);
  } else if (answer.speeds.size() < kMostOfANode) {
    answer.speeds.push_back(std::move(speed));
  }
}

void add_name(std::string_view name, Strings& names) {
  if (!name.empty() && names.size() < kMostOfANode) add_once(names, shorten(name, 60));
}

// Of all that was not checked, these areas are what leaves a verdict open.
std::string why_unknown(const Gaps& gaps) {
  const auto decisive = std::ranges::find_if(gaps, [](const Gap& gap) {
    return has({"driver", "gpu", "fabric", "target", "container"}, gap.area);
  });
  if (gaps.empty()) return "too little could be examined";
  return shorten((decisive == gaps.end() ? gaps.front() : *decisive).reason, kLongestSummary);
}

void take_gaps(const Gaps& gaps, NodeAnswer& answer) {
  for (const Gap& gap : gaps) add_name(gap.area, answer.unchecked);
  if (answer.health == NodeHealth::unknown) answer.reason = why_unknown(gaps);
}

// A report that has no impact was written before findings had one.
Impact impact_in(const Tree& finding) {
  if (const std::optional<Impact> impact = from_name<Impact>(finding["impact"].text())) return *impact;
  const CatalogEntry* entry = find_entry(finding["id"].text());
  return entry != nullptr ? entry->effect.impact : Impact::node;
}

// What is missing has no name of its own, and only the evidence says where it was.
std::string summary_for_fleet(const std::string& id, const std::string& summary,
                              const std::vector<Evidence>& evidence) {
  if (id != "rdma-nic-missing" || evidence.empty()) return summary;
  Strings places;
  for (const Evidence& one : evidence) places.push_back(one.source + ": " + one.observed);
  return join_some(places, 2);
}

Result<NodeAnswer> from_report(const Tree& report, const Policy& policy) {
  const std::optional<Verdict> verdict = from_name<Verdict>(report["verdict"].text());
  if (!verdict) return fail("at /verdict: expected healthy, degraded, unknown or broken");
  if (!report["findings"].is_list()) return fail("at /findings: expected a list");
  const bool is_unknown = verdict == Verdict::unknown || report["health"]["unknown_reason"].is_text();
  NodeAnswer answer{.node = report["node"].text(),
                    .health = is_unknown ? NodeHealth::unknown : NodeHealth::healthy,
                    .inventory = inventory_from_json(report["inventory"])};
  Result<std::optional<NodeNetwork>> network = node_network_from_json(report["network"]);
  if (!network) return fail(network.error());
  answer.network = std::move(*network);
  // The findings decide, unless there is none to account for the verdict.
  if (report["findings"].items().empty())
    answer.health =
        std::max(answer.health, from_name<NodeHealth>(name_of(*verdict)).value_or(NodeHealth::unknown));
  for (const Tree& finding : report["findings"].items()) {
    const std::string& id = finding["id"].text();
    const std::optional<Severity> stated = from_name<Severity>(finding["severity"].text());
    if (id.empty() || !stated) return fail("at /findings: expected an id and a severity in each");
    const Severity severity = policy.severity_of(id, *stated);
    if (severity == Severity::info) continue;
    std::vector<Evidence> evidence;
    for (const Tree& one : finding["evidence"].items())
      evidence.push_back({one["source"].text(), one["observed"].text()});
    add_node_fault({id, severity, summary_for_fleet(id, finding["summary"].text(), evidence),
                    finding["subjects"].texts(), impact_in(finding),
                    parse_log_time(finding["last_logged"].text(), 0, 0)},
                   answer);
  }
  Gaps gaps;
  for (const Tree& gap : report["unchecked"].items())
    gaps.push_back({.area = gap["area"].text(), .reason = gap["reason"].text()});
  take_gaps(gaps, answer);
  return answer;
}

Result<NodeAnswer> from_snapshot(const Tree& sections, const Policy& policy) {
  if (sections.find("system") == nullptr) return fail("at /system: the section is missing");
  Snapshot snapshot;
  if (const Result<void> merged = merge_sections(sections, snapshot); !merged) return fail(merged.error());
  // An earlier release did not look for adapters.
  const bool has_no_adapter = sections.find("network") != nullptr && snapshot.network.is_absent();
  NodeAnswer answer = answer_of(std::move(snapshot), policy);
  if (has_no_adapter && !answer.network) answer.network.emplace();
  return answer;
}

Strings field_of_each(const Tree& list, std::string_view key) {
  Strings values;
  for (const Tree& item : list.items()) values.push_back(item[key].text());
  return values;
}

void take_check_result(const Tree& result, const std::string& run, NodeAnswer& answer) {
  const std::string& status = result["status"].text();
  add_name(result["test"].text(), status == "skipped" ? answer.skipped_tests : answer.tested);
  Strings gpus;
  for (const Tree& gpu : result["gpus"].items())
    gpus.push_back(std::to_string(gpu["index"].integer().value_or(0)));
  const std::string named = gpus.empty() ? "" : shorten("GPU " + join(gpus), kLongestSummary);
  Strings addresses = field_of_each(result["gpus"], "address");
  addresses.resize(std::min(addresses.size(), kMostSubjects));
  if (status == "failed") {
    add_node_fault({.id = "check-" + result["test"].text(),
                    .summary = (gpus.empty() ? "" : named + ": ") + result["reason"].text(),
                    .subjects = addresses},
                   answer);
  } else if (status != "passed") {
    return;
  }
  for (const Tree& figure : result["figures"].items()) {
    const std::optional<double> value = figure["value"].number();
    // These only repeat nccl_busbw.
    const bool is_derived =
        figure["name"].text().starts_with("busbw_at_") || figure["name"].text() == "nccl_algbw";
    if (value && *value >= 0 && figure["unit"].text().ends_with("/s") && !is_derived)
      add_speed({figure["name"].text(), figure["unit"].text(), run, result["kind"].text(), *value, named,
                 addresses},
                answer);
  }
}

Result<NodeAnswer> from_check(const Tree& check) {
  const std::string& status = check["status"].text();
  if (!has({"passed", "failed", "skipped", "unknown"}, status))
    return fail("at /status: expected passed, failed, skipped or unknown");
  NodeAnswer answer{
      .node = check["node"].text(),
      .health = NodeHealth::skipped,
      .reason = shorten(check["reason"].text(), kLongestSummary),
      .inventory = {.gpu_model = replace_all(replace_all(check["gpu_model"].text(), ", ", ","), ",", " + "),
                    .driver = check["driver_version"].text()}};
  // With --if-busy fail the status is failed, though nothing was tested.
  if (status == "skipped" || check["busy"].boolean() == true) {
    answer.skipped_tests = {"all"};
    return answer;
  }
  answer.health = status == "unknown" ? NodeHealth::unknown : NodeHealth::healthy;
  const std::string run =
      fmt::format("{}, {}", count_of(check["gpus"].items().size(), "GPU"), check["level"].text());
  for (const Tree& result : check["results"].items()) take_check_result(result, run, answer);
  if (status == "failed" && answer.faults.empty())
    add_node_fault({.id = "check", .summary = answer.reason}, answer);
  if (answer.health != NodeHealth::unknown) answer.reason.clear();
  return answer;
}

// `gpunode slurm` wraps a report and, if it ran tests, their result.
Result<NodeAnswer> from_slurm_hook(const Tree& hook, const Policy& policy) {
  NodeAnswer answer{.node = hook["node"].text(),
                    .health = hook["status"].text() == "unknown" ? NodeHealth::unknown : NodeHealth::skipped,
                    .reason = shorten(hook["message"].text(), kLongestSummary)};
  for (const std::string_view key : {"report", "check"}) {
    if (hook[key].is_null()) continue;
    Result<NodeAnswer> part = key == "report" ? from_report(hook[key], policy) : from_check(hook[key]);
    if (!part) return fail(fmt::format("in its {}, {}", key, part.error().message));
    merge_answer(std::move(*part), answer);
  }
  // It was asked to test the GPUs, and has only looked at them.
  if (hook["status"].text() == "skipped" && answer.health == NodeHealth::healthy) {
    answer.health = NodeHealth::skipped;
    answer.reason = shorten(hook["message"].text(), kLongestSummary);
  }
  return answer;
}

Result<NodeAnswer> from_history(const Tree& document) {
  Result<History> history = history_from_json(document);
  if (!history) return fail(history.error());
  NodeAnswer answer{.node = history->node,
                    .health = history->is_conclusive ? NodeHealth::unexamined : NodeHealth::unknown,
                    .events = std::move(history->events),
                    .cards = std::move(history->cards)};
  take_gaps(history->unchecked, answer);
  // Hooks pass a test for every job.
  std::erase_if(answer.events, [](const HistoryEvent& one) { return one.id == kTestPassed; });
  if (thin_out(answer.events, kMostEventsOfANode) > 0) add_name("oldest-events", answer.unchecked);
  answer.events.shrink_to_fit();
  if (answer.cards.size() > kMostOfANode)
    return fail(fmt::format("at /gpus: more than {} entries", kMostOfANode));
  return answer;
}

// Two histories of one node may cover different times.
void merge_histories(NodeAnswer& later, NodeAnswer& into) {
  join_events(later.events, into.events);
  if (thin_out(into.events, kMostEventsOfANode) > 0) add_name("oldest-events", into.unchecked);
  for (CardHistory& card : later.cards) {
    const auto known = std::ranges::find_if(
        into.cards, [&](const CardHistory& one) { return one.uuid == card.uuid && one.gpu == card.gpu; });
    if (known == into.cards.end()) {
      if (into.cards.size() < kMostOfANode) into.cards.push_back(std::move(card));
    } else if (card.failures > known->failures) {
      *known = std::move(card);
    }
  }
}

}  // namespace

void add_node_fault(NodeFault fault, NodeAnswer& answer) {
  if (makes_node_unfit(fault.severity, fault.impact)) answer.health = NodeHealth::broken;
  if (fault.impact != Impact::workload) answer.health = std::max(answer.health, NodeHealth::degraded);
  fault.summary = shorten(fault.summary, kLongestSummary);
  fault.subjects.resize(std::min(fault.subjects.size(), kMostSubjects));
  if (answer.faults.size() < kMostOfANode && std::ranges::count(answer.faults, fault) == 0)
    answer.faults.push_back(std::move(fault));
}

Strings NodeAnswer::left_out() const {
  Strings areas = unchecked;
  for (const std::string& test : skipped_tests) {
    if (test == "all" ? tested.empty() : !has(tested, test))
      add_once(areas, test == "all" ? "tests" : test + "-test");
  }
  return areas;
}

NodeAnswer answer_of(Snapshot snapshot, const Policy& policy) {
  for (const auto& [id, treatment] : policy.findings) snapshot.policy.findings[id] = treatment;
  const Report report = diagnose(snapshot);
  const bool is_unknown =
      report.verdict == Verdict::unknown || !assess(snapshot, report).unknown_reason.empty();
  NodeAnswer answer{.node = report.node,
                    .health = is_unknown ? NodeHealth::unknown : NodeHealth::healthy,
                    .inventory = inventory_of(snapshot)};
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::info)
      add_node_fault(
          {finding.id, finding.severity, summary_for_fleet(finding.id, finding.summary, finding.evidence),
           finding.subjects, finding.effect.impact, last_logged(finding, snapshot)},
          answer);
  }
  take_gaps(report.unchecked, answer);
  if (snapshot.network.known() || !report.network.cliques.empty())
    answer.network = node_network_from_json(report_to_json(report)["network"]).value_or(std::nullopt);
  return answer;
}

Result<NodeAnswer> read_answer(const Tree& document, const Policy& policy) {
  const std::string& schema = document["schema"].text();
  if (schema == kReportSchema) return from_report(document, policy);
  if (schema == kSnapshotSchema) return from_snapshot(document, policy);
  if (schema == "gpunode.check/1") return from_check(document);
  if (schema == "gpunode.slurm/1") return from_slurm_hook(document, policy);
  if (schema == kHistorySchema) return from_history(document);
  if (schema.empty()) return fail("not gpunode's: it has no \"schema\"");
  return fail(
      fmt::format("its schema is \"{}\", and this gpunode reads version 1 of reports, snapshots, histories "
                  "and check results",
                  shorten(schema, 60)));
}

void merge_answer(NodeAnswer later, NodeAnswer& into) {
  if (later.health > into.health) {
    into.health = later.health;
    into.reason = std::move(later.reason);
  }
  for (NodeFault& fault : later.faults) add_node_fault(std::move(fault), into);
  for (NodeSpeed& speed : later.speeds) add_speed(std::move(speed), into);
  for (const std::string& area : later.unchecked) add_name(area, into.unchecked);
  for (const std::string& test : later.tested) add_name(test, into.tested);
  for (const std::string& test : later.skipped_tests) add_name(test, into.skipped_tests);
  merge_histories(later, into);
  if (later.network) into.network = std::move(later.network);
  NodeInventory& known = into.inventory;
  const bool both_tell = known.gpu_count && later.inventory.gpu_count && !known.gpu_model.empty() &&
                         !later.inventory.gpu_model.empty();
  if (both_tell && known.gpu_model != later.inventory.gpu_model) {
    add_node_fault({.id = "name-shared",
                    .severity = Severity::warning,
                    .summary = fmt::format("answers under one name come from different hardware: {} and {}",
                                           known.gpu_model, later.inventory.gpu_model)},
                   into);
  }
  // A check result has no count, and names only the GPUs that it tested.
  if (!later.inventory.gpu_model.empty() && (later.inventory.gpu_count || known.gpu_model.empty()))
    known.gpu_model = later.inventory.gpu_model;
  if (later.inventory.gpu_count) known.gpu_count = later.inventory.gpu_count;
  if (!later.inventory.driver.empty()) known.driver = later.inventory.driver;
  if (!later.inventory.kernel.empty()) known.kernel = later.inventory.kernel;
  if (!later.inventory.vbios.empty()) known.vbios = later.inventory.vbios;
}

}  // namespace gpunode
