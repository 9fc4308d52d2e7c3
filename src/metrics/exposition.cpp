#include "metrics/exposition.h"

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

// The format has an escape only for a line break. Other control characters would reach a terminal.
std::string escaped(std::string_view text) {
  const std::string valid = valid_utf8(text);
  Strings parts;
  for (const std::string_view line : split(valid, '\n'))
    parts.push_back(replace_all(printable(line), "\\", "\\\\"));
  return join(parts, "\\n");
}

}  // namespace

Labels::Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> labels) {
  for (const auto& [name, value] : labels) add(name, value);
}

Labels& Labels::add(std::string_view name, std::string_view value) {
  if (value.empty()) return *this;
  if (!text_.empty()) text_ += ',';
  text_.append(name).append("=\"").append(replace_all(escaped(value), "\"", "\\\"")).append("\"");
  return *this;
}

Labels Labels::operator+(const Labels& more) const {
  Labels both;
  both.text_ = text_ + (text_.empty() || more.text_.empty() ? "" : ",") + more.text_;
  return both;
}

void Family::begin(const Labels& labels) {
  if (!std::exchange(has_header_, true))
    *out_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_,
                         help_.empty() ? std::string(name_) : escaped(help_), type_);
  out_->append(name_);
  if (!labels.text().empty()) out_->append("{").append(labels.text()).append("}");
  out_->append(" ");
}

void Family::add(const Labels& labels, std::string_view value) {
  begin(labels);
  out_->append(value).append("\n");
}

}  // namespace gpunode
