#include "snapshot/job_network.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "host/device_filter.h"
#include "host/loader.h"

namespace gpunode {
namespace {

constexpr std::array kNetworkSettings = {"NCCL_IB_HCA",        "NCCL_IB_DISABLE", "NCCL_IB_GID_INDEX",
                                         "NCCL_SOCKET_IFNAME", "NCCL_NET",        "NCCL_NET_PLUGIN",
                                         "NCCL_MNNVL_ENABLE"};

// As in NCCL, the first value of a name counts: the environment's, the user's file's, then the machine's.
void read_nccl_settings(const Host& root, const Environment& variables, JobNetwork& job) {
  constexpr size_t kLongestValue = 4096;
  const auto take = [&](std::string_view name, std::string_view value, const std::string& file) {
    if (std::ranges::find(kNetworkSettings, name) == kNetworkSettings.end()) return;
    if (job.settings.emplace(name, shorten(value, kLongestValue)).second && !file.empty())
      job.files.emplace(name, file);
  };
  for (const auto& [name, value] : variables) take(name, value, "");
  std::string own = value_or_empty(variables, "NCCL_CONF_FILE");
  if (own.empty() && variables.contains("HOME")) own = join_path(variables.at("HOME"), ".nccl.conf");
  for (const std::string& file : {own, std::string("/etc/nccl.conf")}) {
    const std::string text = normalize_text(root.read_plain_file(file, kMebibyte).value_or(""));
    for (const std::string_view line : lines(text)) take(cut(line, "=").first, cut(line, "=").second, file);
  }
}

void read_verbs_devices(const Host& host, const Host& root, std::optional<int> pid, JobNetwork& job) {
  DeviceNodes nodes;
  for (const std::string& name : root.list("/dev/infiniband").value_or(Strings())) {
    if (!name.starts_with("uverbs")) continue;
    job.verbs_devices.push_back(name);
    if (!pid) continue;
    const FileInfo info = root.stat("/dev/infiniband/" + name).value_or(FileInfo());
    if (info.is_character_device()) nodes.push_back({name, info.device_major, info.device_minor});
  }
  if (pid && !nodes.empty())
    job.denied_verbs_devices = find_denied_devices(host, *pid, nodes).value_or(Strings());
}

Strings find_missing_libraries(const Host& root, const Environment& variables, const Strings& mapped) {
  const Loader loader(root, variables);
  const std::string conda = value_or_empty(variables, "CONDA_PREFIX");
  const auto is_missing = [&](const std::string& soname) {
    const Result<LoadedLibrary> library = loader.find(soname);
    const auto is_it = [&](const std::string& path) {
      return base_name(path).starts_with(cut(soname, ".").first);
    };
    return !library && library.error().is_absence() && std::ranges::none_of(mapped, is_it) &&
           (conda.empty() || !root.exists(conda + "/lib/" + soname));
  };
  Strings missing;
  for (const char* soname : {"libibverbs.so.1", "libmlx5.so.1", "libefa.so.1", "libnccl-net.so"}) {
    if (is_missing(soname)) missing.emplace_back(soname);
  }
  return missing;
}

// /proc lists no IPv4 addresses, but each one brings a route.
std::optional<Strings> read_interfaces(const Host& host, const std::string& directory) {
  const Result<std::string> routes = host.read(directory + "/route");
  if (!routes) return std::nullopt;
  Strings names = {"lo"};
  for (const std::string_view line : lines(cut(*routes, "\n").second))
    add_once(names, std::string(trim(line.substr(0, line.find_first_of(" \t")))));
  const std::string addresses = host.read(directory + "/if_inet6").value_or("");
  for (const std::string_view line : lines(addresses))
    add_once(names, std::string(trim(line.substr(line.find_last_of(" \t") + 1))));
  return names;
}

std::optional<bool> imex_runs(const Host& host) {
  const Result<std::vector<int>> pids = list_pids(host);
  if (!pids || host.value(proc_path(1, "comm")).empty()) return std::nullopt;  // others' processes are hidden
  return std::ranges::any_of(*pids,
                             [&](int pid) { return host.value(proc_path(pid, "comm")) == "nvidia-imex"; });
}

}  // namespace

std::optional<bool> spans_nodes(const Environment& variables) {
  // torchrun's count can be a range, "2:4".
  const auto number = [&](const char* name) {
    return to_integer(cut(value_or_empty(variables, name), ":").first);
  };
  for (const auto& [world, local] : {std::pair("WORLD_SIZE", "LOCAL_WORLD_SIZE"),
                                     std::pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")}) {
    if (number(world) && number(local)) return number(world) > number(local);
  }
  for (const char* name : {"PET_NNODES", "NNODES", "LWS_GROUP_SIZE", "SLURM_JOB_NUM_NODES", "SLURM_NNODES"}) {
    if (number(name)) return number(name) > 1;
  }
  const std::string master = value_or_empty(variables, "MASTER_ADDR");
  if (number("WORLD_SIZE") > 1 && !master.empty())
    return master != "localhost" && !master.starts_with("127.");
  constexpr int64_t kMostGpusOfANode = 16;
  return number("WORLD_SIZE") > kMostGpusOfANode ? std::optional(true) : std::nullopt;
}

bool shows_network_use(const Environment& variables) {
  return spans_nodes(variables) == true ||
         std::ranges::any_of(kNetworkSettings, [&](const char* name) { return variables.contains(name); });
}

bool has_rdma_devices(const Host& host) { return !host.list(kRdmaClass).value_or(Strings()).empty(); }

JobNetwork read_job_network(const Host& host, const Host& root, const Environment& variables,
                            std::optional<int> pid) {
  JobNetwork job{.spans_nodes = spans_nodes(variables)};
  read_nccl_settings(root, variables, job);
  read_verbs_devices(host, root, pid, job);
  job.missing_libraries =
      find_missing_libraries(root, variables, pid ? read_mapped_files(host, *pid) : Strings());
  if (pid) {
    const Result<std::string> own = host.link_target(proc_path(*pid, "ns/net"));
    const Result<std::string> first = host.link_target(proc_path(1, "ns/net"));
    job.has_own_network = own && first && *own != *first;
    job.interfaces = read_interfaces(host, proc_path(*pid, "net"));
  }
  if (!job.interfaces && !job.has_own_network) job.interfaces = read_interfaces(host, "/proc/net");
  job.has_imex_channel = !root.list("/dev/nvidia-caps-imex-channels").value_or(Strings()).empty();
  if (job.has_imex_channel && job.spans_nodes == true) job.imex_runs = imex_runs(host);
  return job;
}

}  // namespace gpunode
