#include "network_check/nccl_log.h"

#include "base/text.h"

namespace gpunode {

void NcclLog::read_line(std::string_view line) {
  constexpr size_t kLongestTransport = 40;
  if (contains(line, "NCCL WARN ") && warning.empty()) warning = trim(cut(line, "NCCL WARN ").second);
  if (shows_tcp()) return;
  const std::string folded = lower(line);
  const std::string_view provider = cut(folded, "net/ofi selected provider is ").second;
  if (provider.starts_with("tcp") || provider.starts_with("sockets")) {
    transport = "Libfabric/tcp";
  } else if (contains(line, "NCCL INFO Using network ")) {
    transport = trim(cut(line, "Using network ").second).substr(0, kLongestTransport);
  } else if (const std::string_view route = cut(line, " via NET/").second; !route.empty()) {
    transport = std::string(cut(route, "/").first.substr(0, kLongestTransport)) +
                (contains(route, "/GDRDMA") ? "/GDRDMA" : "");
  }
}

bool NcclLog::shows_tcp() const { return transport == "Socket" || transport == "Libfabric/tcp"; }

}  // namespace gpunode
