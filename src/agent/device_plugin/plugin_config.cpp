#include "agent/device_plugin/plugin_config.h"

#include <algorithm>
#include <array>

#include "base/documents.h"
#include "base/fields.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr int64_t kMostReplicas = 16384;
constexpr int64_t kMostMpsReplicas = 48;  // the clients that a server takes

// Keys that are accepted and ignored: they configure NVIDIA's own programs and containers, or NVIDIA's plugin
// ignores them too.
constexpr std::string_view kIgnoredKeys =
    "flags.failOnInitError flags.mpsRoot flags.nvidiaDevRoot flags.useNodeFeatureAPI "
    "flags.deviceDiscoveryStrategy flags.gfd flags.plugin.nvidiaCTKPath flags.plugin.containerDriverRoot "
    "resources";

Result<void> check_one_of(std::string_view value, const Strings& choices) {
  if (!has(choices, value)) return fail(fmt::format("'{}' is not one of {}", value, join(choices)));
  return {};
}

template <NamedEnum Enum>
Result<void> set_enum(Enum& target, std::string_view value) {
  target = from_name<Enum>(value).value_or(target);
  const auto names = names_of(target);
  return check_one_of(value, Strings(names.begin(), names.end()));
}

Result<void> set_switch(bool& target, std::string_view value) {
  const std::string word = lower(value);
  target = has({"true", "yes", "on", "1"}, word);
  if (target || has({"false", "no", "off", "0"}, word)) return {};
  return fail(fmt::format("'{}' is not true or false", value));
}

Result<void> set_strategies(Strings& target, std::string_view list) {
  target = owned(words(list, ", "));
  for (const std::string& word : target) {
    if (Result<void> known =
            check_one_of(word, {"auto", "cdi-cri", "cdi-annotations", "envvar", "volume-mounts"});
        !known)
      return known;
  }
  if (target.empty()) return fail("the list is empty");
  if (target.size() > 1 && has(target, strategy::kAuto)) return fail("auto cannot be combined with others");
  return {};
}

Result<void> set_channels(Strings& target, std::string_view list) {
  target = owned(words(list, ", "));
  const auto wrong = std::ranges::find_if(target, [](const std::string& id) { return !to_unsigned(id); });
  if (wrong != target.end()) return fail(fmt::format("'{}' is not a channel's number", *wrong));
  return {};
}

std::string scalar_text(const Tree& value) {
  return value.is_text() ? value.text() : to_json(value, JsonStyle::one_line);
}

Result<void> add_shared_resource(const Tree& entry, const std::string& place, PluginConfig& config) {
  for (const auto& [key, value] : entry.members()) {
    if (key == "rename" || key == "devices") {
      config.ignored.push_back(fmt::format("{}.{}", place, key));
    } else if (key != "name" && key != "replicas") {
      return fail(fmt::format("{}.{}: there is no such key", place, key));
    }
  }
  const std::string& given = entry["name"].text();
  const std::string name = given.starts_with("nvidia.com/") ? given : "nvidia.com/" + given;
  if (name != "nvidia.com/gpu" && !name.starts_with("nvidia.com/mig-"))
    return fail(fmt::format("{}.name: '{}' is not nvidia.com/gpu or nvidia.com/mig-PROFILE", place, given));
  if (config.uses_mps && name != "nvidia.com/gpu")
    return fail(fmt::format("{}.name: MPS shares only nvidia.com/gpu, not {}", place, name));
  const int64_t replicas = entry["replicas"].integer().value_or(0);
  const int64_t most = config.uses_mps ? kMostMpsReplicas : kMostReplicas;
  if (replicas < 2 || replicas > most)
    return fail(fmt::format("{}.replicas: {} is not a whole number from 2 to {}", place,
                            to_json(entry["replicas"], JsonStyle::one_line), most));
  if (!config.replicas.emplace(name, replicas).second)
    return fail(fmt::format("{}.name: {} is listed twice", place, name));
  return {};
}

Result<void> take_shared_resources(const Tree& list, const std::string& place, PluginConfig& config) {
  if (!list.is_list()) return fail(place + ": it must be a list");
  for (size_t at = 0; at < list.items().size(); ++at) {
    if (Result<void> added = add_shared_resource(list.items()[at], fmt::format("{}[{}]", place, at), config);
        !added)
      return added;
  }
  return {};
}

// Anything but an empty list counts, so that a mistake there gets its error.
bool has_resources(const Tree& sharing) {
  const Tree& resources = sharing["resources"];
  return resources.is_list() ? !resources.items().empty() : !resources.is_null();
}

Result<void> take_section(const Tree& section, const std::string& prefix, PluginConfig& config);

