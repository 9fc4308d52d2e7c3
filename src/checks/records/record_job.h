#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/records/card_record.h"
#include "driver/driver_events.h"
#include "host/host.h"

// The worker that reads identities, error counters and new faults in the kernel log. It needs no CUDA.
namespace gpunode {

constexpr std::string_view kCheckRecordJob = "check-record";

struct RecordRequest {
  SessionRequest session;
  std::vector<unsigned> gpus;  // without any, NVML is not started
  bool reads_log = false;
  std::optional<int64_t> log_position;  // without it, only the log's end is found
  GPUNODE_FIELDS(session, gpus, reads_log, log_position)
};

struct BoardReading {
  unsigned index = 0;
  std::string uuid, lost;
  BoardIdentity board;
  ErrorCounts counts;
  GPUNODE_FIELDS(index, uuid, lost, board, counts)
};

struct LogReading {
  std::optional<int64_t> position;  // of the last record
  std::vector<LoggedFault> faults;
  std::string gap;  // why some may be missing
  GPUNODE_FIELDS(position, faults, gap)
};

struct RecordReply {
  std::optional<BoardReading> gpu;
  std::optional<LogReading> log;
  GPUNODE_FIELDS(gpu, log)
};

void serve_check_record(const Host& host, const RecordRequest& request);

}  // namespace gpunode
