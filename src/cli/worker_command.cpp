#include "cli/worker_command.h"

#include <algorithm>
#include <array>

#include "agent/dra/api_jobs.h"
#include "agent/mig/mig_round.h"
#include "agent/node_status/cluster_job.h"
#include "agent/node_status/label_watch.h"
#include "agent/repairer.h"
#include "agent/scan/scan_job.h"
#include "agent/tenants/tenant_jobs.h"
#include "checks/node_info.h"
#include "checks/records/record_job.h"
#include "checks/session.h"
#include "cleanup/cluster_cleanup.h"
#include "cleanup/node_object.h"
#include "controller/api_jobs.h"
#include "controller/drain.h"
#include "driver/driver_job.h"
#include "driver/mig_job.h"
#include "driver/settings_job.h"
#include "history/jobs.h"
#include "inject/device_setup.h"
#include "metrics/findings_job.h"
#include "metrics/idle_job.h"
#include "metrics/sampling_job.h"
#include "metrics/workload_job.h"
#include "network_check/endpoint_job.h"
#include "network_check/local_node.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

template <class Request>
Result<void> decode_and_serve(void (*serve)(const Request&), const Work& work) {
  Request request;
  return decode(work.request, request).map([&] { serve(request); });
}

template <class Request>
Result<void> decode_and_serve(void (*serve)(const Host&, const Request&), const Work& work) {
  Request request;
  return decode(work.request, request)
      .and_then([&] { return Host::open(work.root); })
      .map([&](const Host& host) { serve(host, request); });
}

template <auto Serve>
Result<void> decoded(const Work& work) {
  return decode_and_serve(Serve, work);
}

struct WorkerJob {
  std::string_view name;
  Result<void> (*serve)(const Work& work);
};

constexpr auto kWorkerJobs = std::to_array<WorkerJob>({
    {kSystemJob, decoded<serve_system_job>},
    {kProcJob, decoded<serve_proc_job>},
    {kSavedLogJob, decoded<serve_saved_log_job>},
    {kRuntimesJob, decoded<serve_runtimes_job>},
    {kAllocationsJob, decoded<serve_allocations_job>},
    {kUsersJob, decoded<serve_users_job>},
    {kPythonJob, decoded<serve_python_job>},
    {kHistoryJob, decoded<serve_history_job>},
    {kHistoryNoteJob, decoded<serve_history_note_job>},
    {kNetworkJob, decoded<serve_network_job>},
    {kDriverJob, decoded<serve_driver_job>},
    {kSettingsJob, decoded<serve_settings_job>},
    {kMigJob, decoded<serve_mig_job>},
    {kDeviceNodesJob, decoded<serve_device_nodes_job>},
    {kSamplingJob, decoded<serve_sampling_job>},
    {kWorkloadJob, decoded<serve_workload_job>},
    {kIdleJob, decoded<serve_idle_job>},
    {kFindingsJob, decoded<serve_findings_job>},
    {kCheckJob, decoded<serve_steps>},
    {kCheckRecordJob, decoded<serve_check_record>},
    {kCheckNodeInfoJob, decoded<serve_check_node_info>},
    {kNodeObjectJob, decoded<serve_node_object_job>},
    {kClusterCleanupJob, decoded<serve_cluster_cleanup_job>},
    {kEndpointJob, decoded<serve_endpoint_job>},
    {kPortCountsJob, decoded<serve_port_counts_job>},
    {kScanJob, decoded<serve_scan_job>},
    {kLogVerdictJob, decoded<serve_log_verdict_job>},
    {kClusterJob, decoded<serve_cluster_job>},
    {kLabelsJob, decoded<serve_labels_job>},
    {kQuestionsJob, decoded<serve_questions_job>},
    {kPodDiagnosisJob, decoded<serve_pod_diagnosis_job>},
    {kAnswerJob, decoded<serve_answer_job>},
    {kSlicesJob, decoded<serve_slices_job>},
    {kClaimJob, decoded<serve_claim_job>},
    {kMigRoundJob, decoded<serve_mig_round_job>},
    {kGrantJob, decoded<serve_grant_job>},
    {kApiCallJob, decoded<serve_api_call_job>},
    {kNodesJob, decoded<serve_nodes_job>},
    {kDrainJob, decoded<serve_drain_job>},
});

}  // namespace

Error serve_as_worker(std::string_view job) {
  const Result<Work> work = begin_work(job);
  if (!work) return work.error();
  const auto* const found = std::ranges::find(kWorkerJobs, job, &WorkerJob::name);
  const Result<void> served = found != kWorkerJobs.end() ? found->serve(*work) : fail("no such job");
  if (!served) return served.error();
  finish_work();
}

}  // namespace gpunode
