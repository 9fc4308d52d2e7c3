#include "burn_in/page.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/build_version.h"
#include "base/format.h"
#include "burn_in/html.h"
#include "burn_in/plot.h"
#include "checks/steps.h"
#include "checks/wording.h"
#include "knowledge/table.h"

// Each function returns HTML. Cells and a list's items are HTML already; all other text is escaped here.
namespace gpunode {
namespace {

using Results = std::vector<const CheckResult*>;

constexpr std::string_view kNoValue = R"(<span class="faint">–</span>)";

std::string text_or_dash(std::string_view text) {
  return text.empty() ? std::string(kNoValue) : html_text(text);
}
std::string number_or_dash(std::optional<uint64_t> count) {
  return count ? std::to_string(*count) : std::string(kNoValue);
}
std::string status_badge(CheckStatus status) { return fmt::format(R"(<b class="{0}">{0}</b>)", status); }

std::string wrap_each(std::string_view tag, const Strings& items) {
  std::string out;
  for (const std::string& item : items) out += fmt::format("<{0}>{1}</{0}>", tag, item);
  return out;
}

std::string html_table(const Strings& heads, const std::vector<Strings>& rows, std::string_view style = "") {
  if (rows.empty()) return {};
  std::string body;
  for (const Strings& row : rows) body += fmt::format("<tr>{}</tr>\n", wrap_each("td", row));
  return fmt::format(R"(<div class="scroll"><table class="{}"><thead><tr>{}</tr></thead>{}</table></div>)",
                     style, wrap_each("th", heads), body);
}

std::string definition_list(std::initializer_list<std::pair<std::string_view, std::string>> facts) {
  std::string out;
  for (const auto& [name, text] : facts)
    out += fmt::format("<dt>{}</dt><dd>{}</dd>", name, text_or_dash(text));
  return fmt::format("<dl>{}</dl>", out);
}

Results results_on(const CheckReport& report, unsigned index) {
  Results own;
  for (const CheckResult& result : report.results) {
    if (std::ranges::count(result.gpus, index, &CheckedGpu::index) > 0) own.push_back(&result);
  }
  return own;
}

CheckStatus worst_status(const Results& results) {
  for (const CheckStatus status : {CheckStatus::failed, CheckStatus::unknown, CheckStatus::passed}) {
    if (std::ranges::count(results, status, &CheckResult::status) > 0) return status;
  }
  return CheckStatus::skipped;
}

// The burn-in, or else `compute`.
Results loads_among(const CheckReport& report, Results results) {
  std::erase_if(results, [&](const CheckResult* result) {
    return result->timeline.samples() == 0 ||
           (result->test == kBurnInTest) != report.burn_in_seconds.has_value();
  });
  return results;
}

std::string verdict_part(const CheckReport& report) {
  constexpr std::array<std::string_view, 4> kVerdicts = {"Passed", "Failed", "Not tested", "No verdict"};
  Strings notes;
  for (const std::string& note : report.notes) notes.push_back(html_text(note));
  return fmt::format(R"(<header class="{}"><h1>{}: {}</h1><p>{}</p>{}</header>)", report.status,
                     kVerdicts.at(static_cast<size_t>(report.status)), html_text(report.node),
                     html_text(report.reason),
                     notes.empty() ? "" : fmt::format("<ul>{}</ul>", wrap_each("li", notes)));
}

std::string run_part(const CheckReport& report) {
  const auto time = [](double seconds) { return format_duration(std::llround(seconds)); };
  return fmt::format(R"(<div class="two">{}{}</div>)",
                     definition_list({{"Node", report.node},
                                      {"GPUs", join(count_models(report))},
                                      {"Driver", report.driver_version},
                                      {"gpunode", std::string(build_version())}}),
                     definition_list({{"Started", format_time(report.started)},
                                      {"Took", time(report.seconds)},
                                      {"Level", std::string(name_of(report.level))},
                                      {"Burn-in", report.burn_in_seconds ? time(*report.burn_in_seconds) +
                                                                               ", steady and then pulsed"
                                                                         : "none"}}));
}

std::string figure_cell(const Results& loads, std::string_view name) {
  const Figure* figure = loads.empty() ? nullptr : find_figure(loads.front()->figures, name);
  return figure != nullptr
             ? fmt::format("{} {}", format_figure(figure->value), figure->unit == "C" ? "°C" : figure->unit)
             : std::string(kNoValue);
}

std::string overview_part(const CheckReport& report) {
  std::vector<Strings> rows;
  for (const CardRecord& record : report.records) {
    const Results own = results_on(report, record.index);
    const Results loads = loads_among(report, own);
    const std::optional<ErrorCounts>& counts = record.after ? record.after : record.before;
    rows.push_back({fmt::format(R"(<a href="#gpu{0}">GPU {0}</a>)", record.index),
                    status_badge(worst_status(own)), text_or_dash(record.board.serial),
                    figure_cell(loads, report.burn_in_seconds ? "burn_in_rate" : "compute_rate"),
                    figure_cell(loads, "highest_temperature"), figure_cell(loads, "highest_power"),
                    figure_cell(loads, "power_limit_reached"),
                    number_or_dash(count_in(counts, "remapped_rows")),
                    number_or_dash(count_in(counts, "lifetime_uncorrected"))});
  }
  if (rows.empty()) return {};
  return "<h2>GPUs</h2>" + html_table({"GPU", "Result", "Serial", "Speed", "Hottest", "Peak power",
                                       "Steady power, of limit", "Remapped rows", "Lifetime uncorrected"},
                                      rows, "numbers");
}

std::string plots_part(const CheckReport& report) {
  Results all;
  for (const CheckResult& result : report.results) all.push_back(&result);
  const Results loads = loads_among(report, all);
  if (loads.size() < 2) return {};  // a lone GPU's own plots say it all
  std::string plots;
  for (const Quantity quantity : kQuantities) plots += plot_timelines(loads, quantity, 540);
  return fmt::format(R"(<h2>Under steady load</h2>{}<div class="two">{}</div>)", plot_legend(loads), plots);
}

std::string results_table(const Results& results) {
  std::vector<Strings> rows;
  for (const CheckResult* result : results) {
    rows.push_back({html_text(name_test(*result)), html_text(name_place(*result)),
                    status_badge(result->status), html_text(describe_result(*result))});
  }
  return html_table({"Test", "On", "Result", "Details"}, rows);
}

std::string problems_part(const CheckReport& report) {
  Results problems;
  for (const CheckStatus status : {CheckStatus::failed, CheckStatus::unknown}) {
    for (const CheckResult& result : report.results) {
      if (result.status == status) problems.push_back(&result);
    }
  }
  return problems.empty() ? "" : "<h2>What did not pass</h2>" + results_table(problems);
}

std::string counters_table(const CardRecord& record) {
  std::vector<Strings> rows;
  for (const ErrorCounter& counter : kErrorCounters) {
    const uint64_t rise = rise_of(record, counter.name);
    rows.push_back({std::string(counter.label), number_or_dash(count_in(record.before, counter.name)),
                    number_or_dash(count_in(record.after, counter.name)),
                    rise > 0 ? fmt::format(R"(<b class="{}">+{}</b>)",
                                           counter.most_per_minute == 0.0 ? "failed" : "unknown", rise)
                             : ""});
  }
  return html_table({"Error counter", "Before", "After", "New"}, rows, "numbers");
}

std::string events_part(const CardRecord& record) {
  std::string out;
  Strings lines;
  for (const LoggedFault& fault : record.logged) lines.push_back(html_text(fault.text));
  if (!lines.empty()) out += "<h3>Logged during the run</h3>" + wrap_each("p", lines);
  std::vector<Strings> rows;
  rows.reserve(record.history.size());
  for (const PastEvent& event : record.history)
    rows.push_back({format_time(event.time), html_text(event.id), html_text(event.text)});
  out += "<h3>History</h3>" + html_table({"When", "What", "Details"}, rows);
  if (rows.empty()) out += R"(<p class="faint">Nothing was found for this GPU.</p>)";
  if (!record.history_gap.empty())
    out += fmt::format(R"(<p class="faint">Not included: {}</p>)", html_text(record.history_gap));
  return out;
}

std::string gpu_part(const CheckReport& report, const CardRecord& record) {
  const Results own = results_on(report, record.index);
  std::string plots;
  for (const Quantity quantity : {Quantity::celsius, Quantity::watts, Quantity::megahertz})
    plots += plot_timelines(loads_among(report, own), quantity, 360);
  const BoardIdentity& board = record.board;
  return fmt::format(
      R"(<section id="gpu{0}"><h2>GPU {0}: {1}</h2><div class="two">{2}{3}</div><div class="three">{4}</div><h3>Tests</h3>{5}{6}</section>)",
      record.index, status_badge(worst_status(own)),
      definition_list({{"Model", record.model},
                       {"Serial", board.serial},
                       {"Part number", board.part_number},
                       {"UUID", record.uuid},
                       {"PCI address", record.address},
                       {"VBIOS", board.vbios},
                       {"InfoROM", board.inforom},
                       {"GSP firmware", board.gsp_firmware}}),
      counters_table(record), plots, results_table(own), events_part(record));
}

}  // namespace

std::string check_to_html(const CheckReport& report) {
  Strings parts = {verdict_part(report), run_part(report), problems_part(report), overview_part(report),
                   plots_part(report)};
  for (const CardRecord& record : report.records) parts.push_back(gpu_part(report, record));
  parts.emplace_back(
      R"(<footer class="faint">A dash stands for a value that was not reported. In a GPU's own plots, the band is the range of )"
      "its readings, and a red bar marks a slowdown for heat or power supply.</footer>");
  return fmt::format("{}<title>{} {}: gpunode check</title>\n</head>\n<body>\n{}\n</body>\n</html>\n",
                     embedded_file("check_report.html"), html_text(report.node), report.status,
                     join(parts, "\n"));
}

}  // namespace gpunode
