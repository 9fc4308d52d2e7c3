#include "base/format.h"
#include "diagnose/rules.h"
#include "host/boot.h"

// A GPU whose repair has begun, and has not ended with a passed test.
namespace gpunode {
namespace {

std::string describe_stage(const Incident& incident, bool is_same_boot) {
  if (!is_same_boot) return "has not been tested since the node was rebooted";
  switch (incident.stage) {
    case IncidentStage::resetting:
      return incident.detail.empty() ? "is being reset, or its reset was interrupted"
                                     : "could not be reset yet";
    case IncidentStage::rebooting:
      return "waits for the node to reboot";
    case IncidentStage::reset_failed:
      return "could not be reset";
    case IncidentStage::test_failed:
      return "has failed its tests";
    default:
      return "has not been tested since its repair";
  }
}

}  // namespace

void check_repairs(const Node& node, Findings& out) {
  for (const Incident& incident : *node->incidents) {
    if (!incident.is_open()) continue;
    const bool is_same_boot = incident.boot == boot_key(*node->system);
    Draft& draft =
        out.raise(kRepairUnfinished, incident.gpu, "a GPU " + describe_stage(incident, is_same_boot))
            .seen(kIncidentsPath,
                  fmt::format("{} since {}{}{}", incident.stage, format_time(incident.changed),
                              incident.detail.empty() ? "" : ": ", incident.detail));
    if (!incident.cause.empty()) draft.note(fmt::format("The repair was for {}.", incident.cause));
    if (!incident.has_failed() || !is_same_boot) {
      draft.fix("Go on with the repair. It returns the GPU once the tests pass.",
                action::TestGpu{incident.gpu});
    } else if (incident.was_rebooted) {
      draft.cured_by(Cure::person)
          .fix("A reboot did not help. Collect a report for the vendor.", "sudo nvidia-bug-report.sh")
          .fix("Once it has been mended or replaced, test it.", "sudo gpunode repair --already-reset");
    } else {
      draft.cured_by(Cure::reboot)
          .fix("Drain the node, and reboot it.", action::Reboot{})
          .fix("Then test the GPU.", action::TestGpu{incident.gpu});
    }
  }
}

}  // namespace gpunode
