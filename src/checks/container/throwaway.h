#pragma once

#include <string>
#include <vector>

#include "checks/container/client_call.h"
#include "runtimes/engine.h"

namespace gpunode {

// Runs gpunode in throwaway containers of one runtime. The node's gpunode is mounted into them. Without an
// image of the user's, their root is empty but for that and the node's glibc, so nothing comes from a
// registry.
class ThrowawayContainers {
 public:
  ThrowawayContainers(const Engine& engine, std::string image, const Interruption& interruption);

  // Fails if the client cannot reach this node's runtime: with ECONNREFUSED if it ran and the runtime
  // refused.
  [[nodiscard]] Result<void> connect(Clock::time_point deadline);
  // Makes the empty image. Fails with ENOENT if the user's image is not there.
  [[nodiscard]] Result<void> prepare(Clock::time_point deadline);
  // `flags` are for the client, and `arguments` for gpunode.
  [[nodiscard]] Result<CommandResult> run(const Strings& flags, const Strings& arguments,
                                          Clock::time_point deadline);
  // Removes all that was made. Returns the commands that remove what stayed, so none if all is gone.
  [[nodiscard]] Strings clean_up();

  [[nodiscard]] const std::string& client_name() const { return client_.front(); }

 private:
  struct Made {
    std::string name;
    std::vector<Strings> removal;
    Strings listing;           // its output holds the name until the thing is gone
    bool is_in_doubt = false;  // the runtime is stuck on it, and may hold more than it lists
  };

  [[nodiscard]] Strings command(const Strings& words) const;
  [[nodiscard]] Result<void> aim_at_this_node(Clock::time_point deadline);
  [[nodiscard]] Result<void> find_image(Clock::time_point deadline) const;
  [[nodiscard]] Result<Strings> common_flags() const;
  [[nodiscard]] Strings containers_listing() const;
  [[nodiscard]] Result<CommandResult> run_with_ctr(const std::string& name, Strings words,
                                                   const Strings& arguments, Clock::time_point deadline);
  [[nodiscard]] bool remove(const Made& made, Clock::time_point deadline) const;

  const Engine* engine_;
  const Interruption* interruption_;
  Strings client_;
  std::string users_image_, name_, directory_;
  std::vector<Made> made_;
};

}  // namespace gpunode
