#include "runtimes/containerd_schema.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/format.h"

namespace gpunode {
namespace {

enum class ValueType : uint8_t { table, text, texts, flag, number, duration };

// In a path, * stands for any key. A table comes before its keys.
struct TypedKeys {
  std::string_view table;
  ValueType type;
  std::string_view keys;
};

// Only keys that have this type in every release since 1.6. containerd ignores a key that it does not know.
constexpr auto kFileKeys = std::to_array<TypedKeys>({
    {"", ValueType::number, "version oom_score"},
    {"", ValueType::text, "root state temp"},
    {"", ValueType::texts, "imports disabled_plugins required_plugins"},
    {"", ValueType::table,
     "plugins grpc ttrpc debug metrics cgroup timeouts proxy_plugins stream_processors"},
    {"grpc", ValueType::text, "address tcp_address tcp_tls_ca tcp_tls_cert tcp_tls_key"},
    {"grpc", ValueType::number, "uid gid max_recv_message_size max_send_message_size"},
    {"ttrpc", ValueType::text, "address"},
    {"ttrpc", ValueType::number, "uid gid"},
    {"debug", ValueType::text, "address level format"},
    {"debug", ValueType::number, "uid gid"},
    {"metrics", ValueType::text, "address"},
    {"metrics", ValueType::flag, "grpc_histogram"},
    {"cgroup", ValueType::text, "path"},
    {"timeouts", ValueType::text, "*"},
    {"timeouts", ValueType::duration, "*"},
    {"proxy_plugins", ValueType::table, "*"},
    {"proxy_plugins.*", ValueType::text, "type address"},
});
constexpr auto kRuntimeKeys = std::to_array<TypedKeys>({
    {"", ValueType::table, "containerd cni"},
    {"", ValueType::flag,
     "enable_selinux disable_apparmor restrict_oom_score_adj disable_proc_mount disable_hugetlb_controller "
     "tolerate_missing_hugetlb_controller device_ownership_from_security_context "
     "ignore_image_defined_volumes "
     "netns_mounts_under_state_dir enable_unprivileged_ports enable_unprivileged_icmp"},
    {"", ValueType::number, "selinux_category_range max_container_log_line_size"},
    {"cni", ValueType::text, "bin_dir conf_dir conf_template ip_pref"},
    {"cni", ValueType::number, "max_conf_num"},
    {"containerd", ValueType::text, "default_runtime_name"},
    {"containerd", ValueType::table, "runtimes"},
    {"containerd.runtimes", ValueType::table, "*"},
    {"containerd.runtimes.*", ValueType::text, "runtime_type runtime_path base_runtime_spec cni_conf_dir"},
    {"containerd.runtimes.*", ValueType::texts, "pod_annotations container_annotations"},
    {"containerd.runtimes.*", ValueType::flag, "privileged_without_host_devices"},
    {"containerd.runtimes.*", ValueType::number, "cni_max_conf_num"},
    {"containerd.runtimes.*", ValueType::table, "options"},
});
constexpr auto kCdiKeys =
    std::to_array<TypedKeys>({{"", ValueType::flag, "enable_cdi"}, {"", ValueType::texts, "cdi_spec_dirs"}});
constexpr auto kImageKeys = std::to_array<TypedKeys>({
    {"", ValueType::table, "registry image_decryption"},
    {"", ValueType::number, "max_concurrent_downloads stats_collect_period"},
    {"", ValueType::text, "sandbox_image"},
    {"registry", ValueType::text, "config_path"},
    {"registry", ValueType::table, "mirrors configs auths headers"},
    {"registry.mirrors", ValueType::table, "*"},
    {"registry.mirrors.*", ValueType::texts, "endpoint"},
    {"registry.configs", ValueType::table, "*"},
    {"registry.configs.*.auth", ValueType::text, "username password auth identitytoken"},
});
constexpr auto kServerKeys = std::to_array<TypedKeys>({
    {"", ValueType::text, "stream_server_address stream_server_port stream_idle_timeout"},
    {"", ValueType::flag, "disable_tcp_service enable_tls_streaming"},
});

// Go's form: "0", or numbers that each have a unit, as in "1m30s".
bool is_go_duration(std::string_view text) {
  constexpr std::string_view kNumber = "0123456789.";
  text = text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  const Views units = words(text, kNumber);
  return text == "0" || (text.find_first_of(kNumber) == 0 && units.size() == words(text, "nuµμmsh").size() &&
                         std::ranges::all_of(units, [](std::string_view unit) {
                           return has({"ns", "us", "µs", "μs", "ms", "s", "m", "h"}, unit);
                         }));
}

// What the value should have been, or "" if it is that.
std::string_view mismatch(const Tree& value, ValueType type) {
  switch (type) {
    case ValueType::table:
      return value.is_map() ? "" : "a table";
    case ValueType::text:
      return value.is_text() ? "" : "a string";
    case ValueType::texts:
      return value.is_list() && value.texts().size() == value.items().size() ? "" : "a list of strings";
    case ValueType::flag:
      return value.boolean() ? "" : "true or false";
    case ValueType::number:
      return value.integer() ? "" : "a whole number";
    case ValueType::duration:
      break;
  }
  return is_go_duration(value.text()) ? "" : "a duration, such as \"5s\"";
}

std::optional<RefusedSetting> check_type(const Tree& table, std::string_view path, const TypedKeys& row) {
  const auto [step, rest] = cut(path, ".");
  const Views keys = path.empty() ? words(row.keys) : Views{step};
  for (const auto& [key, value] : table.members()) {
    if (keys.front() != "*" && std::ranges::count(keys, key) == 0) continue;
    std::optional<RefusedSetting> refused;
    if (!path.empty()) {
      refused = check_type(value, rest, row);
    } else if (const std::string_view wanted = mismatch(value, row.type); !wanted.empty()) {
      refused = RefusedSetting{.why = fmt::format("is not {}", wanted)};
    }
    if (!refused) continue;
    refused->key.insert(refused->key.begin(), key);
    return refused;
  }
  return std::nullopt;
}

std::optional<RefusedSetting> check_types(const Tree& table, std::span<const TypedKeys> rows) {
  for (const TypedKeys& row : rows) {
    if (auto refused = check_type(table, row.table, row)) return refused;
  }
  return std::nullopt;
}

RefusedSetting refused_by_cri(Strings key, std::string why) {
  return {.key = std::move(key), .why = std::move(why), .refusal = ConfigRefusal::by_cri};
}

// containerd 1.x keeps these for its first shim, and refuses them with any other.
std::optional<RefusedSetting> check_old_shim_settings(const Tree& table) {
  constexpr std::string_view kOldShim = "io.containerd.runtime.v1.linux";
  const std::string why = fmt::format("works only with the runtime_type {}", kOldShim);
  const Tree& containerd = table["containerd"];
  const std::string& name = containerd["default_runtime_name"].text();
  const bool defaults_to_it =
      containerd["default_runtime"]["runtime_type"].text() == kOldShim ||
      containerd["runtimes"][name.empty() ? "runc" : name]["runtime_type"].text() == kOldShim;
  if (!defaults_to_it && table["systemd_cgroup"].boolean() == true)
    return refused_by_cri({"systemd_cgroup"}, why + "; the others take SystemdCgroup in their options");
  if (!defaults_to_it && containerd["no_pivot"].boolean() == true)
    return refused_by_cri({"containerd", "no_pivot"}, why);
  for (const auto& [handler, settings] : containerd["runtimes"].members()) {
    for (const char* key : {"runtime_engine", "runtime_root"}) {
      if (!settings[key].text().empty() && settings["runtime_type"].text() != kOldShim)
        return refused_by_cri({"containerd", "runtimes", handler, key}, why);
    }
  }
  return std::nullopt;
}

std::optional<RefusedSetting> check_default_handler(const Tree& containerd,
                                                    const ContainerdRelease& release) {
  const bool is_1 = release.major_version() == 1;
  if (release.major_version() < 2 && !containerd["default_runtime"]["runtime_type"].text().empty())
    return std::nullopt;
  const Tree& named = containerd["default_runtime_name"];
  const std::string name = named.is_text() ? named.text() : "runc";
  const Tree& handlers = containerd["runtimes"];
  // With a table of runtimes in the file, 1.x forgets its built-in runc.
  const bool is_built_in = name == "runc" && !(is_1 && handlers.is_map());
  // MicroK8s fills in ${...} when it copies its template.
  if (is_built_in || handlers[name].is_map() || contains(name, "${")) return std::nullopt;
  return refused_by_cri({"containerd", "default_runtime_name"},
                        fmt::format("is \"{}\", and no such runtime is defined", name));
}

std::optional<RefusedSetting> check_cri_values(const CriTables& cri, const ContainerdRelease& release) {
  if (auto refused = check_default_handler(cri.runtime["containerd"], release)) return refused;
  const Tree& registry = cri.images["registry"];
  if (!registry["config_path"].text().empty() && !registry["mirrors"].members().empty())
    return refused_by_cri({"registry", "mirrors"}, "cannot be set together with config_path");
  if (const std::string& idle = cri.server["stream_idle_timeout"].text();
      !idle.empty() && !is_go_duration(idle))
    return refused_by_cri({"stream_idle_timeout"}, "is not a duration, such as \"4h\"");
  return release.major_version() == 1 ? check_old_shim_settings(cri.runtime) : std::nullopt;
}

}  // namespace

bool ContainerdRelease::has_backport(const char* to_1_6, const char* to_1_7) const {
  return !is_exact_ || version_ >= Version(to_1_7) ||
         (version_ >= Version(to_1_6) && version_ < Version("1.7"));
}

std::optional<int64_t> ContainerdRelease::newest_file_version() const {
  if (major_version() == 1 && has_backport("1.6.32", "1.7.17")) return 2;
  if (major_version() != 2 || !is_exact_ || version_ >= Version("2.4")) return std::nullopt;
  return migrates_each_file() ? 4 : 3;
}

bool ContainerdRelease::globs_beside_the_file() const { return has_backport("1.6.29", "1.7.16"); }

bool ContainerdRelease::is_plugin_name(std::string_view name) const {
  const auto dots = std::ranges::count(name, '.');
  if (major_version() != 1) return dots > 0;
  return dots >= 3 && (version_ < Version("1.7") || name.starts_with("io.containerd."));
}

bool ContainerdRelease::has_cdi() const { return major_version() != 1 || version_ >= Version("1.7"); }

std::optional<RefusedSetting> check_containerd_file(const Tree& document) {
  return check_types(document, kFileKeys);
}

std::optional<RefusedSetting> check_cri_tables(const CriTables& cri, const ContainerdRelease& release) {
  std::optional<RefusedSetting> refused = check_types(cri.runtime, kRuntimeKeys);
  if (!refused && release.has_cdi()) refused = check_types(cri.runtime, kCdiKeys);
  if (!refused) refused = check_types(cri.images, kImageKeys);
  if (!refused) refused = check_types(cri.server, kServerKeys);
  return refused ? refused : check_cri_values(cri, release);
}

}  // namespace gpunode
