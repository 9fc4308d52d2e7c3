#include <algorithm>
#include <array>

#include "base/format.h"
#include "fleet/kubectl/pending.h"
#include "fleet/kubectl/placement.h"

namespace gpunode {
namespace {

// Of nodes with equally many obstacles, the one with the earliest kind names the cause.
enum class Hurdle : uint8_t {
  taken,
  unfit,
  devices_tainted,
  no_plugin,
  not_ready,
  cordoned,
  tainted,
  not_selected,
  too_small
};

struct HurdleWords {
  std::string_view cause, summary, fix, command;  // "<node>" stands for the nearest node
};
constexpr auto kHurdleWords = std::to_array<HurdleWords>({
    {"gpus-taken", "other pods hold them", "Wait for a pod to end, or see which GPUs are idle.",
     "kubectl gpunode ps"},
    {"nodes-unfit", "a node that has them is unfit", "Find the fault, and repair the node.",
     "kubectl gpunode doctor node/<node>"},
    {"devices-tainted", "the claim does not tolerate their taint",
     "Find the fault that the taint stands for. If there is none, add a toleration to the claim's request.",
     "kubectl gpunode doctor node/<node>"},
    {"gpus-not-advertised", "a node that has GPUs offers none", "Find out why its device plugin offers none.",
     "kubectl gpunode doctor node/<node>"},
    {"nodes-not-ready", "a node that has them is not ready", "Bring the node back.",
     "kubectl describe node <node>"},
    {"nodes-cordoned", "a node that has them is cordoned",
     "Uncordon the node, once the reason for the cordon is over.", "kubectl uncordon <node>"},
    {"nodes-tainted", "it does not tolerate the taint of a node that has them",
     "Add a toleration to the pod, if it is meant to run there.", ""},
    {"nodes-not-selected", "its node selector or affinity rules out the nodes that have them",
     "Correct the selector, or the node's labels.", "kubectl get node <node> --show-labels"},
    {"too-many-gpus", "no single node has that many",
     "A pod runs on one node. Ask for fewer, and use more pods.", ""},
});

struct NodeHurdles {
  const NodeOffer* node = nullptr;
  std::vector<Hurdle> kinds;
  Strings texts;

