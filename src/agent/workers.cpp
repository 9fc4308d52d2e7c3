#include "agent/workers.h"

#include "agent/cluster_job.h"
#include "agent/survey.h"
#include "base/codec.h"
#include "base/stuck_marker.h"

namespace gpunode {
namespace {

template <class Answer>
Result<Answer> ask_worker(std::string_view job, const SurveyRequest& request, const Deadline& deadline) {
  Result<Answer> answer = fail("");
  const Ending ending = run_job({.name = std::string(job),
                                 .request = encode(request),
                                 .deadline = deadline,
                                 .on_message =
                                     [&](const Tree& message) {
                                       if (Answer whole; decode(message, whole)) answer = std::move(whole);
                                     },
                                 .exclusive_key = exclusive_key(job, request.root)});
  if (answer) return answer;
  if (ending.lingers) return fail("its worker is stuck in the kernel");
  return fail(ending.kind == Ending::Kind::late ? "it did not end in time"
                                                : "its worker failed: " + ending.detail);
}

}  // namespace

Result<Survey> run_survey(const SurveyRequest& request, const Deadline& deadline) {
  return ask_worker<Survey>(kSurveyJob, request, deadline);
}

Result<Notices> run_log_verdict(const std::string& root, const KernelLog& events, const Deadline& deadline) {
  return ask_worker<Notices>(kLogVerdictJob, {.root = root, .remembered = events}, deadline);
}

Error run_agent_worker(std::string_view job) {
  const Result<Tree> tree = begin_work(job);
  if (!tree) return tree.error();
  if (job == kClusterJob) {
    serve_cluster_job(*tree);
    finish_work();
  }
  SurveyRequest request;
  const Result<Host> host = decode(*tree, request).and_then([&] { return Host::open(request.root); });
  if (!host) return host.error();
  send_message(job == kSurveyJob ? encode(take_survey(*host, request), Defaults::left_out)
                                 : encode(judge_log(*host, request.remembered)));
  finish_work();
}

}  // namespace gpunode
