#include "knowledge/origin.h"

#include "base/pattern.h"

namespace gpunode {
namespace {

// Each alternative of the pattern has one group. Returns that of the one that matched.
std::string_view captured(const Pattern& pattern, std::string_view line) {
  const Views groups = pattern.find(line).value_or(Views());
  for (size_t at = 1; at < groups.size(); ++at) {
    if (!groups[at].empty()) return groups[at];
  }
  return {};
}

std::optional<int> captured_number(const Pattern& pattern, std::string_view line) {
  const std::optional<int64_t> number = to_integer(captured(pattern, line));
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::optional<int> read_task(std::string_view line) {
  static const Pattern task(R"(^ ?(\d{1,6}): |srun: error: \S+ tasks? (\d{1,6})\b)");
  return captured_number(task, line);
}

std::string_view read_adapter(std::string_view line) {
  static const Pattern adapter(
      R"(\b(?:mlx[45]_core|efa)(?:: probe of)? ([[:xdigit:]]{4}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d))"
      // NCCL's and UCX's own places for it, since udev can give a device any name.
      R"(|(?:NET/IB ?: |on dev |exceeded on )([a-z]\w*):\d\b|\b(?:hca|IB Async event on) ([a-z]\w*))"
      R"(|\b((?:mlx[45]_[a-z_]*|efa_|bnxt_re|irdma|ionic_|erdma_|hfi1_)\d+|(?:ib|roce|rdma)[pP]\d+[ps]\w+)\b)");
  return captured(adapter, line);
}

}  // namespace

bool is_same_host(std::string_view one, std::string_view other) {
  return one == other || cut(one, ".").first == other || one == cut(other, ".").first;
}

std::string_view read_peer(std::string_view line) {
  static const Pattern peer(R"(\b(?:peer|to|from) ([\w.:%-]+)<\d+>)"                     // NCCL
                            R"(|\b(?:peer |error |timeout |remote=)\[([\w.:%-]+)\]:\d)"  // Gloo
                            R"(|(?:dest_addr=|connect\(\) to )(\d+\.[\d.]+\d))"          // UCX, Open MPI
                            R"(|Peer host id: (i-\w+))"                                  // EFA
                            R"(|for node \d+ with address ([\w.:-]+))");                 // IMEX
  return captured(peer, line);
}

std::optional<int> read_rank(std::string_view line) {
  static const Pattern rank(R"(\[(?i:rank) ?(\d{1,6})\])"       // PyTorch
                            R"(|^\[\d+,(\d{1,6})\]<std)"        // mpirun --tag-output
                            R"(|\brank ?[=:] ?(\d{1,6})\b)"     // torchrun's summary, Ray, vLLM
                            R"(|\bprocess rank (\d{1,6})\b)");  // mpirun's summary
  if (const std::optional<int> own = captured_number(rank, line)) return own;
  // srun labels slurmstepd's lines with a task of that node, which need not be the one that failed.
  return contains(line, "slurmstepd") ? std::nullopt : read_task(line);
}

LogOrigin read_origin(std::string_view line) {
  static const Pattern host(
      R"(([\w.-]+):\d+:\d+ \[\d+\] (?:\S+ )?NCCL )"
      R"(|srun: error: ([\w.-]+): tasks? \d|slurmstepd-([\w.-]+):)"
      R"(|\bhost : ([\w.-]+))"                                         // torchrun
      R"(| on node ([\w.-]+) exited)"                                  // mpirun
      R"(|^(?: ?\d+: |\[\d+,\d+\]<std\w+>: ?)?\[([\w.-]+):\d{5,7}\])"  // Open MPI
      R"(|\[([\w.-]+):\d+ ?:\d+(?::\d+)?\] \S+:\d+ )"                  // UCX
      R"(|\[([\w.-]+)\]\[\[\d+,\d+\],\d+\]|\bmlx5: ([\w.-]+): got )"   // Open MPI's transports, libmlx5
      R"(|\bpid=\d+, ip=([\d.]+))"                                     // Ray
      R"(|^([a-z][\w.-]*): \[(?:rank\d| ?\d+\.\d+\] ))"                // pdsh
      R"(|\d:\d\d:\d\d\S* ([\w.-]+) (?:kernel|[\w.-]+\[\d+\]): )");    // syslog
  static const Pattern cuda_device(R"(:\d+:\d+ \[(\d{1,3})\] (?:\S+ )?NCCL )");
  static const Pattern address(
      R"((?:Xid \((?:PCI:)?|GPU ?)([[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}(?:\.\d)?))");
  static const Pattern time(R"((\d{4}-\d\d-\d\d[T _]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?))"
                            R"(|\b([A-Z][a-z]{2} \d\d? \d\d:\d\d:\d\d)|\b[EWF](\d{3,4} \d\d:\d\d:\d\d))");
  const std::string device(captured(cuda_device, line));
  return {.host = std::string(captured(host, line)),
          .rank = read_rank(line),
          .task = read_task(line),
          .gpu = device.empty() ? std::string(captured(address, line)) : "cuda:" + device,
          .time = std::string(captured(time, line)),
          .adapter = std::string(read_adapter(line)),
          .peer = std::string(read_peer(line))};
}

void complete_origin(LogOrigin& origin, const LogOrigin& other) {
  const bool hosts_differ =
      !origin.host.empty() && !other.host.empty() && !is_same_host(origin.host, other.host);
  if (hosts_differ || (origin.rank && other.rank && origin.rank != other.rank)) return;
  if (origin.host.empty()) origin.host = other.host;
  if (!origin.rank) origin.rank = other.rank;
  if (origin.gpu.empty()) origin.gpu = other.gpu;
  if (origin.time.empty()) origin.time = other.time;
  if (origin.adapter.empty()) origin.adapter = other.adapter;
  if (origin.peer.empty()) origin.peer = other.peer;
}

}  // namespace gpunode
