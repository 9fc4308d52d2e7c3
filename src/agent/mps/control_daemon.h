#pragma once

#include <optional>
#include <string>

#include "base/process.h"
#include "mps/daemons.h"

// NVIDIA's nvidia-cuda-mps-control. Its protocol is private, so the program is also run for each command.
namespace gpunode {

// What MPS needs of the driver. Paths start with the node's root.
struct MpsDriver {
  std::string control, server;
  std::map<std::string, std::string> libraries;  // by soname
};
[[nodiscard]] Result<MpsDriver> find_mps_driver(const Host& host, const std::string& root,
                                                const std::string& driver_root);

class MpsControlDaemon {
 public:
  MpsControlDaemon(const Host& host, std::string root, const std::string& name)
      : host_(&host), root_(std::move(root)), paths_(mps_paths(name)) {}

  // It was started or adopted, and has not been seen to end.
  [[nodiscard]] bool exists() const { return child_ || is_adopted_; }
  // Takes over a daemon that outlived its supervisor, if there is one.
  void adopt(const MpsDriver& driver);
  // If it fails, no daemon is left.
  [[nodiscard]] Result<void> start(const MpsDriver& driver, const MpsRequest& request);
  // Fails once when the daemon has ended by itself. It does not wait.
  [[nodiscard]] Result<void> check_exit();
  // Sets the limits again, since any client can change them, and fails unless the daemon confirms them.
  [[nodiscard]] Result<void> probe(const MpsDriver& driver, const MpsRequest& request);

  // Process ids.
  [[nodiscard]] Result<Strings> clients(const MpsDriver& driver) const;
  // A server keeps its GPUs open after its last client. The next client starts another.
  void end_idle_servers(const MpsDriver& driver) const;
  // Ends its clients too. Without the driver's program, it uses signals.
  [[nodiscard]] Result<void> stop(const Result<MpsDriver>& driver);
  void remove_files() const;

 private:
  [[nodiscard]] Strings environment() const;
  [[nodiscard]] Result<std::string> ask(const MpsDriver& driver, const std::string& commands) const;
  [[nodiscard]] Result<Strings> ask_for_pids(const MpsDriver& driver, const std::string& command) const;
  [[nodiscard]] Result<void> prepare_directories(const MpsDriver& driver) const;
  [[nodiscard]] Result<void> launch(const MpsDriver& driver, const MpsRequest& request);
  [[nodiscard]] Result<void> set_limits(const MpsDriver& driver, const MpsRequest& request) const;
  [[nodiscard]] std::string log_path() const { return paths_.logs + "/control.log"; }
  [[nodiscard]] std::string libraries_path() const { return paths_.directory + "/lib"; }
  [[nodiscard]] Result<UniqueFd> open_log() const;
  void trim_log() const;
  void end_processes();

  const Host* host_;
  std::string root_;
  MpsPaths paths_;
  std::optional<ChildProcess> child_;
  bool is_adopted_ = false;
};

}  // namespace gpunode
