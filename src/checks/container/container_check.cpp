#include "checks/container/container_check.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/format.h"
#include "checks/container/chain.h"
#include "checks/container/routes.h"
#include "checks/container/throwaway.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

// One route that hangs must leave time for the others.
constexpr std::chrono::seconds kTimeForARoute{90};

ChainVerdict no_verdict(std::string reason) {
  return {.status = CheckStatus::unknown, .reason = std::move(reason)};
}

// A container that calls a hung driver cannot be killed, so none is started unless the driver answers.
std::string why_start_no_container(const Snapshot& node) {
  const DriverState& driver = node.driver;
  for (const DriverFault& fault : driver.faults()) {
    if (fault.is_silence() || !driver.answered()) return describe(fault);
  }
  if (!driver.not_asked.empty()) return driver.not_asked;
  if (gpus_for_containers(node).empty()) return "the driver lists no GPU that a container could use";
  return node.engines.is_unreadable() ? "the runtimes could not be examined: " + node.engines.reason() : "";
}

CheckedGpu as_checked_gpu(const Gpu& gpu) {
  return {.index = gpu.index, .uuid = gpu.uuid, .address = gpu.address, .model = gpu.name};
}

void conclude_routes(CheckReport& report) {
  Strings passed;
  Strings skipped;
  for (const CheckResult& result : report.results) {
    if (result.status == CheckStatus::passed) passed.push_back(result.part);
    if (result.status == CheckStatus::skipped) skipped.push_back(result.part);
  }
  for (const CheckStatus status : {CheckStatus::failed, CheckStatus::unknown}) {
    const auto first = std::ranges::find(report.results, status, &CheckResult::status);
    if (first == report.results.end()) continue;
    const auto more = std::ranges::count(report.results, status, &CheckResult::status) - 1;
    const std::optional<ProbedLink>& link = first->chain.broken_link;
    report.status = status;
    report.reason = fmt::format("{}: {}{}{}", first->part, link ? fmt::format("{}: ", *link) : "",
                                first->reason, more > 0 ? fmt::format(" (and {} more)", more) : "");
    return;
  }
  report.status = passed.empty() ? CheckStatus::unknown : CheckStatus::passed;
  report.reason = passed.empty() ? "no container was started"
                                 : fmt::format("a container got {} by {}",
                                               count_of(report.gpus.size(), "GPU"), join(passed));
  if (!skipped.empty()) report.reason += "; skipped: " + join(skipped);
}

class RouteTrials {
 public:
  RouteTrials(const ContainerCheckRequest& request, const Snapshot& node, Clock::time_point deadline)
      : request_(&request), node_(&node), diagnosis_(diagnose(node)), deadline_(deadline) {}

  void try_runtime(const RuntimeRoutes& runtime, std::vector<CheckResult>& results) const {
    const Engine& engine = *runtime.engine;
    ThrowawayContainers containers(engine, request_->image, interruption_);
    std::optional<ChainVerdict> obstacle;
    if (std::ranges::any_of(runtime.routes, [](const ContainerRoute& route) { return !route.untried; }))
      obstacle = find_obstacle_in(engine, containers);
    for (const ContainerRoute& route : runtime.routes) {
      CheckResult result{.test = std::string(kContainerTest), .part = route.name};
      if (!route.flags.empty())
        result.chain.request = containers.client_name() + " run " + join(route.flags, " ");
      const ChainVerdict verdict = route.untried
                                       ? ChainVerdict{.status = *route.untried, .reason = route.remark}
                                   : obstacle ? *obstacle
                                              : try_route(engine, containers, route, result.gpus);
      result.status = verdict.status;
      result.reason = verdict.status == CheckStatus::passed ? route.remark : verdict.reason;
      result.chain.broken_link = verdict.link;
      result.chain.error = verdict.error;
      result.chain.causes = describe_causes(verdict.causes, diagnosis_, engine);
      results.push_back(std::move(result));
    }
    request_->on_progress("cleaning up");
    if (const Strings commands = containers.clean_up(); !commands.empty()) {
      results.push_back(
          {.test = std::string(kContainerTest),
           .part = fmt::format("{}-cleanup", engine.kind),
           .reason = "something may be left behind. To remove it, run: " + join(commands, "; ")});
    }
  }

 private:
  [[nodiscard]] Clock::time_point route_deadline() const {
    return std::min(deadline_, Clock::now() + kTimeForARoute);
  }

  [[nodiscard]] std::optional<ChainVerdict> reason_to_stop() const {
    if (interruption_.has_come()) return no_verdict("the check was interrupted");
    if (Clock::now() >= deadline_) return no_verdict("the time that --timeout allows ran out");
    return std::nullopt;
  }

  // The runtime is not blamed for what may be the caller's lack of rights, or a snap's view of the files.
  static ChainVerdict blame_runtime(const Engine& engine, std::string reason, const std::string& error,
                                    bool is_proof) {
    const bool is_in_reach =
        ::geteuid() == 0 && engine.flavour != Flavour::rootless && engine.flavour != Flavour::snap;
    return {.status = is_proof && is_in_reach ? CheckStatus::failed : CheckStatus::unknown,
            .link = ProbedLink::runtime,
            .reason = std::move(reason),
            .error = error,
            .causes = causes_of_error(error)};
  }

