#include "network_check/endpoint_job.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/debug.h"
#include "base/format.h"
#include "base/worker.h"
#include "checks/nccl_library.h"
#include "checks/session.h"

namespace gpunode {
namespace {

constexpr unsigned kBatches = 3;
constexpr unsigned kIterationsPerBatch = 4;

// Passes on what NCCL logs while its calls block, since they may never return.
class LogFollower {
 public:
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  void catch_up() {
    const std::scoped_lock lock(guard_);
    for (;;) {
      const std::string text = read_at(file_, offset_, kMebibyte);
      const size_t whole =
          text.size() == kMebibyte && !contains(text, "\n") ? text.size() : text.rfind('\n') + 1;
      if (whole == 0) return;
      offset_ += whole;
      for (const std::string_view line : lines(std::string_view(text).substr(0, whole))) {
        debug(line);
        log_.read_line(line);
      }
      send_reply(EndpointReply{.log = log_});
    }
  }

  [[noreturn]] void follow() {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) catch_up();
  }

 private:
  UniqueFd file_{::memfd_create("nccl-log", MFD_CLOEXEC)};
  std::mutex guard_;
  uint64_t offset_ = 0;
  NcclLog log_;
};

class RankAllReduce {
 public:
  // Does all that can fail for reasons of this node alone.
  RankAllReduce(const NcclLibrary& nccl, Card& card, const EndpointOrder& order, LogFollower& log)
      : nccl_(&nccl), card_(&card), task_(&order.task), log_(&log) {
    const uint64_t room =
        std::min<uint64_t>(order.work.effort.largest_message, std::bit_floor(card.memory().free / 4));
    summands_ = card.allocate(room >= sizeof(Votes) ? room : 0);
    sums_ = card.allocate(room);
    card.spread("write_summands", room / sizeof(float) / kernel::kBlockThreads,
                kernel::SumJob{summands_.as<float>(), room / sizeof(float), task_->rank});
    card.wait();
  }

  void join() {
    nccl::UniqueId id{};
    for (size_t at = 0; at < task_->id.size() / 2; ++at)
      id.internal.at(at) = static_cast<char>(to_unsigned(task_->id.substr(2 * at, 2), 16).value_or(0));
    if (task_->rank == 0) {
      call(nccl_->ncclGetUniqueId, &id);
      EndpointReply reply;
      for (const char byte : id.internal) reply.id += fmt::format("{:02x}", static_cast<unsigned char>(byte));
      send_reply(reply);
    }
    call(nccl_->ncclCommInitRank, &communicator_, static_cast<int>(task_->ranks), id,
         static_cast<int>(task_->rank));
  }

  // The largest size for which every rank has room. This is also the collective that makes the connections.
  uint64_t agree_on_size() {
    Votes votes{};
    for (size_t power = 0; (uint64_t{1} << power) <= sums_.bytes; ++power) votes.at(power) = 1;
    card_->call(card_->api().cuMemcpyHtoDAsync_v2, sums_.address, votes.data(), sizeof votes,
                card_->stream());
    queue(sums_, sizeof votes);
    card_->read(votes.data(), {sums_.address, sizeof votes});
    uint64_t bytes = sums_.bytes;
    while (bytes > sizeof votes &&
           votes.at(static_cast<size_t>(std::countr_zero(bytes))) != static_cast<float>(task_->ranks))
      bytes /= 2;
    return bytes;
  }

  [[nodiscard]] nccl::Communicator communicator() const { return communicator_; }

  // Seconds for one all-reduce.
  double time_batch(uint64_t bytes) {
    card_->clear({sums_.address, bytes});
    queue(summands_, bytes);  // the ranks leave this one together
    card_->mark(Card::Mark::start);
    for (unsigned iteration = 0; iteration < kIterationsPerBatch; ++iteration) queue(summands_, bytes);
    card_->mark(Card::Mark::stop);
    card_->wait();
    return card_->seconds_between(Card::Mark::start, Card::Mark::stop) / kIterationsPerBatch;
  }

