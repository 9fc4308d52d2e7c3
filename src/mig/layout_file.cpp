#include "mig/layout_file.h"

#include <algorithm>
#include <utility>

#include "base/documents.h"
#include "base/format.h"
#include "driver/driver_events.h"
#include "mig/profile_names.h"

namespace gpunode {
namespace {

constexpr int64_t kMostOfOneDevice = 1000;

Result<void> check_layout_keys(const Tree& map, const Strings& known) {
  if (!map.is_map()) return fail("it must be a map with the keys " + join(known));
  for (const auto& [key, value] : map.members()) {
    if (!has(known, key))
      return fail(fmt::format("'{}' is none of the keys {}", shorten(key, 40), join(known)));
  }
  return {};
}

Result<void> read_indexes(const Tree& devices, LayoutEntry& entry) {
  if (devices.text() == "all") return {};
  const auto is_index = [](const Tree& item) {
    const int64_t index = item.integer().value_or(-1);
    return index >= 0 && std::cmp_less(index, kMaxGpus);
  };
  if (!devices.is_list() || !std::ranges::all_of(devices.items(), is_index))
    return fail("devices must be all, or a list of GPU indexes");
  entry.indexes.emplace();
  for (const Tree& item : devices.items())
    entry.indexes->push_back(static_cast<size_t>(item.integer().value_or(0)));
  return {};
}

Result<void> read_device_filters(const Tree& filter, LayoutEntry& entry) {
  if (filter.is_null() || (filter.is_text() && filter.text().empty())) return {};
  for (const Tree& item : filter.is_list() ? filter.items() : Tree::List{filter}) {
    // Without quotes, YAML reads it as a number.
    const std::string text = item.integer() ? fmt::format("{:#x}", item.integer().value_or(0)) : item.text();
    Strings ids;
    for (const std::string_view part : split(text, ':')) {
      const uint64_t id = to_unsigned(part, 16).value_or(0);
      if (id <= UINT16_MAX || id > UINT32_MAX || ids.size() == 2)
        return fail("device-filter must name PCI ids, such as \"0x233010DE\" or \"0x233010DE:0x16C110DE\"");
      ids.push_back(fmt::format("0x{:08X}", id));
    }
    entry.device_filters.push_back(join(ids, ":"));
  }
  return {};
}

// mig-parted reads YAML 1.1.
std::optional<bool> read_mig_switch(const Tree& value) {
  const std::string word = lower(value.text());
  if (has({"yes", "on"}, word)) return true;
  if (has({"no", "off"}, word)) return false;
  return value.boolean();
}

Result<void> read_mig_devices(const Tree& item, GpuLayout& layout) {
  const std::optional<bool> enabled = read_mig_switch(item["mig-enabled"]);
  const Tree& devices = item["mig-devices"];
  if (!enabled) return fail("mig-enabled must be true or false");
  layout.enabled = *enabled;
  if (!devices.is_map() && (layout.enabled || !devices.is_null()))
    return fail("mig-devices must map profiles to counts; write {} for none");
  if (!layout.enabled && !devices.members().empty()) return fail("mig-devices needs mig-enabled: true");
  for (const auto& [key, value] : devices.members()) {
    const std::optional<MigDeviceName> name = MigDeviceName::parse(key);
    const int64_t count = value.integer().value_or(-1);
    if (!name)
      return fail(fmt::format("mig-devices: '{}' is not a profile, such as 1g.10gb", shorten(key, 40)));
    if (count < 0 || count > kMostOfOneDevice) return fail(fmt::format("mig-devices: {} needs a count", key));
    if (std::ranges::count(devices.members(), key, &Tree::Member::first) > 1)
      return fail(fmt::format("mig-devices: {} is there twice", key));
    if (count > 0) layout.devices[name->text()] += static_cast<unsigned>(count);
  }
  return {};
}

Result<MigLayout> read_layout(const std::string& name, const Tree& items) {
  if (items.items().empty()) return fail(fmt::format("mig-configs.{}: it must be a list of entries", name));
  MigLayout layout{.name = name};
  for (const Tree& item : items.items()) {
    LayoutEntry& entry = layout.entries.emplace_back();
    Result<void> read = check_layout_keys(item, {"devices", "device-filter", "mig-enabled", "mig-devices"});
    if (read) read = read_indexes(item["devices"], entry);
    if (read) read = read_device_filters(item["device-filter"], entry);
    if (read) read = read_mig_devices(item, entry.layout);
    if (!read)
      return fail(
          fmt::format("mig-configs.{}, entry {}: {}", name, layout.entries.size(), read.error().message));
  }
  return layout;
}

Tree exported_entry(const Tree& indexes, const GpuLayout& layout) {
  Tree entry = Tree::object({{"devices", indexes}, {"mig-enabled", layout.enabled}});
  if (!layout.enabled) return entry;
  Tree devices = Tree::object();
  for (const auto& [name, count] : layout.devices) devices.append(name, count);
  entry.append("mig-devices", devices);
  return entry;
}

}  // namespace

Result<std::vector<MigLayout>> parse_layout_file(std::string_view bytes) {
  const Result<Tree> document = parse_yaml(bytes);
  if (!document) return fail(document.error());
  if ((*document)["kind"].text() == "ConfigMap")
    return fail("it is a ConfigMap; the layouts are the text under its key config.yaml");
  if (const Result<void> keys = check_layout_keys(*document, {"version", "mig-configs"}); !keys)
    return fail(keys.error());
  if ((*document)["version"].text() != "v1") return fail("version must be v1");
  std::vector<MigLayout> layouts;
  for (const auto& [name, items] : (*document)["mig-configs"].members()) {
    if (std::ranges::count(layouts, name, &MigLayout::name) > 0)
      return fail(fmt::format("mig-configs.{}: it is there twice", name));
    Result<MigLayout> layout = read_layout(name, items);
    if (!layout) return fail(layout.error());
    layouts.push_back(std::move(*layout));
  }
  if (layouts.empty()) return fail("mig-configs must map names to layouts");
  return layouts;
}

Result<MigLayout> select_layout(std::string_view bytes, const std::string& file, const std::string& name) {
  const Result<std::vector<MigLayout>> layouts =
      file.empty() ? std::vector<MigLayout>() : parse_layout_file(bytes);
  if (!layouts) return fail(fmt::format("{}: {}", file, layouts.error().message));
  Strings names;
  for (const MigLayout& layout : *layouts) {
    if (layout.name == name || (name.empty() && layouts->size() == 1)) return layout;
    names.push_back(layout.name);
  }
  if (const std::optional<MigLayout> layout = built_in_layout(name)) return *layout;
  return fail(
      fmt::format("{}: {}all-disabled, all-enabled, all-balanced and all-PROFILE are built in",
                  name.empty() ? "name a layout with -c" : fmt::format("no layout is called '{}'", name),
                  file.empty() ? "" : fmt::format("{} has {}; ", file, join_some(names, 12))));
}

Tree export_layout(const std::vector<NodeGpu>& gpus, const std::string& name) {
  std::vector<GpuLayout> layouts;
  std::vector<Tree> indexes;
  for (const NodeGpu& gpu : gpus) {
    const GpuLayout layout{.enabled = gpu.mig.enabled == true, .devices = count_mig_devices(gpu.mig)};
    const auto at = static_cast<size_t>(std::ranges::find(layouts, layout) - layouts.begin());
    if (at == layouts.size()) layouts.push_back(layout);
    indexes.resize(layouts.size());
    indexes[at].push(gpu.index);
  }
  Tree entries = Tree::List();
  for (size_t at = 0; at < layouts.size(); ++at)
    entries.push(exported_entry(layouts.size() == 1 ? Tree("all") : indexes[at], layouts[at]));
  return Tree::object({{"version", "v1"}, {"mig-configs", Tree::object({{name, entries}})}});
}

}  // namespace gpunode
