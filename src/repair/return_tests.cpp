#include "repair/return_tests.h"

#include <algorithm>

namespace gpunode {
namespace {

constexpr size_t kMostPartners = 2;

Result<CheckReport> run_named_tests(const RepairRequest& request, const Strings& tests, const Strings& gpus) {
  return run_checks({.root = request.root,
                     .driver_root = request.driver_root,
                     .tests = tests,
                     .level = request.level,
                     .gpus = gpus});
}

bool is_about(const CheckResult& result, const Strings& gpus) {
  return std::ranges::any_of(result.gpus, [&](const CheckedGpu& gpu) { return has(gpus, gpu.address); });
}

// The fit GPUs that run nothing, those that NVLink joins to `gpus` first.
Strings find_partners(const Snapshot& snapshot, const Strings& gpus) {
  const Health health = assess(snapshot, diagnose(snapshot));
  Strings partners;
  for (const Gpu& gpu : snapshot.driver.gpus) {
    const GpuHealth* state = health.find_gpu(gpu.address);
    if (state == nullptr || !state->is_usable() || has(gpus, gpu.address) || gpu.mig_enabled == true ||
        !gpu.processes->empty())
      continue;
    const bool is_peer =
        std::ranges::any_of(gpus, [&](const std::string& one) { return has(gpu.links.nvlink_peers, one); });
    partners.insert(is_peer ? partners.begin() : partners.end(), gpu.address);
  }
  return partners;
}

// A partner's memory is left alone, and its own failures are not these GPUs'.
TestVerdict test_against_partners(const RepairRequest& request, const Snapshot& snapshot,
                                  const Strings& gpus) {
  for (Strings partners = find_partners(snapshot, gpus); !partners.empty();) {
    Strings chosen = partners;
    chosen.resize(std::min(chosen.size(), kMostPartners));
    Strings all = gpus;
    all.insert(all.end(), chosen.begin(), chosen.end());
    const Result<CheckReport> report = run_named_tests(request, {"bandwidth", "compute"}, all);
    if (!report) break;
    if (!report->busy) {
      for (const CheckStatus status : {CheckStatus::failed, CheckStatus::unknown}) {
        const auto found = std::ranges::find_if(report->results, [&](const CheckResult& one) {
          return one.status == status && is_about(one, gpus);
        });
        if (found != report->results.end()) return {status, found->test + ": " + found->reason};
      }
      return {CheckStatus::passed};
    }
    // It has been given to a job or a pod.
    const auto is_busy = [&](const std::string& gpu) {
      return std::ranges::any_of(report->results,
                                 [&](const CheckResult& one) { return is_about(one, {gpu}); });
    };
    if (std::erase_if(partners, is_busy) == 0) break;
  }
  return {CheckStatus::passed,
          "its links to other GPUs and its speed beside them were not tested, since none was idle"};
}

}  // namespace

TestVerdict run_return_tests(const RepairRequest& request, const Snapshot& snapshot, const Strings& gpus) {
  const Result<CheckReport> own = run_named_tests(request, {"cuda", "memory", "bandwidth", "compute"}, gpus);
  if (!own) return {.reason = own.error().message};
  if (own->status != CheckStatus::passed)
    return {own->status == CheckStatus::failed ? CheckStatus::failed : CheckStatus::unknown, own->reason};
  if (gpus.empty() || gpus.size() == snapshot.driver.gpus.size()) return {CheckStatus::passed};
  return test_against_partners(request, snapshot, gpus);
}

}  // namespace gpunode
