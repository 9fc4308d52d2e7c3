#pragma once

#include <string>

#include "base/tree.h"
#include "runtimes/engine.h"

namespace gpunode {

// `version` is containerd's own, or "". 1.x and 2.x merge imports differently.
EngineConfig read_containerd_config(const Host& host, const std::string& path, const std::string& version);
EngineConfig read_crio_config(const Host& host, const std::string& path,
                              const std::string& drop_in_directory);
EngineConfig read_docker_config(const Host& host, const std::string& path, const Strings& arguments);
EngineConfig read_podman_config(const Host& host);

// Parses the file and records it in `config`, with its error if it has one. Returns null if the file is
// absent, unreadable or invalid.
Tree load_config_file(const Host& host, const std::string& path, Result<Tree> (*parse)(std::string_view),
                      EngineConfig& config);
// A later definition of a handler overrides only the settings that it has.
void merge_handler(EngineConfig& config, const std::string& name, const std::string& binary,
                   const std::string& file);

}  // namespace gpunode
