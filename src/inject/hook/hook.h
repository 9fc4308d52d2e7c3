#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inject/hook/image.h"

// What is done inside a container's root after the driver has been mounted, and before the container starts.
namespace gpunode {

struct HookPlan {
  struct Library {
    std::string soname, path;
  };
  struct Compat {
    std::string driver_version;  // "" where the GPUs cannot use forward compatibility
    std::string directory;
  };

  std::vector<Library> libraries;  // mounted files
  Strings directories;             // these are scanned for libraries
  std::vector<Link> links;
  std::optional<Compat> compat;
  bool updates_loader = false, forbids_new_nodes = false, limits_graphics = false;
  Strings device_directories;
  mode_t device_directory_mode = 0755;
  std::string config_path;
};

// `words` start with the hook's name: `inject`, or one of nvidia-cdi-hook's. ENOSYS for an unknown name.
[[nodiscard]] Result<HookPlan> parse_hook(const Strings& words);
// The words that parse_hook() reads as this plan for `inject`.
Strings inject_hook_words(const HookPlan& plan);

// Returns warnings.
[[nodiscard]] Result<Strings> run_hook(const Host& image, const HookPlan& plan);

}  // namespace gpunode
