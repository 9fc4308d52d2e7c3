#pragma once

#include <string>
#include <vector>

#include "configure/diff.h"
#include "host/host.h"

// Each edited file as it was before gpunode first changed it, and as gpunode last left it.
namespace gpunode {

// Beside the daemon's configuration, and never in a directory of drop-ins.
std::string backup_directory_of(const Host& host, const std::string& config_path);
[[nodiscard]] Result<std::vector<FileEdit>> read_backups(const Host& host, const std::string& directory);
// The writes that store this backup. A backup with neither text is deleted.
std::vector<FileEdit> backup_files(const std::string& directory, const FileEdit& stored,
                                   const FileEdit& wanted);

}  // namespace gpunode
