#include "remedy/drop_ins.h"

#include "base/path.h"

namespace gpunode {

Strings installed_drop_ins(const Host& host, const std::string& directory, const std::string& program) {
  Strings paths;
  for (const std::string_view name : kDropInNames) {
    const std::string path = join_path(directory, name);
    const std::string target = host.link_target(path).value_or("");
    if (target == program || base_name(target) == "gpunode") paths.push_back(path);
  }
  return paths;
}

Result<Strings> missing_drop_ins(const Host& host, const std::string& directory, const std::string& program) {
  const Strings ours = installed_drop_ins(host, directory, program);
  Strings paths;
  for (const std::string_view name : kDropInNames) {
    const std::string path = join_path(directory, name);
    const Result<std::string> target = host.link_target(path);
    const bool is_anothers = (target || host.exists(path)) && !has(ours, path);
    if (is_anothers && has({"nvidia-container-cli", "nvidia-mig-parted"}, name)) continue;
    if (is_anothers)
      return fail(path + " is another program's. Uninstall that first, or choose another --dir", EEXIST);
    if (!target || (*target != program && join_path(directory, *target) != program)) paths.push_back(path);
  }
  return paths;
}

}  // namespace gpunode