  // What is wrong with the last sums, or "".
  [[nodiscard]] std::string verify(uint64_t bytes) const {
    const uint64_t count = bytes / sizeof(float);
    card_->spread("verify_sums", count / kernel::kBlockThreads,
                  kernel::SumJob{sums_.as<float>(), count, 0, task_->ranks, card_->tally_for(count)});
    const kernel::Tally tally = card_->take_tally();
    return tally.wrong == 0 ? "" : describe_wrong_numbers(tally);
  }

 private:
  using Votes = std::array<float, kernel::kBlockThreads>;  // for each power of two

  template <class Signature, class... Arguments>
  void call(const DriverFunction<Signature>& function, Arguments... arguments) const {
    Signature* const pointer = require(function);
    send_event({.call = function.name});
    const nccl::Status status = pointer(arguments...);
    if (status == nccl::kSuccess) return;
    log_->catch_up();
    give_up(CheckStatus::failed, nccl_->describe_error(function.name, status));
  }

  void queue(const Buffer& from, uint64_t bytes) const {
    call(nccl_->ncclAllReduce, from.as<float>(), sums_.as<float>(), bytes / sizeof(float), nccl::kFloat,
         nccl::kSum, communicator_, card_->stream());
  }

  const NcclLibrary* nccl_;
  Card* card_;
  const EndTask* task_;
  LogFollower* log_;
  Buffer summands_, sums_;
  nccl::Communicator communicator_ = nullptr;
};

// A variable would override the site's file.
bool site_chooses_interface(const Host& host) {
  const std::string settings = host.read_text("/etc/nccl.conf").value_or("");
  return value_of(settings, "NCCL_SOCKET_IFNAME", '=').has_value();
}

}  // namespace

void serve_endpoint_job(const Host& host, const EndpointOrder& order) {
  // A job's own, as in Session. The rest of its environment stays, since NCCL's plugins need it.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no library has started a thread yet
  for (const char* name : {"NCCL_COMM_ID", "NCCL_COMM_BLOCKING"}) ::unsetenv(name);
  // Never destroyed, since its thread runs until the worker exits.
  LogFollower& log = *new LogFollower();
  WorkOrder work = order.work;
  Strings& settings = work.nccl_settings;
  if (!order.interface.empty() && !site_chooses_interface(host))
    settings.insert(settings.begin(), "NCCL_SOCKET_IFNAME==" + order.interface);
  settings.insert(settings.end(),
                  {"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,NET", "NCCL_DEBUG_FILE=" + log.path()});
  Session session(host, work);
  std::thread([&log] { log.follow(); }).detach();
  Card& card = session.card(work.steps.at(0).gpus.at(0));
  send_event({.call = "dlopen(libnccl)"});
  const Result<NcclLibrary> nccl = load_nccl(host, work.nccl);
  if (!nccl) give_up(CheckStatus::unknown, nccl.error().message);

  RankAllReduce all_reduce(*nccl, card, order, log);
  all_reduce.join();
  const uint64_t bytes = all_reduce.agree_on_size();
  std::array<double, kBatches> seconds{};
  std::string wrong;
  for (double& batch : seconds) {
    batch = all_reduce.time_batch(bytes);
    if (std::string found = all_reduce.verify(bytes); !found.empty()) wrong = std::move(found);
  }
  std::ranges::sort(seconds);
  const double ranks = order.task.ranks;
  const double busbw = static_cast<double>(bytes) / 1e9 / seconds[kBatches / 2] * 2 * (ranks - 1) / ranks;
  log.catch_up();
  send_reply(
      EndpointReply{.outcome = Outcome{.status = wrong.empty() ? CheckStatus::passed : CheckStatus::failed,
                                       .reason = wrong,
                                       .figures = {{"nccl_busbw", busbw, "GB/s"}}}});
  // A partner may still be receiving. The parent ends this worker if the call hangs.
  require(nccl->ncclCommDestroy)(all_reduce.communicator());
}

}  // namespace gpunode
