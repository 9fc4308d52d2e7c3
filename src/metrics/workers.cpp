#include "metrics/workers.h"

#include "metrics/findings_job.h"
#include "metrics/sampling_job.h"
#include "metrics/surroundings_job.h"

namespace gpunode {

bool is_metrics_job(std::string_view job) {
  return job == kSamplingJob || job == kSurroundingsJob || job == kFindingsJob;
}

Error run_metrics_worker(std::string_view job) {
  const Result<Tree> request = begin_work(job);
  if (!request) return request.error();
  if (job == kSamplingJob) serve_sampling_job(*request);
  if (job == kSurroundingsJob) serve_surroundings_job(*request);
  if (job == kFindingsJob) serve_findings_job(*request);
  finish_work();
}

}  // namespace gpunode
