#include "fleet/kubectl/network_job/job_run.h"

#include <poll.h>
#include <sys/random.h>

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "fleet/kubectl/network_job/rank_pods.h"

namespace gpunode {
namespace {

constexpr size_t kTokenBytes = 16;

class NetworkJobRun {
 public:
  NetworkJobRun(const Kubectl& kubectl, const NetworkJob& job, const NetworkJobWatcher& watcher)
      : kubectl_(&kubectl), job_(&job), watcher_(&watcher) {}

  Result<RankZeroEnd> run() {
    const Result<std::string> token = random_hex(kTokenBytes);
    if (!token) return fail(token.error());
    const Result<std::string> uid = kubectl_->create(network_job_manifest(*job_));
    Result<RankZeroEnd> end =
        uid.and_then([&](const std::string&) { return wait_for_pods(); }).and_then([&](const RankPod& first) {
          return release({*uid, *token, first.address}).and_then([&] { return follow(first); });
        });
    if (!end && is_stopped(0)) end = fail("interrupted", EINTR);
    remove(uid.has_value());  // even a request that failed may have been carried out
    return end;
  }

 private:
  [[nodiscard]] Strings in_namespace(Strings arguments) const {
    if (!job_->job_namespace.empty()) arguments.push_back("--namespace=" + job_->job_namespace);
    return arguments;
  }

  [[nodiscard]] bool is_stopped(int milliseconds) const {
    pollfd stop{.fd = watcher_->stop_fd, .events = POLLIN};
    return ::poll(&stop, 1, milliseconds) > 0;
  }

  // A long list of pods is asked for less often.
  [[nodiscard]] bool pause_until(Clock::time_point deadline) const {
    return Clock::now() < deadline && !is_stopped(1000 + 4 * static_cast<int>(job_->nodes.size()));
  }

  void tell(const std::string& problem, const Strings& names = {}) {
    const auto [told, is_new] = told_.try_emplace(problem, names);
    if (is_new || (has_waited_ && std::exchange(told->second, names) != names))
      watcher_->on_problem(problem, names);
  }

  [[nodiscard]] size_t count_pods(RankStage stage) const {
    return static_cast<size_t>(std::ranges::count(pods_, stage, &RankPod::stage));
  }

  // One failed request does not end the run.
  void list_pods() {
    Result<std::vector<RankPod>> pods = list_rank_pods(*kubectl_, in_namespace({job_->pod_selector()}));
    if (pods) pods_ = std::move(*pods);
    if (!pods && !is_stopped(0)) tell(pods.error().message);
  }

  void tell_of_pods(const std::function<bool(const RankPod&)>& is_meant) {
    NodesByReason problems;
    for (const RankPod& pod : pods_) {
      if (!is_meant(pod)) continue;
      problems[pod.problem.empty() ? "its pod has not started" : pod.problem].push_back(
          pod.node.empty() ? pod.name : pod.node);
    }
    for (const auto& [problem, names] : problems) tell(problem, names);
  }

  // The warnings that no pod's status shows: a quota or a policy that refuses the pods, a mount that fails.
  size_t tell_of_events(const std::string& object) {
    const std::vector<Strings> rows =
        list_fields(*kubectl_,
                    in_namespace({"events", "--field-selector=type=Warning,involvedObject.name=" + object}),
                    {".reason", ".message"})
            .value_or(std::vector<Strings>());
    if (!rows.empty()) tell(fmt::format("{}: {}", rows.back()[0], shorten(rows.back()[1], 600)), {object});
    return rows.size();
  }

  void tell_of_absent_ranks() {
    constexpr size_t kMostAsked = 3;
    tell_of_pods([](const RankPod& pod) { return pod.stage != RankStage::held; });
    size_t asked = 0;
    for (const RankPod& pod : pods_) {
      if (pod.problem.empty() && ++asked <= kMostAsked) tell_of_events(pod.name);
    }
    if (pods_.size() < job_->nodes.size()) tell_of_events(job_->name);
    NodesByReason unused;
    for (const NodeOffer& node : job_->nodes) {
      if (std::ranges::count(pods_, node.name, &RankPod::node) > 0) continue;
      const std::string obstacle = obstacle_to_rank(*job_, node);
      unused["it got no pod" + (obstacle.empty() ? "" : ": " + obstacle)].push_back(node.name);
    }
    for (const auto& [problem, names] : unused) tell(problem, names);
  }

  // Waiting longer would bring no more ranks. One node that cannot pull may yet succeed, but not all of them.
  [[nodiscard]] bool is_settled() {
    if (pods_.empty()) return tell_of_events(job_->name) > 0;
    const size_t size = job_->nodes.size();
    const bool first_lacks_address = std::ranges::any_of(pods_, [](const RankPod& pod) {
      return pod.is_first && pod.stage == RankStage::held && pod.address.empty();
    });
    return count_pods(RankStage::cannot_pull) == size ||
           (count_pods(RankStage::held) + count_pods(RankStage::ended) >= size && !first_lacks_address);
  }

