#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpunode {

// Snapshots store the names.
enum class EventKind : uint8_t {
  xid,
  switch_xid,
  driver_loaded,
  uvm_loaded,
  fell_off_bus,
  init_failed,
  gsp_failed,
  open_module_required,
  no_gsp,
  unsupported_gpu,
  bar_invalid,
  power_cables,
  api_mismatch,
  module_rejected,
  wrong_kernel,
  resumed,
  selinux_denied,
  peermem_rejected,
  // From here on, an event's address is a network adapter's.
  adapter_started,
  adapter_failed,
  cable_fault,
  link_up,
  link_down
};
constexpr auto names_of(EventKind /*tag*/) {
  return std::to_array<std::string_view>({"xid",
                                          "sxid",
                                          "driver-loaded",
                                          "uvm-loaded",
                                          "fell-off-bus",
                                          "init-failed",
                                          "gsp-failed",
                                          "open-module-required",
                                          "no-gsp",
                                          "unsupported-gpu",
                                          "bar-invalid",
                                          "power-cables",
                                          "api-mismatch",
                                          "module-rejected",
                                          "wrong-kernel",
                                          "resumed",
                                          "selinux-denied",
                                          "peermem-rejected",
                                          "adapter-started",
                                          "adapter-failed",
                                          "cable-fault",
                                          "link-up",
                                          "link-down"});
}
constexpr bool is_of_adapter(EventKind kind) { return kind >= EventKind::adapter_started; }
// So many losses of a link within an hour are a flap. The log keeps the times of as many for each adapter.
constexpr int kDownsOfAFlap = 3;

constexpr std::string_view kFirstKernelMessage = "Linux version ";
// Every line that can be an event has one of these words, and few other lines do.
constexpr auto kKernelEventWords = std::to_array<std::string_view>(
    {"NVRM", "nvidia", "Lockdown", "Loading of", "PM:", "mlx5_core ", "efa 0", kFirstKernelMessage});

// The part of a row of data/kernel_messages.tsv that recognises an event. signatures.h reads the rest.
struct KernelMessage {
  EventKind kind = EventKind::xid;
  std::string phrase;        // as PhraseFinder reads it
  std::string_view context;  // the line must hold this text too
};

const std::vector<KernelMessage>& all_kernel_messages();
// The first row that matches one line of the kernel's log, or null. xid_message.h reads Xids.
const KernelMessage* match_kernel_message(std::string_view line);

}  // namespace gpunode
