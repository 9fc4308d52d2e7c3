#include "fleet/gathered_input.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "runtimes/slurm_config.h"

namespace gpunode {
namespace {

using Priority = RollCall::Priority;

Strings hosts_under(std::string_view label) {
  return label.find_first_of("[,") == std::string_view::npos ? Strings{std::string(label)}
                                                             : expand_host_list(label);
}

bool is_warning(std::string_view text) {
  return text.starts_with("Warning: ") || text.starts_with("warning: ");
}

// Converts the parser's line number, which counts from the object's first line, to a line of the file.
std::string with_file_line(std::string_view message, size_t first_line) {
  const auto [place, rest] = cut(message, ",");
  const std::optional<uint64_t> line =
      place.starts_with("line ") ? to_unsigned(place.substr(5)) : std::nullopt;
  return line ? fmt::format("line {},{}", first_line + *line - 1, rest)
              : fmt::format("line {}: {}", first_line, message);
}

}  // namespace

Result<void> GatheredInput::within_limits(size_t unread_bytes) const {
  constexpr size_t kMostEntries = 250'000;
  if (held_bytes_ + unread_bytes > kMostUnfinished)
    return fail(fmt::format("more than {} of it is JSON that does not end", format_bytes(kMostUnfinished)));
  if (roll_->size() + host_messages_.size() + streams_.size() + skipped_->size() > kMostEntries)
    return fail(fmt::format("there are more than {} answers and errors", kMostEntries));
  return {};
}

void GatheredInput::skip(std::string reason) { skipped_->push_back({source_, std::move(reason)}); }

void GatheredInput::note_stray_line(std::string_view what) {
  if (stray_lines_++ == 0) first_stray_line_ = fmt::format("line {}: {}", line_, what);
}

void GatheredInput::take_document(std::string_view label, const Result<std::string_view>& text, size_t line) {
  ++documents_;
  const Result<Tree> document = text.and_then(parse_json);
  if (document && (*document)["schema"].text() == kNetworkResultSchema) {
    const Result<void> added = roll_->add_network_result(std::string(label), *document);
    if (!added) skip(with_file_line(added.error().message, line));
    return;
  }
  Result<NodeAnswer> answer =
      document.and_then([&](const Tree& read) { return read_answer(read, *policy_); });
  if (!answer && label.empty()) return skip(with_file_line(answer.error().message, line));
  if (!answer) {
    skip(fmt::format("the answer of {} from line {}: {}", label, line, answer.error().message));
    for (const std::string& host : hosts_under(label))
      roll_->add_reason(host, "its answer could not be read", Priority::bad_answer);
    return;
  }
  if (answer->node.empty() && label.empty()) {
    const std::string_view file =
        source_ == kStandardInput ? "stdin" : cut(base_name(source_), ".json").first;
    answer->node = line == 1 ? std::string(file) : fmt::format("{}-line-{}", file, line);
  }
  for (const std::string& host : hosts_under(label)) roll_->add_answer(host, *answer);
}

void GatheredInput::take_text(std::string_view label, std::string_view text) {
  auto stream = streams_.find(label);
  if (stream == streams_.end())
    stream = streams_.emplace(label, DocumentStream(to_unsigned(label).has_value())).first;
  continue_stream(stream, label, text);
}

// Nearly all lines are in the middle of a known writer's object, and need not be classified.
bool GatheredInput::take_continuation(std::string_view line) {
  const size_t colon = line.find(':');
  if (!block_.empty() || colon == std::string_view::npos || colon + 1 == line.size() ||
      line[colon + 1] != ' ')
    return false;
  std::string_view label = line.substr(0, colon);
  label.remove_prefix(std::min(label.find_first_not_of(' '), label.size()));
  const auto stream = label.empty() ? streams_.end() : streams_.find(label);
  if (stream == streams_.end()) return false;
  continue_stream(stream, label, line.substr(colon + 2));
  return true;
}

void GatheredInput::continue_stream(Streams::iterator stream, std::string_view label, std::string_view text) {
  held_bytes_ -= stream->second.held_bytes();
  const std::string_view words =
      trim(stream->second.take(text, line_, [&](const Result<std::string_view>& json, size_t line) {
        take_document(label, json, line);
      }));
  held_bytes_ += stream->second.held_bytes();
  if (!stream->second.is_open()) streams_.erase(stream);

  if (words.empty()) return;
  // A stray file may hold a secret, so its text is not quoted.
  if (label.empty()) return note_stray_line("not JSON");
  const auto [known, is_first] = host_messages_.emplace(label, words);
  if (!is_first && is_warning(known->second)) known->second = words;
}

void GatheredInput::take_host_error(const GatheredLine& host_error) {
  ++host_errors_;
  const Strings hosts = hosts_under(host_error.label);
  const Strings tasks = expand_host_list(fmt::format("[{}]", host_error.tasks));
  for (const std::string& host : hosts) roll_->add_reason(host, host_error.text, Priority::exit_status);
  if (host_error.tasks.empty() || (hosts.size() != 1 && hosts.size() != tasks.size())) return;
  for (size_t at = 0; at < tasks.size(); ++at) roll_->set_task_host(tasks[at], hosts[at % hosts.size()]);
}

// `clush -b` and dshbak print the host names between two lines of dashes, above those hosts' output.
bool GatheredInput::take_heading(std::string_view line) {
  if (line.starts_with("-----") && line.find_first_not_of('-') == std::string_view::npos) {
    const bool closes = rule_line_ != 0 && line_ == rule_line_ + 2;
    rule_line_ = closes ? 0 : line_;
    return true;
  }
  if (rule_line_ == 0 || line_ != rule_line_ + 1) return false;
  block_ = host_list_in(trim(line));
  if (block_.empty()) rule_line_ = 0;
  return !block_.empty();
}

void GatheredInput::take_line(std::string_view line) {
  ++line_;
  if (!within_limits()) return;
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (take_heading(line) || take_continuation(line)) return;
  // dshbak treats "pdsh@HOST", the prefix of pdsh's own messages, as a host name.
  const std::string from_pdsh = block_.starts_with("pdsh@") ? fmt::format("{}: {}", block_, line) : "";
  const GatheredLine parts = classify_line(from_pdsh.empty() ? line : from_pdsh);
  switch (parts.kind) {
    case GatheredLine::Kind::plain:
      return take_text(block_, line);
    case GatheredLine::Kind::labelled:
      if (!block_.empty() && !parts.text.starts_with('{') && !streams_.contains(parts.label))
        return take_text(block_, line);
      // `clush -bL` groups the hosts anew for each line.
      for (const std::string& host : hosts_under(parts.label)) {
        if (within_limits()) take_text(host, parts.text);
      }
      return;
    case GatheredLine::Kind::host_error:
      return take_host_error(parts);
    case GatheredLine::Kind::error:
      return block_.empty() ? note_stray_line(shorten(line, 200)) : take_text(block_, line);
    case GatheredLine::Kind::noise:
      return;
  }
}

void GatheredInput::finish() {
  for (auto& [name, stream] : streams_) {
    const std::string_view label = name;
    stream.close(
        [&](const Result<std::string_view>& json, size_t line) { take_document(label, json, line); });
  }
  // Any file may have lines of the form "word: text". Take those words for hosts only if the input is known
  // to be gathered output.
  const bool is_gathered = documents_ > 0 || host_errors_ > 0 || source_ == kStandardInput;
  if (is_gathered) {
    for (const auto& [label, words] : host_messages_) {
      for (const std::string& host : hosts_under(label))
        roll_->add_reason(host, words, is_warning(words) ? Priority::warning : Priority::host_message);
    }
  }
  roll_->end_input();
  if (documents_ == 0 && (stray_lines_ > 0 || !host_messages_.empty())) {
    skip(fmt::format(
        "{}it holds no JSON; doctor and check write it with --output json",
        stray_lines_ == 0 || first_stray_line_.ends_with("not JSON") ? "" : first_stray_line_ + "; "));
  } else if (stray_lines_ > 0) {
    skip(first_stray_line_ + (stray_lines_ > 1 ? fmt::format(" (and {} more)", stray_lines_ - 1) : ""));
  } else if (documents_ == 0 && host_errors_ == 0) {
    skip("it is empty");
  }
}

}  // namespace gpunode
