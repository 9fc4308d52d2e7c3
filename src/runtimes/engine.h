#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "host/packages.h"
#include "runtimes/owner.h"
#include "runtimes/services.h"

namespace gpunode {

struct Handler {
  std::string name, binary;
  std::string file;  // where it is defined
  bool binary_missing = false;
  GPUNODE_FIELDS(name, binary, file, binary_missing)
};

// How a fault in a file shows. A daemon that runs disproves only the first.
enum class ConfigRefusal : uint8_t {
  at_start,
  by_cri,          // containerd starts, and cannot run pods
  missing_import,  // which may have been there when the daemon started
};
constexpr auto names_of(ConfigRefusal /*tag*/) {
  return std::to_array<std::string_view>({"", "by-cri", "missing-import"});
}

struct ConfigFile {
  std::string path;
  int64_t modified = 0;
  std::string error;  // why the engine would refuse it
  bool names_nvidia = false;
  ConfigRefusal refusal = ConfigRefusal::at_start;
  std::string overruled;  // what `error` would be, had the running daemon not loaded the file
  bool is_parsed = true;  // not stored
  GPUNODE_FIELDS(path, modified, error, names_nvidia, refusal, overruled)
};

// An engine's configuration, with its imports and drop-ins merged as the engine merges them.
struct EngineConfig {
  std::vector<ConfigFile> files;
  std::string unreadable;  // why part of it could not be read
  std::vector<Handler> handlers;
  std::string default_handler;
  std::optional<bool> cdi;
  Strings cdi_folders;        // empty for the usual ones
  std::string ignored_table;  // a table with an nvidia handler that is not read at this file's version
  std::string displaced_by;   // an import that, on containerd 1.x, replaces the table with the nvidia handler
  std::string state_folder, data_folder;
  GPUNODE_FIELDS(files, unreadable, handlers, default_handler, cdi, cdi_folders, ignored_table, displaced_by,
                 state_folder, data_folder)

  [[nodiscard]] const Handler* find_handler(std::string_view name) const;
  // The default handler if it is NVIDIA's, else any that is.
  [[nodiscard]] const Handler* nvidia_handler() const;
  [[nodiscard]] bool defaults_to_nvidia() const;
  [[nodiscard]] bool is_valid() const { return invalid_file() == nullptr; }
  [[nodiscard]] const ConfigFile* invalid_file() const;
};

// The Kubernetes distribution or the packaging that an engine comes with.
enum class Flavour : uint8_t { plain, k3s, rke2, microk8s, k0s, talos, snap, rootless };
constexpr auto names_of(Flavour /*tag*/) {
  return std::to_array<std::string_view>({"", "k3s", "rke2", "microk8s", "k0s", "talos", "snap", "rootless"});
}

struct Engine {
  EngineKind kind = EngineKind::containerd;
  Flavour flavour = Flavour::plain;
  std::string version, unit;
  std::optional<int> pid;  // none for Podman, and for a daemon that is down
  int64_t started = 0;
  std::string config_path;
  EngineConfig config;
  // Files that define an nvidia handler, and that this engine does not read.
  std::vector<ConfigFile> unread_files;
  bool has_gpus_hook = false;  // what `docker run --gpus` needs
  bool serves_kubernetes = false;
  std::optional<int64_t> nvidia_handler_last_used;
  bool restart_is_due = false;  // it has not read what `gpunode prepare` wrote for it
  int64_t last_edited = 0;      // by gpunode
  // The uids of pods that got no further than the request for a sandbox, while the daemon may lack a handler.
  Strings unstarted_pods;
  GPUNODE_FIELDS(kind, flavour, version, unit, pid, started, config_path, config, unread_files, has_gpus_hook,
                 serves_kubernetes, nvidia_handler_last_used, restart_is_due, last_edited, unstarted_pods)

  // True if the distribution overwrites config_path at each start.
  [[nodiscard]] bool generates_config() const {
    return flavour == Flavour::k3s || flavour == Flavour::rke2 || flavour == Flavour::microk8s;
  }
  [[nodiscard]] std::string label() const {
    return std::string(generates_config() ? name_of(flavour) : name_of(kind));
  }
};

bool is_nvidia_binary(std::string_view path);
// The path of the executable with this name, or "". An empty `search_path` means systemd's default PATH.
std::string find_program(const Host& host, const std::string& name, std::string_view search_path = "");

std::vector<Engine> find_engines(const Host& host, const Services& services, const Packages& packages,
                                 int64_t boot_time);

}  // namespace gpunode
