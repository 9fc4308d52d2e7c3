#include "nccl_ranks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>
#include <utility>

#include "nccl_link.h"

// NOLINTBEGIN(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
namespace sim {
namespace {

using namespace gpunode::nccl;

constexpr size_t kMostRanks = 64;
constexpr size_t kChunkFloats = 16384;

// What a rank brings to an all-reduce, and then what all have brought.
struct Terms {
  size_t count = 0;
  double speed = 0;
  bool is_dead = false, hangs = false, differ = false;
};

struct Ranks {
  int listener = -1;
  size_t size = 0, rank = 0;
  std::array<int, kMostRanks> sockets{};  // rank 0 has one to each other rank; those have only the first
  std::array<LinkEnd, kMostRanks> ends{};
  LinkFaults faults;
  bool is_connected = false;
  std::array<char, 256> error{};
};
constinit Ranks ranks;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

[[noreturn]] void hang() {
  for (;;) ::pause();
}

bool put(int socket, const void* data, size_t bytes) {
  return ::send(socket, data, bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes);
}
bool get(int socket, void* data, size_t bytes) {
  return ::recv(socket, data, bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes);
}

// Rank 0's copy goes to all.
bool broadcast(void* data, size_t bytes) {
  if (ranks.rank != 0) return get(ranks.sockets[0], data, bytes);
  return std::all_of(ranks.sockets.begin() + 1, ranks.sockets.begin() + ranks.size,
                     [&](int socket) { return put(socket, data, bytes); });
}

template <class... Values>
void inform(const char* format, Values... values) {
  std::array<char, 256> text{};
  std::ignore = std::snprintf(text.data(), text.size(), format, values...);
  log_nccl("INFO", text.data());
}

Status warn(const char* text) {
  std::ignore = std::snprintf(ranks.error.data(), ranks.error.size(), "%s", text);
  log_nccl("WARN", text);
  return kRemoteError;
}
Status lose_peer() { return warn("socketProgress: Connection closed by remote peer"); }

int new_socket() {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

bool meet(const UniqueId& id) {
  if (ranks.rank != 0) {
    sockaddr_in address{};
    std::memcpy(&address, id.internal.data(), sizeof address);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const int socket = ranks.sockets[0] = new_socket();
    return ::connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
           put(socket, &ranks.rank, sizeof ranks.rank) &&
           put(socket, &ranks.ends[ranks.rank], sizeof(LinkEnd));
  }
  for (size_t joined = 1; joined < ranks.size; ++joined) {
    const int socket = ::accept4(ranks.listener, nullptr, nullptr, SOCK_CLOEXEC);
    size_t rank = 0;
    if (!get(socket, &rank, sizeof rank) || rank == 0 || rank >= ranks.size ||
        !get(socket, &ranks.ends[rank], sizeof(LinkEnd)))
      return false;
    ranks.sockets[rank] = socket;
  }
  return true;
}

const char* network_name() {
  const LinkEnd& own = ranks.ends[ranks.rank];
  return own.adapter[0] == '\0' || ranks.faults.falls_back ? "Socket" : own.is_efa ? "Libfabric" : "IB";
}

void log_network() {
  const std::string_view name = network_name();
  if (name == "Socket") inform("NET/IB : %s", "No device found.");
  if (name == "IB")
    inform("NET/IB : Using [0]%s:1/IB [RO]; OOB lo:127.0.0.1<0>", ranks.ends[ranks.rank].adapter.data());
  if (name == "Libfabric") inform("NET/OFI Selected provider is %s (found 1 nics)", "efa");
  inform("Using network %s", network_name());
}

bool agree(Terms& terms) {
  if (ranks.rank != 0 && !put(ranks.sockets[0], &terms, sizeof terms)) return false;
  for (size_t rank = 1; rank < ranks.size && ranks.rank == 0; ++rank) {
    Terms other;
    if (!get(ranks.sockets[rank], &other, sizeof other)) return false;
    terms = {terms.count, std::min(terms.speed, other.speed), terms.is_dead || other.is_dead,
             terms.hangs || other.hangs, terms.differ || other.count != terms.count};
  }
  return broadcast(&terms, sizeof terms);
}

bool add_up(float* sums, size_t count) {
  if (ranks.rank != 0 && !put(ranks.sockets[0], sums, count * sizeof(float))) return false;
  std::array<float, kChunkFloats> chunk{};
  for (size_t rank = 1; rank < ranks.size && ranks.rank == 0; ++rank) {
    for (size_t done = 0; done < count; done += chunk.size()) {
      const size_t length = std::min(chunk.size(), count - done);
      if (!get(ranks.sockets[rank], chunk.data(), length * sizeof(float))) return false;
      for (size_t at = 0; at < length; ++at) sums[done + at] += chunk[at];
    }
  }
  return broadcast(sums, count * sizeof(float));
}

}  // namespace

Status make_unique_id(UniqueId& id) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ranks.listener = new_socket();
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(ranks.listener, generic, size) != 0 || ::listen(ranks.listener, kMostRanks) != 0 ||
      ::getsockname(ranks.listener, generic, &size) != 0)
    return kSystemError;
  id = {};
  std::memcpy(id.internal.data(), &address, sizeof address);
  return kSuccess;
}

