#include "agent/sharing_guard.h"

#include <thread>

#include "base/documents.h"
#include "base/format.h"
#include "daemon/shared_state.h"
#include "daemon/status_line.h"
#include "host/write.h"
#include "kube/pod_resources.h"

namespace gpunode {
namespace {

constexpr const char* kSharingPath = "/run/gpunode/sharing.json";
// Also the time that the kubelet gets to finish an allocation that it began before the withdrawal.
constexpr std::chrono::seconds kSharingCheckPeriod{2};

// How each unit is offered, by its UUID: "4 x nvidia.com/gpu".
using Sharings = std::map<std::string, std::string>;

Sharings sharings_of(const AgentView& view) {
  Sharings sharings;
  for (const Resource& resource : devices_to_advertise(*view.scan, *view.health, *view.config).resources) {
    for (const AdvertisedUnit& entry : resource.units)
      sharings[entry.unit.uuid] =
          fmt::format("{} x {}{}", resource.replicas, resource.name,
                      view.config->uses_mps && resource.replicas > 1 ? " with MPS" : "");
  }
  return sharings;
}

class SharingGuard final : public AgentPart {
 public:
  explicit SharingGuard(const PartContext& context)
      : context_(context), shared_(*context.lifecycle), saved_(load()) {
    shared_.edit([&](Progress& progress) { progress.offered = saved_; });
    thread_ = std::jthread([this] { keep_checking(); });
  }

  PartStatus follow(const AgentView& view) override {
    const Sharings wanted = view.mode == AgentMode::plugin ? sharings_of(view) : Sharings();
    PartStatus status;
    shared_.edit([&](Progress& progress) {
      progress.waiting.clear();
      for (const auto& [uuid, sharing] : wanted) {
        if (progress.offered.try_emplace(uuid, sharing).first->second == sharing) continue;
        progress.waiting[uuid] = sharing;
        status.held_back.push_back(uuid);
      }
      if (progress.waiting.empty()) progress.obstacle.clear();
      if (progress.obstacle.empty()) return;
      status.notices.push_back({.id = "sharing-change-pending",
                                .text = fmt::format("the new sharing of {} waits: {}",
                                                    join_some(status.held_back), progress.obstacle),
                                .is_error = false});
    });
    return status;
  }

 private:
  struct Progress {
    Sharings offered;  // as the pods that have them got them
    Sharings waiting;
    std::string obstacle;
  };

  [[nodiscard]] Sharings load() const {
    Sharings sharings;
    const Result<void> read = context_.host->read(kSharingPath).and_then([&](const std::string& text) {
      return parse_json(text).and_then([&](const Tree& tree) { return decode(tree["offered"], sharings); });
    });
    if (!read && !read.error().is_absence())
      log_line(fmt::format("{}: {}", kSharingPath, read.error().message));
    return sharings;
  }

  void save() {
    const Sharings offered = shared_.read([](const Progress& progress) { return progress.offered; });
    if (offered == saved_) return;
    const Tree document = Tree::object({{"schema", "gpunode.sharing/1"}, {"offered", encode(offered)}});
    const Result<void> saved = replace_file(*context_.host, kSharingPath, to_json(document));
    save_error_.set(saved ? "" : saved.error().message);
    if (saved) saved_ = offered;
  }

  // Lets those of `free` through that no pod has.
  void admit(Sharings free) {
    const auto pods =
        list_pod_resources(*context_.host, context_.pod_resources_socket, Clock::now() + kSharingCheckPeriod);
    const Sharings asked = free;
    Strings holders;
    if (!pods) free.clear();
    for (const PodDevices& pod : pods.value_or(std::vector<PodDevices>())) {
      for (const std::string& id : pod.ids) {
        const std::string uuid(cut(id, "::").first);
        if (asked.contains(uuid)) add_once(holders, pod.pod_namespace + "/" + pod.pod_name);
        free.erase(uuid);
      }
    }
    const std::string obstacle =
        printable(!pods             ? "the kubelet cannot say who has them: " + pods.error().message
                  : holders.empty() ? ""
                                    : "they are in use by " + join_some(holders));
    bool has_news = !free.empty();
    shared_.edit([&](Progress& progress) {
      for (const auto& [uuid, sharing] : free) {
        // One that went back on offer meanwhile may have been handed out.
        if (progress.waiting.erase(uuid) > 0) progress.offered[uuid] = sharing;
      }
      has_news = std::exchange(progress.obstacle, obstacle) != obstacle || has_news;
    });
    if (has_news) context_.ask_to_follow();
  }

  void keep_checking() {
    const auto has_work = [this](const Progress& progress) {
      return !progress.waiting.empty() || progress.offered != saved_;
    };
    while (shared_.wait_until(Clock::time_point::max(), has_work)) {
      save();
      const Sharings waiting = shared_.read([](const Progress& progress) { return progress.waiting; });
      if (context_.lifecycle->sleep_for(kSharingCheckPeriod) && !waiting.empty()) admit(waiting);
    }
  }

  PartContext context_;
  SharedState<Progress> shared_;
  Sharings saved_;
  StatusLine save_error_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace

std::unique_ptr<AgentPart> make_sharing_guard(const PartContext& context) {
  return std::make_unique<SharingGuard>(context);
}

}  // namespace gpunode
