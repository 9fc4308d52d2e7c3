#include "knowledge/job_log.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/pattern.h"

namespace gpunode {
namespace {

// These bound memory. Later ranks are still counted as victims.
constexpr size_t kMostFailures = 16384;
constexpr size_t kMostHosts = 32768;

enum class JobLine : uint8_t { traceback, report, placement, address, port };

struct JobMark {
  std::string_view phrase;
  JobLine kind;
};

constexpr auto kJobMarks = std::to_array<JobMark>({
    {"Traceback (most recent call last)", JobLine::traceback},
    {"srun: error", JobLine::report},
    {"noticed that process rank", JobLine::report},
    {"Root Cause (first observed failure) ... local_rank", JobLine::report},
    {"Init COMPLETE", JobLine::placement},  // NCCL logs it on each rank
    {"Bootstrap : Using", JobLine::address},
    {"Base lid", JobLine::port},
    {"hca_id", JobLine::port},
    {"State: Active", JobLine::port},
    {"State: Down", JobLine::port},
    {"State: Initializing", JobLine::port},
    {"phys state", JobLine::port},
});

PhraseFinder index_job_marks() {
  Strings phrases;
  for (const JobMark& mark : kJobMarks) phrases.emplace_back(mark.phrase);
  return PhraseFinder(phrases);
}

bool has_rank(const std::vector<bool>& ranks, int rank) {
  return static_cast<size_t>(rank) < ranks.size() && ranks[static_cast<size_t>(rank)];
}

void add_rank(std::vector<bool>& ranks, int rank) {
  ranks.resize(std::max(ranks.size(), static_cast<size_t>(rank) + 1));
  ranks[static_cast<size_t>(rank)] = true;
}

}  // namespace

std::vector<int> silent_ranks(const JobFailure& job) {
  if (job.first.is_placed() || job.victims.empty()) return {};
  // With more gaps than this, the log is more likely a part of the whole.
  const size_t gaps = static_cast<size_t>(job.victims.back()) + 1 - job.victims.size();
  if (gaps * 2 > job.victims.size()) return {};
  std::vector<int> silent;
  for (int rank = 0; rank < job.victims.back(); ++rank) {
    if (!std::ranges::binary_search(job.victims, rank)) silent.push_back(rank);
  }
  return silent;
}

bool JobLog::read(const FoldedText& log, const Span& part) {
  static const PhraseFinder finder = index_job_marks();
  bool lists_ports = false;
  for (const PhraseMatch& match : finder.find(log)) {
    const JobLine kind = kJobMarks.at(match.phrase).kind;
    lists_ports |= kind == JobLine::port;
    if (kind == JobLine::port || match.span.begin < part.begin || match.span.begin >= part.end) continue;
    const std::string_view lines = line_around(log.text(), match.span);
    if (kind == JobLine::address) {
      add_address(lines);
    } else if (kind == JobLine::placement) {
      add_host(read_origin(lines));
    } else if (!lines.ends_with("Terminated")) {  // srun itself ends the other tasks
      add_failure(lines, kind == JobLine::report);
    }
  }
  return lists_ports;
}

void JobLog::add_failure(std::string_view lines, bool is_from_launcher) {
  const std::optional<int> rank = read_rank(lines);
  // A launcher's report can add the host to a rank's own traceback.
  if (!rank || (has_rank(has_failed_, *rank) && !is_from_launcher) || failures_.size() >= kMostFailures)
    return;
  add_rank(has_failed_, *rank);
  add_host(failures_.emplace_back(read_origin(lines)));
}

void JobLog::add_host(const LogOrigin& origin) {
  if (origin.task && !origin.host.empty() && host_of_task_.size() < kMostHosts)
    host_of_task_.emplace(*origin.task, origin.host);
}

void JobLog::add_address(std::string_view line) {
  static const Pattern address(
      R"(([\w.-]+):\d+:\d+ \[\d+\] NCCL INFO Bootstrap ?: Using [^: ]+:([\w.:%-]+)<)");
  const std::optional<Views> groups =
      host_of_address_.size() < kMostHosts ? address.find(line) : std::nullopt;
  if (!groups) return;
  // A bridge has the same address on every host, so it names none of them.
  std::string& host = host_of_address_.emplace((*groups)[2], (*groups)[1]).first->second;
  if (host != (*groups)[1]) host = (*groups)[2];
}

std::string JobLog::host_at(const std::string& address) const {
  const auto known = host_of_address_.find(address);
  return known == host_of_address_.end() ? address : known->second;
}

// A failure spreads from peer to peer, so one that lost nobody itself comes first. Then the one that the most
// hosts lost. A tie names none.
std::string JobLog::likeliest_peer() const {
  const auto short_name = [](const std::string& host) { return cut(host, ".").first; };
  std::set<std::string_view> complained;
  for (const auto& [peer, hosts] : hosts_that_lost_) {
    for (const std::string& host : hosts) complained.insert(short_name(host));
  }
  std::string likeliest;
  std::pair<bool, size_t> best;
  for (const auto& [address, hosts] : hosts_that_lost_) {
    const std::string peer = host_at(address);
    const std::pair weight(!complained.contains(short_name(peer)), hosts.size());
    if (weight >= best) likeliest = weight == best && peer != likeliest ? "" : peer;
    best = std::max(best, weight);
  }
  return likeliest;
}

void JobLog::add_victim(std::string_view line) {
  if (const std::optional<int> rank = read_rank(line)) add_rank(is_victim_, *rank);
  if (lost_peers_ >= kMostFailures || read_peer(line).empty()) return;
  ++lost_peers_;
  const LogOrigin origin = with_host(read_origin(line));
  // A rank also loses its own host's proxy, which says nothing of other hosts.
  if (!origin.peer.starts_with("127.") && !origin.peer.starts_with("localhost") &&
      !is_same_host(origin.host, origin.peer))
    hosts_that_lost_[origin.peer].insert(origin.host);
}

LogOrigin JobLog::with_host(LogOrigin origin) const {
  const auto known = host_of_task_.find(origin.task.value_or(-1));
  if (origin.host.empty() && known != host_of_task_.end()) origin.host = known->second;
  origin.peer = host_at(origin.peer);
  return origin;
}

JobFailure JobLog::failure() const {
  JobFailure job;
  for (const LogOrigin& failed : failures_) {
    if (!has_rank(is_victim_, failed.rank.value_or(0))) complete_origin(job.first, with_host(failed));
  }
  for (int rank = 0; static_cast<size_t>(rank) < is_victim_.size(); ++rank) {
    if (has_rank(is_victim_, rank)) job.victims.push_back(rank);
  }
  if (!job.first.is_placed()) job.peer = likeliest_peer();
  return job;
}

}  // namespace gpunode