  // Returns rank 0.
  Result<RankPod> wait_for_pods() {
    const Clock::time_point deadline = Clock::now() + to_duration(job_->join_timeout);
    do {
      list_pods();
      tell_of_pods([](const RankPod& pod) { return pod.stage != RankStage::held && !pod.problem.empty(); });
      watcher_->on_progress(
          fmt::format("{} of {} ready", count_pods(RankStage::held), count_of(job_->nodes.size(), "pod")));
    } while (!is_settled() && pause_until(deadline));
    if (is_stopped(0)) return fail("interrupted", EINTR);
    has_waited_ = true;
    tell_of_absent_ranks();
    const auto first = std::ranges::find_if(pods_, &RankPod::is_first);
    if (first == pods_.end() || first->stage != RankStage::held || first->address.empty())
      return fail("the pod of rank 0 did not start, so nothing was tested", EIO);
    return *first;
  }

  // A pod cannot read its node's labels.
  Result<void> annotate_leaves() {
    NodesByReason by_leaf;
    for (const NodeOffer& node : job_->nodes) {
      const auto pod = std::ranges::find(pods_, node.name, &RankPod::node);
      const std::string& leaf = node.labels[job_->leaf_label].text();
      if (pod != pods_.end() && !leaf.empty()) by_leaf[leaf].push_back("pod/" + pod->name);
    }
    for (auto& [leaf, arguments] : by_leaf) {
      arguments.insert(arguments.begin(), "annotate");
      arguments.push_back(fmt::format("{}={}", kLeafAnnotation, leaf));
      if (const Result<std::string> done = kubectl_->output_of(in_namespace(arguments)); !done)
        return fail(done.error());
    }
    return {};
  }

  Result<void> release(const NetworkSecret& secret) {
    return annotate_leaves()
        .and_then([&] { return kubectl_->create(network_secret_manifest(*job_, secret)); })
        .map([](const std::string& /*uid*/) {});
  }

  [[nodiscard]] Result<std::string> read_log(const RankPod& pod, int last_lines) const {
    return kubectl_->output_of(
        in_namespace({"logs", "pod/" + pod.name, "--container=check", fmt::format("--tail={}", last_lines)}));
  }

  void show_stage(const RankPod& first) const {
    if (first.stage != RankStage::running) return watcher_->on_progress("starting the ranks");
    const std::string line = read_log(first, 1).value_or("");
    watcher_->on_progress(line.starts_with("gpunode: ") ? std::string(trim(cut(line, " ").second))
                                                        : "testing");
  }

  Result<RankZeroEnd> follow(RankPod first) {
    const Clock::time_point released = Clock::now();
    const auto deadline = [&] {
      return released +
             to_duration(first.stage == RankStage::running ? job_->time_to_run() : kTimeToStartRanks);
    };
    while (first.stage != RankStage::ended && pause_until(deadline())) {
      const auto now =
          list_rank_pods(*kubectl_, in_namespace({"--field-selector=metadata.name=" + first.name}));
      if (now && now->empty()) return fail("the pod of rank 0 was deleted before it reported", EIO);
      if (now) first = now->front();
      if (!now && !is_stopped(0)) tell(now.error().message);
      if (first.stage != RankStage::ended) show_stage(first);
    }
    if (first.stage != RankStage::ended && is_stopped(0)) return fail("interrupted", EINTR);
    list_pods();
    tell_of_pods([](const RankPod& pod) { return !pod.is_first && !pod.problem.empty(); });
    if (!first.exit_code)
      return fail(fmt::format("rank 0, on {}, did not report: {}", first.node,
                              first.problem.empty() ? "it did not end in time" : first.problem),
                  EIO);
    const Result<std::string> log = read_log(first, -1);
    if (!log) return fail(log.error());
    if (log->empty()) tell(first.problem.empty() ? "its log is empty" : first.problem, {first.node});
    return RankZeroEnd{*first.exit_code, *log};
  }

  // In the foreground, so that the GPUs are free when the command ends.
  void remove(bool was_created) {
    watcher_->on_progress("deleting the Job");
    const Strings command = in_namespace({"delete", "job/" + job_->name, "secret/" + job_->name,
                                          "--ignore-not-found", "--cascade=foreground"});
    if (const Result<std::string> done = kubectl_->output_of(command); !done && was_created)
      tell(fmt::format("the Job may be left until its deadline: {}. Try: kubectl {}", done.error().message,
                       join(command, " ")));
  }

  const Kubectl* kubectl_;
  const NetworkJob* job_;
  const NetworkJobWatcher* watcher_;
  std::vector<RankPod> pods_;
  NodesByReason told_;
  bool has_waited_ = false;  // from then on, a problem is told again if more nodes have it
};

}  // namespace

Result<std::string> random_hex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (::getrandom(random.data(), bytes, 0) != static_cast<ssize_t>(bytes)) return fail_errno("getrandom");
  std::string text;
  for (const unsigned char byte : random) text += fmt::format("{:02x}", byte);
  return text;
}

Result<RankZeroEnd> run_network_job(const Kubectl& kubectl, const NetworkJob& job,
                                    const NetworkJobWatcher& watcher) {
  return NetworkJobRun(kubectl, job, watcher).run();
}

}  // namespace gpunode
