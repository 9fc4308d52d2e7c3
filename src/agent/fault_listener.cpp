#include "agent/fault_listener.h"

#include <algorithm>
#include <array>

namespace gpunode {
namespace {

constexpr size_t kMostReadsAtOnce = 100'000;

}  // namespace

// A log that cannot be opened is among the unchecked areas of each scan.
FaultListener::FaultListener(const Host& host) : log_(open_kernel_log(host).value_or(UniqueFd())) {
  std::ignore = from_kernel();  // the past is the first scan's
}

KernelLog FaultListener::from_kernel() {
  KernelLogParser parser;
  std::array<char, 8192> chunk{};  // a record fits
  for (size_t reads = 0; log_ && reads < kMostReadsAtOnce; ++reads) {
    const ssize_t count = ::read(log_.get(), chunk.data(), chunk.size());
    if (count < 0 && errno == EPIPE) continue;  // the ring moved on
    if (count <= 0) break;
    unfinished_.append(chunk.data(), static_cast<size_t>(count));
    const size_t whole =
        unfinished_.size() > 4 * chunk.size() ? unfinished_.size() : unfinished_.rfind('\n') + 1;
    for (const std::string_view record : lines(std::string_view(unfinished_).substr(0, whole))) {
      parser.add_record(record);
      const Views prefix = split(cut(record, ";").first, ',');  // "4,812,5140900,-"
      if (prefix.size() > 2)
        latest_second_ = std::max(latest_second_, to_integer(prefix[2]).value_or(0) / 1'000'000);
    }
    unfinished_.erase(0, whole);
  }
  return parser.events();
}

}  // namespace gpunode
