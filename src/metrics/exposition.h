#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

// Prometheus's text format.
namespace gpunode {

// The labels between a series' braces. Values are escaped and valid UTF-8, and an empty one is left out.
class Labels {
 public:
  Labels() = default;
  Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> labels);

  Labels& add(std::string_view name, std::string_view value);
  Labels operator+(const Labels& more) const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Writes the series of one metric. A metric with no series gets no HELP or TYPE line either.
class Family {
 public:
  Family(std::string& out, std::string_view name, std::string_view type, std::string_view help)
      : out_(&out), name_(name), type_(type), help_(help) {}

  void add(const Labels& labels, std::string_view value);
  void add(const Labels& labels, int64_t value) { add(labels, std::to_string(value)); }
  // Writes a series' name and labels, without its value.
  void begin(const Labels& labels);

 private:
  std::string* out_;
  std::string_view name_, type_, help_;
  bool has_header_ = false;
};

}  // namespace gpunode
