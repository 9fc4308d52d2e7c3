#include "metrics/counters.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// Spreadsheets use any of these as the separator, depending on their locale.
constexpr std::string_view kSeparators = ",;\t";
constexpr std::string_view kPadding = ",;\t \"'";

struct Row {
  std::string name, type, help;
};

// Takes a name or a type off the front of `line`. Neither can contain a separator, even in quotes.
std::string take_word(std::string_view& line) {
  line = trim(line);
  const size_t end = std::min(line.find_first_of(kSeparators), line.size());
  const std::string_view word = trim(line.substr(0, end), kPadding);
  line = trim(line.substr(end));
  if (line.starts_with(',') || line.starts_with(';')) line.remove_prefix(1);
  return std::string(word);
}

// The help text is the whole rest of the line, so a comma in it needs no quotes.
std::string help_in(std::string_view rest) {
  rest = trim(rest, ",;\t ");
  const bool quoted = rest.size() > 1 && rest.starts_with('"') && rest.ends_with('"');
  return quoted ? replace_all(rest.substr(1, rest.size() - 2), "\"\"", "\"") : std::string(rest);
}

Row split_row(std::string_view line) {
  Row row{.name = take_word(line)};
  row.type = lower(take_word(line));
  row.help = help_in(line);
  return row;
}

bool is_comment_or_empty(std::string_view line) {
  const std::string_view content = trim(line, kPadding);
  return content.empty() || content.starts_with('#') || content.starts_with("sep=");
}

bool is_header(const Row& row) { return contains(row.type, "type") && !lower(row.name).starts_with("dcgm_"); }

std::string in_quotes(std::string_view text) { return fmt::format("'{}'", shorten(text, 80)); }

// Returns why the row was left out, or "" if it was added.
Result<std::string> add_row(const Row& row, std::vector<Counter>& counters) {
  const Field* field = find_field(row.name);
  if (row.type.empty()) return fail(in_quotes(row.name) + " has no type; a row is FIELD, type, help");
  if (field == nullptr && why_unsupplied(row.name).empty())
    return fail(in_quotes(row.name) + " is not a DCGM field");
  if (!has({"gauge", "counter", "histogram", "summary", "label"}, row.type))
    return fail(in_quotes(row.type) + " is not a type; use gauge, counter or label");
  if (field == nullptr) return fmt::format("gpunode does not supply it: {}", why_unsupplied(row.name));
  if (std::ranges::count(counters, row.name, &Counter::name) > 0) return "an earlier row has it";
  if (field->is_text() && row.type != "label") return "it is text, so its type has to be label";
  if (!field->is_from_nvml() && row.type == "label") return "it cannot be a label";
  // A plain value is invalid in a histogram or a summary, so those are exported as untyped.
  const bool has_buckets = row.type == "histogram" || row.type == "summary";
  counters.push_back({.name = row.name,
                      .type = has_buckets ? "untyped" : row.type,
                      .help = row.help.empty() ? std::string(field->help) : row.help,
                      .field = field});
  return "";
}

// A quoted help text may span several lines. Returns how many further lines it takes.
Result<size_t> extend_help(Row& row, const Views& lines, size_t at) {
  size_t last = at;
  while (row.help.starts_with('"') && std::ranges::count(row.help, '"') % 2 != 0) {
    ++last;
    if (last == lines.size() || find_field(split_row(lines[last]).name) != nullptr)
      return fail("the quote before the help text is never closed");
    if (last == at + 1 && trim(lines[at]).ends_with(',')) row.help += ',';  // it was trimmed as padding
    row.help.append(" ").append(trim(lines[last]));
  }
  if (last != at) row.help = help_in(row.help);
  return last - at;
}

}  // namespace

std::vector<Counter> default_counters() {
  std::vector<Counter> counters;
  for (const Field& field : all_fields()) {
    if (field.default_type.empty()) continue;
    counters.push_back({.name = std::string(field.name),
                        .type = std::string(field.default_type),
                        .help = std::string(field.help),
                        .field = &field});
  }
  return counters;
}

Result<Counters> parse_counters(std::string_view bytes, std::string_view file) {
  // Old Macs end a line with CR, and text from a web page has no-break spaces.
  std::string text = replace_all(replace_all(normalize_text(bytes), "\r", "\n"), "\xc2\xa0", " ");
  std::erase(text, '\0');  // padding of a fixed-width export
  const Views lines = split(text, '\n');
  Counters counters;
  for (size_t at = 0; at < lines.size(); ++at) {
    Row row = split_row(trim(lines[at], ",; \t"));
    if (is_comment_or_empty(lines[at]) || is_header(row)) continue;
    const std::string place = fmt::format("{}: line {}", file, at + 1);
    const Result<std::string> left_out = extend_help(row, lines, at).and_then([&](size_t more) {
      at += more;
      return add_row(row, counters.rows);
    });
    if (!left_out) return fail(fmt::format("{}: {}", place, left_out.error().message));
    if (!left_out->empty())
      counters.warnings.push_back(fmt::format("{}: {} is left out: {}", place, row.name, *left_out));
  }
  if (counters.rows.empty() && counters.warnings.empty())
    return fail(fmt::format("{}: it names no field; a row is FIELD, type, help", file));
  return counters;
}

}  // namespace gpunode
