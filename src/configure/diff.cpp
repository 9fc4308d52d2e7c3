#include "configure/diff.h"

#include <algorithm>
#include <vector>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

struct Hunk {
  size_t old_begin, old_end, new_begin, new_end;
};

Views lines_with_endings(std::string_view text) {
  Views out;
  while (!text.empty()) {
    out.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(out.back().size());
  }
  return out;
}

// Myers' algorithm. rounds[d][i] is how far into the old lines one gets with i removals and d - i additions.
using Rounds = std::vector<std::vector<size_t>>;

bool ends_in_addition(const std::vector<size_t>& previous, size_t removals) {
  return removals == 0 || (removals < previous.size() && previous[removals - 1] < previous[removals]);
}

std::vector<Hunk> trace_back(const Rounds& rounds) {
  std::vector<Hunk> hunks;
  size_t removals = rounds.back().size() - 1;
  for (size_t edits = rounds.size() - 1; edits > 0; --edits) {
    const bool added = ends_in_addition(rounds[edits - 1], removals);
    if (!added) --removals;
    const size_t old_at = rounds[edits - 1][removals];
    const size_t new_at = old_at + (edits - 1 - removals) - removals;
    const Hunk step{old_at, old_at + (added ? 0 : 1), new_at, new_at + (added ? 1 : 0)};
    if (hunks.empty() || hunks.back().old_begin != step.old_end) hunks.push_back(step);
    hunks.back().old_begin = old_at;
    hunks.back().new_begin = new_at;
  }
  std::ranges::reverse(hunks);
  return hunks;
}

std::vector<Hunk> find_hunks(const Views& before, const Views& after) {
  Rounds rounds;
  for (size_t edits = 0;; ++edits) {
    rounds.emplace_back();
    for (size_t removals = 0; removals <= edits; ++removals) {
      size_t old_at = 0;
      if (edits > 0) {
        const std::vector<size_t>& previous = rounds[edits - 1];
        old_at = ends_in_addition(previous, removals) ? previous[removals] : previous[removals - 1] + 1;
      }
      size_t new_at = old_at + (edits - removals) - removals;
      for (; old_at < before.size() && new_at < after.size() && before[old_at] == after[new_at]; ++old_at)
        ++new_at;
      rounds.back().push_back(old_at);
      if (old_at >= before.size() && new_at >= after.size()) return trace_back(rounds);
    }
  }
}

bool names_credential(std::string_view line) {
  const std::string text = lower(line);
  return std::ranges::any_of(words("pass auth token secret credential key prox @"),
                             [&](std::string_view word) { return contains(text, word); });
}

// Keeps the strings that are keys, or parts of keys.
std::string without_values(std::string_view line) {
  std::string out;
  for (size_t open = line.find_first_of("\"'"); open != std::string_view::npos;
       open = line.find_first_of("\"'")) {
    size_t close = open + 1;
    while (close < line.size() && line[close] != line[open])
      close += line[close] == '\\' && line[open] == '"' ? 2U : 1U;
    if (close >= line.size()) break;
    const bool is_key = trim(line.substr(close + 1)).find_first_of(":=.") == 0;
    out.append(line.substr(0, open + 1))
        .append(is_key ? line.substr(open + 1, close - open - 1) : "(hidden)");
    out += line[open];
    line.remove_prefix(close + 1);
  }
  return out.append(line);
}

std::string render_lines(char sign, const Views& all, size_t begin, size_t end) {
  std::string out;
  for (size_t at = begin; at < end; ++at) {
    out += sign + (names_credential(all[at]) ? without_values(all[at]) : std::string(all[at]));
    if (!all[at].ends_with('\n')) out += "\n\\ No newline at end of file\n";
  }
  return out;
}

std::string range_of(size_t begin, size_t end) {
  return fmt::format("{},{}", begin == end ? begin : begin + 1, end - begin);
}

// " [table]", which a hunk shows in place of context lines.
std::string heading_of(const Views& before, const Hunk& hunk) {
  for (size_t at = hunk.old_begin; at > 0; --at) {
    const std::string_view line = trim(cut(before[at - 1], "#").first);
    if (line.starts_with('[') && line.ends_with(']'))
      return names_credential(line) ? "" : fmt::format(" {}", line);
  }
  return {};
}

}  // namespace

std::string unified_diff(const FileEdit& edit) {
  if (edit.before == edit.after) return {};
  const Views before = edit.before ? lines_with_endings(*edit.before) : Views();
  const Views after = edit.after ? lines_with_endings(*edit.after) : Views();
  std::string out = fmt::format("--- {}\n+++ {}\n", edit.before ? edit.path : "/dev/null",
                                edit.after ? edit.path : "/dev/null");
  for (const Hunk& hunk : find_hunks(before, after)) {
    out += fmt::format("@@ -{} +{} @@{}\n", range_of(hunk.old_begin, hunk.old_end),
                       range_of(hunk.new_begin, hunk.new_end), heading_of(before, hunk));
    out += render_lines('-', before, hunk.old_begin, hunk.old_end);
    out += render_lines('+', after, hunk.new_begin, hunk.new_end);
  }
  return out;
}

}  // namespace gpunode
