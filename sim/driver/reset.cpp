#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <tuple>

#include "answers.h"
#include "mig.h"

// The private entry by which the simulated nvidia-smi resets a GPU, as the real one has in NVML. It returns
// nvidia-smi's exit code.
namespace {

constexpr int kUnsupported = 3, kNoPermission = 4, kNotFound = 6, kOtherError = 255;

int refuse(const char* gpu, const char* why, int code) {
  std::printf("The following GPUs could not be reset:\n  GPU %s: %s\n", gpu, why);
  return code;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int gpusim_reset(const char* gpu) {
  std::array<char, 128> question{};
  std::ignore = std::snprintf(question.data(), question.size(), "reset %s", gpu);
  sim::Answer found(sim::kDriver, question.data());
  if (!found.exists()) return refuse(gpu, "No devices were found", kNotFound);
  const auto device = static_cast<sim::Handle>(found.number());
  const std::string_view behaviour = found.word();
  unsigned status = 0;
  unsigned is_persistent = 0;
  sim::Answer(device, "nvmlDeviceGetPersistenceMode").read(status, is_persistent);

  if (::geteuid() != 0) return refuse(gpu, "Insufficient Permissions", kNoPermission);
  if (behaviour == "unsupported") return refuse(gpu, "Not Supported", kUnsupported);
  if (behaviour == "in-use" || is_persistent != 0 || sim::has_other_clients())
    return refuse(gpu, "In use by another client", kOtherError);
  while (behaviour == "hangs") ::pause();
  if (behaviour == "fails") return refuse(gpu, "Unknown Error", kOtherError);
  std::array<char, 128> line{};
  for (unsigned at = 0; sim::Answer(device, "after-reset", {at}).exists(); ++at) {
    if (!sim::Answer(device, "after-reset", {at}).text(line) || !sim::set_line(line.data()))
      return refuse(gpu, "Unknown Error", kOtherError);
  }
  sim::reset_mig(device);
  std::printf("GPU %s was successfully reset.\n", gpu);
  return 0;
}
