#include "agent/tenants/tenant_desk.h"

#include <thread>

#include "agent/tenants/pod_diagnosis.h"
#include "agent/tenants/question_queue.h"
#include "agent/tenants/tenant_jobs.h"
#include "base/documents.h"
#include "base/format.h"
#include "daemon/backoff.h"
#include "daemon/status_line.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTenantWorkerGrace{20};
// So many namespaces can be answered in one interval.
constexpr int kDiagnosesPerInterval = 5;

class TenantDesk final : public AgentPart {
 public:
  TenantDesk(const PartContext& context, Clock::duration interval, std::optional<Policy> policy)
      : context_(context),
        node_{.kubeconfig = context.kubeconfig.value_or(""), .node_name = context.node_name},
        policy_(std::move(policy)),
        pause_(interval / kDiagnosesPerInterval),
        queue_(interval),
        listener_([this] { keep_listening(); }),
        answerer_([this] { keep_answering(); }) {}

  PartStatus follow(const AgentView& /*view*/) override { return {}; }

 private:
  [[nodiscard]] WorkerCall call_of(std::string_view job, Clock::duration time) const {
    return context_.lifecycle->worker_call(job, "/", Clock::now() + time + kTenantWorkerGrace);
  }

  // One watch. Returns why it failed, or "".
  std::string listen() {
    QuestionNews news;
    std::string problem;
    Strings present;
    const Ending ending = call_worker(call_of(kQuestionsJob, kQuestionsWatchTime), node_, news, [&] {
      const QuestionNews one = std::exchange(news, {});
      const std::string& uid = one.question.pod.uid;
      problem = one.problem;
      if (!problem.empty()) return;
      std::erase(present, uid);
      if (!one.has_gone) present.push_back(uid);
      context_.lifecycle->change([&] {
        if (!one.has_gone) return queue_.put(one.question);
        queue_.remove_if([&](const std::string& other) { return other == uid; });
      });
    });
    if (!problem.empty() || !ending.is_finished()) return problem.empty() ? describe(ending) : problem;
    // These went between two watches.
    context_.lifecycle->change(
        [&] { queue_.remove_if([&](const std::string& uid) { return !has(present, uid); }); });
    return {};
  }

  void keep_listening() {
    Backoff pauses(std::chrono::seconds(1), std::chrono::seconds(30));
    StatusLine status;
    do {
      const std::string problem = listen();
      if (context_.lifecycle->is_stopped()) return;
      if (problem.empty()) pauses.reset();
      status.set(problem.empty() ? "" : "cannot hear tenants' questions: " + problem);
    } while (context_.lifecycle->sleep_for(pauses.next()));
  }

  [[nodiscard]] std::string examine(const std::string& pod) const {
    const PodDiagnosisRequest request{
        .root = context_.root, .driver_root = context_.driver_root, .pod = pod, .policy = policy_};
    Result<std::string> diagnosis = fail("");
    const bool has_run = context_.lifecycle->use_devices(
        [&] { diagnosis = call_worker<std::string>(call_of(kPodDiagnosisJob, kPodDiagnosisTime), request); });
    if (diagnosis) return *diagnosis;
    // The worker's last words are for the log only, since they may be about anything on the node.
    if (has_run) log_line(fmt::format("cannot examine pod {}: {}", pod, diagnosis.error().message));
    return to_json(inconclusive_diagnosis(
        pod, has_run ? "its node could not be examined."
                     : "its node's GPUs are released for maintenance. Ask again later."));
  }

  void answer(const TenantQuestion& question) const {
    const std::string pod = question.pod.label();
    const TenantAnswer reply{.node = node_, .question = question, .diagnosis = examine(pod)};
    const Result<std::string> sent = call_worker<std::string>(call_of(kAnswerJob, {}), reply);
    const std::string problem = sent ? *sent : sent.error().message;
    log_line(problem.empty() ? "answered the question about pod " + pod
                             : fmt::format("cannot answer the question about pod {}: {}", pod, problem));
  }

  void keep_answering() {
    Lifecycle& lifecycle = *context_.lifecycle;
    for (Clock::time_point turn = Clock::time_point::max();
         lifecycle.wait_until(turn, [&] { return queue_.next_turn() != turn; });) {
      std::optional<TenantQuestion> question;
      lifecycle.change([&] {
        question = queue_.take(Clock::now());
        turn = queue_.next_turn();
      });
      if (!question) continue;
      answer(*question);
      lifecycle.sleep_for(pause_);
    }
  }

  PartContext context_;
  NodeEndpoint node_;
  std::optional<Policy> policy_;
  Clock::duration pause_;
  QuestionQueue queue_;               // under the Lifecycle's lock
  std::jthread listener_, answerer_;  // last, so that they end first
};

}  // namespace

std::unique_ptr<AgentPart> make_tenant_desk(const PartContext& context, Seconds interval,
                                            const std::optional<Policy>& policy) {
  return std::make_unique<TenantDesk>(context, to_duration(interval), policy);
}

}  // namespace gpunode
