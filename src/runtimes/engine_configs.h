#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/tree.h"
#include "runtimes/engine.h"

namespace gpunode {

// Texts to read in place of what is on disk, by path; nothing for a file that will be deleted.
using EditedFiles = std::map<std::string, std::optional<std::string>>;

// `version` is containerd's own, or "". 1.x and 2.x merge imports differently.
EngineConfig read_containerd_config(const Host& host, const std::string& path, const std::string& version,
                                    const EditedFiles& edited = {});
EngineConfig read_crio_config(const Host& host, const std::string& path,
                              const std::string& drop_in_directory);
EngineConfig read_docker_config(const Host& host, const std::string& path, const Strings& arguments);
// `user_file` is the containers.conf of the user with this id. Root's is not read.
EngineConfig read_podman_config(const Host& host, uint32_t uid = 0, const std::string& user_file = "");

// The name of the directory, beside a configuration, where gpunode keeps what it has edited.
std::string backup_name_of(std::string_view config_path);

// Parses the file and records it in `config`, with its error if it has one. Returns null if the file is
// absent, unreadable or invalid.
Tree load_config_file(const Host& host, const std::string& path, Result<Tree> (*parse)(std::string_view),
                      EngineConfig& config, const EditedFiles& edited = {});
// A later definition of a handler overrides only the settings that it has.
void merge_handler(EngineConfig& config, const std::string& name, const std::string& binary,
                   const std::string& file);

}  // namespace gpunode