  void add(Hurdle kind, std::string text) {
    kinds.push_back(kind);
    texts.push_back(std::move(text));
  }
  // A node that is too small, or that the pod does not want, is no use however little else is wrong with it.
  [[nodiscard]] std::array<size_t, 4> distance() const {
    const auto count = [&](Hurdle kind) { return static_cast<size_t>(std::ranges::count(kinds, kind) > 0); };
    return {count(Hurdle::too_small), count(Hurdle::not_selected), kinds.size(),
            kinds.empty() ? 0 : static_cast<size_t>(kinds.front())};
  }
};

bool is_nvidias(const std::string& resource) { return contains(resource, "nvidia.com"); }

// A node whose driver or plugin is down has no capacity, and only its labels or its condition show its GPUs.
bool has_hidden_gpus(const NodeOffer& node) {
  const bool offers_any = std::ranges::any_of(
      node.capacity, [](const auto& entry) { return is_nvidias(entry.first) && entry.second > 0; });
  return !offers_any && (!node.problem.empty() || node.labels["nvidia.com/gpu.present"].text() == "true" ||
                         to_integer(node.labels["nvidia.com/gpu.count"].text()) > 0);
}

// The kubelet keeps a resource at 0 after its plugin has gone.
bool may_have(const NodeOffer& node, const std::string& resource) {
  return amount_of(node.capacity, resource) > 0 ||
         (has_hidden_gpus(node) && (resource == kWholeGpus || node.capacity.contains(resource)));
}

void add_shortage(const std::string& resource, int64_t count, NodeHurdles& out) {
  const NodeOffer& node = *out.node;
  const int64_t capacity = amount_of(node.capacity, resource);
  const int64_t allocatable = amount_of(node.allocatable, resource);
  const int64_t used = amount_of(node.used, resource);
  const int64_t size =
      capacity > 0 ? capacity : to_integer(node.labels["nvidia.com/gpu.count"].text()).value_or(count);
  const std::string problem = node.problem.empty() ? "" : ": " + node.problem;
  if (size < count) {
    out.add(Hurdle::too_small, fmt::format("has only {} × {}", size, resource));
  } else if (capacity == 0) {
    out.add(problem.empty() ? Hurdle::no_plugin : Hurdle::unfit,
            fmt::format("has GPUs, and offers no {}{}", resource, problem));
  } else if (allocatable < count || (allocatable - used < count && capacity - used >= count)) {
    const auto taints = node.device_taints.find(resource);
    const bool is_tainted = taints != node.device_taints.end() && !taints->second.empty();
    out.add(is_tainted ? Hurdle::devices_tainted : Hurdle::unfit,
            fmt::format("withholds {} of its {} × {}{}{}", capacity - allocatable, capacity, resource,
                        is_tainted ? " by the taint " + join_some(taints->second) : "", problem));
  } else if (allocatable - used < count) {
    out.add(Hurdle::taken,
            fmt::format("has {} of {} × {} free; held by {}", std::max<int64_t>(allocatable - used, 0),
                        allocatable, resource, join_some(node.users.at(resource))));
  }
}

void add_taint(const Tree& taint, NodeHurdles& out) {
  const std::string& key = taint["key"].text();
  if (key == kCordonTaint) {
    out.add(Hurdle::cordoned, "is cordoned");
  } else if (key != "node.kubernetes.io/not-ready" && key != "node.kubernetes.io/unreachable") {
    out.add(Hurdle::tainted, "has the taint " + describe_taint(taint));
  } else if (std::ranges::count(out.kinds, Hurdle::not_ready) == 0) {
    out.add(Hurdle::not_ready, "is not ready");
  }
}

NodeHurdles find_hurdles(const Tree& pod_spec, const Amounts& wanted, const NodeOffer& node) {
  NodeHurdles out{.node = &node};
  // The causes that waiting does not end come first.
  if (const std::string unmet = find_unmet_selector(pod_spec, node.name, node.labels); !unmet.empty())
    out.add(Hurdle::not_selected, "does not match " + unmet);
  for (const Tree& taint : find_untolerated_taints(pod_spec, node.spec)) add_taint(taint, out);
  for (const auto& [resource, count] : wanted) add_shortage(resource, count, out);
  return out;
}

// A fault is why a node was cordoned or tainted, so it outranks those.
Hurdle main_hurdle(const NodeHurdles& hurdles) {
  for (const Hurdle kind : {Hurdle::too_small, Hurdle::not_selected, Hurdle::not_ready, Hurdle::unfit}) {
    if (std::ranges::count(hurdles.kinds, kind) > 0) return kind;
  }
  const bool is_cordoned_for_fault =
      hurdles.kinds.front() == Hurdle::cordoned && !hurdles.node->problem.empty();
  return is_cordoned_for_fault ? Hurdle::unfit : hurdles.kinds.front();
}

std::string describe_hurdles(const NodeHurdles& hurdles, bool knows_use) {
  // What else is wrong with a node that can never take the pod is noise.
  for (const Hurdle kind : {Hurdle::too_small, Hurdle::not_selected}) {
    const auto found = std::ranges::find(hurdles.kinds, kind);
    if (found != hurdles.kinds.end())
      return hurdles.texts.at(static_cast<size_t>(found - hurdles.kinds.begin()));
  }
  if (hurdles.kinds.empty()) return knows_use ? "has enough free" : "has enough, unless they are taken";
  const std::string text = join(hurdles.texts, "; ");
  return contains(text, hurdles.node->problem) ? text : text + "; reports a fault: " + hurdles.node->problem;
}

std::string describe_request(const Amounts& wanted) {
  Strings parts;
  for (const auto& [resource, count] : wanted) parts.push_back(fmt::format("{} × {}", count, resource));
  return "it asks for " + join(parts, " and ");
}

PendingPod not_offered(const Amounts& wanted, const ClusterOffer& offer) {
  Strings missing;
  for (const auto& entry : wanted) {
    if (std::ranges::none_of(offer.nodes, [&](const NodeOffer& node) { return may_have(node, entry.first); }))
      missing.push_back(entry.first);
  }
  const bool is_mig = contains(join(missing), "/mig-");
  const bool is_dra = join(missing).ends_with(dra_resource(""));
  PendingPod pod{
      .cause = is_mig ? "mig-profile-not-offered" : "resource-not-offered",
      .summary = fmt::format("{}, and no node offers {}", describe_request(wanted),
                             missing.empty() ? "these together" : join(missing, " or ")),
      .fix = {.text =
                  is_mig
                      ? "Ask for a resource that the cluster offers, or partition a GPU with that "
                        "profile. Profiles are resources only under the MIG strategy mixed."
                      : "Ask for a resource that the cluster offers, or add a node that offers this one."}};
  if (is_dra) {
    pod.fix = {.text =
                   "No ResourceSlice has a device of that class. Ask for something that the cluster offers, "
                   "or have a node's DRA driver publish such devices.",
               .command = "kubectl get resourceslices"};
  }
  BlockedNodes hidden{.obstacle = "has GPUs, and offers none"};
  for (const NodeOffer& node : offer.nodes) {
    if (has_hidden_gpus(node)) hidden.nodes.push_back(node.name);
  }
  if (!hidden.nodes.empty()) pod.groups.push_back(hidden);
  return pod;
}

}  // namespace

PendingPod judge_fit(const Tree& pod_spec, const Amounts& wanted, const ClusterOffer& offer) {
  std::multimap<std::array<size_t, 4>, NodeHurdles> nearest_first;
  for (const NodeOffer& node : offer.nodes) {
    if (!std::ranges::all_of(wanted, [&](const auto& entry) { return may_have(node, entry.first); }))
      continue;
    NodeHurdles hurdles = find_hurdles(pod_spec, wanted, node);
    nearest_first.emplace(hurdles.distance(), std::move(hurdles));
  }
  if (nearest_first.empty()) return not_offered(wanted, offer);

  PendingPod pod;
  std::map<std::string, size_t> places;
  for (const auto& [distance, hurdles] : nearest_first) {
    const std::string text = describe_hurdles(hurdles, offer.unchecked.empty());
    const auto [place, is_new] = places.emplace(text, pod.groups.size());
    if (is_new) pod.groups.push_back({.obstacle = text});
    pod.groups[place->second].nodes.push_back(hurdles.node->name);
  }
  const NodeHurdles& nearest = nearest_first.begin()->second;
  if (nearest.kinds.empty()) {
    pod.summary = fmt::format("{}, and {} {}", describe_request(wanted), nearest.node->name,
                              pod.groups.front().obstacle);
    return pod;
  }
  const HurdleWords& said = kHurdleWords.at(static_cast<size_t>(main_hurdle(nearest)));
  pod.cause = said.cause;
  pod.summary = fmt::format("{}, and {}", describe_request(wanted), said.summary);
  pod.fix = {.text = std::string(said.fix),
             .command = replace_all(said.command, "<node>", shell_word(nearest.node->name))};
  return pod;
}

std::vector<OfferedResource> sum_up_offers(const Amounts& wanted, const ClusterOffer& offer) {
  std::map<std::string, OfferedResource> sums;
  for (const NodeOffer& node : offer.nodes) {
    for (const auto& [resource, count] : node.capacity) {
      if (count == 0 || (!is_nvidias(resource) && !contains(resource, "gpu") && !wanted.contains(resource)))
        continue;
      OfferedResource& sum = sums[resource];
      sum.name = resource;
      sum.nodes.push_back(node.name);
      sum.total += count;
      sum.most_on_a_node = std::max(sum.most_on_a_node, count);
      const int64_t left = amount_of(node.allocatable, resource) - amount_of(node.used, resource);
      if (offer.unchecked.empty()) sum.free = sum.free.value_or(0) + std::max<int64_t>(left, 0);
    }
  }
  std::vector<OfferedResource> list;
  list.reserve(sums.size());
  for (auto& [name, sum] : sums) list.push_back(std::move(sum));
  return list;
}

}  // namespace gpunode