Status join_ranks(int count, const UniqueId& id, int rank) {
  // The real one would look for rank 0 at that address.
  if (std::getenv("NCCL_COMM_ID") != nullptr) return kSystemError;  // NOLINT(concurrency-mt-unsafe)
  if (rank < 0 || rank >= count || std::cmp_greater(count, kMostRanks)) return kInvalidArgument;
  ranks.size = static_cast<size_t>(count);
  ranks.rank = static_cast<size_t>(rank);
  ranks.ends[ranks.rank] = choose_link(static_cast<unsigned>(rank));
  if (!meet(id) || !broadcast(ranks.ends.data(), ranks.size * sizeof(LinkEnd))) return lose_peer();
  ranks.faults = faults_between(ranks.ends[ranks.rank], std::span(ranks.ends.data(), ranks.size));
  log_network();
  if (ranks.faults.hangs_in_init) hang();
  Terms barrier;
  return agree(barrier) ? kSuccess : lose_peer();
}

bool has_joined_ranks() { return ranks.size > 0; }

// Connections are made on first use, so a fault of the network shows here and not in the init.
Status reduce_with_ranks(const float* summands, float* sums, size_t count, Device& device) {
  if (!std::exchange(ranks.is_connected, true)) {
    inform("Channel 00/0 : %zu[0] -> %zu[0] [send] via NET/%s/0%s", ranks.rank, (ranks.rank + 1) % ranks.size,
           network_name(), std::strcmp(network_name(), "Socket") == 0 ? "" : "/GDRDMA");
  }
  Terms terms{count, ranks.ends[ranks.rank].speed * ranks.faults.share, ranks.faults.is_dead,
              ranks.faults.hangs};
  if (!agree(terms)) return lose_peer();
  if (terms.hangs || terms.differ) hang();
  if (terms.is_dead)
    return warn(
        "NET/IB: Got completion from peer 127.0.0.1<0> with status=12 opcode=0 len=0 vendor err 129 (Recv)");
  std::memmove(sums, summands, count * sizeof(float));
  if (ranks.faults.corrupts) sums[count - 1] += 1;
  if (!add_up(sums, count)) return lose_peer();
  const auto size = static_cast<double>(ranks.size);
  device.finish("all-reduce", sums,
                static_cast<double>(count * sizeof(float)) * 2 * (size - 1) / size + kLatencyInBytes,
                terms.speed);
  return kSuccess;
}

const char* last_ranks_error() { return ranks.error.data(); }

}  // namespace sim
// NOLINTEND(cppcoreguidelines-pro-type-reinterpret-cast)
