#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "knowledge/phrase_finder.h"

namespace gpunode {

// An Xid as the driver logs it: "Xid (PCI:0000:3b:00): 79, detail". An NVSwitch logs "SXid".
struct XidMessage {
  bool is_from_switch = false;
  std::string_view device;  // what stands in the parentheses
  int number = 0;
  std::string_view detail;  // the rest of the line, up to a limit
  Span span;                // from "Xid" to the end of the number

  // Only NVLink Xids and SXids say whether they are fatal.
  [[nodiscard]] bool is_fatal() const { return contains(detail, " Fatal"); }
  [[nodiscard]] bool follows_another() const { return contains(detail, "caused by previous Xid"); }
};

// The first one whose parenthesis stands at or after `from`. Its views point into `text`.
std::optional<XidMessage> find_xid_message(std::string_view text, size_t from = 0);

}  // namespace gpunode