  std::optional<ChainVerdict> find_obstacle_in(const Engine& engine, ThrowawayContainers& containers) const {
    if (std::optional<ChainVerdict> stop = reason_to_stop()) return stop;
    request_->on_progress("calling " + containers.client_name());
    if (const Result<void> connected = containers.connect(route_deadline()); !connected) {
      return reason_to_stop().value_or(blame_runtime(engine, "its client does not reach it",
                                                     connected.error().message,
                                                     connected.error().code == ECONNREFUSED));
    }
    const Result<void> prepared = containers.prepare(route_deadline());
    if (prepared) return std::nullopt;
    if (prepared.error().code == ENOENT)
      return ChainVerdict{.status = CheckStatus::skipped, .reason = prepared.error().message};
    return reason_to_stop().value_or(
        blame_runtime(engine, "the container could not be prepared", prepared.error().message, false));
  }

  // The same container without GPUs tells a broken runtime from a broken request.
  ChainVerdict judge_failed_start(const Engine& engine, ThrowawayContainers& containers,
                                  const std::string& error) const {
    const Result<CommandResult> plain =
        containers.run({"--env=NVIDIA_VISIBLE_DEVICES=void"}, {"--version"}, route_deadline());
    if (succeeded(plain)) return judge_refusal(error);
    if (!plain)
      return {.status = CheckStatus::unknown,
              .reason = "the container did not start",
              .error = error,
              .causes = causes_of_error(error)};
    const bool has_image = !request_->image.empty();
    return blame_runtime(
        engine,
        has_image
            ? "gpunode does not start in this image even without GPUs. The image needs glibc 2.28 or later"
            : "a container does not start even without GPUs",
        client_error(plain), !has_image);
  }

  ChainVerdict try_route(const Engine& engine, ThrowawayContainers& containers, const ContainerRoute& route,
                         std::vector<CheckedGpu>& seen) const {
    if (const std::optional<ChainVerdict> stop = reason_to_stop()) return *stop;
    request_->on_progress("trying " + route.name);
    // The probe gives up first, so that it can still name the call that hangs.
    const Clock::time_point deadline = route_deadline();
    Strings arguments = devices_for_containers(*node_);
    arguments.insert(arguments.begin(),
                     {"probe", fmt::format("--timeout={:.1f}",
                                           std::max(Seconds(deadline - Clock::now()).count() * 0.7, 0.1))});
    const Result<CommandResult> answer = containers.run(route.flags, arguments, deadline);
    if (!answer) return reason_to_stop().value_or(no_verdict(answer.error().message));
    const std::optional<ContainerProbe> probe = probe_in_output(answer->output);
    if (!probe) return judge_failed_start(engine, containers, client_error(answer));
    for (const Gpu& gpu : node_->driver.gpus) {
      if (!gpu.uuid.empty() && std::ranges::count(probe->driver.gpus, gpu.uuid, &Gpu::uuid) > 0)
        seen.push_back(as_checked_gpu(gpu));
    }
    return judge_probe(*probe, gpus_for_containers(*node_), route.uses_cdi);
  }

  const ContainerCheckRequest* request_;
  const Snapshot* node_;
  Report diagnosis_;
  Clock::time_point deadline_;
  Interruption interruption_;
};

void try_routes(const ContainerCheckRequest& request, const Snapshot& node, Clock::time_point deadline,
                CheckReport& report) {
  if (const std::string why = why_start_no_container(node); !why.empty()) {
    report.reason = fmt::format("no container was started: {}; `gpunode doctor` looks for the cause", why);
    return;
  }
  const std::vector<RuntimeRoutes> runtimes = find_container_routes(node, request.runtime);
  if (runtimes.empty()) {
    report.reason =
        fmt::format("this node has no {}", request.runtime.empty() ? "container runtime" : request.runtime);
    return;
  }
  const RouteTrials trials(request, node, deadline);
  for (const RuntimeRoutes& runtime : runtimes) trials.try_runtime(runtime, report.results);
  conclude_routes(report);
}

}  // namespace

CheckReport check_containers(const ContainerCheckRequest& request) {
  const Clock::time_point start = Clock::now();
  CheckReport report{.started = std::time(nullptr)};
  request.on_progress("examining the node");
  const Snapshot node = collect({.driver_root = request.driver_root,
                                 .timeout = std::min<Seconds>(request.timeout / 2, kTimeForARoute)});
  report.node = node.system->hostname;
  report.driver_version = node.driver.version;
  for (const Gpu* gpu : gpus_for_containers(node)) report.gpus.push_back(as_checked_gpu(*gpu));
  try_routes(request, node, start + to_duration(request.timeout), report);
  request.on_progress("");
  report.seconds = Seconds(Clock::now() - start).count();
  return report;
}

}  // namespace gpunode
