#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace gpunode {

// dcgm-exporter's --devices: which GPUs and MIG instances get series.
class DeviceChoice {
 public:
  // "f", "g", "i", "g:0,2-3", "i:0-6", or a `g` and an `i` joined by "+".
  [[nodiscard]] static Result<DeviceChoice> parse(std::string_view text);

  [[nodiscard]] bool has_gpu(unsigned index, bool has_instances) const;
  // DCGM numbers instances across the node, and reserves seven numbers for each GPU.
  [[nodiscard]] bool has_instance(unsigned gpu, unsigned position) const;
  // Which of the first `count` GPUs can have no series, and so are never queried.
  [[nodiscard]] std::vector<unsigned> left_out(unsigned count) const;
  // Whether the choice names a GPU, or an instance of one, that a node with `count` GPUs does not have.
  [[nodiscard]] bool names_missing_device(unsigned count) const;

 private:
  using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;
  [[nodiscard]] static Result<Ranges> parse_ranges(std::string_view text);

  bool flexible_ = true;
  Ranges gpus_, instances_;
};

}  // namespace gpunode
