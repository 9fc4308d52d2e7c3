#include "checks/workers.h"

#include "base/worker.h"
#include "checks/session.h"
#include "checks/surroundings.h"

namespace gpunode {

Error run_check_worker(std::string_view job) {
  const Result<Tree> request = begin_work(job);
  if (!request) return request.error();
  if (job == kSurroundingsOfCheckJob) {
    serve_check_surroundings(*request);
    finish_work();
  }
  const Result<WorkOrder> order = job == kCheckJob ? order_from_tree(*request) : fail("no such job");
  if (!order) return order.error();
  serve_steps(*order);
  finish_work();
}

}  // namespace gpunode
