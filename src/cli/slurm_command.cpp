#include <unistd.h>

#include <array>
#include <memory>

#include "base/environment.h"
#include "base/format.h"
#include "cli/check_flags.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "fleet/node_report.h"
#include "slurm/hook.h"

namespace gpunode {
namespace {

// Slurm kills a HealthCheckProgram after 60 s.
constexpr double kHookSeconds = 55;
// Enough for the longest level.
constexpr double kSlurmCheckSeconds = 1900;
// Doctor's 10 s, and two calls of scontrol.
constexpr double kLeastHookSeconds = 25;

struct SlurmOptions {
  NodeOptions node;
  SlurmRequest request;
  TestChoices choices;
  double max_silence_seconds = kSilenceToActOn.count();
  bool json = false, no_tests = false;
};

std::string own_slurm_name() {
  if (std::string name = own_variable("SLURMD_NODENAME"); !name.empty()) return name;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return std::string(cut(host.data(), ".").first);
}

// None stands for all.
Strings usual_tests(SlurmHook hook) {
  if (hook == SlurmHook::prolog) return {"cuda"};
  return hook == SlurmHook::epilog || hook == SlurmHook::repair ? Strings{"cuda", "memory"} : Strings();
}

Result<SlurmRequest> complete_request(const SlurmOptions& options) {
  if (const Result<void> root = check_root(options.node); !root) return fail(root.error());
  SlurmRequest request = options.request;
  Scontrol& scontrol = request.scontrol;
  if (scontrol.node.empty()) scontrol.node = own_slurm_name();
  if (!is_one_slurm_name(scontrol.node))
    return fail(fmt::format("'{}' is not the name of one node", scontrol.node));
  if (scontrol.program.empty()) {
    scontrol.program = find_scontrol(own_variable("PATH"));
  } else if (!scontrol.program.starts_with('/')) {
    return fail("--scontrol needs an absolute path");
  }

  // A mistake in these has to show at once, and not on the day when a node is idle enough to be tested.
  TestChoices choices = options.choices;
  if (choices.request.tests.empty()) choices.request.tests = usual_tests(request.hook);
  const Result<CheckRequest> tests = request_for_tests(choices, options.node);
  if (!tests) return fail(tests.error());
  CheckRequest& check = request.check = *tests;
  if (options.node.timeout_seconds < kLeastHookSeconds)
    return fail(fmt::format("--timeout has to be at least {} here", kLeastHookSeconds));
  request.timeout = Seconds(options.node.timeout_seconds);
  request.max_silence = Seconds(options.max_silence_seconds);
  request.policy = options.node.policy;
  request.run_tests =
      request.hook != SlurmHook::health && request.hook != SlurmHook::repair && !options.no_tests;
  if (request.hook == SlurmHook::prolog || request.hook == SlurmHook::epilog) {
    if (check.own_slurm_job.empty())
      return fail("SLURM_JOB_ID is not set: this command is for slurmd to run");
    request.job_gpus = own_variable("SLURM_JOB_GPUS");
    request.job_uid = to_unsigned(own_variable("SLURM_JOB_UID"));
    request.job_visible_devices = std::exchange(check.visible_devices, {}).value_or("");
  } else if (check.visible_devices == "") {
    check.visible_devices.reset();
  }
  return request;
}

int run_slurm(const SlurmOptions& options) {
  const Result<SlurmRequest> request = complete_request(options);
  if (!request) return print_error(request.error().message, kExitUsage);
  const SlurmOutcome outcome = run_slurm_hook(*request);
  const std::optional<NodeEvidence>& seen = outcome.evidence;
  int code = exit_code_of(outcome.status);
  // A mistake in the policy must not keep a faulty node in service, so the hook has run without it.
  if (seen && !seen->snapshot.policy.error.empty())
    code = print_error(seen->snapshot.policy.error, code == kExitProblem ? code : kExitUsage);
  if (!options.json) return print(printable(request->scontrol.node + ": " + outcome.message) + "\n", code);
  return print_json(
      Tree::object({{"schema", "gpunode.slurm/1"},
                    {"node", request->scontrol.node},
                    {"status", name_of(outcome.status)},
                    {"action", name_of(outcome.action)},
                    {"message", outcome.message},
                    {"report", seen ? node_report_json(seen->report, seen->snapshot) : Tree()},
                    {"check", seen && seen->check ? check_to_json(*seen->check) : Tree()},
                    {"repair", outcome.repair ? repair_outcome_to_json(*outcome.repair) : Tree()}}),
      code);
}

void declare_hook_tests(Arguments command, SlurmOptions& options) {
  SlurmRequest& request = options.request;
  const Flag tests = declare_tests(
      command, options.choices, request.hook == SlurmHook::check ? "all" : join(usual_tests(request.hook)));
  if (request.hook == SlurmHook::check) {
    command.flag("--if-drained", request.only_if_drained, "Do nothing unless gpunode has drained the node");
  } else {
    command.flag("--no-tests", options.no_tests, "Only look, as doctor does").excludes(tests);
  }
  if (request.hook == SlurmHook::epilog)
    command.flag("--kill-leftovers", request.ends_leftovers,
                 "End the processes that the job has left on a GPU (default: drain the node)");
}

std::array<Flag, 3> declare_repair_settings(Arguments command, SlurmRepairSettings& settings) {
  const Flag allow = declare_allowed_steps(
      command, settings.rules, "What a repair may do: reset, reboot, reset,reboot or none (default: reset)");
  const Flag budget = command.custom(
      "--max-nodes", "COUNT",
      [&settings](const std::string& text) {
        const std::optional<NodeBudget> parsed = parse_node_budget(text);
        settings.budget = parsed.value_or(NodeBudget());
        return parsed ? "" : "it takes a number of nodes such as 4, or a share such as 10%";
      },
      "How many GPU nodes may be under repair at once: a number or a share (default: 10%)");
  const Flag settle = command.custom(
      "--settle", "SECONDS",
      [&settings](const std::string& text) {
        const std::optional<uint64_t> seconds = to_unsigned(text);
        settings.settle_seconds = seconds.value_or(0);
        return seconds ? "" : "it takes a whole number of seconds";
      },
      "How old a drain has to be before its repair starts; more than HealthCheckInterval (default: 420)");
  return {allow, budget, settle};
}

void declare_repair_flags(Arguments command, SlurmRequest& request) {
  const std::array<Flag, 3> settings = declare_repair_settings(command, request.repair);
  command.flag("--in-background", request.in_background, "").hidden();
  if (request.hook != SlurmHook::health) return;
  const Flag repair =
      command.flag("--repair", request.starts_repair,
                   "Start `slurm repair` in the background while gpunode has the node drained");
  for (Flag setting : settings) setting.needs(repair);
}

void declare_slurm_hook(Arguments slurm, SlurmHook hook, const std::string& name,
                        const std::string& description) {
  const auto options = std::make_shared<SlurmOptions>();
  options->request.hook = hook;
  options->node.timeout_seconds =
      hook == SlurmHook::check || hook == SlurmHook::repair ? kSlurmCheckSeconds : kHookSeconds;
  Arguments command = slurm.command(name, description, [options] { return run_slurm(*options); });
  if (hook == SlurmHook::health || hook == SlurmHook::repair) {
    declare_repair_flags(command, options->request);
  } else {
    declare_hook_tests(command, *options);
  }
  Scontrol& scontrol = options->request.scontrol;
  command.text("--node", "NAME", scontrol.node,
               "Slurm's name for this node (default: SLURMD_NODENAME, or the host name)");
  command.text("--scontrol", "PATH", scontrol.program, "Slurm's scontrol (default: found by itself)");
  command.flag("--dry-run", options->request.dry_run, "Say what would be done to the node, and do nothing");
  declare_max_silence(command, options->max_silence_seconds, "the node is drained");
  declare_node(command, options->node);
  declare_policy(command, options->node.policy);
  declare_output(command, options->json);
}

}  // namespace

void declare_slurm(Arguments program) {
  const Arguments slurm =
      program.command("slurm", "Drain a Slurm node on a GPU fault, and resume it when that is gone");
  declare_slurm_hook(slurm, SlurmHook::health, "health",
                     "As HealthCheckProgram: look at the node, and drain or resume it");
  declare_slurm_hook(slurm, SlurmHook::prolog, "prolog",
                     "As Prolog: look at the node, and test the job's GPUs (default: cuda)");
  declare_slurm_hook(slurm, SlurmHook::epilog, "epilog",
                     "As Epilog: the same after the job (default: cuda memory)");
  declare_slurm_hook(slurm, SlurmHook::check, "check", "Test every GPU, and drain or resume the node");
  declare_slurm_hook(slurm, SlurmHook::repair, "repair",
                     "Reset or reboot a node that gpunode has drained, test it, and resume it");
  declare_gres(slurm);
}

}  // namespace gpunode
