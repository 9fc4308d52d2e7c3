#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "host/host.h"

// Reads the records of the kernel's ring buffer, /dev/kmsg.
namespace gpunode {

struct KernelRecord {
  int64_t sequence = 0;            // counts from 0 at boot; it jumps where records were overwritten
  std::optional<int64_t> seconds;  // since boot, by the log's clock, which drifts from the uptime
  std::string_view text;
};
using RecordHandler = std::function<void(const KernelRecord&)>;

// The text and the seconds since boot of a /dev/kmsg record or a line of dmesg.
std::pair<std::string_view, std::optional<int64_t>> split_record(std::string_view line);

// Follows the log from its oldest record. It never blocks.
class KmsgReader {
 public:
  using ReadCall = ssize_t (*)(int, void*, size_t);

  [[nodiscard]] static Result<KmsgReader> open(const Host& host);
  // Tests replace `read`, since no ordinary file fails as the device does.
  explicit KmsgReader(UniqueFd file, ReadCall read = ::read) : file_(std::move(file)), read_(read) {}

  // Passes on the records that have arrived since the last call. After an error, the next call continues.
  [[nodiscard]] Result<void> read_new(const RecordHandler& handle);
  // Reads the log once, to its end. A log without records is an error.
  [[nodiscard]] Result<void> read_all(const RecordHandler& handle);

 private:
  void pass_on(size_t size, const RecordHandler& handle);

  UniqueFd file_;
  ReadCall read_;
  std::string pending_;  // the start of a record that is not complete yet
  int64_t sequence_ = -1;
};

// Opens the log and reads all of it.
[[nodiscard]] Result<void> for_each_kernel_record(const Host& host, const RecordHandler& handle);

}  // namespace gpunode
