#include "checks/container/probe.h"

#include <unistd.h>

#include "base/codec.h"
#include "base/documents.h"
#include "base/environment.h"
#include "base/format.h"
#include "base/process.h"
#include "driver/driver_job.h"
#include "host/loader.h"

namespace gpunode {
namespace {

constexpr std::string_view kProbeMark = "gpunode-probe ";

}  // namespace

ContainerProbe probe_container(const Strings& devices, Seconds timeout) {
  ContainerProbe probe;
  for (const std::string& device : devices) {
    // access() asks the device cgroup too. Unlike open(), it does not start a GPU, and cannot block.
    if (::access(device.c_str(), R_OK | W_OK) == 0) continue;
    (errno == ENOENT ? probe.missing_devices : probe.denied_devices).push_back(device);
  }
  const Result<Host> root = Host::open("/");
  if (!root) return {.has_any_injected = true, .driver = {.not_asked = root.error().message}};
  const Loader loader(
      *root,
      {{"LD_LIBRARY_PATH", own_variable("LD_LIBRARY_PATH")}, {"LD_PRELOAD", own_variable("LD_PRELOAD")}},
      root->link_target(kOwnProgram).value_or(""));
  const auto path_of = [&](std::string_view soname) {
    const Result<LoadedLibrary> library = loader.find(soname);
    if (!library) probe.missing_libraries.emplace_back(soname);
    return library ? library->path : "";
  };
  const SessionRequest session{.nvml = path_of(kNvmlSoname), .cuda = path_of(kCudaSoname)};
  // An image may hold a stub libcuda, so that library proves no injection.
  probe.has_any_injected = probe.missing_devices.size() < devices.size() || !session.nvml.empty();
  if (probe.missing_libraries.empty()) {
    probe.driver = query_driver("/", {.session = session, .start_cuda = true},
                                DriverLimits::until(Clock::now() + to_duration(timeout)));
  }
  return probe;
}

std::string probe_to_line(const ContainerProbe& probe) {
  return fmt::format("\n{}{}\n", kProbeMark, to_json(encode(probe, Defaults::left_out), JsonStyle::one_line));
}

std::optional<ContainerProbe> probe_in_output(std::string_view output) {
  const Result<Tree> document = parse_json(cut(cut(output, kProbeMark).second, "\n").first);
  ContainerProbe probe;
  return document && decode(*document, probe) ? std::optional(std::move(probe)) : std::nullopt;
}

}  // namespace gpunode
