#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// The files through which the agent asks for MPS daemons, and `gpunode mps` answers. See docs/mps.md.
namespace gpunode {

constexpr const char* kMpsDirectory = "/run/gpunode/mps";
constexpr const char* kMpsMemoryDirectory = "/dev/shm/gpunode-mps";

enum class MpsOwner : uint8_t { plugin, claim };
constexpr auto names_of(MpsOwner /*tag*/) { return std::to_array<std::string_view>({"plugin", "claim"}); }

struct MpsDevice {
  std::string uuid;
  std::string address;                // on the PCI bus; "" for a MIG instance, which has no compute mode
  std::optional<int64_t> memory_mib;  // for each client
  GPUNODE_FIELDS(uuid, address, memory_mib)
  bool operator==(const MpsDevice&) const = default;
};

struct MpsRequest {
  MpsOwner owner = MpsOwner::plugin;
  std::vector<MpsDevice> devices;
  std::optional<int64_t> thread_percent;  // for each client
  GPUNODE_FIELDS(owner, devices, thread_percent)
  bool operator==(const MpsRequest&) const = default;
};

struct MpsStatus {
  MpsRequest request;  // the one that this is about
  bool is_running = false;
  std::string problem;  // why it is not running; "" while it starts
  // The compute modes to restore, by PCI address. They are noted before they are changed.
  std::map<std::string, unsigned> earlier_modes;
  GPUNODE_FIELDS(request, is_running, problem, earlier_modes)
  bool operator==(const MpsStatus&) const = default;
};

struct MpsDaemon {
  std::string name;
  std::optional<MpsRequest> request;  // none once it is withdrawn
  std::optional<MpsStatus> status;    // none until the supervisor has seen the request
  std::string damage;                 // why one of the two files cannot be used
  GPUNODE_FIELDS(name, request, status, damage)
};

struct MpsDaemons {
  bool is_supervised = false;  // `gpunode mps` runs
  std::vector<MpsDaemon> daemons;
  GPUNODE_FIELDS(is_supervised, daemons)
};

// Fails with ENOENT on a node where nobody has asked for MPS or supervised it.
[[nodiscard]] Result<MpsDaemons> read_mps_daemons(const Host& host);
// Succeeds if the daemon runs as it was requested. Fails with EAGAIN while it starts.
[[nodiscard]] Result<void> mps_daemon_problem(const MpsDaemons& all, const MpsDaemon& daemon);

// A name has 1 to 50 letters, digits, dashes and underscores. Repeating either call changes nothing.
[[nodiscard]] Result<void> request_mps_daemon(const Host& host, const std::string& name,
                                              const MpsRequest& request);
[[nodiscard]] Result<void> withdraw_mps_request(const Host& host, const std::string& name);
// mps_daemon_problem() for one request.
[[nodiscard]] Result<void> check_mps_daemon(const Host& host, const std::string& name,
                                            const MpsRequest& request);

// What makes a container a client of the daemon.
struct MpsContainerEdits {
  std::map<std::string, std::string> variables;
  std::map<std::string, std::string> mounts;  // the node's path for each path in the container
};
MpsContainerEdits mps_container_edits(const std::string& name, const std::string& pipe_directory_inside);

// For the supervisor.
struct MpsPaths {
  std::string directory, request, status, pipes, logs, memory;
};
MpsPaths mps_paths(const std::string& name);
[[nodiscard]] Result<void> write_mps_status(const Host& host, const std::string& name,
                                            const MpsStatus& status);
// Fails with EBUSY while another supervisor runs.
[[nodiscard]] Result<UniqueFd> lock_mps_supervision(const Host& host);
// Sets MpsDaemons::is_supervised for as long as the lock is open. Call it once no status is out of date.
void announce_mps_supervision(const UniqueFd& lock);

}  // namespace gpunode
