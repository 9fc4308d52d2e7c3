#include "agent/dra/claim_calls.h"

#include <algorithm>
#include <thread>

#include "agent/dra/api_jobs.h"
#include "agent/dra/claim_book.h"
#include "agent/dra/kubelet_messages.h"
#include "base/format.h"

namespace gpunode {
namespace {

// The kubelet waits 45 s for an answer, and tries again only a minute or more after a failure.
constexpr std::chrono::seconds kLongestClaimWait{30};
constexpr std::chrono::milliseconds kClaimRetryPeriod{500}, kHandoverPeriod{1000}, kUpkeepPeriod{60'000};

// It goes into the names of files.
bool is_claim_uid(std::string_view uid) {
  return !uid.empty() && uid.size() <= 40 &&
         trim(lower(uid), "abcdefghijklmnopqrstuvwxyz0123456789-").empty();
}

struct PendingClaim {
  uint64_t ticket = 0;
  bool prepares = false;
  Clock::time_point deadline;
  PreparedClaim claim;
  std::optional<Tree> status;        // from the API server
  std::optional<std::string> reply;  // its part
  StatusLine wait_line;
};

class ClaimCalls {
 public:
  explicit ClaimCalls(DraShared& shared) : shared_(&shared), context_(&shared.context), book_(shared) {}

  void run() {
    const auto has_news = [this](const DraState& state) {
      return !state.calls.empty() || state.node != node_ || state.settled != settled_;
    };
    for (Clock::time_point next; shared_->state.wait_until(next, has_news);) {
      take_calls();
      const Clock::time_point next_handover = follow_handover();
      // Those that end go first, since others may wait for their devices.
      for (const bool prepares : {false, true}) {
        for (PendingClaim& pending : pending_) {
          if (pending.prepares == prepares && !pending.reply) attempt(pending);
        }
      }
      send_replies();
      look_after_claims();
      next = std::min({next_upkeep_, next_handover,
                       pending_.empty() ? Clock::time_point::max() : Clock::now() + kClaimRetryPeriod});
    }
  }

 private:
  void take_calls() {
    std::vector<KubeletCall> calls;
    shared_->state.edit([&](DraState& state) {
      calls.swap(state.calls);
      node_ = state.node;
      settled_ = state.settled;
      for (const KubeletCall& call : calls) {
        if (call.claims.empty()) state.replies[call.ticket] = "";
      }
    });
    for (const KubeletCall& call : calls) {
      if (call.claims.empty()) shared_->wake_server();
      for (const PreparedClaim& claim : call.claims) {
        for (PendingClaim& earlier : pending_) {
          if (earlier.claim.uid == claim.uid && earlier.prepares != call.prepares && !earlier.reply)
            conclude(earlier, "the kubelet has changed its mind");
        }
        pending_.push_back({.ticket = call.ticket,
                            .prepares = call.prepares,
                            .deadline = Clock::now() + kLongestClaimWait,
                            .claim = claim});
      }
    }
  }

  // Returns when it has to be called again.
  Clock::time_point follow_handover() {
    const Clock::time_point now = Clock::now();
    bool has_left = false;
    bool is_offering = false;
    bool awaits_plugin = false;
    Clock::time_point settled;
    shared_->state.edit([&](DraState& state) {
      settled = state.settled;
      is_offering = state.is_offering;
      awaits_plugin = state.plugin_uuids != Strings();
      has_left = !is_offering && now >= settled && std::exchange(state.takes_claims, false);
    });
    if (now < settled) return settled;
    if (has_left) {
      shared_->tell("gpu-handover-pending", "", false);
      context_->ask_to_follow();
    }
    if (!is_offering || !awaits_plugin) return Clock::time_point::max();
    book_.look_for_plugin_pods();
    return Clock::now() + kHandoverPeriod;
  }

  void conclude(PendingClaim& pending, const std::string& error) const {
    pending.reply = pending.prepares ? prepared_entry(pending.claim, context_->node_name, error)
                                     : unprepared_entry(pending.claim, error);
    Strings names;
    for (const ClaimedDevice& device : pending.claim.devices) names.push_back(device.name);
    const std::string outcome = !error.empty()     ? error
                                : pending.prepares ? "prepared " + join_some(names, 8)
                                                   : "unprepared";
    log_line(printable(fmt::format("claim {}: {}", pending.claim.label(), outcome)));
  }

  Result<void> prepare(PendingClaim& pending) {
    if (!is_claim_uid(pending.claim.uid)) return fail("that is not a claim's UID");
    std::jthread listing;  // the kubelet answers while the API server does
    if (shared_->state.read([](const DraState& state) { return state.takes_claims; }))
      listing = std::jthread([this] { book_.look_for_plugin_pods(); });
    if (!pending.status) {
      const Result<Tree> found = fetch_claim(*context_, pending.claim.claim_namespace, pending.claim.name);
      if (!found) return fail(found.error().message, found.error().code == EIO ? EAGAIN : EINVAL);
      if ((*found)["uid"].text() != pending.claim.uid) return fail("another claim has its name now");
      pending.status = (*found)["status"];
    }
    if (listing.joinable()) listing.join();
    return book_.prepare(pending.claim, *pending.status).map([&](const PreparedClaim& claim) {
      pending.claim = claim;
    });
  }

  void attempt(PendingClaim& pending) {
    const Result<void> done = pending.prepares ? prepare(pending) : book_.unprepare(pending.claim.uid);
    if (done || done.error().code != EAGAIN || Clock::now() >= pending.deadline)
      return conclude(pending, done ? "" : done.error().message);
    pending.wait_line.set(
        printable(fmt::format("claim {} waits: {}", pending.claim.label(), done.error().message)));
  }

  void send_replies() {
    std::map<uint64_t, std::string> replies;
    for (const PendingClaim& pending : pending_) replies[pending.ticket] += pending.reply.value_or("");
    for (const PendingClaim& pending : pending_) {
      if (!pending.reply) replies.erase(pending.ticket);
    }
    if (replies.empty()) return;
    std::erase_if(pending_, [&](const PendingClaim& pending) { return replies.contains(pending.ticket); });
    shared_->state.edit([&](DraState& state) { state.replies.merge(replies); });
    shared_->wake_server();
    restored_for_.reset();
  }

  void look_after_claims() {
    const bool is_due = Clock::now() >= next_upkeep_;
    if (!shared_->state.read([](const DraState& state) { return state.are_claims_known; })) {
      if (!is_due) return;
      next_upkeep_ = Clock::now() + kHandoverPeriod;
      return load_claims(*shared_);
    }
    if (is_due) {
      next_upkeep_ = Clock::now() + kUpkeepPeriod;
      book_.drop_forgotten();
    }
    if (std::exchange(restored_for_, node_) == node_ && !is_due) return;
    Strings busy;
    for (const PendingClaim& pending : pending_) busy.push_back(pending.claim.uid);
    book_.restore(busy);
  }

  DraShared* shared_;
  const PartContext* context_;
  ClaimBook book_;
  std::vector<PendingClaim> pending_;
  std::shared_ptr<const DraNode> node_, restored_for_;
  Clock::time_point settled_, next_upkeep_;
};

}  // namespace

void keep_answering_claims(DraShared& shared) { ClaimCalls(shared).run(); }

}  // namespace gpunode
