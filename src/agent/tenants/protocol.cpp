#include "agent/tenants/protocol.h"

#include <ctime>

#include "agent/notice.h"
#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

// For `kubectl describe pod`.
std::string message_of_diagnosis(const Tree& diagnosis) {
  std::string text = diagnosis["verdict"].text() + ": " + diagnosis["summary"].text();
  for (const Tree& finding : diagnosis["findings"].items()) {
    text += fmt::format(" {}[{}]: {}.", finding["severity"].text(), finding["id"].text(),
                        finding["summary"].text());
    for (const Tree& step : finding["fix"].items()) {
      const std::string& command = step["command"].text();
      text += " " + step["text"].text() + (command.empty() ? "" : " `" + command + "`");
    }
  }
  if (const Strings areas = diagnosis["unchecked"].texts(); !areas.empty())
    text += " Not checked: " + join(areas);
  return shorten(printable(text), kLongestNotice);
}

}  // namespace

std::string name_of_answer(const TenantQuestion& question) {
  constexpr size_t kLongestStem = 150;
  constexpr size_t kUidLetters = 8;
  // A label's value may have capitals, "_" and ".-", and a name may not.
  const std::string token = join(owned(words(lower(question.token), "_.")), "0");
  return fmt::format("{}.gpunode-{}{}", trim(question.pod.name.substr(0, kLongestStem), ".-"),
                     question.pod.uid.substr(0, kUidLetters), token);
}

Tree answer_event(const TenantQuestion& question, const Tree& diagnosis, const std::string& node_name) {
  Tree event = event_object({.reason = "GpuDiagnosis",
                             .message = message_of_diagnosis(diagnosis),
                             .is_warning = diagnosis["verdict"].text() != "healthy",
                             .time = std::time(nullptr),
                             .pod = question.pod},
                            node_name);
  event.at("metadata") = Tree::object(
      {{"name", name_of_answer(question)},
       {"annotations",
        Tree::object({{std::string(kDiagnosisAnnotation), to_json(diagnosis, JsonStyle::one_line)}})}});
  return event;
}

}  // namespace gpunode
