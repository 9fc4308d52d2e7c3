#include "nccl_link.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>

#include "fabric.h"

// The lines that are scanned are the simulator's own.
// NOLINTBEGIN(cert-err34-c, bugprone-unchecked-string-to-number-conversion)
namespace sim {
namespace {

constexpr double kTcpSpeed = 3000;
constexpr double kShareOfLineRate = 0.97;
constexpr unsigned kMostAdapters = 64;

using Line = std::array<char, 400>;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

// "[^][=]name[:port],…"; without "=", the names are prefixes.
bool is_allowed(std::string_view adapter) {
  std::string_view list = setting("NCCL_IB_HCA");
  if (list.empty()) return true;
  const bool is_negated = list.starts_with('^');
  list.remove_prefix(is_negated ? 1 : 0);
  const bool is_exact = list.starts_with('=');
  list.remove_prefix(is_exact ? 1 : 0);
  while (!list.empty()) {
    std::string_view name = list;
    name.remove_suffix(list.size() - std::min(list.find_first_of(":,"), list.size()));
    if (is_exact ? adapter == name : adapter.starts_with(name)) return !is_negated;
    list.remove_prefix(std::min(list.find(','), list.size() - 1) + 1);
  }
  return is_negated;
}

bool fits(const LinkName& wanted, const LinkName& name) {
  return std::strcmp(wanted.data(), "*") == 0 || std::strcmp(wanted.data(), name.data()) == 0;
}

}  // namespace

LinkEnd choose_link(unsigned turn) {
  LinkEnd tcp{.speed = kTcpSpeed};
  Line line{};
  if (fabric_answer("place", 0, line))
    std::ignore = std::sscanf(line.data(), "%63s %63s", tcp.node.data(), tcp.leaf.data());
  std::array<unsigned, kMostAdapters> allowed{};
  unsigned count = 0;
  for (unsigned at = 0; at < kMostAdapters && fabric_answer("adapter", at, line); ++at) {
    if (setting("NCCL_IB_DISABLE") != "1" && is_allowed({line.data(), std::strcspn(line.data(), " ")}))
      allowed[count++] = at;
  }
  const unsigned chosen = count > 0 ? allowed[turn % count] : kMostAdapters;
  LinkEnd end = tcp;
  end.use = count_communicator(chosen);
  if (!fabric_answer("adapter", chosen, line)) return end;
  int is_efa = 0;
  std::ignore = std::sscanf(line.data(), "%63s %lf %d", end.adapter.data(), &end.speed, &is_efa);
  end.speed *= kShareOfLineRate;
  end.is_efa = is_efa != 0;
  return end;
}

LinkFaults faults_between(const LinkEnd& own, std::span<const LinkEnd> ranks) {
  LinkFaults faults;
  Line line{};
  for (unsigned at = 0; fabric_answer("fault", at, line); ++at) {
    LinkName kind{};
    LinkName adapter{};
    LinkName peer{};
    LinkName leaf{};
    int is_uplink = 0;
    unsigned percent = 0;
    size_t least_ranks = 0;
    unsigned long long uses = 0;  // a bit for each, or none for all
    std::ignore = std::sscanf(line.data(), "%63s %63s %63s %63s %d %u %zu %llu", kind.data(), adapter.data(),
                              peer.data(), leaf.data(), &is_uplink, &percent, &least_ranks, &uses);
    const auto is_on_path = [&](const LinkEnd& other) {
      return other.node != own.node && fits(peer, other.node) &&
             (fits(leaf, own.leaf) || fits(leaf, other.leaf)) && (is_uplink == 0 || other.leaf != own.leaf);
    };
    if (!fits(adapter, own.adapter) || ranks.size() < least_ranks ||
        !std::ranges::any_of(ranks, is_on_path) ||
        (uses != 0 && (own.use >= 64 || (uses >> own.use & 1U) == 0)))
      continue;
    const std::string_view name = kind.data();
    if (name == "slow") faults.share = std::min(faults.share, percent / 100.0);
    faults.is_dead |= name == "dead";
    faults.corrupts |= name == "corrupt";
    faults.hangs |= name == "hang";
    faults.hangs_in_init |= name == "hang-in-init";
    faults.falls_back |= name == "tcp";
  }
  if (faults.falls_back) faults.share = std::min(faults.share, kTcpSpeed / own.speed);
  return faults;
}

void log_nccl(const char* level, const char* text) {
  if (setting("NCCL_DEBUG") != "INFO") return;
  const std::string_view path = setting("NCCL_DEBUG_FILE");
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a whole variable
  FILE* file = path.empty() ? stdout : std::fopen(path.data(), "ae");
  if (file == nullptr) return;
  std::ignore = std::fprintf(file, "sim:%d:%d [0] NCCL %s %s\n", ::getpid(), ::getpid(), level, text);
  std::ignore = path.empty() ? std::fflush(file) : std::fclose(file);
}

}  // namespace sim
// NOLINTEND(cert-err34-c, bugprone-unchecked-string-to-number-conversion)
