#include "inject/shim/oci_edits.h"

#include <algorithm>
#include <functional>

#include "base/documents.h"
#include "base/path.h"
#include "runtimes/cdi_schema.h"

namespace gpunode {
namespace {

// If two items of a list have the same identity, the later one replaces the earlier.
using Identity = std::function<std::string(const Tree&)>;

std::string whole_value(const Tree& item) { return to_json(item, JsonStyle::one_line); }
std::string variable_name(const Tree& entry) { return std::string(cut(entry.text(), "=").first); }
std::string destination(const Tree& mount) { return clean_path(mount["destination"].text()); }
std::string device_path(const Tree& device) { return device["path"].text(); }

// With no environment of its own, a hook would run as root with the container's.
Strings environment_of_hook(const Tree& hook) {
  const Strings own = hook["env"].texts();
  return own.empty() ? Strings{"LC_ALL=C"} : own;
}

std::string hook_identity(const Tree& hook) {
  const Strings arguments = hook["args"].texts();
  const bool is_ours = arguments.size() > 2 && arguments[0] == "gpunode" && arguments[2] == "inject";
  return is_ours ? "gpunode"
                 : hook["path"].text() + whole_value(arguments) + whole_value(environment_of_hook(hook));
}

// `docker run --gpus` adds this hook. It is removed, because the shim has already done its work.
bool is_legacy_hook(const Tree& hook) {
  const std::string_view name = base_name(hook["path"].text());
  return name == "nvidia-container-runtime-hook" || name == "nvidia-container-toolkit";
}

// The device's type and numbers: from the spec if it gives them all, and otherwise from the device file.
Result<Tree> numbers_of(const Tree& node, const Result<FileInfo>& file) {
  const std::string& type = node["type"].text();
  const int64_t major = node["major"].integer().value_or(0);
  if (type == "p" || (!type.empty() && major != 0))
    return Tree::object({{"type", type}, {"major", major}, {"minor", node["minor"].integer().value_or(0)}});
  if (!file) return fail(file.error());
  if (!file->is_character_device() && !S_ISBLK(file->mode)) return fail(device_path(node) + ": not a device");
  return Tree::object({{"type", file->is_character_device() ? "c" : "b"},
                       {"major", file->device_major},
                       {"minor", file->device_minor}});
}

class ConfigEditor {
 public:
  ConfigEditor(const Host& host, const Tree& config) : host_(&host), config_(&config) {
    const Tree::List& hooks = config["hooks"]["prestart"].items();
    for (size_t at = 0; at < hooks.size(); ++at) {
      if (is_legacy_hook(hooks[at])) list({"hooks", "prestart"}).dropped.push_back(at);
    }
  }

  Result<void> apply(const Tree& edits) {
    if (!edits["netDevices"].items().empty() || !edits["intelRdt"].is_null())
      return fail("the shim does not apply a CDI spec's netDevices or intelRdt; let the engine act on CDI");
    for (const Tree& node : edits["deviceNodes"].items()) {
      if (const Result<void> added = add_device(node); !added) return added;
    }
    for (const Tree& mount : edits["mounts"].items()) add_mount(mount);
    for (const Tree& hook : edits["hooks"].items()) add_hook(hook);
    for (const Tree& entry : edits["env"].items()) put({"process", "env"}, entry, variable_name);
    for (const Tree& group : edits["additionalGids"].items()) {
      if (group.integer() > 0) put({"process", "user", "additionalGids"}, group, whole_value);
    }
    return {};
  }

  // A mount hides earlier mounts below it, such as a user's volume, so those are moved after ours.
  void order_mounts() {
    if (std::ranges::count(lists_, Strings{"mounts"}, &ListEdit::keys) == 0) return;
    const Tree::List added = list({"mounts"}).appended;
    const auto is_added = [&](const std::string& place) {
      return std::ranges::count(added, place, destination) > 0;
    };
    for (const Tree& old : (*config_)["mounts"].items()) {
      const std::string place = destination(old);
      const auto hides_it = [&](const Tree& mount) { return is_under(place, destination(mount)); };
      if (!is_added(place) && std::ranges::any_of(added, hides_it)) put({"mounts"}, old, destination);
    }
    std::ranges::stable_sort(list({"mounts"}).appended, {},
                             [](const Tree& mount) { return std::ranges::count(destination(mount), '/'); });
  }

  [[nodiscard]] const std::vector<ListEdit>& lists() const { return lists_; }

 private:
  ListEdit& list(const Strings& keys) {
    const auto found = std::ranges::find(lists_, keys, &ListEdit::keys);
    return found != lists_.end() ? *found : lists_.emplace_back(ListEdit{.keys = keys});
  }

  // Appends the item, since a later mount covers earlier ones and a later device rule overrides them.
  void put(const Strings& keys, Tree item, const Identity& identity) {
    const Tree* old = config_;
    for (const std::string& key : keys) old = &(*old)[key];
    const std::string wanted = identity(item);
    ListEdit& edit = list(keys);
    for (size_t at = 0; at < old->items().size(); ++at) {
      if (identity(old->items()[at]) == wanted) edit.dropped.push_back(at);
    }
    std::erase_if(edit.appended, [&](const Tree& earlier) { return identity(earlier) == wanted; });
    edit.appended.push_back(std::move(item));
  }

  Result<void> add_device(const Tree& node) {
    const Result<FileInfo> info =
        host_->stat(node[node["hostPath"].text().empty() ? "path" : "hostPath"].text());
    const Result<Tree> found = numbers_of(node, info);
    if (!found) return fail(found.error());
    const Tree& numbers = *found;

    Tree device = numbers;
    device.append("path", device_path(node));
    device.append("fileMode", node["fileMode"].integer().value_or(info ? info->mode & 0777U : 0666U));
    // The container's user must be able to open it, whichever group owns it on the node.
    const Tree& user = (*config_)["process"]["user"];
    for (const char* owner : {"uid", "gid"})
      device.append(owner, node[owner].integer().value_or(user[owner].integer().value_or(0)));
    put({"linux", "devices"}, std::move(device), device_path);

    if (!has({"b", "c"}, numbers["type"].text()) || node["permissions"].text() == "none") return {};
    Tree rule = numbers;
    rule.append("allow", true);
    rule.append("access", node["permissions"].text().empty() ? "rwm" : node["permissions"].text());
    put({"linux", "resources", "devices"}, std::move(rule), whole_value);
    return {};
  }

  void add_mount(const Tree& mount) {
    put({"mounts"},
        Tree::object({{"destination", mount["containerPath"].text()},
                      {"type", mount["type"].text().empty() ? "bind" : mount["type"].text()},
                      {"source", mount["hostPath"].text()},
                      {"options", mount["options"].texts()}}),
        destination);
  }

  void add_hook(const Tree& hook) {
    Tree entry = Tree::object({{"path", hook["path"].text()},
                               {"args", cdi_texts(hook["args"])},
                               {"env", environment_of_hook(hook)}});
    if (hook["timeout"].integer() > 0) entry.append("timeout", hook["timeout"]);
    put({"hooks", hook["hookName"].text()}, std::move(entry), hook_identity);
  }

  const Host* host_;
  const Tree* config_;
  std::vector<ListEdit> lists_;
};

}  // namespace

Result<std::string> apply_edits(const Host& host, std::string_view config_text, const Tree& config,
                                const Tree::List& edits) {
  ConfigEditor editor(host, config);
  for (const Tree& one : edits) {
    if (const Result<void> applied = editor.apply(one); !applied) return fail(applied.error());
  }
  editor.order_mounts();
  return edit_json_lists(config_text, editor.lists());
}

}  // namespace gpunode
