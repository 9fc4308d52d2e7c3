#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/origin.h"
#include "knowledge/phrase_finder.h"

namespace gpunode {

// How a job of several ranks ended.
struct JobFailure {
  LogOrigin first;           // the first rank that failed by itself; empty if the log does not say
  std::vector<int> victims;  // the ranks that only waited for another or lost it, in order
  std::string peer;          // the host or address to which the victims' messages point; may be empty

  [[nodiscard]] bool is_known() const { return first.rank || !victims.empty() || !peer.empty(); }
};

// The few ranks that did not complain among many that did. Empty if the first to fail is known.
std::vector<int> silent_ranks(const JobFailure& job);

// Follows the ranks of a job through its log, in bounded memory.
class JobLog {
 public:
  // Reads the tracebacks and the launchers' reports that start in `part` of the text.
  // Returns whether the text may also list RDMA ports, which the same pass finds at no cost.
  [[nodiscard]] bool read(const FoldedText& log, const Span& part);
  void add_victim(std::string_view line);

  // Adds the host on which other lines have shown the same Slurm task, and turns a peer's address into its
  // host.
  [[nodiscard]] LogOrigin with_host(LogOrigin origin) const;
  [[nodiscard]] JobFailure failure() const;

 private:
  void add_failure(std::string_view lines, bool is_from_launcher);
  void add_host(const LogOrigin& origin);
  void add_address(std::string_view line);
  [[nodiscard]] std::string host_at(const std::string& address) const;
  [[nodiscard]] std::string likeliest_peer() const;

  std::vector<LogOrigin> failures_;  // in the order of the log
  std::vector<bool> is_victim_, has_failed_;
  std::map<int, std::string> host_of_task_;
  std::map<std::string, std::string> host_of_address_;
  std::map<std::string, std::set<std::string>> hosts_that_lost_;  // by the peer
  size_t lost_peers_ = 0;
};

}  // namespace gpunode
