#include "checks/records/record_keeper.h"

#include <algorithm>

#include "base/worker.h"

namespace gpunode {

void RecordKeeper::read_before(Clock::time_point deadline) { read(&CardRecord::before, deadline); }
void RecordKeeper::follow_log(Clock::time_point deadline) { read(nullptr, deadline); }
void RecordKeeper::read_after(Clock::time_point deadline) { read(&CardRecord::after, deadline); }

void RecordKeeper::read(std::optional<ErrorCounts> CardRecord::*counts, Clock::time_point deadline) {
  RecordRequest job = job_;
  if (counts == nullptr) job.gpus.clear();
  bool has_log = !job.reads_log;
  RecordReply reply;
  const Ending ending = call_worker({.job = kCheckRecordJob,
                                     .root = root_,
                                     .deadline = [&] { return deadline; },
                                     .keep_environment = false},
                                    job, reply, [&] {
                                      if (reply.gpu) take_board(*reply.gpu, counts);
                                      if (reply.log) take_log(*reply.log);
                                      has_log |= reply.log.has_value();
                                      reply = {};
                                    });
  // A later reading makes up for one in the middle.
  if (!has_log && counts != nullptr) report_->log_gap = describe(ending);
}

void RecordKeeper::take_board(const BoardReading& reading, std::optional<ErrorCounts> CardRecord::*counts) {
  const auto record = std::ranges::find(report_->records, reading.index, &CardRecord::index);
  if (record == report_->records.end()) return;
  if (!reading.lost.empty()) {
    record->lost = reading.lost;
  } else if (reading.uuid != record->uuid) {
    record->lost = "the driver lists another GPU in its place";
  } else {
    record->board = reading.board;
    (*record).*counts = reading.counts;
  }
}

void RecordKeeper::take_log(const LogReading& reading) {
  if (reading.position) job_.log_position = reading.position;
  if (!reading.gap.empty()) report_->log_gap = reading.gap;
  for (const LoggedFault& fault : reading.faults) {
    for (CardRecord& record : report_->records) {
      if ((fault.is_of_switch || fault.address == record.address) &&
          std::ranges::count(record.logged, fault.xid, &LoggedFault::xid) == 0)
        record.logged.push_back(fault);
    }
  }
}

}  // namespace gpunode
