#include "fleet/gathered_line.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"

namespace gpunode {
namespace {

using LineKind = GatheredLine::Kind;

// Prefixes of messages that would otherwise be taken for a host's label.
constexpr std::array<std::string_view, 12> kNotHosts = {
    "error", "Error", "ERROR", "gpunode", "bash", "sh", "zsh", "sudo", "ssh", "cat", "jq", "slurmstepd"};
constexpr std::array<std::string_view, 7> kNoisePrefixes = {"#",
                                                            "Warning: ",
                                                            "warning: ",
                                                            "sending signal ",
                                                            "Defaulted container ",
                                                            "command terminated with exit code ",
                                                            "Connection to "};

bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// What follows `marker` in `text`, up to a blank or a colon.
std::string_view word_after(std::string_view text, std::string_view marker) {
  const std::string_view rest = cut(text, marker).second;
  return host_list_in(rest.substr(0, rest.find_first_of(" :")));
}

GatheredLine host_error_for(std::string_view hosts, std::string_view text, std::string_view line) {
  if (hosts.empty()) return {.kind = LineKind::error, .text = line};
  return {.kind = LineKind::host_error, .label = hosts, .text = text};
}

// "error: gpu[1-2]: tasks 0-1: Killed", or "error: Task launch for StepId=7.0 failed on node gpu3: …".
GatheredLine from_srun(std::string_view text, std::string_view line) {
  if (!text.starts_with("error: ")) return {.kind = LineKind::noise};
  const std::string_view error = cut(text, ": ").second;
  const auto [hosts, rest] = cut(error, ": ");
  if (rest.starts_with("task ") || rest.starts_with("tasks ")) {
    const auto [tasks, ending] = cut(cut(rest, " ").second, ": ");
    GatheredLine host_error = host_error_for(host_list_in(hosts), ending, line);
    host_error.tasks = tasks;
    return host_error;
  }
  const std::string_view failed = word_after(error, "failure on ");
  return host_error_for(failed.empty() ? word_after(error, "on node ") : failed, error, line);
}

std::optional<GatheredLine> from_tool(std::string_view tool, std::string_view text, std::string_view line) {
  if (tool == "srun") return from_srun(text, line);
  if (tool == "clush" || tool.starts_with("pdsh@")) {
    const auto [hosts, what] = cut(text, ": ");
    return host_error_for(what.empty() ? "" : host_list_in(hosts), what, line);
  }
  if (tool == "ssh") {
    const std::string_view unreachable = word_after(text, "connect to host ");
    return host_error_for(unreachable.empty() ? word_after(text, "resolve hostname ") : unreachable, line,
                          line);
  }
  if (std::ranges::count(kNotHosts, tool) > 0) return GatheredLine{.kind = LineKind::error, .text = line};
  return std::nullopt;
}

}  // namespace

std::string_view host_list_in(std::string_view heading) {
  const std::string_view hosts = heading.ends_with(')') ? cut(heading, " (").first : heading;
  const auto fits = [](char c) { return is_name_character(c) || contains(".-[],@", {&c, 1}); };
  return !hosts.empty() && is_name_character(hosts.front()) && std::ranges::all_of(hosts, fits) ? hosts : "";
}

GatheredLine classify_line(std::string_view line) {
  // srun pads its labels on the left.
  const std::string_view start = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  if (start.starts_with("[pod/") && contains(start, "] ")) {
    const auto [source, text] = cut(start.substr(1), "] ");
    return {.kind = LineKind::labelled, .label = source.substr(0, source.rfind('/')), .text = text};
  }
  if (start.empty() || (!is_name_character(start.front()) && start.front() != '#')) return {.text = line};
  if (std::ranges::any_of(kNoisePrefixes, [&](std::string_view noise) { return start.starts_with(noise); }))
    return {.kind = LineKind::noise};
  if (start.starts_with("Error from server") || start.starts_with("Unable to connect"))
    return {.kind = LineKind::error, .text = line};

  auto [heading, text] = cut(start, ":");
  const std::string_view label = host_list_in(heading);
  if (label.empty() || heading.size() == start.size()) return {.text = line};
  if (text.starts_with(' ')) text.remove_prefix(1);
  return from_tool(label, text, line)
      .value_or(GatheredLine{.kind = LineKind::labelled, .label = label, .text = text});
}

}  // namespace gpunode
