#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

namespace gpunode {

// The kinds of KernelEvent. Snapshots store these words.
namespace event {
constexpr std::string_view kXid = "xid";
constexpr std::string_view kSwitchXid = "sxid";
constexpr std::string_view kDriverLoaded = "driver-loaded";
constexpr std::string_view kUvmLoaded = "uvm-loaded";
constexpr std::string_view kFellOffBus = "fell-off-bus";
constexpr std::string_view kInitFailed = "init-failed";
constexpr std::string_view kGspFailed = "gsp-failed";
constexpr std::string_view kOpenModuleRequired = "open-module-required";
constexpr std::string_view kNoGsp = "no-gsp";
constexpr std::string_view kUnsupportedGpu = "unsupported-gpu";
constexpr std::string_view kBarInvalid = "bar-invalid";
constexpr std::string_view kPowerCables = "power-cables";
constexpr std::string_view kApiMismatch = "api-mismatch";
constexpr std::string_view kModuleRejected = "module-rejected";
constexpr std::string_view kWrongKernel = "wrong-kernel";
constexpr std::string_view kResumed = "resumed";
constexpr std::string_view kSelinuxDenied = "selinux-denied";
}  // namespace event

// The latest message of one kind about one GPU.
struct KernelEvent {
  std::string kind;
  std::string gpu;     // PCI address, if the message names one
  int code = 0;        // of an Xid
  bool fatal = false;  // NVLink Xids and SXids say so themselves
  std::string text;
  int64_t line = 0;                   // orders the events
  std::optional<int64_t> since_boot;  // seconds
  int64_t count = 1;
  GPUNODE_FIELDS(kind, gpu, code, fatal, text, line, since_boot, count)
};
using KernelLog = std::vector<KernelEvent>;

// Takes /dev/kmsg records, and the lines of dmesg, syslog and the journal.
class KernelLogParser {
 public:
  void add_record(std::string_view record);
  // Oldest first.
  [[nodiscard]] KernelLog events() const;

 private:
  void add_line(std::string_view line, std::optional<int64_t> since_boot);
  void keep(KernelEvent event);

  KernelLog events_;
  int64_t line_ = 0;
  // A message of several lines names its GPU in the first.
  std::string last_gpu_;
  int64_t last_gpu_line_ = 0;
};

// At its oldest record. Reading it does not block.
[[nodiscard]] Result<UniqueFd> open_kernel_log(const Host& host);
using RecordTaker = std::function<void(std::string_view)>;
[[nodiscard]] Result<void> for_each_kernel_record(const Host& host, const RecordTaker& take);
[[nodiscard]] Result<KernelLog> read_kernel_log(const Host& host);

}  // namespace gpunode
