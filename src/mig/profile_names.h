#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "driver/mig_gpu.h"
#include "driver/mig_record.h"

// The names of MIG devices: "3g.40gb" fills its GPU instance, and "1c.3g.40gb" is one slice of it.
namespace gpunode {

struct MigDeviceName {
  std::string profile;  // of the GPU instance
  unsigned slices = 0, instance_slices = 0;

  static std::optional<MigDeviceName> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

MigCounts count_mig_devices(const MigGpu& gpu);
// "2 x 1g.10gb, 1 x 3g.40gb"
std::string describe(const MigCounts& counts);

}  // namespace gpunode
