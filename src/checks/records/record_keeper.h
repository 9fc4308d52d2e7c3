#pragma once

#include <string>
#include <utility>

#include "base/clock.h"
#include "checks/check.h"
#include "checks/records/record_job.h"

namespace gpunode {

// Fills a report's records around the tests.
class RecordKeeper {
 public:
  // `report` has a record for each GPU of the job.
  RecordKeeper(std::string root, RecordRequest job, CheckReport& report)
      : root_(std::move(root)), job_(std::move(job)), report_(&report) {}

  void read_before(Clock::time_point deadline);
  // The ring buffer does not last for hours.
  void follow_log(Clock::time_point deadline);
  void read_after(Clock::time_point deadline);

 private:
  void read(std::optional<ErrorCounts> CardRecord::*counts, Clock::time_point deadline);
  void take_board(const BoardReading& reading, std::optional<ErrorCounts> CardRecord::*counts);
  void take_log(const LogReading& reading);

  std::string root_;
  RecordRequest job_;
  CheckReport* report_;
};

}  // namespace gpunode
