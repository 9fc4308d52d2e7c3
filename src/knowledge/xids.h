#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace gpunode {

// The driver's own verdict on a GPU, which can announce a recovery as well as a fault.
constexpr int kRecoveryXid = 154;

// The log lines of these Xids say whether they are fatal.
constexpr bool is_nvlink_xid(int number) { return number >= 144 && number <= 150; }

enum class XidClass : uint8_t {
  application,  // a program's own fault, or the follow-on of another Xid: no alarm
  notice,       // worth a warning; the GPU goes on working
  hardware,     // the GPU, its link or its firmware failed
  verdict,      // Xid 154: the driver's own recovery action
};

// One row of data/xids.tsv.
struct Xid {
  int number = 0;
  XidClass kind = XidClass::notice;
  std::string meaning, action;
  Strings causes;  // finding ids, the likeliest first
};

const std::vector<Xid>& all_xids();
const Xid* find_xid(int number);

}  // namespace gpunode
