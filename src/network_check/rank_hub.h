#pragma once

#include <deque>

#include "net/line_connection.h"
#include "net/listener.h"
#include "network_check/launch.h"

namespace gpunode {

// The coordinator's connections. It admits ranks, turns all others away, and notices a rank that falls
// silent.
class RankHub {
 public:
  struct Event {
    size_t rank = 0;
    Result<RankMessage> message;  // an error if the rank is lost, or was refused
    std::string node;             // the name of one that was refused
  };

  RankHub(const Launch& launch, Listener listener);

  // Waits up to a quarter of a second, or until `wakeup_fd` is readable.
  std::vector<Event> wait(int wakeup_fd);
  // A failure shows as an event.
  void send(size_t rank, const RankMessage& message);
  void drop(size_t rank, std::string reason);
  // Ranks that come from now on are late.
  void close_admission() { is_admitting_ = false; }
  // Who was turned away.
  [[nodiscard]] Strings notes() const;
  // At which the other ranks reach this node.
  [[nodiscard]] const std::string& own_address() const { return own_address_; }

 private:
  struct Link {
    std::optional<LineConnection> connection;
    Clock::time_point heard = Clock::now();
    bool was_admitted = false;
  };

  void accept_callers();
  void read_caller(Link& caller);
  [[nodiscard]] std::string why_refuse(const RankMessage& hello) const;
  void read_rank(size_t rank);
  void take_line(size_t rank, std::string_view line);
  void drop_silent();

  const Launch* launch_;
  Listener listener_;
  std::vector<Link> ranks_;
  std::deque<Link> callers_;  // that have not said hello yet, the oldest first
  std::vector<Event> events_;
  bool is_admitting_ = true;
  size_t strangers_ = 0;
  Strings refusals_;
  std::string own_address_;
};

// Raises this process's limit of open files to what a coordinator of so many ranks needs.
[[nodiscard]] Result<void> reserve_descriptors(unsigned ranks);

}  // namespace gpunode
