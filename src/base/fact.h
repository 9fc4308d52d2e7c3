#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/fields.h"
#include "base/result.h"

namespace gpunode {

// Something observed: known, absent, or unreadable with a reason. Until it is filled in, it is unreadable.
template <class T>
class Fact {
 public:
  Fact() = default;
  // NOLINTBEGIN(google-explicit-constructor): a reader returns a value or a Result
  Fact(T value) : value_(std::move(value)), reason_() {}
  Fact(Result<T> result) : reason_() {
    if (result) {
      value_ = std::move(*result);
    } else if (!result.error().is_absence()) {
      reason_ = result.error().message;
    }
  }
  // NOLINTEND(google-explicit-constructor)

  static Fact absent() { return unreadable(""); }
  static Fact unreadable(std::string reason) {
    Fact fact;
    fact.reason_ = std::move(reason);
    return fact;
  }

  [[nodiscard]] bool known() const { return value_.has_value(); }
  [[nodiscard]] bool is_absent() const { return !known() && reason_.empty(); }
  [[nodiscard]] bool is_unreadable() const { return !reason_.empty(); }
  [[nodiscard]] bool was_collected() const { return reason_ != kNotCollected; }
  [[nodiscard]] const std::string& reason() const { return reason_; }

  // A number or a flag is read only through this, since its default would pass for an answer.
  [[nodiscard]] const std::optional<T>& value() const { return value_; }
  // The value; an empty one when it is not known, which suits a loop but never proves an absence.
  const T& operator*() const requires std::is_class_v<T> {
    static const T empty{};
    return value_ ? *value_ : empty;
  }
  const T* operator->() const { return &**this; }
  T* if_known() { return value_ ? &*value_ : nullptr; }

 private:
  static constexpr std::string_view kNotCollected = "not collected";

  std::optional<T> value_;
  std::string reason_{kNotCollected};
};

// A part of the node that could not be examined.
struct Gap {
  std::string area, reason;
  bool operator==(const Gap&) const = default;
  GPUNODE_FIELDS(area, reason)
};
using Gaps = std::vector<Gap>;

}  // namespace gpunode
