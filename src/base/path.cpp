#include "base/path.h"

#include <fnmatch.h>

#include "base/text.h"

namespace gpunode {

std::string join_path(std::string_view directory, std::string_view name) {
  while (directory.ends_with('/')) directory.remove_suffix(1);
  while (name.starts_with('/')) name.remove_prefix(1);
  std::string path;
  path.reserve(directory.size() + 1 + name.size());
  path.append(directory).append(1, '/').append(name);
  return path;
}

std::string absolute_from(std::string_view directory, std::string_view path) {
  return path.starts_with('/') ? clean_path(path) : clean_path(join_path(directory, path));
}

std::string clean_path(std::string_view path) {
  std::string out;
  for (const std::string_view part : words(path, "/")) {
    if (part == "..") {
      if (!out.empty()) out.erase(out.rfind('/'));
    } else if (part != ".") {
      out.append("/").append(part);
    }
  }
  return out.empty() ? "/" : out;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == 0 || slash == std::string_view::npos ? "/" : std::string(path.substr(0, slash));
}

bool is_under(std::string_view path, std::string_view directory) {
  while (directory.ends_with('/')) directory.remove_suffix(1);
  return path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/');
}

bool matches_glob(std::string_view pattern, std::string_view path) {
  return ::fnmatch(std::string(pattern).c_str(), std::string(path).c_str(), FNM_PATHNAME) == 0;
}

}  // namespace gpunode
