#include "cli/network_job_command.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "base/documents.h"
#include "base/format.h"
#include "base/signals.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "fleet/host_range.h"
#include "fleet/kubectl/network_job/job_run.h"
#include "kube/api_client.h"
#include "runtimes/slurm_config.h"

namespace gpunode {
namespace {

struct NetworkJobOptions {
  NetworkJob job;
  Strings nodes, variables, annotations, resources;
  std::string least_share, nccl_library;
  double join_seconds = job.join_timeout.count(), run_seconds = job.timeout.count(), hang_seconds = 0;
  bool json = false, dry_run = false;
};

void tell_of_nodes(const std::string& problem, const Strings& nodes) {
  Views names(nodes.begin(), nodes.end());
  std::ranges::sort(names, host_comes_before);
  std::ignore = print_error(names.empty() ? problem : fold_hosts(names) + ": " + problem, kExitFine);
}

Result<void> take_assignments(std::string_view flag, const Strings& given,
                              std::map<std::string, std::string>& into) {
  for (const std::string& assignment : given) {
    const auto [name, value] = cut(assignment, "=");
    if (name.empty() || !contains(assignment, "="))
      return fail(fmt::format("{}: '{}' is not NAME=VALUE", flag, assignment));
    if (name.starts_with("GPUNODE_NETWORK_"))
      return fail(fmt::format("{}: the Job sets {} itself", flag, name));
    into[std::string(name)] = value;
  }
  return {};
}

Result<void> take_resources(const Strings& given, Amounts& into) {
  for (const std::string& assignment : given) {
    const auto [name, text] = cut(assignment, "=");
    const int64_t count = to_integer(text).value_or(-1);
    if (!contains(name, "/") || count < 0)
      return fail(
          fmt::format("--resource: '{}' is not a resource and a count, such as rdma/ib=1", assignment));
    into[std::string(name)] = count;
  }
  return {};
}

Result<Strings> named_nodes(const Strings& lists) {
  Strings names;
  for (const std::string& list : lists) {
    const Strings hosts = expand_host_list(list.starts_with("node/") ? cut(list, "/").second : list);
    if (hosts.empty() || !std::ranges::all_of(hosts, is_object_name))
      return fail(fmt::format("'{}' is not a node's name, or a list such as gpu[01-16]", list));
    names.insert(names.end(), hosts.begin(), hosts.end());
  }
  return names;
}

Result<NetworkJob> job_from_flags(const NetworkJobOptions& options, const ClusterChoice& cluster) {
  NetworkJob job = options.job;
  job.job_namespace = cluster.pod_namespace;
  job.join_timeout = Seconds(options.join_seconds);
  job.timeout = Seconds(options.run_seconds);
  if (options.json) job.arguments.emplace_back("--output=json");
  if (options.hang_seconds > 0)
    job.arguments.push_back(fmt::format("--hang-timeout={}", options.hang_seconds));
  if (!options.least_share.empty()) job.arguments.push_back("--min-line-rate=" + options.least_share);
  if (!options.nccl_library.empty()) job.arguments.push_back("--nccl-library=" + options.nccl_library);
  if (!job.gpunode_path.empty() && !job.gpunode_path.starts_with('/'))
    return fail(fmt::format("--gpunode-path {}: it is not an absolute path", job.gpunode_path));
  return take_assignments("--env", options.variables, job.variables)
      .and_then([&] { return take_assignments("--annotation", options.annotations, job.annotations); })
      .and_then([&] { return take_resources(options.resources, job.resources); })
      .and_then([] { return random_hex(4); })
      .map([&](const std::string& suffix) {
        job.name = "gpunode-network-" + suffix;
        return job;
      });
}

Result<void> complete_network_job(const ClusterChoice& cluster, const Strings& names, NetworkJob& job) {
  const Result<ClusterOffer> offer = read_cluster_offer(cluster.kubectl, cluster.nodes.selector);
  if (!offer) return fail(offer.error());
  const Result<NodesByReason> left_out = place_network_job(*offer, names, job);
  if (!left_out) return fail(left_out.error());
  for (const auto& [reason, nodes] : *left_out) tell_of_nodes("left out: " + reason, nodes);
  if (job.nodes.empty()) return fail("no node can start a pod now", EBUSY);
  if (!job.gpunode_path.empty() || !job.gpunode_image.empty()) return {};
  const Result<std::string> image = find_agent_image(cluster.kubectl, cluster.nodes.agent_namespace);
  if (!image)
    return fail(image.error().message + "; give --gpunode-image or --gpunode-path", image.error().code);
  job.gpunode_image = *image;
  return {};
}

// A pod's log has the output and the errors together. An image that cannot run gpunode also exits with 1, so
// the code counts only beside a result.
int show_rank_zero(const RankZeroEnd& end, bool json) {
  Strings output;
  std::string last_error;
  for (const std::string_view line : split(end.log, '\n')) {
    if (line.starts_with("gpunode: ")) {
      last_error = cut(line, " ").second;
    } else {
      output.push_back(printable(line));
    }
  }
  const std::string text = join(output, "\n");
  const Views filled = lines(text);
  const std::string status = json ? parse_json(text).value_or(Tree())["status"].text()
                                  : std::string(filled.empty() ? "" : cut(filled.back(), ":").first);
  const int code = status == "passed" ? kExitFine : status == "failed" ? kExitProblem : kExitUnknown;
  if (has({"passed", "failed", "unknown"}, status) && code == end.exit_code) return print(text, code);
  const std::string_view said = last_error.empty() && !filled.empty() ? filled.back() : last_error;
  return print_error(fmt::format("rank 0 exited with {} and no whole result{}{}", end.exit_code,
                                 said.empty() ? "" : ": ", shorten(said, 500)),
                     end.exit_code == kExitUsage ? kExitUsage : kExitUnknown);
}

int start_network_job(const Kubectl& kubectl, const NetworkJob& job, bool json) {
  const UniqueFd stop = catch_signals({SIGINT, SIGTERM, SIGHUP});
  Strings requests;
  for (const auto& [resource, count] : job.resources)
    requests.push_back(fmt::format("{} × {}", count, resource));
  tell_of_nodes(
      fmt::format("job/{} on {}, each with {}", job.name, count_of(job.nodes.size(), "node"), join(requests)),
      {});
  const auto draw = progress_line();
  std::string shown;
  const auto show = [&](const std::string& stage) {
    if (draw) return draw(stage);
    if (!stage.empty() && std::exchange(shown, stage) != stage) tell_of_nodes(stage, {});
  };
  const auto tell = [&](const std::string& problem, const Strings& names) {
    show("");
    tell_of_nodes(problem, names);
  };
  const Result<RankZeroEnd> end = run_network_job(kubectl, job, {stop.get(), show, tell});
  show("");
  return end ? show_rank_zero(*end, json) : print_error(end.error().message, kExitUnknown);
}

int run_network_job_command(const NetworkJobOptions& options, const ClusterChoice& cluster) {
  if (!options.nodes.empty() && !cluster.nodes.selector.empty())
    return print_error("name nodes or give --selector, but not both", kExitUsage);
  Result<NetworkJob> job = job_from_flags(options, cluster);
  const Result<void> complete =
      job.and_then([&](const NetworkJob&) { return named_nodes(options.nodes); })
          .and_then([&](const Strings& names) { return complete_network_job(cluster, names, *job); });
  if (!complete)
    return print_error(complete.error().message, complete.error().code == EINVAL ? kExitUsage : kExitUnknown);
  if (!options.dry_run) return start_network_job(cluster.kubectl, *job, options.json);
  const Tree::List manifests = {
      network_job_manifest(*job),
      network_secret_manifest(*job, {"<the Job's uid>", "<random>", "<the IP address of rank 0's pod>"})};
  return options.json
             ? print_json(Tree::object({{"apiVersion", "v1"}, {"kind", "List"}, {"items", manifests}}),
                          kExitFine)
             : print(to_yaml(manifests[0]) + "---\n" + to_yaml(manifests[1]), kExitFine);
}

void declare_rank_pod(Arguments command, NetworkJobOptions& options) {
  NetworkJob& job = options.job;
  command.text("--image", "IMAGE", job.image, "The training image, whose NCCL is tested").required();
  const Flag image = command.text("--gpunode-image", "IMAGE", job.gpunode_image,
                                  "Copy gpunode from this image (default: the agent's)");
  command.text("--gpunode-path", "FILE", job.gpunode_path, "Mount this gpunode of the node instead")
      .excludes(image);
  command.list("--resource", "NAME=COUNT", options.resources,
               "Ask for this in each pod (default: all GPUs, and the RDMA resources that are known)");
  command.list("--env", "NAME=VALUE", options.variables,
               "Set this in each pod, such as NCCL_*, FI_* or UCX_*");
  command.list("--annotation", "NAME=VALUE", options.annotations,
               "Give each pod this, such as Multus's networks");
  command.list("--tolerate", "KEY", job.tolerated, "Tolerate the taints with this key");
  command.list("--pull-secret", "NAME", job.pull_secrets, "A Secret to pull the images with");
  command.text("--runtime-class", "NAME", job.runtime_class, "The pods' RuntimeClass");
  command.flag("--host-network", job.host_network, "Put the pods in their nodes' network");
  command.text("--leaf-label", "KEY", job.leaf_label, "The Node label that names a node's leaf switch");
}

}  // namespace

Arguments declare_network_job(Arguments check, const std::function<ClusterChoice()>& cluster) {
  const auto options = std::make_shared<NetworkJobOptions>();
  Arguments command =
      check.command("network", "Test NCCL between nodes with a Job, and name the bad node, adapter or switch",
                    [options, cluster] { return run_network_job_command(*options, cluster()); });
  command.list("NODE", "NAME", options->nodes,
               "Nodes, or lists such as gpu[01-16] (default: all with idle GPUs)");
  declare_rank_pod(command, *options);
  const auto take_share = [options](const std::string& text) {
    options->least_share = text.ends_with('%') ? cut(text, "%").first : text;
    return to_unsigned(options->least_share).value_or(101) <= 100
               ? ""
               : fmt::format("'{}' is not a percentage from 0 to 100", text);
  };
  command.custom("--min-line-rate", "PERCENT", take_share,
                 "A pair below this share of its link's rate is slow (default: 60)");
  command.text("--nccl-library", "FILE", options->nccl_library,
               "libnccl.so.2 in the image (default: searched for)");
  command.seconds("--join-timeout", options->join_seconds,
                  "How long the pods get to find a node and pull (default: 600)");
  command.seconds("--hang-timeout", options->hang_seconds,
                  "A collective that takes longer has hung (default: 30)");
  command.seconds("--timeout", options->run_seconds,
                  "Time allowed for the test, once it has started (default: 1800)");
  command.flag("--dry-run", options->dry_run, "Print the manifests, and create nothing");
  declare_output(command, options->json);
  return command;
}

}  // namespace gpunode
