#include "fleet/kubectl/dra_offers.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "fleet/kubectl/placement.h"

namespace gpunode {
namespace {

struct DeviceSlice {
  std::string node, driver, pool;
  int64_t generation = 0;
  Tree devices;
};

// While a driver rewrites a pool, only its highest generation counts.
Result<std::vector<DeviceSlice>> list_current_slices(const Kubectl& kubectl) {
  const Result<std::vector<Strings>> rows = list_fields(
      kubectl, {"resourceslices"},
      {".spec.nodeName", ".spec.driver", ".spec.pool.name", ".spec.pool.generation", ".spec.devices"});
  if (!rows) return fail(rows.error());
  std::vector<DeviceSlice> slices;
  std::map<std::string, int64_t> highest;
  for (const Strings& row : *rows) {
    const DeviceSlice& slice =
        slices.emplace_back(DeviceSlice{row[0], row[1], row[1] + " " + row[2], to_integer(row[3]).value_or(0),
                                        parse_json(row[4]).value_or(Tree())});
    highest[slice.pool] = std::max(highest[slice.pool], slice.generation);
  }
  std::erase_if(slices, [&](const DeviceSlice& slice) { return slice.generation < highest[slice.pool]; });
  return slices;
}

// The claim that holds each device, by "DRIVER POOL DEVICE".
std::map<std::string, std::string> list_device_holders(const Kubectl& kubectl, ClusterOffer& offer) {
  const Result<std::vector<Strings>> claims =
      list_fields(kubectl, {"resourceclaims", "--all-namespaces"},
                  {".metadata.namespace", ".metadata.name", ".status.allocation.devices.results"});
  if (!claims) offer.unchecked.push_back("what is taken: " + claims.error().message);
  std::map<std::string, std::string> holders;
  for (const Strings& claim : claims.value_or(std::vector<Strings>())) {
    const Tree results = parse_json(claim[2]).value_or(Tree());
    for (const Tree& result : results.items()) {
      // These two leave the device to others as well.
      if (result["adminAccess"].boolean() == true || result["shareID"].is_text()) continue;
      holders[join({result["driver"].text(), result["pool"].text(), result["device"].text()}, " ")] =
          claim[0] + "/" + claim[1];
    }
  }
  return holders;
}

// A driver that no class names stands for itself, so that its devices are listed too.
std::vector<DeviceClass> list_classes(const Kubectl& kubectl, std::vector<DeviceClass> classes,
                                      const std::vector<DeviceSlice>& slices) {
  const Tree list = kubectl.get({"deviceclasses", "--output=json"}).and_then(parse_json).value_or(Tree());
  for (const Tree& object : list["items"].items()) {
    if (std::ranges::count(classes, object["metadata"]["name"].text(), &DeviceClass::name) == 0)
      classes.push_back(read_device_class(object));
  }
  for (const DeviceSlice& slice : slices) {
    const auto covers = [&](const DeviceClass& one) {
      return one.driver == slice.driver || one.name == slice.driver;
    };
    if (std::ranges::none_of(classes, covers))
      classes.push_back({.name = slice.driver, .driver = slice.driver});
  }
  return classes;
}

bool is_of_class(const Tree& device, const DeviceClass& kind) {
  return std::ranges::all_of(kind.attributes, [&](const auto& wanted) {
    const Tree& attributes = device["attributes"];
    const Tree& plain = attributes[wanted.first];
    return (plain.is_null() ? attributes[kind.driver + "/" + wanted.first] : plain)["string"].text() ==
           wanted.second;
  });
}

void count_device(const Tree& device, const std::string& resource, const Tree::List& tolerations,
                  const std::string& holder, NodeOffer& node) {
  ++node.capacity[resource];
  const Tree::List taints = find_untolerated_taints(Tree::object({{"tolerations", tolerations}}), device);
  for (const Tree& taint : taints) add_once(node.device_taints[resource], describe_taint(taint));
  if (!taints.empty()) return;
  ++node.allocatable[resource];
  if (holder.empty()) return;
  ++node.used[resource];
  add_once(node.users[resource], holder);
}

// A class can answer requests for an extended resource, on the nodes where no device plugin does.
void count_as_extended_resource(const DeviceClass& kind, NodeOffer& node) {
  const std::string resource = dra_resource(kind.name);
  const std::string& alias = kind.extended_resource;
  if (alias.empty() || amount_of(node.capacity, resource) == 0 || amount_of(node.capacity, alias) > 0) return;
  for (Amounts* amounts : {&node.capacity, &node.allocatable, &node.used})
    (*amounts)[alias] = amount_of(*amounts, resource);
  node.users[alias] = node.users[resource];
  node.device_taints[alias] = node.device_taints[resource];
}

}  // namespace

DeviceClass read_device_class(const Tree& object) {
  DeviceClass kind{.name = object["metadata"]["name"].text(),
                   .extended_resource = object["spec"]["extendedResourceName"].text()};
  for (const Tree& selector : object["spec"]["selectors"].items()) {
    const std::string& expression = selector["cel"]["expression"].text();
    if (contains(expression, "||") || contains(expression, "!(") || contains(expression, "?")) continue;
    for (const std::string_view term : words(expression, "&")) {
      const std::string_view left = trim(cut(term, "==").first, " \t\n(");
      const std::string_view right = trim(cut(term, "==").second, " \t\n)");
      const std::string value(trim(right, "\"'"));
      if (value.size() + 2 != right.size() || value.find_first_of("\"'\\") != std::string::npos) continue;
      if (left == "device.driver") kind.driver = value;
      const auto [domain, name] = cut(cut(left, "device.attributes[").second, "].");
      if (!kind.driver.empty() && trim(domain, "\"'") == kind.driver &&
          name.find_first_of(".(") == std::string_view::npos)
        kind.attributes[std::string(name)] = value;
    }
  }
  return kind;
}

Result<Strings> add_dra_devices(const Kubectl& kubectl, const DraDemand& demand, ClusterOffer& offer) {
  const Result<std::vector<DeviceSlice>> slices = list_current_slices(kubectl);
  if (!slices) return fail(slices.error());
  if (slices->empty()) return Strings();
  std::map<std::string, std::string> holders = list_device_holders(kubectl, offer);
  Strings shared_drivers;
  for (const DeviceClass& kind : list_classes(kubectl, demand.classes, *slices)) {
    const auto asked = demand.tolerations.find(kind.name);
    const Tree::List tolerations = asked != demand.tolerations.end() ? asked->second : Tree::List();
    for (const DeviceSlice& slice : *slices) {
      if (slice.node.empty()) add_once(shared_drivers, slice.driver);
      NodeOffer* node = offer.find(slice.node);
      if (node == nullptr || slice.driver != kind.driver) continue;
      for (const Tree& device : slice.devices.items()) {
        if (is_of_class(device, kind))
          count_device(device, dra_resource(kind.name), tolerations,
                       holders[slice.pool + " " + device["name"].text()], *node);
      }
    }
    for (NodeOffer& node : offer.nodes) count_as_extended_resource(kind, node);
  }
  return shared_drivers;
}

}  // namespace gpunode
