#include "network_check/participant.h"

#include <poll.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/build_version.h"
#include "base/format.h"
#include "net/line_connection.h"
#include "network_check/endpoint_runner.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kPingInterval{1000};
constexpr std::chrono::seconds kGraceToReport{1};

// Rank 0 may start later than this one, and its name may not resolve until then.
Result<LineConnection> reach_coordinator(const Launch& launch) {
  const Clock::time_point deadline =
      Clock::now() + to_duration(std::min(launch.join_timeout, launch.timeout));
  for (Clock::duration pause = std::chrono::milliseconds(50);;
       pause = std::min<Clock::duration>(2 * pause, kPingInterval)) {
    Result<LineConnection> connection = LineConnection::open(launch.host, launch.port, deadline);
    if (connection) return connection;
    // Rank 0 was listening before it came here, so its run is over.
    if (Clock::now() + pause >= deadline || launch.rank == 0)
      return fail("cannot reach the coordinator, rank 0: " + connection.error().message);
    std::this_thread::sleep_for(pause);
  }
}

// A test in a thread of its own. Destroying it ends the test.
struct RunningTest {
  RunningTest() = default;
  RunningTest(const RunningTest&) = delete;
  RunningTest(RunningTest&&) = delete;
  RunningTest& operator=(const RunningTest&) = delete;
  RunningTest& operator=(RunningTest&&) = delete;
  ~RunningTest() { cancellation.cancel({}); }

  Cancellation cancellation;
  std::jthread thread;
};

class Participant {
 public:
  Participant(const Launch& launch, const LocalNode& node, LineConnection connection,
              std::function<std::string()> own_address)
      : launch_(&launch),
        node_(&node),
        connection_(std::move(connection)),
        own_address_(std::move(own_address)) {}

  Result<void> run() {
    introduce();
    const Clock::time_point end = Clock::now() + to_duration(launch_->timeout + launch_->patience.silence());
    for (Clock::time_point next_ping; Clock::now() < end;) {
      if (Clock::now() >= next_ping) {
        send({.kind = RankMessageKind::ping});
        next_ping = Clock::now() + kPingInterval;
      }
      const Result<bool> is_done = listen();
      if (!is_done) return fail(is_done.error());
      if (*is_done) return {};
    }
    return fail("the coordinator did not end the run by --timeout");
  }

 private:
  // A failure shows when the connection is read.
  void send(const RankMessage& message) {
    const std::scoped_lock lock(sending_);
    std::ignore = connection_.send(write_rank_message(message, launch_->token), Clock::now() + kPingInterval);
  }

  void introduce() {
    send({.kind = RankMessageKind::hello,
          .version = std::string(build_version()),
          .node = launch_->node,
          .rank = launch_->rank,
          .size = launch_->size});
    RankOffer offer{
        .leaf = launch_->leaf, .set_aside = fit_for_message(node_->set_aside), .kind = node_->kind};
    for (const LocalEndpoint& endpoint : node_->endpoints)
      offer.endpoints.emplace_back(endpoint.offer).set_aside = fit_for_message(endpoint.offer.set_aside);
    send({.kind = RankMessageKind::offer, .offer = std::move(offer)});
  }

  [[nodiscard]] Failure lost(const std::string& how) const {
    return fail(
        was_answered_
            ? "the coordinator, rank 0, was lost: " + how
            : fmt::format("{} port {} did not admit this rank ({}); is it rank 0, with the same token?",
                          launch_->host, launch_->port, how));
  }

  // True once this rank is dismissed.
  Result<bool> listen() {
    if (pollfd wanted{.fd = connection_.fd(), .events = POLLIN};
        ::poll(&wanted, 1, kPingInterval.count()) > 0) {
      const Result<Strings> received = connection_.receive(kLongestRankMessage);
      if (!received) return lost(received.error().message);
      for (const std::string& line : *received) {
        const Result<RankMessage> message = read_rank_message(line, launch_->token);
        if (!message) return lost(message.error().message);
        if (message->kind == RankMessageKind::refused)
          return fail("the coordinator refused this rank: " + message->reason);
        if (message->kind == RankMessageKind::done) return true;
        was_answered_ = true;
        heard_ = Clock::now();
        if (message->task) obey(message->kind, *message->task);
      }
    }
    if (Clock::now() - heard_ < launch_->patience.silence()) return false;
    return lost(fmt::format("it did not answer for {} s", whole_seconds(Clock::now() - heard_)));
  }

  void obey(RankMessageKind kind, const EndTask& task) {
    if (kind == RankMessageKind::cancel && tests_.contains(task.rail))
      tests_[task.rail].cancellation.cancel(kGraceToReport);
    const auto endpoint = std::ranges::find_if(node_->endpoints, [&](const LocalEndpoint& one) {
      return one.offer.rail == task.rail && one.offer.set_aside.empty();
    });
    if (kind != RankMessageKind::start || endpoint == node_->endpoints.end() || !node_->set_aside.empty())
      return;
    EndpointTest test{
        .node = node_,
        .endpoint = &*endpoint,
        .task = task,
        .interface = interface_with_address(own_address_ ? own_address_() : connection_.own_address()),
        .patience = launch_->patience,
        .on_id = [this, answer = task](const std::string& id) mutable {
          answer.id = id;
          send({.kind = RankMessageKind::id, .task = answer});
        }};
    tests_.erase(task.rail);
    RunningTest& running = tests_[task.rail];
    running.thread = std::jthread([this, test = std::move(test), &running] {
      send({.kind = RankMessageKind::report,
            .task = test.task,
            .report = test_endpoint(test, running.cancellation)});
    });
  }

  const Launch* launch_;
  const LocalNode* node_;
  LineConnection connection_;
  std::function<std::string()> own_address_;
  std::mutex sending_;
  Clock::time_point heard_ = Clock::now();
  bool was_answered_ = false;
  std::map<unsigned, RunningTest> tests_;  // by rail; last, since their threads use the other members
};

}  // namespace

Result<void> take_part(const Launch& launch, const LocalNode& node,
                       const std::function<std::string()>& own_address) {
  return reach_coordinator(launch).and_then([&](LineConnection connection) {
    return Participant(launch, node, std::move(connection), own_address).run();
  });
}

}  // namespace gpunode
