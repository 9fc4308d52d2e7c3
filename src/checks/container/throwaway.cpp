#include "checks/container/throwaway.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <filesystem>
#include <thread>
#include <tuple>

#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "checks/container/routes.h"

namespace gpunode {
namespace {

constexpr const char* kProgramInside = "/gpunode-check";
constexpr std::chrono::seconds kTimeToRemove{20};
// A daemon finishes what a killed client asked for, perhaps after our clean-up. So a call that makes
// something is not interrupted, and gets this long even past the deadline.
constexpr std::chrono::seconds kTimeToMake{10};

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_there(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Clock::time_point late_enough_to_make(Clock::time_point deadline) {
  return std::max(deadline, Clock::now() + kTimeToMake);
}

// The loader and the libraries of this process, and the other parts of glibc that the driver links with.
Strings own_libraries() {
  Strings paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* list) {
        if (*object->dlpi_name == '/') static_cast<Strings*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  const auto libc = std::ranges::find(paths, "libc.so.6", base_name);
  const std::string directory = libc != paths.end() ? parent_of(*libc) : "/lib";
  for (const char* name : {"libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}) {
    if (is_there(join_path(directory, name))) add_once(paths, join_path(directory, name));
  }
  return paths;
}

// Never through a mount: one that a stuck container left there would hold the node's own files.
bool remove_scratch_directory(const std::string& directory) {
  const Result<std::string> mounts = read_input("/proc/self/mountinfo", 64 * kMebibyte);
  if (!mounts || contains(*mounts, fmt::format("/{}/", base_name(directory)))) return false;
  std::error_code error;
  std::filesystem::remove_all(directory, error);
  return !error;
}

std::string as_shell_command(Strings words) {
  for (std::string& word : words) word = shell_word(word);
  return join(words, " ");
}

}  // namespace

ThrowawayContainers::ThrowawayContainers(const Engine& engine, std::string image,
                                         const Interruption& interruption)
    : engine_(&engine),
      interruption_(&interruption),
      client_{engine.kind == EngineKind::containerd ? "ctr" : std::string(name_of(engine.kind))},
      users_image_(std::move(image)),
      name_(fmt::format("gpunode-check-{}-{:x}", ::getpid(), Clock::now().time_since_epoch().count())) {}

Strings ThrowawayContainers::command(const Strings& words) const { return client_ + words; }

Result<void> ThrowawayContainers::aim_at_this_node(Clock::time_point deadline) {
  if (engine_->kind == EngineKind::podman) {
    client_.emplace_back("--remote=false");
  } else if (engine_->kind == EngineKind::docker) {
    // This reads DOCKER_HOST and the client's files, and connects to nothing.
    const Result<CommandResult> context = call_client(
        command({"context", "inspect", "--format=<{{.Endpoints.docker.Host}}>"}), deadline, interruption_);
    const std::string scheme(succeeded(context) ? cut(cut(context->output, "<").second, ":").first : "unix");
    if (scheme != "unix") {
      return fail(fmt::format(
          "DOCKER_HOST or the Docker context names a daemon by {}, which may be on another machine", scheme));
    }
  } else {
    // The socket is in the state directory, or beside it for MicroK8s and k0s.
    const std::string& state = engine_->config.state_folder;
    const std::string usual =
        is_there(state + ".sock") ? state + ".sock" : join_path(state, "containerd.sock");
    const std::string socket = own_variable("CONTAINERD_ADDRESS", usual);
    if (!is_there(socket))
      return fail(fmt::format("{} is not there; CONTAINERD_ADDRESS names another socket", socket));
    client_.push_back("--address=" + socket);
    client_.push_back("--namespace=" + own_variable("CONTAINERD_NAMESPACE",
                                                    engine_->serves_kubernetes ? "k8s.io" : "default"));
  }
  return {};
}

Result<void> ThrowawayContainers::connect(Clock::time_point deadline) {
  if (const Result<void> aimed = aim_at_this_node(deadline); !aimed) return fail(aimed.error());
  const Result<CommandResult> answer = call_client(command(containers_listing()), deadline, interruption_);
  if (succeeded(answer)) return {};
  return fail(client_error(answer), answer ? ECONNREFUSED : EIO);
}

Result<void> ThrowawayContainers::find_image(Clock::time_point deadline) const {
  const bool is_ctr = engine_->kind == EngineKind::containerd;
  const Result<CommandResult> answer =
      call_client(command(is_ctr ? Strings{"images", "list", "--quiet"}
                                 : Strings{"image", "inspect", "--format={{.Id}}", users_image_}),
                  deadline, interruption_);
  if (!answer) return fail(answer.error().message, EIO);
  if (succeeded(answer) && (!is_ctr || has(owned(lines(answer->output)), users_image_))) return {};
  return fail(fmt::format("it has no image {}{}, and gpunode pulls none", users_image_,
                          is_ctr ? " by that full name" : ""),
              ENOENT);
}

Result<void> ThrowawayContainers::prepare(Clock::time_point deadline) {
  const auto as_io_error = [](const Error& error) { return Error{EIO, error.message}; };
  if (!users_image_.empty()) {
    if (const Result<void> found = find_image(deadline); !found) return fail(found.error());
  }
  const std::string directory = join_path(own_variable("TMPDIR", "/tmp"), name_);
  if (::mkdir(directory.c_str(), S_IRWXU) != 0) return fail(as_io_error(fail_errno(directory).value()));
  directory_ = directory;
  if (!users_image_.empty() || engine_->kind == EngineKind::containerd) return {};

  // An empty tar archive is two blocks of zeros.
  const std::string archive = join_path(directory_, "empty.tar");
  const Result<void> written = write_atomically(archive, std::string(1024, '\0')).map_error(as_io_error);
  if (!written) return fail(written.error());
  const std::string image = "localhost/" + name_;
  made_.push_back({.name = image,
                   .removal = {{"rmi", "--force", image}},
                   .listing = {"images", "--format={{.Repository}}", "--filter=reference=" + image}});
  const Result<CommandResult> imported =
      call_client(command({"import", archive, image}), late_enough_to_make(deadline));
  return succeeded(imported) ? Result<void>() : fail(client_error(imported), EIO);
}

Result<Strings> ThrowawayContainers::common_flags() const {
  const Result<std::string> program = read_link_at(AT_FDCWD, kOwnProgram, kOwnProgram);
  if (!program) return fail(program.error());
  if (program->find_first_of(",\"") != std::string::npos)
    return fail(*program + " cannot be mounted, since its path has a comma or a quote");
  Strings flags = {"--rm", bind_mount_flag(engine_->kind, *program, kProgramInside)};
  if (!users_image_.empty()) return flags;
  // As CUDA images do.
  flags.emplace_back("--env=NVIDIA_DRIVER_CAPABILITIES=compute,utility");
  for (const std::string& path : own_libraries()) flags.push_back(bind_mount_flag(engine_->kind, path, path));
  return flags;
}

Result<CommandResult> ThrowawayContainers::run_with_ctr(const std::string& name, Strings words,
                                                        const Strings& arguments,
                                                        Clock::time_point deadline) {
  // Hooks write to the root, so each container gets its own.
  const std::string root = join_path(directory_, name);
  if (users_image_.empty()) {
    for (const std::string& directory : {root, root + "/etc"}) {
      if (::mkdir(directory.c_str(), 0755) != 0) return fail_errno(directory);
    }
    words.emplace_back("--rootfs");
  }
  made_.push_back({.name = name,
                   .removal = {{"tasks", "delete", "--force", name}, {"containers", "delete", name}},
                   .listing = containers_listing()});
  const Strings rest = {"--cgroup=/" + name, "--fifo-dir=" + directory_,
                        users_image_.empty() ? root : users_image_, name, kProgramInside};
  // A ctr that is killed while the task is being created leaves its shim behind. So the task is killed, as
  // soon as there is one, and ctr cleans up.
  std::optional<Clock::time_point> patience_ends;
  const auto kill_task = [&] {
    const Clock::time_point end = patience_ends.value_or(Clock::now() + kTimeToRemove);
    patience_ends = end;
    made_.back().is_in_doubt = Clock::now() >= end;
    if (made_.back().is_in_doubt) return false;
    std::ignore = call_client(command({"tasks", "kill", "--signal=KILL", name}), end);
    return true;
  };
  return call_client(command(Strings{"run"} + words + rest + arguments), deadline, interruption_, kill_task);
}

Result<CommandResult> ThrowawayContainers::run(const Strings& flags, const Strings& arguments,
                                               Clock::time_point deadline) {
  const Result<Strings> common = common_flags();
  if (!common) return fail(common.error());
  const std::string name = fmt::format("{}-{}", name_, made_.size());
  if (engine_->kind == EngineKind::containerd)
    return run_with_ctr(name, *common + flags, arguments, deadline);

  made_.push_back(
      {.name = name, .removal = {{"rm", "--force", "--volumes", name}}, .listing = containers_listing()});
  const Strings create = {"create",
                          "--name=" + name,
                          "--pull=never",
                          "--network=none",
                          "--log-driver=none",
                          "--no-healthcheck",
                          "--stop-timeout=0",
                          fmt::format("--entrypoint={}", kProgramInside)};
  const Strings image = {users_image_.empty() ? "localhost/" + name_ : users_image_};
  Result<CommandResult> created =
      call_client(command(create + *common + flags + image + arguments), late_enough_to_make(deadline));
  if (!succeeded(created)) return created;
  return call_client(command({"start", "--attach", name}), deadline, interruption_);
}

Strings ThrowawayContainers::containers_listing() const {
  if (engine_->kind == EngineKind::containerd) return {"containers", "list", "--quiet", "id~=" + name_};
  return {"ps", "--all", "--format={{.Names}}", "--filter=name=" + name_};
}

// A removal fails while the runtime's own is under way, so only the listing tells.
bool ThrowawayContainers::remove(const Made& made, Clock::time_point deadline) const {
  const auto is_gone = [&] {
    const Result<CommandResult> listed = call_client(command(made.listing), deadline);
    return succeeded(listed) && !has(owned(lines(listed->output)), made.name);
  };
  for (bool is_first = true; !is_gone(); is_first = false) {
    if (Clock::now() >= deadline) return false;
    if (!is_first) std::this_thread::sleep_for(std::chrono::milliseconds(250));
    for (const Strings& words : made.removal) std::ignore = call_client(command(words), deadline);
  }
  return true;
}

Strings ThrowawayContainers::clean_up() {
  const Clock::time_point deadline = Clock::now() + kTimeToRemove;
  Strings commands;
  for (; !made_.empty(); made_.pop_back()) {
    const Clock::time_point until = std::max(deadline, Clock::now() + std::chrono::seconds(2));
    if (remove(made_.back(), until) && !made_.back().is_in_doubt) continue;
    for (const Strings& words : made_.back().removal) commands.push_back(as_shell_command(command(words)));
  }
  if (!directory_.empty() && !remove_scratch_directory(directory_))
    commands.push_back(as_shell_command({"rm", "-r", "--one-file-system", directory_}));
  return commands;
}

}  // namespace gpunode
