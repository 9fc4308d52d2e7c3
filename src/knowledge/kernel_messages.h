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
  selinux_denied
};
constexpr auto names_of(EventKind /*tag*/) {
  return std::to_array<std::string_view>({"xid", "sxid", "driver-loaded", "uvm-loaded", "fell-off-bus",
                                          "init-failed", "gsp-failed", "open-module-required", "no-gsp",
                                          "unsupported-gpu", "bar-invalid", "power-cables", "api-mismatch",
                                          "module-rejected", "wrong-kernel", "resumed", "selinux-denied"});
}

constexpr std::string_view kFirstKernelMessage = "Linux version ";
// Every line that can be an event has one of these words, and few other lines do.
constexpr auto kKernelEventWords =
    std::to_array<std::string_view>({"NVRM", "nvidia", "Lockdown", "Loading of", "PM:", kFirstKernelMessage});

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
