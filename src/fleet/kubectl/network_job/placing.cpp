#include "fleet/kubectl/network_job/placing.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "fleet/kubectl/placement.h"

namespace gpunode {
namespace {

constexpr size_t kMostJobNodes = 4096;

// One unit of a shared device plugin's resource gives a pod all its adapters. These others count adapters.
int64_t usual_rdma_request(const std::string& resource, int64_t capacity) {
  if (resource == "vpc.amazonaws.com/efa" || resource == "nvidia.com/mlnxnics") return capacity;
  return resource.starts_with("rdma/") ? std::min<int64_t>(capacity, 1) : 0;
}

// The GPUs and, unless the user has named others, the RDMA resources that the node has.
Amounts all_that_a_rank_needs(const NodeOffer& node, const Amounts& given) {
  Amounts needs = given;
  needs.try_emplace(kWholeGpus, amount_of(node.capacity, kWholeGpus));
  if (needs.size() == 1) {
    for (const auto& [resource, capacity] : node.capacity)
      needs.try_emplace(resource, usual_rdma_request(resource, capacity));
  }
  std::erase_if(needs, [](const auto& entry) { return entry.second == 0; });
  return needs;
}

// All pods of a Job ask for the same.
Amounts most_common_needs(const std::vector<NodeOffer>& nodes, const Amounts& given) {
  std::map<Amounts, size_t> counts;
  for (const NodeOffer& node : nodes) ++counts[all_that_a_rank_needs(node, given)];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

Result<std::vector<NodeOffer>> candidate_nodes(const ClusterOffer& offer, const Strings& names) {
  std::set<std::string_view> missing(names.begin(), names.end());
  std::vector<NodeOffer> nodes;
  for (const NodeOffer& node : offer.nodes) {
    const bool has_gpus = amount_of(node.capacity, kWholeGpus) > 0;
    if (names.empty() ? !has_gpus : missing.erase(node.name) == 0) continue;
    if (!has_gpus) return fail(fmt::format("node {} offers no {}", node.name, kWholeGpus));
    nodes.push_back(node);
  }
  if (!missing.empty())
    return fail("there is no node named " + join_some(Strings(missing.begin(), missing.end())));
  if (nodes.empty()) return fail(fmt::format("no node that offers {} matches", kWholeGpus));
  if (nodes.size() > kMostJobNodes)
    return fail(fmt::format("{} nodes match, and a run takes at most {}", nodes.size(), kMostJobNodes));
  return nodes;
}

}  // namespace

std::string obstacle_to_rank(const NetworkJob& job, const NodeOffer& node) {
  const Tree::List taints =
      find_untolerated_taints(Tree::object({{"tolerations", network_job_tolerations(job)}}), node.spec);
  if (!taints.empty()) return "the taint " + taints.front()["key"].text() + ", which --tolerate allows";
  for (const auto& [resource, count] : job.resources) {
    const int64_t allocatable = amount_of(node.allocatable, resource);
    if (allocatable < count) return fmt::format("{} × {} on offer, not {}", allocatable, resource, count);
    if (allocatable - amount_of(node.used, resource) < count) return resource + " in use by other pods";
  }
  return {};
}

Result<NodesByReason> place_network_job(const ClusterOffer& offer, const Strings& names, NetworkJob& job) {
  Result<std::vector<NodeOffer>> nodes = candidate_nodes(offer, names);
  if (!nodes) return fail(nodes.error());
  const Amounts given = job.resources;
  job.resources = most_common_needs(*nodes, given);
  NodesByReason left_out;
  for (NodeOffer& node : *nodes) {
    std::string reason = names.empty() ? obstacle_to_rank(job, node) : "";
    if (names.empty() && reason.empty() && all_that_a_rank_needs(node, given) != job.resources)
      reason = "more GPUs or RDMA resources than most, so it needs a run of its own";
    if (reason.empty()) {
      job.nodes.push_back(std::move(node));
    } else {
      left_out[reason].push_back(node.name);
    }
  }
  return left_out;
}

}  // namespace gpunode
