#pragma once

#include <string>
#include <string_view>

// Paths as text. Nothing here touches a file system.
namespace gpunode {

// `name` under `directory`, even if `name` starts with a slash.
std::string join_path(std::string_view directory, std::string_view name);
// clean_path() of `path` if it is absolute, and otherwise of `path` under `directory`.
std::string absolute_from(std::string_view directory, std::string_view path);
// An absolute path without ".", ".." or doubled slashes.
std::string clean_path(std::string_view path);
std::string_view base_name(std::string_view path);
std::string parent_of(std::string_view path);
bool is_under(std::string_view path, std::string_view directory);
// Shell wildcards. A wildcard does not match a slash.
bool matches_glob(std::string_view pattern, std::string_view path);

}  // namespace gpunode
