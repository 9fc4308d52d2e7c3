#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "python/layout.h"
#include "snapshot/job_network.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

bool is_python(std::string_view program) { return base_name(program).starts_with("python"); }

std::string program_of(const Host& host, int pid) {
  return std::string(cut(host.link_target(proc_path(pid, "exe")).value_or(""), " (deleted)").first);
}

// /proc/PID/exe has lost the link that makes a virtual environment, so the command line is asked first.
std::string interpreter_of(const Host& host, const Host& root, int pid, const PythonLaunch& launch) {
  const Strings arguments = read_arguments(host, pid);
  if (!arguments.empty() && is_python(arguments.front())) {
    PythonLaunch named = launch;
    named.path = arguments.front();
    if (find_python_layout(root, named)) return named.path;
  }
  // It has changed its title.
  const std::string program = program_of(host, pid);
  const std::string usual = find_default_python(root, launch);
  const bool is_the_same = root.resolve(usual).value_or("") == root.resolve(program).value_or(program);
  return is_the_same ? usual : program;
}

// Without `launch.path`, no Python is read.
Workload read_workload(const Host& root, const PythonLaunch& launch, const std::string& program) {
  const auto is_set = [&](const char* name) { return !value_or_empty(launch.variables, name).empty(); };
  Workload workload{.is_active = is_set("VIRTUAL_ENV") || is_set("CONDA_PREFIX"),
                    .has_library_path = is_set("LD_LIBRARY_PATH")};
  const Environment allowed = keep_allowed(launch.variables);
  if (const auto chosen = allowed.find("CUDA_VISIBLE_DEVICES"); chosen != allowed.end())
    workload.visible_devices = chosen->second;
  if (!launch.path.empty()) workload.python = read_python_environment(root, launch);
  const Loader loader(root, launch.variables, program.empty() ? workload.python->interpreter : program,
                      launch.working_directory);
  workload.cuda = pick_driver_library(root, loader, kCudaSoname, launch.mapped);
  return workload;
}

void compare_glibc(const Host& root, const std::vector<Mount>& mounts, const Environment& variables,
                   Workload& workload) {
  constexpr size_t kMostLibraries = 512;
  const Result<LoadedLibrary> libc = Loader(root, variables).find("libc.so.6");
  workload.image_glibc = libc ? read_glibc_version(root, libc->path).value_or("") : "";
  if (workload.image_glibc.empty()) {
    // Apptainer binds the distribution's libraries too. Others bind only NVIDIA's, which any glibc suits.
    if (root.exists("/.singularity.d/libs"))
      workload.problems.emplace_back("the image's glibc could not be compared with /.singularity.d/libs");
    return;
  }
  size_t count = 0;
  for (const Mount& mount : mounts) {
    if (!contains(base_name(mount.target), ".so")) continue;
    if (++count > kMostLibraries) {
      workload.problems.push_back(fmt::format(
          "more than {} libraries are mounted; the rest were not compared with glibc", kMostLibraries));
      return;
    }
    const std::string needed = read_glibc_version(root, mount.target).value_or("");
    if (Version(needed) > Version(workload.image_glibc))
      workload.too_new_for_glibc.push_back({.path = mount.target, .version = needed});
  }
}

// An entry point is often a script that starts Python.
int find_python_process(const Host& host, int pid) {
  const std::vector<int> family = process_family(host, pid);
  const auto found = std::ranges::find_if(family, [&](int one) { return is_python(program_of(host, one)); });
  return found != family.end() ? *found : pid;
}

// A process that uses a GPU has imported what it needs for that.
void drop_unimported(const Strings& mapped, Workload& workload) {
  PythonEnvironment* python = workload.python.if_known();
  if (python == nullptr) return;
  std::erase_if(python->frameworks, [&](const Framework& framework) {
    return std::ranges::none_of(mapped,
                                [&](const std::string& file) { return is_under(file, framework.directory); });
  });
}

Workload read_process_workload(const Host& host, const PythonRequest& request, size_t place) {
  const int first = request.pids.at(place);
  const bool holds_gpu = holds_nvidia_device(host, first).value_or(false);
  const int pid = holds_gpu || request.is_one_process ? first : find_python_process(host, first);
  const Result<Host> root = host.root_of(pid);
  const Result<Environment> variables = read_environment(host, pid);
  if (!root || (!variables && !variables.error().is_absence())) {
    const std::string& reason = root ? variables.error().message : root.error().message;
    return {.pid = first, .is_named = true, .python = Fact<PythonEnvironment>::unreadable(reason)};
  }
  PythonLaunch launch{.path = request.question.python,
                      .variables = variables.value_or(Environment()),
                      .working_directory = host.link_target(proc_path(pid, "cwd")).value_or("/")};
  launch.variables.insert(request.recorded.at(place).begin(), request.recorded.at(place).end());
  const std::string program = program_of(host, pid);
  const bool own_root = !root->stat("/").value_or(FileInfo()).same_file(host.stat("/").value_or(FileInfo()));
  const bool is_shell = has({"sh", "bash", "dash", "zsh", "fish", "tcsh"}, base_name(program));
  if (launch.path.empty() && is_python(program)) {
    launch.path = interpreter_of(host, *root, pid, launch);
    launch.mapped = read_mapped_files(host, pid);
  } else if (launch.path.empty() && !holds_gpu && (own_root || is_shell)) {
    launch.path = find_default_python(*root, launch);
  }
  Workload workload = read_workload(*root, launch, program);
  workload.pid = first;
  workload.is_named = true;
  workload.holds_gpu = holds_gpu;
  if (holds_gpu && !launch.mapped.empty()) drop_unimported(launch.mapped, workload);
  if (own_root)
    compare_glibc(*root, read_mounts(host, pid).value_or(std::vector<Mount>()), launch.variables, workload);
  return workload;
}

Workload read_own_workload(const Host& host, const WorkloadQuestion& question) {
  PythonLaunch launch{.path = question.python,
                      .variables = question.caller.value_or(Environment()),
                      .working_directory = question.working_directory};
  if (launch.path.empty()) launch.path = find_default_python(host, launch);
  Workload workload = read_workload(host, launch, "");
  workload.is_named = !question.python.empty();
  if (question.caller && (shows_network_use(launch.variables) || has_rdma_devices(host)))
    workload.network = read_job_network(host, host, launch.variables, std::nullopt);
  // Apptainer binds each library by itself, and a user runs gpunode inside it.
  const std::optional<int> self =
      question.caller && host.exists("/.singularity.d") ? own_pid(host) : std::nullopt;
  if (self)
    compare_glibc(host, read_mounts(host, *self).value_or(std::vector<Mount>()), launch.variables, workload);
  return workload;
}

}  // namespace

void serve_python_job(const Host& host, const PythonRequest& request) {
  std::vector<Workload> workloads;
  if (!request.is_named) workloads.push_back(read_own_workload(host, request.question));
  for (size_t at = 0; at < std::min(request.pids.size(), request.recorded.size()); ++at)
    workloads.push_back(read_process_workload(host, request, at));
  send_section(&Snapshot::workloads, workloads);
}

}  // namespace gpunode
