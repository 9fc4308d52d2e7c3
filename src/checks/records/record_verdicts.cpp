#include "checks/records/record_verdicts.h"

#include <algorithm>

#include "base/format.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

struct RecordedErrors {
  Strings faults, remarks;
};

void add_logged_faults(const CardRecord& record, bool others_may_fault, RecordedErrors& errors) {
  for (const LoggedFault& fault : record.logged) {
    const Xid* xid = fault.is_of_switch ? nullptr : find_xid(fault.xid);
    const bool is_excused = xid != nullptr && (xid->kind == XidClass::verdict ||
                                               (xid->kind == XidClass::application && others_may_fault));
    std::string text = fault.xid == 0
                           ? "it fell off the bus"
                           : fmt::format("{} {} was logged", fault.is_of_switch ? "SXid" : "Xid", fault.xid);
    if (xid != nullptr) text += fmt::format(" ({})", trim(xid->meaning, "."));
    (is_excused ? errors.remarks : errors.faults).push_back(text);
  }
}

RecordedErrors find_new_errors(const CardRecord& record, double seconds, bool others_may_fault) {
  RecordedErrors errors;
  add_logged_faults(record, others_may_fault, errors);
  if (!record.lost.empty()) errors.faults.push_back("it no longer answers: " + record.lost);
  for (const ErrorCounter& counter : kErrorCounters) {
    const uint64_t rise = rise_of(record, counter.name);
    const bool repeats_another =
        counter.name.starts_with("lifetime_") && rise_of(record, cut(counter.name, "_").second) > 0;
    if (rise == 0 || repeats_another) continue;
    const bool is_fault = counter.most_per_minute &&
                          static_cast<double>(rise) > *counter.most_per_minute * std::max(seconds / 60, 1.0);
    (is_fault ? errors.faults : errors.remarks).push_back(fmt::format("{} rose by {}", counter.label, rise));
  }
  return errors;
}

Strings describe_wear(const CardRecord& record) {
  Strings parts;
  for (const auto& [name, noun] : {std::pair("remapped_rows", "remapped row"),
                                   {"retired_pages", "retired page"},
                                   {"lifetime_uncorrected", "lifetime uncorrected ECC error"},
                                   {"remap_pending", "pending row remap"},
                                   {"remap_failed", "failed row remap"}}) {
    if (const uint64_t count = count_in(record.before, name).value_or(0); count > 0)
      parts.push_back(count_of(count, noun));
  }
  return parts;
}

void judge_burn_in(const CardRecord& record, const Strings& faults, CheckResult& result) {
  if (!faults.empty()) {
    const bool has_failed = result.status == CheckStatus::failed;
    result.reason = (has_failed ? result.reason + "; " : "") + join(faults, "; ");
    result.status = CheckStatus::failed;
  } else if (result.status == CheckStatus::passed && (!record.before || !record.after)) {
    result.status = CheckStatus::unknown;
    result.reason = "NVML did not give its error counters in time";
  }
}

}  // namespace

void judge_records(CheckReport& report, bool others_may_fault) {
  for (const CardRecord& record : report.records) {
    RecordedErrors errors = find_new_errors(record, report.seconds, others_may_fault);
    bool is_judged = false;
    for (CheckResult& result : report.results) {
      if (result.test != kBurnInTest || result.gpus.front().index != record.index) continue;
      judge_burn_in(record, errors.faults, result);
      is_judged = true;
    }
    if (!is_judged) errors.remarks.insert(errors.remarks.begin(), errors.faults.begin(), errors.faults.end());
    if (!errors.remarks.empty())
      report.notes.push_back(
          fmt::format("GPU {}, during the run: {}", record.index, join(errors.remarks, "; ")));
    if (const Strings wear = describe_wear(record); !wear.empty())
      report.notes.push_back(fmt::format("GPU {} already had {}", record.index, join(wear)));
    if (is_judged && record.before && !count_in(record.before, "uncorrected"))
      report.notes.push_back(
          fmt::format("GPU {} counts no ECC errors, so those were not checked", record.index));
    if (!record.before)
      report.notes.push_back(
          fmt::format("GPU {}: its serial and error counters were not read", record.index));
  }
  if (!report.log_gap.empty()) report.notes.push_back("Xids were not fully checked: " + report.log_gap);
}

}  // namespace gpunode
