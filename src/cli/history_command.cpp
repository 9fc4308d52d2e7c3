#include <algorithm>
#include <memory>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/history_output.h"
#include "cli/observe.h"
#include "cli/report_output.h"

namespace gpunode {
namespace {

struct HistoryOptions {
  NodeOptions node;
  HistoryQuestion question;
  bool json = false;
};

std::string describe_event(const HistoryEvent& event) {
  std::string text = event.text.starts_with("NVRM: ") ? event.text.substr(6) : event.text;
  if (event.count > 1)
    text = fmt::format("{} times in {}: {}", event.count, format_duration(event.seconds), text);
  return printable(event.owner.empty() ? text : fmt::format("[{}] {}", event.owner, text));
}

std::string render_events(const Terminal& terminal, const History& history) {
  if (history.events.empty()) return "\nNo event was found.\n";
  std::vector<Strings> rows = {{"TIME (UTC)", "GPU", "SERIAL", "EVENT", ""}};
  for (const HistoryEvent& event : history.events) {
    const std::string card = event.serial.empty() ? event.uuid.substr(0, 12) : event.serial;
    rows.push_back(
        {terse_time(event.time), printable(event.gpu), printable(card) + (event.card_assumed ? "?" : ""),
         terminal.paint(tone_of_event(event.kind, event.id), printable(event.id)), describe_event(event)});
  }
  const bool has_assumed = std::ranges::any_of(history.events, &HistoryEvent::card_assumed);
  return "\n" + format_table(rows) +
         (has_assumed ? "?: nothing shows which card was there then, so this is the nearest in time.\n" : "");
}

std::string render_cards(const History& history) {
  std::vector<Strings> rows = {{"GPU", "SERIAL", "UUID", "FAILURES", "RESETS", "LAST FAILURE"}};
  for (const CardHistory& card : history.cards) {
    if (card.failures == 0 && card.resets == 0) continue;
    rows.push_back({printable(card.gpu) + (card.is_present ? "" : " (not seen now)"), printable(card.serial),
                    printable(card.uuid), std::to_string(card.failures), std::to_string(card.resets),
                    card.last_failure ? terse_time(*card.last_failure) : "-"});
  }
  return rows.size() > 1 ? "\n" + format_table(rows) : "";
}

std::string render_history(const Terminal& terminal, const History& history) {
  std::string out = terminal.paint(Tone::bold, printable(history.node)) + " · " +
                    count_of(history.events.size(), "event") +
                    (history.since ? " since " + format_time(*history.since) : "") + "\n";
  out += render_events(terminal, history) + render_cards(history);
  std::vector<Strings> rows;
  rows.reserve(history.sources.size());
  for (const HistorySource& source : history.sources)
    rows.push_back({"  " + printable(source.name), source.from ? "from " + format_time(*source.from) : ""});
  if (!rows.empty()) out += "\nread:\n" + format_table(rows);
  return out + render_gaps(terminal, history.unchecked);
}

int run_history(const HistoryOptions& options) {
  HistoryQuestion question = options.question;
  question.driver_root = options.node.driver_root;
  question.timeout = options.node.timeout().value_or(question.timeout);
  question.gpus.clear();
  for (const std::string& list :
       options.question.gpus == Strings{"all"} ? Strings() : options.question.gpus) {
    for (const std::string_view name : split(list, ',')) question.gpus.emplace_back(trim(name));
  }
  if (has(question.gpus, "")) return print_error("--gpus: a name is empty", kExitUsage);
  const Result<History> history =
      check_root(options.node).and_then([&] { return read_history(options.node.root, question); });
  if (!history) return print_error(history.error().message, kExitUsage);
  const int code = history->is_conclusive ? kExitFine : kExitUnknown;
  return options.json ? print_json(history_to_json(*history), code)
                      : print(render_history(Terminal::detect(), *history), code);
}

}  // namespace

std::string terse_time(int64_t unix_seconds) { return replace_all(format_time(unix_seconds), " UTC", ""); }

Tone tone_of_event(HistoryKind kind, std::string_view id) {
  if (kind == HistoryKind::fault || kind == HistoryKind::node || id == kTestFailed) return Tone::red;
  if (kind == HistoryKind::notice || kind == HistoryKind::host) return Tone::yellow;
  return kind == HistoryKind::repair || kind == HistoryKind::card ? Tone::cyan : Tone::plain;
}

void declare_since(Arguments command,
                   const std::function<void(const std::string&, const HistoryQuestion&)>& take) {
  const auto parse = [take](const std::string& text) {
    HistoryQuestion question;
    const Result<void> parsed = parse_since(text, question);
    if (parsed) take(text, question);
    return parsed ? "" : parsed.error().message;
  };
  command.custom("--since", "TIME", parse,
                 "An age such as 12h or 7d, or a time such as 2026-03-04T22:00 (UTC)");
}

void declare_history(Arguments program) {
  const auto options = std::make_shared<HistoryOptions>();
  Arguments command = program.command("history", "List faults, boots, tests and repairs, in order",
                                      [options] { return run_history(*options); });
  declare_since(command,
                [&question = options->question](const std::string& /*text*/, const HistoryQuestion& parsed) {
                  question.since = parsed.since;
                  question.look_back = parsed.look_back;
                });
  command.list("--gpus", "GPU,...", options->question.gpus,
               "Indexes, UUIDs, serial numbers or PCI addresses (default: all)");
  declare_roots(command, options->node);
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time allowed for the whole command (default: 60)");
  declare_output(command, options->json);
}

}  // namespace gpunode
