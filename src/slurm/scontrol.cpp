#include "slurm/scontrol.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

constexpr size_t kMostScontrolOutput = size_t{1} << 20U;

Strings environment_for(const Scontrol& scontrol) {
  Strings variables = {"SLURM_TIME_FORMAT=%s"};
  bool has_conf = scontrol.slurm_conf.empty();
  for (char* const* at = environ; *at != nullptr; ++at) {
    const std::string_view name = cut(*at, "=").first;
    has_conf |= name == "SLURM_CONF";
    // These would change what it prints, or which cluster it asks.
    if (name != "SLURM_TIME_FORMAT" && name != "SLURM_CLUSTERS" && !name.starts_with("SCONTROL_"))
      variables.emplace_back(*at);
  }
  if (!has_conf) variables.push_back("SLURM_CONF=" + scontrol.slurm_conf);
  return variables;
}

Result<pid_t> start_scontrol(const Scontrol& scontrol, Strings arguments, const UniqueFd& output) {
  arguments.insert(arguments.begin(), scontrol.program);
  Strings variables = environment_for(scontrol);
  posix_spawn_file_actions_t files{};
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, scontrol.program.c_str(), &files, nullptr,
                                  pointers_to(arguments).data(), pointers_to(variables).data());
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail_errno(scontrol.program, error);
  return pid;
}

Result<std::string> run_scontrol(const Scontrol& scontrol, const Strings& arguments) {
  if (scontrol.program.empty()) return fail("scontrol was not found; name it with --scontrol");
  const UniqueFd output(::memfd_create("scontrol", MFD_CLOEXEC));
  if (!output) return fail_errno("cannot start scontrol");
  const Result<pid_t> pid = start_scontrol(scontrol, arguments, output);
  if (!pid) return fail(pid.error());
  const auto deadline = std::chrono::steady_clock::now() + Scontrol::kPatience;
  int status = 0;
  while (::waitpid(*pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      ::kill(*pid, SIGKILL);
      return fail(
          fmt::format("scontrol {} did not end in {} s", arguments.front(), Scontrol::kPatience.count()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  ::lseek(output.get(), 0, SEEK_SET);
  Result<std::string> text = read_all(output.get(), "scontrol's output", kMostScontrolOutput);
  if (!text || status == 0) return text;
  const Views said = lines(*text);
  return fail(fmt::format("scontrol {} failed: {}", arguments.front(),
                          said.empty() ? "it said nothing" : shorten(said.back(), 200)));
}

// "text [user@time]". A reason's further lines are indented more deeply than the fields.
void read_reason(std::string_view rest, SlurmNode& node) {
  auto [first, more] = cut(rest, "\n");
  if (const size_t stamp = first.rfind(" ["); first.ends_with(']') && stamp != std::string_view::npos) {
    node.reason_time = to_integer(trim(first.substr(first.rfind('@') + 1), "]"));
    first = first.substr(0, stamp);
  }
  node.reason = first;
  for (; more.starts_with("      "); more = cut(more, "\n").second)
    node.reason.append("\n").append(trim(cut(more, "\n").first));
}

}  // namespace

bool SlurmNode::is_out_of_service() const {
  return has(states, "DRAIN") || has(states, "DOWN") || has(states, "FAIL");
}

Result<SlurmNode> Scontrol::show() const {
  const Result<std::string> text = run_scontrol(*this, {"show", "node", node});
  if (!text) return fail(text.error());
  const auto field = [&](std::string_view name) {
    const std::string_view rest = cut(*text, fmt::format("\n   {}=", name)).second;
    return rest.substr(0, rest.find_first_of(" \n"));
  };
  SlurmNode found{.states = owned(words(field("State"), "+*~#!%$@^-"))};
  if (found.states.empty() || !contains(*text, fmt::format("NodeName={} ", node)))
    return fail(fmt::format("scontrol show node {} did not show that node's state", node));
  found.has_gpus = std::ranges::any_of(words(field("Gres"), ","),
                                       [](std::string_view gres) { return cut(gres, ":").first == "gpu"; });
  read_reason(cut(*text, "\n   Reason=").second, found);
  return found;
}

Result<void> Scontrol::drain(const std::string& reason) const {
  return run_scontrol(*this, {"update", "NodeName=" + node, "State=DRAIN", "Reason=" + reason})
      .map([](const std::string&) {});
}

Result<void> Scontrol::undrain() const {
  return run_scontrol(*this, {"update", "NodeName=" + node, "State=UNDRAIN"}).map([](const std::string&) {});
}

bool is_one_slurm_name(std::string_view name) {
  return !name.empty() && !name.starts_with('-') && lower(name) != "all" &&
         lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

std::string find_scontrol(std::string_view search_path) {
  Views directories = words(search_path, ":");
  directories.insert(directories.end(), {"/usr/local/bin", "/usr/bin", "/opt/slurm/bin"});
  for (const std::string_view directory : directories) {
    std::string program = join_path(directory, "scontrol");
    if (directory.starts_with('/') && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

}  // namespace gpunode
