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

}  // namespace gpunode
