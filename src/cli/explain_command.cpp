#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/format.h"
#include "base/result.h"
#include "cli/commands.h"
#include "cli/explain_json.h"
#include "cli/options.h"
#include "cli/report_output.h"
#include "cli/terminal.h"
#include "diagnose/explanation.h"
#include "knowledge/fix_route.h"
#include "snapshot/import/capture.h"

namespace gpunode {
namespace {

struct ExplainOptions {
  Strings words;
  bool json = false;
};

constexpr size_t kTextColumn = 9;
constexpr size_t kMostCandidatesShown = 5;
constexpr size_t kMostKindsOfPort = 32;

constexpr std::string_view kOldNotice =
    "This is old: the log shows a later boot, or a later load of the driver.";

// Feeds the file to the collector. If it is a capture of a node, also returns its Snapshot.
Result<std::optional<Snapshot>> feed_file(const std::string& path, ClueCollector& collector) {
  Result<TextStream> stream = TextStream::open(path);
  if (!stream) return fail(stream.error());
  const CaptureKind kind = capture_kind(stream->start());
  // A job's log may begin with the output of `nvidia-smi -q`, so such a file is also searched as a log.
  if (kind != CaptureKind::bug_report)
    stream->copy_to([&](std::string_view piece) { collector.feed(piece); });
  Result<Snapshot> node = fail("no capture");
  if (kind != CaptureKind::none && kind != CaptureKind::smi_failure) node = read_capture(*stream);
  if (!node && (kind == CaptureKind::bug_report || kind == CaptureKind::smi_xml)) return fail(node.error());
  while (kind != CaptureKind::bug_report) {
    const Result<std::string_view> piece = stream->read();
    if (!piece) return fail(piece.error());
    if (piece->empty()) break;
  }
  return node ? std::optional(std::move(*node)) : std::nullopt;
}

std::string row(const Terminal& terminal, std::string_view label, std::string_view text) {
  if (text.empty()) return "";
  return terminal.paint(Tone::dim, pad(fmt::format("  {}", label), kTextColumn)) +
         terminal.wrap(text, kTextColumn) + "\n";
}

std::string confirm_command() { return command_for_reader({.command = std::string(kConfirmCommand)}); }

// Commands are never wrapped, so that they can be pasted.
std::string fix_rows(const Terminal& terminal, const std::vector<FixStep>& steps) {
  std::string out;
  for (size_t at = 0; at < steps.size(); ++at) {
    const std::string number = steps.size() > 1 ? fmt::format("{}. ", at + 1) : "";
    const size_t indent = kTextColumn + number.size();
    out += terminal.paint(Tone::dim, pad(at == 0 ? "  fix" : "", kTextColumn));
    out += number + terminal.wrap(steps[at].text, indent) + "\n";
    if (steps[at].command.empty()) continue;
    out += std::string(indent + 2, ' ') + terminal.paint(Tone::cyan, command_for_reader(steps[at])) + "\n";
  }
  return out;
}

std::string render_code(const Terminal& terminal, const CodeNote& code) {
  const std::string heading = fmt::format("{} {}", code.kind, code.number);
  return terminal.paint(Tone::bold, heading) + (code.message.empty() ? "" : ": " + code.message) + "\n" +
         row(terminal, "when", code.is_old ? kOldNotice : "") + row(terminal, "name", join(code.names)) +
         row(terminal, "means", code.meaning) + row(terminal, "do", code.action);
}

// "rank 133 on gpu017, GPU cuda:5, adapter mlx5_3, at 2026-03-04 10:01:02"
std::string describe_origin(const LogOrigin& origin) {
  std::string text = origin.host;
  if (origin.rank) text = fmt::format("rank {}{}{}", *origin.rank, text.empty() ? "" : " on ", text);
  if (text.empty() && origin.adapter.empty() && origin.peer.empty()) return "";
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", label, value);
  };
  add("GPU", origin.gpu);
  add("adapter", origin.adapter);
  add("peer", origin.peer);
  add("at", origin.time);
  return text;
}

// "3 ranks (0-1, 7)"
std::string describe_ranks(const std::vector<int>& ranks) {
  Strings runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("{} ({})", count_of(ranks.size(), "rank"), join_some(runs));
}

std::string render_job(const Terminal& terminal, const Explanation& explanation) {
  const JobFailure& job = explanation.job;
  if (!job.is_known()) return "";
  std::string text = job.first.is_placed()
                         ? fmt::format("The first to fail was {}.", describe_origin(job.first))
                         : "The log does not show which rank failed first.";
  if (!job.victims.empty())
    text += fmt::format(" {} only waited, or lost a peer.", describe_ranks(job.victims));
  if (!job.peer.empty())
    text += fmt::format(" The lost connections point to {}: read its log, and check its ports.", job.peer);
  if (const std::vector<int> silent = silent_ranks(job); !silent.empty())
    text += fmt::format(" Look first at the {} that did not complain.", describe_ranks(silent));
  if (job.first.rank && !explanation.causes.empty() &&
      explanation.causes.front().origin.rank != job.first.rank)
    text +=
        " Its own error is not one that gpunode knows, so read that first. What follows rests only on other "
        "lines.";
  return terminal.wrap(text, 0) + "\n\n";
}

std::string render_ports(const Terminal& terminal, const PortListing& listing) {
  if (listing.ports.empty()) return "";
  Strings unused;
  Strings kinds;
  for (const ListedPort& port : listing.ports) {
    if (port.state == ListedState::down && port.finding.empty()) unused.push_back(name_of_port(port));
    if (port.state == ListedState::active && port.rate > 0 && kinds.size() < kMostKindsOfPort)
      add_once(kinds, std::string(trim(fmt::format("{} Gb/s {}", port.rate, port.link_layer))));
  }
  std::string text = fmt::format("The text lists {}: {} active", count_of(listing.ports.size(), "RDMA port"),
                                 std::ranges::count(listing.ports, ListedState::active, &ListedPort::state));
  text += kinds.empty() ? ", with no rate given." : fmt::format(", at {}.", join_some(kinds));
  if (std::ranges::all_of(listing.ports, &std::string_view::empty, &ListedPort::finding))
    text += " None stands out as faulty.";
  if (!unused.empty()) text += fmt::format(" Down, and perhaps only unused: {}.", join_some(unused));
  if (listing.unread > 0) text += fmt::format(" {} more were not read.", listing.unread);
  return terminal.wrap(text, 0) + "\n\n";
}

std::string render_reporter(const Terminal& terminal, const ErrorReporter& reporter) {
  const std::string heading =
      fmt::format("The words of this error are not known. It comes from {}, in the {} layer.",
                  reporter.program, name_of(reporter.layer));
  return terminal.wrap(heading, 0) + "\n" + row(terminal, "seen", reporter.line) +
         terminal.paint(Tone::dim, pad("  run", kTextColumn)) +
         terminal.paint(Tone::cyan, command_for_reader({.command = std::string(reporter.next)})) + "\n";
}

// A cause that is neither the first nor decisive shows only the check that distinguishes it from the others.
std::string render_cause(const Terminal& terminal, const Cause& cause, const Cause* previous) {
  const CatalogEntry& entry = *cause.entry;
  const bool in_full = previous == nullptr || cause.decisive;
  const bool is_new_clue =
      cause.matched != entry.id && (previous == nullptr || previous->matched != cause.matched);
  std::string out =
      terminal.paint(tone_of(entry.severity), fmt::format("{}[{}]", name_of(entry.severity), entry.id));
  out += ": " + terminal.paint(Tone::bold, entry.title) + "\n";
  if (is_new_clue)
    out += row(terminal, "seen", cause.matched) + row(terminal, "from", describe_origin(cause.origin));
  if (cause.is_old) out += row(terminal, "when", kOldNotice);
  if (in_full) out += row(terminal, "why", entry.cause);
  out += row(terminal, "check", entry.confirm);
  if (in_full) out += fix_rows(terminal, entry.fix) + row(terminal, "avoid", entry.avoid);
  return out;
}

std::string introduce_candidates(const Explanation& explanation) {
  const Strings& context = explanation.context;
  return fmt::format("{} fit, the likeliest first{}. Each check tells one from the others.",
                     count_of(explanation.causes.size(), "cause"),
                     context.empty() ? "" : " for a text that mentions " + join(context));
}

std::string render(const Terminal& terminal, const Explanation& explanation) {
  const std::vector<Cause>& causes = explanation.causes;
  const auto paragraph = [&](const std::string& text) { return terminal.wrap(text, 0) + "\n"; };
  Strings blocks;
  for (const CodeNote& code : explanation.codes) blocks.push_back(render_code(terminal, code));
  if (explanation.reporter) blocks.push_back(render_reporter(terminal, *explanation.reporter));
  if (causes.size() > 1 && !causes.front().decisive)
    blocks.push_back(paragraph(introduce_candidates(explanation)));
  const Cause* previous = nullptr;
  Strings unlikely;
  size_t candidates = 0;
  for (const Cause& cause : causes) {
    if (!cause.decisive && !cause.is_old && ++candidates > kMostCandidatesShown) {
      unlikely.push_back(cause.entry->id);
      continue;
    }
    if (previous != nullptr && previous->decisive && !cause.decisive)
      blocks.push_back(paragraph("Also possible:"));
    blocks.push_back(render_cause(terminal, cause, previous));
    previous = &cause;
  }
  if (!unlikely.empty()) blocks.push_back(paragraph(fmt::format("Less likely: {}.", join(unlikely))));
  if (!std::ranges::all_of(causes, &Cause::decisive)) {
    blocks.push_back(paragraph(fmt::format(
        "To decide, run `{}` on the node, or in the container that failed. `gpunode explain <id>` shows any "
        "cause with its fix.",
        confirm_command())));
  }
  return join(blocks, "\n");
}

std::string render_nothing(const Terminal& terminal, const ExplainOptions& options,
                           const std::string& suggestion) {
  const std::string& first = options.words.front();
  std::string advice = fmt::format(
      "Run `{}` on the node, or pass more of the log. For memory in use without a process, run `gpunode ps` "
      "there.",
      confirm_command());
  if (!suggestion.empty()) {
    advice = fmt::format("The nearest finding id is {}.", suggestion);
  } else if (options.words.size() == 1 && to_unsigned(first)) {
    advice = fmt::format("Say what the number is: `xid {0}`, `cuda {0}` or `nvml {0}`.", first);
  }
  return terminal.wrap("No known GPU error, code or finding id is in this text. " + advice, 0) + "\n";
}

int explain_capture(const ExplainOptions& options, const Snapshot& snapshot, const Report& report,
                    const Explanation& explanation) {
  const int code = explanation.causes.empty() && explanation.codes.empty() ? kExitUnknown : kExitFine;
  if (options.json) {
    Tree document = explanation_to_json(explanation, "");
    document.append("unchecked", gaps_to_json(report.unchecked));
    return print_json(document, code);
  }
  const Terminal terminal = Terminal::detect();
  std::string out = render_report(terminal, snapshot, report);
  for (const CodeNote& note : explanation.codes) out += "\n" + render_code(terminal, note);
  return print(out, code);
}

int run_explain(const ExplainOptions& options) {
  if (options.words.empty()) {
    return print_error(
        "explain needs a finding id, a code such as `xid 79`, an error message, a file, or - for standard "
        "input",
        kExitUsage);
  }
  const std::string text = join(options.words, " ");
  ClueCollector collector;
  struct stat file {};
  const bool is_file = text == "-" || (find_entry(text) == nullptr && ::stat(text.c_str(), &file) == 0 &&
                                       (S_ISREG(file.st_mode) || S_ISFIFO(file.st_mode)));
  if (!is_file) collector.feed(text);
  const Result<std::optional<Snapshot>> node = is_file ? feed_file(text, collector) : std::nullopt;
  if (!node) return print_error(input_name(text) + ": " + node.error().message, kExitUsage);

  const Explanation explanation = explain_clues(collector.finish());
  if (const std::optional<Snapshot>& snapshot = *node) {
    const Report report = diagnose(*snapshot);
    const Explanation diagnosed = explain_report(*snapshot, report);
    if (!diagnosed.causes.empty() || explanation.causes.empty())
      return explain_capture(options, *snapshot, report, diagnosed);
  }
  const bool found = !explanation.causes.empty() || !explanation.codes.empty();
  const std::string suggestion = found || is_file ? "" : nearest_id(text);
  const int code = found ? kExitFine : kExitUnknown;
  if (options.json) return print_json(explanation_to_json(explanation, suggestion), code);
  const Terminal terminal = Terminal::detect();
  const std::string answer = found || explanation.reporter ? render(terminal, explanation)
                                                           : render_nothing(terminal, options, suggestion);
  return print(render_ports(terminal, explanation.listing) + render_job(terminal, explanation) + answer,
               code);
}

}  // namespace

void declare_explain(Arguments program) {
  const auto options = std::make_shared<ExplainOptions>();
  Arguments command =
      program.command("explain", "Give the likely causes of an error message, an Xid, an error code or a log",
                      [options] { return run_explain(*options); });
  command.list("TEXT", "", options->words, "The text, a file, or - to read standard input");
  declare_output(command, options->json);
}

}  // namespace gpunode