Result<void> take_setting(const std::string& key, const Tree& value, PluginConfig& config) {
  const std::string sharing = config.uses_mps ? "sharing.mps" : "sharing.timeSlicing";
  if (has({"flags", "flags.plugin", "sharing", sharing, "imex"}, key))
    return value.is_map() ? take_section(value, key + ".", config) : fail(key + ": it must hold keys");
  if (key == sharing + ".resources") return take_shared_resources(value, key, config);
  const bool is_other_sharing = key == "sharing.mps" || key == "sharing.timeSlicing";
  if (is_other_sharing && !value.is_map()) return fail(key + ": it must hold keys");
  if (is_other_sharing && has_resources(value))
    return fail(key + ": it cannot be combined with sharing.mps; choose one of the two");
  if (is_other_sharing || has(owned(words(kIgnoredKeys)), key)) {
    config.ignored.push_back(key);
    return {};
  }
  Strings items;
  for (const Tree& item : value.items()) items.push_back(scalar_text(item));
  const Result<void> set = config.set(key, value.is_list() ? join(items, ",") : scalar_text(value));
  return set ? set : fail(fmt::format("{}: {}", key, set.error().message));
}

Result<void> take_section(const Tree& section, const std::string& prefix, PluginConfig& config) {
  for (const auto& [name, value] : section.members()) {
    if (&value != section.find(name)) return fail(fmt::format("{}{}: it is given twice", prefix, name));
    if (value.is_null()) continue;
    if (Result<void> taken = take_setting(prefix + name, value, config); !taken) return taken;
  }
  return {};
}

// The YAML parser would silently read only the first document.
bool has_second_document(std::string_view bytes) {
  const std::string text = normalize_text(bytes);
  bool has_begun = false;
  bool has_ended = false;
  for (const std::string_view line : lines(text)) {
    const bool is_marker = trim(cut(line, "#").first) == "---";
    if (is_marker && has_begun) has_ended = true;
    if (is_marker || trim(line).empty() || trim(line).starts_with('#')) continue;
    if (has_ended) return true;
    has_begun = true;
  }
  return false;
}

Result<PluginConfig> config_in(const Tree& document) {
  if (document["kind"].text() == "ConfigMap")
    return fail("it is a ConfigMap; mount that, and name the file of one of its keys");
  if (!document.is_map() && !document.is_null()) return fail("it must hold keys, such as `version: v1`");
  PluginConfig config;
  config.uses_mps = config.refuses_several_shares = has_resources(document["sharing"]["mps"]);
  return take_section(document, "", config).map([&] { return config; });
}

}  // namespace

Result<void> PluginConfig::set(std::string_view key, std::string_view value) {
  const std::array<std::pair<std::string_view, bool*>, 9> switches = {{
      {"flags.plugin.passDeviceSpecs", &passes_device_specs},
      {"flags.gdsEnabled", &gds},
      {"flags.mofedEnabled", &mofed},
      {"flags.gdrcopyEnabled", &gdrcopy},
      {"imex.required", &imex_required},
      {"sharing.timeSlicing.renameByDefault", &renames_shared},
      {"sharing.timeSlicing.failRequestsGreaterThanOne", &refuses_several_shares},
      {"sharing.mps.renameByDefault", &renames_shared},
      {"sharing.mps.failRequestsGreaterThanOne", &refuses_several_shares},
  }};
  for (const auto& [name, target] : switches) {
    if (key == name) return set_switch(*target, value);
  }
  if (key == "version") return check_one_of(value, {"v1"});
  if (key == "flags.migStrategy") return set_enum(mig_strategy, value);
  if (key == "flags.plugin.deviceIDStrategy") return set_enum(id_strategy, value);
  if (key == "flags.plugin.sharedDevicesAllocationPolicy") return set_enum(sharing_policy, value);
  if (key == "flags.plugin.deviceListStrategy") return set_strategies(list_strategies, value);
  if (key == "imex.channelIDs") return set_channels(imex_channels, value);
  if (key == "flags.plugin.cdiAnnotationPrefix") {
    annotation_prefix = value;
    return value.ends_with('/') ? Result<void>() : fail(fmt::format("'{}' must end in a slash", value));
  }
  if (key != "flags.nvidiaDriverRoot") return fail("there is no such key");
  driver_root = value;
  return value.starts_with('/') ? Result<void>() : fail(fmt::format("'{}' is not an absolute path", value));
}

Result<PluginConfig> parse_plugin_config(std::string_view bytes, const std::string& file) {
  Result<PluginConfig> config = parse_yaml(bytes).and_then(config_in);
  if (config && has_second_document(bytes))
    config = fail("it holds several YAML documents; remove the `---` between them");
  if (!config) return fail(fmt::format("{}: {}", file, config.error().message));
  return config;
}

bool uses_cdi(const Strings& strategies) {
  return has(strategies, strategy::kCdi) || has(strategies, strategy::kAnnotations);
}

bool uses_handler(const Strings& strategies) {
  return has(strategies, strategy::kVariable) || has(strategies, strategy::kMounts);
}

}  // namespace gpunode
