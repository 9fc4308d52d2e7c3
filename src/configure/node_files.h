#pragma once

#include <optional>
#include <string>

#include "host/host.h"

// Changes to a node's files. Every path, and every link on the way, resolves inside the root.
namespace gpunode {

// Other runs of gpunode wait for this lock until the descriptor is closed.
[[nodiscard]] Result<UniqueFd> lock_node(const Host& host);
// False if no run has taken that lock since the boot. Creates nothing.
bool may_be_locked(const Host& host);
// std::nullopt if there is no such file.
[[nodiscard]] Result<std::optional<std::string>> read_if_present(const Host& host, const std::string& path);
// The path without links, whether or not the file exists yet.
std::string real_path(const Host& host, const std::string& path);
// The parent of a drop-in directory (*.d), in which a daemon may read every file. Otherwise `directory`.
std::string outside_drop_ins(const std::string& directory);

enum class Readers : uint8_t { everyone, owner };
// Replaces the file in one step or not at all, and keeps its mode, owner and attributes. `readers` applies
// only to a new file. Without `text`, the file is removed.
[[nodiscard]] Result<void> put_file(const Host& host, const std::string& path,
                                    const std::optional<std::string>& text, Readers readers);
[[nodiscard]] Result<void> put_link(const Host& host, const std::string& path, const std::string& target);
void remove_directory_if_empty(const Host& host, const std::string& path);

}  // namespace gpunode
