#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

namespace gpunode {

constexpr std::string_view kSamplingJob = "sample";

struct SamplingRequest {
  std::string root, nvml, cuda;  // as in a DriverRequest
  Strings field_names;
  bool process_utilization = false;
  std::vector<unsigned> only, skip;  // GPUs; `only` is empty for all
  // With it, the worker holds the devices and reads until the driver's files change. Without, it reads once.
  std::optional<int64_t> interval_ms;
  GPUNODE_FIELDS(root, nvml, cuda, field_names, process_utilization, only, skip, interval_ms)

  [[nodiscard]] std::vector<unsigned> chosen(unsigned count) const;
};

// The worker's side. Its messages are {"call"} until {"problem"} or {"count"}, and then, each with "gpu":
// {"call"} before each call, {"identity"}, {"reading"} and {"xid"}.
void serve_sampling_job(const Host& host, const SamplingRequest& request);

}  // namespace gpunode
