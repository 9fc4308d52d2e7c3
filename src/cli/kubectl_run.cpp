#include "cli/kubectl_run.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/format.h"
#include "base/unique_fd.h"
#include "base/worker.h"

namespace gpunode {
namespace {

constexpr size_t kLargestKubectlAnswer = size_t{32} << 20U;

struct RunningKubectl {
  pid_t pid = 0;
  UniqueFd output, errors;
};

Result<RunningKubectl> start_kubectl(Strings words) {
  std::array<int, 4> ends = {-1, -1, -1, -1};
  const bool has_pipes = ::pipe2(ends.data(), O_CLOEXEC) == 0 && ::pipe2(&ends[2], O_CLOEXEC) == 0;
  RunningKubectl child{.output = UniqueFd(ends[0]), .errors = UniqueFd(ends[2])};
  const UniqueFd output(ends[1]);
  const UniqueFd errors(ends[3]);
  if (!has_pipes) return fail_errno("cannot run kubectl");
  posix_spawn_file_actions_t files{};
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error =
      ::posix_spawnp(&child.pid, "kubectl", &files, nullptr, pointers_to(words).data(), environ);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail_errno("cannot run kubectl", error);
  return child;
}

// False once there is too much.
bool read_what_comes(std::array<pollfd, 2>& pipes, KubectlAnswer& answer) {
  std::array<char, 16384> chunk{};
  for (pollfd& pipe : pipes) {
    if (pipe.fd < 0 || pipe.revents == 0) continue;
    const ssize_t count = TEMP_FAILURE_RETRY(::read(pipe.fd, chunk.data(), chunk.size()));
    if (count <= 0) pipe.fd = -1;
    if (count > 0)
      (&pipe == pipes.data() ? answer.output : answer.errors)
          .append(chunk.data(), static_cast<size_t>(count));
  }
  return answer.output.size() + answer.errors.size() <= kLargestKubectlAnswer;
}

Result<KubectlAnswer> await_kubectl(const RunningKubectl& child, double seconds) {
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::array pipes = {pollfd{.fd = child.output.get(), .events = POLLIN},
                      pollfd{.fd = child.errors.get(), .events = POLLIN}};
  KubectlAnswer answer;
  while (Clock::now() < deadline) {
    const bool is_reading = pipes[0].fd >= 0 || pipes[1].fd >= 0;
    int status = 0;
    if (!is_reading && ::waitpid(child.pid, &status, WNOHANG) == child.pid) {
      answer.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      return answer;
    }
    if (::poll(pipes.data(), pipes.size(), is_reading ? 50 : 1) > 0 && !read_what_comes(pipes, answer))
      return fail(fmt::format("the answer is larger than {}", format_bytes(kLargestKubectlAnswer)), EFBIG);
  }
  return fail(fmt::format("no answer within {} s", seconds), ETIMEDOUT);
}

}  // namespace

std::string KubectlAnswer::complaint() const {
  Views said = lines(errors);
  std::erase_if(said,
                [](std::string_view line) { return line.starts_with("command terminated with exit code"); });
  return said.empty() ? fmt::format("kubectl exited with {}", code) : shorten(trim(said.back()), 500);
}

Result<KubectlAnswer> Kubectl::run(const Strings& arguments) const {
  Strings words = {"kubectl"};
  if (!context.empty()) words.push_back("--context=" + context);
  if (!kubeconfig.empty()) words.push_back("--kubeconfig=" + kubeconfig);
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Result<RunningKubectl> child = start_kubectl(std::move(words));
  if (!child) return fail(child.error());
  Result<KubectlAnswer> answer = await_kubectl(*child, timeout_seconds);
  if (!answer) {
    ::kill(child->pid, SIGKILL);
    ::waitpid(child->pid, nullptr, 0);
  }
  return answer;
}

Result<std::string> Kubectl::get(Strings arguments) const {
  arguments.insert(arguments.begin(), "get");
  Result<KubectlAnswer> answer = run(arguments);
  if (answer && answer->code == 0) return std::move(answer->output);
  return fail(
      fmt::format("kubectl get {}: {}", arguments[1], answer ? answer->complaint() : answer.error().message),
      EIO);
}

}  // namespace gpunode
