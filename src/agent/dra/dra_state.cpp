#include "agent/dra/dra_state.h"

#include <sys/eventfd.h>

#include "base/path.h"
#include "kube/pod_resources.h"

namespace gpunode {

DraShared::DraShared(PartContext part)
    : context(std::move(part)),
      state(*context.lifecycle),
      wakeup_fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void DraShared::tell(const std::string& id, const std::string& text, bool is_error) {
  const std::string safe = shorten(printable(text), kLongestNotice);
  const std::string earlier = state.read([&](const DraState& now) {
    return now.notices.contains(id) ? now.notices.at(id).text : std::string();
  });
  if (earlier == safe) return;
  state.edit([&](DraState& now) {
    now.notices[id] = {.id = id, .text = safe, .is_error = is_error};
    if (safe.empty()) now.notices.erase(id);
  });
  context.ask_to_follow();
}

std::string DraShared::kubelet_root() const {
  return parent_of(parent_of(find_pod_resources_socket(*context.host, context.pod_resources_socket)));
}

void DraShared::wake_server() const { ::eventfd_write(wakeup_fd_.get(), 1); }

}  // namespace gpunode
