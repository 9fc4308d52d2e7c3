#include "configure/cri_table.h"

#include <algorithm>

#include "base/version.h"

namespace gpunode {
namespace {

// containerd matches these keys case-insensitively.
const Setting* find_option(const Settings& handler, std::string_view lower_name) {
  const auto found = std::ranges::find_if(handler, [&](const Setting& setting) {
    return setting.path.size() == 2 && setting.path[0] == "options" && lower(setting.path[1]) == lower_name;
  });
  return found != handler.end() ? &*found : nullptr;
}

bool names_program(const Setting& setting) {
  return has({"binaryname", "runtime", "runtime_engine"}, lower(setting.path.back()));
}

// Kata's or gVisor's settings mean nothing to runc's shim. MicroK8s fills the type in later.
bool runs_like_runc(const Settings& handler) {
  const std::string type = text_at(handler, {"runtime_type"});
  return !handler.empty() && (type.empty() || contains(type, ".runc.") || type.starts_with("${"));
}

Settings model_for(const Settings& cri, const std::string& name) {
  if (Settings old = values_within(cri, kOldDefaultPath); !text_at(old, {"runtime_type"}).empty()) {
    if (runs_like_runc(old)) return old;
  }
  for (const std::string& other : {text_at(cri, kDefaultNamePath), std::string("runc")}) {
    Settings handler = values_within(cri, handler_path(other));
    if (other != name && runs_like_runc(handler)) return handler;
  }
  return {};
}

KeyPath program_key(const Settings& handler) {
  if (contains(text_at(handler, {"runtime_type"}), ".v1.linux")) return {"options", "Runtime"};
  const Setting* present = find_option(handler, "binaryname");
  return present != nullptr ? present->path : KeyPath{"options", "BinaryName"};
}

// A handler inherits nothing, and with another cgroup driver than the kubelet's its pods do not start.
Settings inherited(const Settings& present, Settings model) {
  if (present.empty()) {
    std::erase_if(model, names_program);
    std::ranges::stable_sort(model, {}, [](const Setting& setting) { return setting.path.size(); });
    return model;
  }
  const Setting* wanted = find_option(model, "systemdcgroup");
  const Setting* own = find_option(present, "systemdcgroup");
  if (wanted == nullptr || wanted->literal == "false") return {};
  return {{own != nullptr ? own->path : wanted->path, wanted->literal}};
}

}  // namespace

KeyPath cri_table_of(int64_t version) {
  if (version <= 1) return {"plugins", "cri"};
  return {"plugins", version == 2 ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime"};
}

int64_t version_of(const Document& document, int64_t otherwise) {
  const Setting* version = find_setting(document.settings, {"version"});
  return version != nullptr ? value_of_literal(version->literal).integer().value_or(otherwise) : otherwise;
}

KeyPath cri_table_in(const Document& document, int64_t version, int64_t daemon) {
  // containerd 2 migrates the older table, and lets a newer one in the same file win.
  const bool has_own = document.mentions(cri_table_of(version) / "containerd");
  const bool has_newest = document.mentions(cri_table_of(3) / "containerd");
  if (daemon >= 2 && (has_newest || (version <= 1 && !has_own))) return cri_table_of(3);
  return cri_table_of(version);
}

KeyPath handler_path(std::string_view name) { return KeyPath{"containerd", "runtimes"} / name; }

KeyPath joined(KeyPath table, const KeyPath& path) {
  table.insert(table.end(), path.begin(), path.end());
  return table;
}

Settings handler_settings(const Settings& cri, const std::string& name, const std::string& binary) {
  const Settings present = values_within(cri, handler_path(name));
  Settings wanted = inherited(present, model_for(cri, name));
  if (text_at(present, {"runtime_type"}).empty() && text_at(wanted, {"runtime_type"}).empty()) {
    std::erase_if(wanted, [](const Setting& setting) { return setting.path == KeyPath{"runtime_type"}; });
    wanted.insert(wanted.begin(), {{"runtime_type"}, quoted_literal(kRuncShim)});
  }
  wanted.push_back({program_key(present), quoted_literal(binary)});
  for (Setting& setting : wanted) setting.path = joined(handler_path(name), setting.path);
  return wanted;
}

Settings requested_settings(const Settings& cri, const ConfigureRequest& request, const Plan& plan) {
  Settings wanted;
  if (request.enables_cdi) wanted.push_back({{"enable_cdi"}, "true"});
  if (!request.adds_handler) return wanted;
  if (request.as_default) wanted.push_back({kDefaultNamePath, quoted_literal(request.name)});
  const Settings old_default = values_within(cri, kOldDefaultPath);
  if (request.as_default && !text_at(old_default, {"runtime_type"}).empty())
    wanted.push_back({joined(kOldDefaultPath, program_key(old_default)), quoted_literal(plan.binary)});
  for (Setting& setting : handler_settings(cri, request.name, plan.binary))
    wanted.push_back(std::move(setting));
  const KeyPath type = handler_path(request.name) / "runtime_type";
  if (Version(plan.engine.version).first() >= 2 && text_at(cri, type) == "io.containerd.runc.v1")
    wanted.push_back({type, quoted_literal(kRuncShim)});
  return wanted;
}

}  // namespace gpunode
