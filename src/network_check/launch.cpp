#include "network_check/launch.h"

#include <algorithm>

#include "base/format.h"
#include "runtimes/slurm_config.h"

namespace gpunode {
namespace {

using Variables = std::function<std::string(const char*)>;

void default_to(std::string& word, std::string_view value) {
  if (word.empty()) word = value;
}

// "spine.leaf2.n3", with the pattern "switch.switch.node". A node's own name may hold dots.
std::string slurm_leaf(const Variables& variable) {
  const std::string address = variable("SLURM_TOPOLOGY_ADDR");
  const size_t levels = split(variable("SLURM_TOPOLOGY_ADDR_PATTERN"), '.').size();
  const Views parts = split(address, '.');
  return levels >= 2 && parts.size() >= levels ? std::string(parts[levels - 2]) : "";
}

// Returns the step's nodes. A batch script has SLURM_PROCID too, but no step.
Strings take_from_slurm(LaunchWords& given, const Variables& variable) {
  Strings nodes = expand_host_list(variable("SLURM_STEP_NODELIST"));
  if (nodes.empty()) return nodes;
  default_to(given.rank, variable("SLURM_PROCID"));
  default_to(given.size, variable("SLURM_STEP_NUM_TASKS"));
  default_to(given.size, std::to_string(nodes.size()));
  default_to(given.coordinator, nodes.front());
  default_to(given.node, variable("SLURMD_NODENAME"));
  default_to(given.leaf, slurm_leaf(variable));
  default_to(given.token, fmt::format("slurm-{}.{}", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID")));
  return nodes;
}

// "HOST", "HOST:PORT", "IPv6" or "[IPv6]:PORT"
Result<void> take_coordinator(std::string_view text, Launch& launch) {
  const bool has_port = contains(text, "]:") || std::ranges::count(text, ':') == 1;
  const size_t colon = has_port ? text.rfind(':') : text.size();
  const uint64_t port = has_port ? to_unsigned(text.substr(colon + 1)).value_or(0) : kCoordinatorPort;
  launch.host = trim(text.substr(0, colon), "[] ");
  launch.port = static_cast<uint16_t>(port);
  if (launch.host.empty() || port == 0 || port > UINT16_MAX)
    return fail(fmt::format("--coordinator: '{}' is not HOST or HOST:PORT", text));
  return {};
}

}  // namespace

Result<Launch> resolve_launch(LaunchWords given, const Variables& variable, const std::string& hostname) {
  Launch launch{.expected_nodes = take_from_slurm(given, variable)};
  default_to(given.rank, variable("JOB_COMPLETION_INDEX"));
  default_to(given.node, hostname);
  if (given.rank.empty() || given.size.empty())
    return fail(
        "`check network` runs once on each node: start it with srun, or give --rank, --size and "
        "--coordinator");
  const uint64_t size = to_unsigned(given.size).value_or(0);
  const uint64_t rank = to_unsigned(given.rank).value_or(size);
  if (size == 0 || size > kMaxRanks)
    return fail(fmt::format("--size: '{}' is not a number of nodes from 1 to {}", given.size, kMaxRanks));
  if (rank >= size)
    return fail(fmt::format("--rank: '{}' is not a number from 0 to {}", given.rank, size - 1));
  if (!is_node_name(given.node))
    return fail(fmt::format("--node: '{}' is not a name of letters, digits, dots, hyphens and underscores",
                            given.node));
  if (!given.leaf.empty() && (given.leaf.size() > kLongestName || printable(given.leaf) != given.leaf))
    return fail(fmt::format("--leaf: the name must be plain text of at most {} bytes", kLongestName));
  launch.rank = static_cast<unsigned>(rank);
  launch.size = static_cast<unsigned>(size);
  launch.node = given.node;
  launch.leaf = given.leaf;
  launch.token = trim(given.token);
  if (launch.expected_nodes.size() != size) launch.expected_nodes.clear();
  if (size == 1) return launch;
  if (given.coordinator.empty()) return fail("--coordinator is needed: the name or address of rank 0");
  if (launch.token.empty())
    return fail(
        "the run needs a token that all its ranks share: set GPUNODE_NETWORK_TOKEN, or give --token-file");
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (launch.token.size() > kLongestToken || !std::ranges::all_of(launch.token, is_plain))
    return fail(fmt::format("the token must be one line of at most {} ASCII characters", kLongestToken));
  return take_coordinator(given.coordinator, launch).map([&] { return launch; });
}

}  // namespace gpunode
