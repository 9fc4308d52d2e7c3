#include <algorithm>
#include <tuple>

#include "agent/tenants/protocol.h"
#include "base/documents.h"
#include "base/format.h"
#include "cli/kubectl_pod.h"
#include "cli/options.h"
#include "cli/report_output.h"
#include "daemon/backoff.h"

namespace gpunode {
namespace {

Result<Tree> wait_for_diagnosis(const Kubectl& kubectl, const TenantQuestion& question,
                                const Interruption& interruption) {
  const Clock::time_point deadline = Clock::now() + to_duration(Seconds(kubectl.timeout_seconds));
  Backoff pauses(std::chrono::milliseconds(250), std::chrono::seconds(2));
  while (Clock::now() < deadline) {
    pollfd entry{.fd = interruption.fd(), .events = POLLIN};
    const auto pause = std::chrono::ceil<std::chrono::milliseconds>(pauses.next());
    if (::poll(&entry, 1, static_cast<int>(pause.count())) > 0) return fail("interrupted", EINTR);
    const Result<std::string> event =
        kubectl.get({"event/" + name_of_answer(question), "--namespace=" + question.pod.pod_namespace,
                     "--ignore-not-found", "--output=json"});
    if (!event) return fail(event.error());
    if (trim(*event).empty()) continue;
    const Tree object = parse_json(*event).value_or(Tree());
    Result<Tree> diagnosis = parse_json(object["metadata"]["annotations"][kDiagnosisAnnotation].text());
    if (diagnosis && (*diagnosis)["schema"].text() == kPodDiagnosisSchema) return diagnosis;
    return fail("the Event " + name_of_answer(question) + " holds no diagnosis that this gpunode can read",
                EIO);
  }
  return fail(
      fmt::format("you may not exec in the agent's pod, and no Event answered within {} s. Agents answer "
                  "tenants only with the chart's value tenantDiagnosis.enabled",
                  kubectl.timeout_seconds),
      ETIMEDOUT);
}

Finding finding_in_diagnosis(const Tree& item) {
  Finding finding{.id = printable(item["id"].text()),
                  .severity = from_name<Severity>(item["severity"].text()).value_or(Severity::error),
                  .subjects = item["subjects"].texts(),
                  .summary = item["summary"].text(),
                  .notes = item["notes"].texts()};
  for (const Tree& one : item["evidence"].items())
    finding.evidence.push_back({one["source"].text(), one["observed"].text()});
  for (const Tree& step : item["fix"].items())
    finding.fix.push_back({.text = step["text"].text(), .command = step["command"].text()});
  return finding;
}

std::string render_pod_diagnosis(const Tree& diagnosis) {
  const Terminal terminal = Terminal::detect();
  std::string out = terminal.paint(Tone::bold, printable("pod " + diagnosis["pod"].text())) + "\n";
  for (const Tree& gpu : diagnosis["gpus"].items())
    out += printable(fmt::format("  its GPU {} is {}", gpu["address"].text(), gpu["state"].text())) + "\n";
  for (const Tree& item : diagnosis["findings"].items())
    out += render_finding(terminal, finding_in_diagnosis(item));
  if (const Strings areas = diagnosis["unchecked"].texts(); !areas.empty())
    out += "\n" + terminal.wrap("not checked: " + join(areas), 2) + "\n";
  return out + "\n" + terminal.wrap(diagnosis["verdict"].text() + ": " + diagnosis["summary"].text(), 0) +
         "\n";
}

}  // namespace

Result<int> ask_as_tenant(const Kubectl& kubectl, const Tree& pod, bool as_json) {
  const Tree& metadata = pod["metadata"];
  const TenantQuestion question{
      .pod = {metadata["namespace"].text(), metadata["name"].text(), metadata["uid"].text()},
      .token = fmt::format("{:x}", std::chrono::system_clock::now().time_since_epoch().count())};
  const auto label = [&](const std::string& change) {
    return kubectl.output_of({"label", "pod/" + question.pod.name,
                              "--namespace=" + question.pod.pod_namespace, "--overwrite",
                              std::string(kDiagnoseLabel) + change});
  };
  const Interruption interruption;
  if (const Result<std::string> asked = label("=" + question.token); !asked) {
    return fail("you may not exec in the agent's pod, and the other way to ask is a label on the pod: " +
                    asked.error().message,
                EIO);
  }
  const Result<Tree> diagnosis = wait_for_diagnosis(kubectl, question, interruption);
  std::ignore = label("-");  // one that stays does no harm
  if (!diagnosis) return fail(diagnosis.error());
  const Verdict verdict = from_name<Verdict>((*diagnosis)["verdict"].text()).value_or(Verdict::unknown);
  const int code = verdict == Verdict::broken    ? kExitProblem
                   : verdict == Verdict::unknown ? kExitUnknown
                                                 : kExitFine;
  return as_json ? print_json(*diagnosis, code) : print(render_pod_diagnosis(*diagnosis), code);
}

}  // namespace gpunode
