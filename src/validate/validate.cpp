#include "validate/validate.h"

#include <thread>

#include "base/format.h"
#include "base/path.h"
#include "health/remembering.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr Seconds kTimeForKubelet{10};
constexpr Seconds kTimeForCuda{60};
constexpr Seconds kLeastTimeToTry{1};

// The Operator's scripts source this. Its pods have the node at /host and a driver container at /driver-root.
std::string describe_driver_for_shells(const DriverFiles& files) {
  const bool on_host = clean_path(files.root) == "/";
  const bool has_own_devices = !on_host && !files.nodes.empty();
  return fmt::format(
      "IS_HOST_DRIVER={}\nNVIDIA_DRIVER_ROOT={}\nDRIVER_ROOT_CTR_PATH={}\nNVIDIA_DEV_ROOT={}\n"
      "DEV_ROOT_CTR_PATH={}\n",
      on_host, shell_word(clean_path(files.root)), on_host ? "/host" : "/driver-root",
      has_own_devices ? shell_word(clean_path(files.root)) : "/", has_own_devices ? "/driver-root" : "/host");
}

void update_ready_file(const Host& host, const ValidateRequest& request, const Snapshot& snapshot,
                       ValidateOutcome& outcome) {
  // The GPU Operator calls the runtime "toolkit".
  const std::string path = fmt::format(
      "{}-ready", join_path(request.ready_directory,
                            request.part == NodePart::runtime ? "toolkit" : name_of(request.part)));
  Result<void> updated;
  if (outcome.validation.is_ready()) {
    updated = replace_file(
        host, path,
        request.part == NodePart::driver ? describe_driver_for_shells(*snapshot.driver_files) : "");
    if (updated) outcome.ready_file = path;
  } else if (host.exists(path)) {
    updated = remove_entry(host, path);
  }
  if (!updated) outcome.file_error = updated.error().message;
}

ValidateOutcome try_once(const Host& host, const ValidateRequest& request, std::optional<Seconds> left) {
  const Clock::time_point start = Clock::now();
  CollectRequest scan = request.scan;
  scan.timeout.reset();
  if (left) {
    const Seconds share =
        *left / (request.part == NodePart::cuda || request.part == NodePart::plugin ? 2 : 1);
    // One hung attempt must not use up a long --wait.
    if (!request.interval || share < scan.longest_time()) scan.timeout = share;
  }
  Snapshot snapshot = collect(scan);
  if (!snapshot.policy.error.empty()) return {.policy_error = snapshot.policy.error};
  // A pod's own fault is not the node's.
  if (auto* containers = snapshot.containers.if_known())
    std::erase_if(*containers, [](const ExaminedContainer& one) { return !one.is_self; });
  const Report report = diagnose(snapshot);
  const Health health = assess(snapshot, report);
  remember_on_node(scan.root, snapshot, health);

  Seconds to_ask = request.part == NodePart::cuda ? kTimeForCuda : kTimeForKubelet;
  if (left) to_ask = *left - (Clock::now() - start);
  ValidateOutcome outcome{
      .validation = validate_part(host, snapshot, report, health,
                                  {request.part, scan.root, scan.driver_root, request.kubelet_root, to_ask})};
  if (!request.ready_directory.empty()) update_ready_file(host, request, snapshot, outcome);
  return outcome;
}

}  // namespace

std::string explain_in_a_line(const Validation& validation) {
  const std::optional<Finding>& cause = validation.cause;
  if (!cause) return printable(validation.reason);
  return printable(fmt::format("{}{} [{}]", validation.reason,
                               cause->summary == validation.reason ? "" : ": " + cause->summary, cause->id));
}

ValidateOutcome validate(const Host& host, const ValidateRequest& request) {
  const Clock::time_point start = Clock::now();
  const auto time_left = [&]() -> std::optional<Seconds> {
    if (!request.scan.timeout) return std::nullopt;
    return *request.scan.timeout - (Clock::now() - start);
  };
  for (std::string last_obstacle;;) {
    const Clock::time_point began = Clock::now();
    ValidateOutcome outcome = try_once(host, request, time_left());
    if (outcome.validation.is_ready() || !request.interval || !outcome.file_error.empty() ||
        !outcome.policy_error.empty())
      return outcome;
    // An attempt that is cut short would blame the driver for being slow.
    const Seconds needed = *request.interval + std::max<Seconds>(2 * (Clock::now() - began), kLeastTimeToTry);
    if (time_left().value_or(needed) < needed) return outcome;
    const std::string obstacle = explain_in_a_line(outcome.validation);
    if (std::exchange(last_obstacle, obstacle) != obstacle) request.on_new_obstacle(obstacle);
    std::this_thread::sleep_for(*request.interval);
  }
}

}  // namespace gpunode
