#pragma once

#include <optional>
#include <string>

#include "driver/driver_events.h"
#include "host/host.h"
#include "metrics/reading.h"

namespace gpunode {

constexpr std::string_view kSamplingJob = "sample";

struct SamplingRequest {
  SessionRequest session;
  Strings field_names;
  bool process_utilization = false;
  // If set, the worker keeps the devices open, and reads at this interval until the driver's files change.
  // Otherwise it reads once.
  std::optional<int64_t> interval_ms;
  GPUNODE_FIELDS(session, field_names, process_utilization, interval_ms)
};

struct SamplingReply {
  std::optional<DriverEvent> driver;
  unsigned gpu = 0;  // the GPU that the fields below are about
  std::optional<GpuReading> reading;
  std::optional<int> xid;
  GPUNODE_FIELDS(driver, gpu, reading, xid)
};

void serve_sampling_job(const Host& host, const SamplingRequest& request);

}  // namespace gpunode
