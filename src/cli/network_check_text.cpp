#include <array>

#include "base/format.h"
#include "checks/steps.h"
#include "cli/network_check_command.h"
#include "network_check/report.h"

namespace gpunode {
namespace {

constexpr size_t kNetworkIndent = 12;

std::string network_row(const Terminal& terminal, Tone tone, std::string_view label, std::string_view text) {
  return terminal.paint(tone, pad(label, kNetworkIndent)) + terminal.wrap(text, kNetworkIndent) + "\n";
}

std::string render_rounds(const NetworkRun& run) {
  if (run.rounds.empty()) return "";
  std::vector<Strings> rows = {{"ROUND", "TESTS", "PASSED", "FAILED", "MEDIAN BUSBW", "TIME"}};
  for (const TrialRound& round : run.rounds) {
    const RoundFigures figures = figures_of_round(round);
    rows.push_back(
        {round.has_pairs() ? fmt::format("{} {}", rows.size(), round.kind) : std::string(name_of(round.kind)),
         std::to_string(round.trials.size()), std::to_string(figures.passed), std::to_string(figures.failed),
         figures.median ? format_figure(*figures.median) + " GB/s" : "-",
         fmt::format("{:.1f} s", round.seconds)});
  }
  return format_table(rows) + "\n";
}

std::string render_network_verdicts(const Terminal& terminal, const Judgement& judgement) {
  std::string out;
  for (const NetworkVerdict& verdict : judgement.verdicts) {
    out += network_row(terminal, verdict.blames() ? Tone::red : Tone::yellow, name_of(verdict.kind),
                       verdict.summary);
    for (const std::string& line : verdict.evidence)
      out += network_row(terminal, Tone::dim, &line == verdict.evidence.data() ? "  seen" : "", line);
    out += "\n";
  }
  return out;
}

std::string render_network_gaps(const Terminal& terminal, const NetworkRun& run, const Judgement& judgement) {
  std::string out;
  for (const Uncovered& gap : judgement.not_covered) {
    out += network_row(terminal, Tone::yellow, "not covered",
                       fmt::format("{}{}: {}", describe_nodes(run, gap.nodes),
                                   gap.rails.empty() ? "" : ", " + describe_rails(gap.rails), gap.reason));
  }
  for (const std::string& note : network_notes(run)) out += network_row(terminal, Tone::dim, "note", note);
  return out.empty() ? out : out + "\n";
}

// Never wrapped, so that they can be pasted.
std::string render_host_lists(const Terminal& terminal, const NetworkRun& run, const Judgement& judgement) {
  const auto row = [&](std::string_view label, const std::string& hosts) {
    return hosts.empty() ? ""
                         : pad(label, kNetworkIndent) +
                               terminal.paint(Tone::cyan, printable("--exclude=" + shell_word(hosts))) + "\n";
  };
  const std::string failed = hosts_in_states(run, judgement, NetworkState::failed, NetworkState::failed);
  const std::string not_passed =
      hosts_in_states(run, judgement, NetworkState::untested, NetworkState::failed);
  std::vector<size_t> nodes;
  for (const Uncovered& gap : judgement.not_covered) {
    if (!gap.is_of_others) nodes.insert(nodes.end(), gap.nodes.begin(), gap.nodes.end());
  }
  const std::string set_aside = host_list(run, nodes);
  const std::string out = row("blamed", failed) + row("set aside", set_aside != not_passed ? set_aside : "") +
                          row("not passed", not_passed != failed ? not_passed : "");
  return out.empty() ? out : out + "\n";
}

}  // namespace

std::string render_network_check(const Terminal& terminal, const NetworkRun& run,
                                 const Judgement& judgement) {
  constexpr std::array kTones = {Tone::green, Tone::red, Tone::dim, Tone::yellow};
  Strings heading = {count_of(run.nodes.size(), "node"), count_of(run.endpoints.size(), "endpoint")};
  for (const RailEndpoint& endpoint : run.endpoints) {
    if (!endpoint.transport.empty()) add_once(heading, "via " + endpoint.transport);
  }
  heading.push_back(fmt::format("{:.1f} s", run.seconds));
  return terminal.paint(Tone::bold, printable(join(heading, " · "))) + "\n\n" + render_rounds(run) +
         render_network_verdicts(terminal, judgement) + render_network_gaps(terminal, run, judgement) +
         render_host_lists(terminal, run, judgement) +
         terminal.paint(kTones.at(static_cast<size_t>(judgement.status)), name_of(judgement.status)) + ": " +
         printable(judgement.reason) + "\n";
}

}  // namespace gpunode
