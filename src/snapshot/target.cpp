#include "snapshot/target.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

using Places = std::vector<size_t>;

template <class Test>
Places places_where(const std::vector<Container>& containers, const Test& test) {
  Places places;
  for (size_t at = 0; at < containers.size(); ++at) {
    if (!containers[at].is_sandbox && test(containers[at])) places.push_back(at);
  }
  return places;
}

// Keeps only the containers that pass the test. If none does, keeps all and returns false.
template <class Test>
bool prefer(Places& places, const std::vector<Container>& containers, const Test& test) {
  const auto passes = [&](size_t at) { return test(containers[at]); };
  if (std::ranges::none_of(places, passes)) return false;
  std::erase_if(places, [&](size_t at) { return !passes(at); });
  return true;
}

Result<Places> select_pod(const std::string& name, const std::vector<Container>& containers) {
  Places places = places_where(containers, [&](const Container& one) {
    return one.owner.is_pod() && (one.owner.pod_name == name || one.owner.label() == name);
  });
  Strings pods;
  if (places.empty()) {
    for (const Container& one : containers) {
      if (one.owner.is_pod() && one.wants_gpu) add_once(pods, one.owner.label());
    }
    return fail(fmt::format("no pod named {} is on this node{}{}", name,
                            pods.empty() ? "" : "; those with GPUs are ", join_some(pods, 8)),
                ENOENT);
  }
  for (const size_t at : places) add_once(pods, containers[at].owner.label());
  if (pods.size() > 1)
    return fail(fmt::format("{} fits several pods: {}; name one with its namespace", name, join_some(pods)));
  // A pod that was recreated under the same name leaves the old one's logs behind for a while.
  prefer(places, containers, [](const Container& one) { return one.sandbox_started || one.pid; });
  // Leave out sidecars, which need no GPU.
  if (!prefer(places, containers, [](const Container& one) { return one.wants_gpu; })) {
    prefer(places, containers,
           [](const Container& one) { return !one.visible_devices().empty() || !one.pid; });
  }
  return places;
}

Result<Places> select_container(std::string_view name, const std::vector<Container>& containers) {
  if (contains(name, "://")) name = cut(name, "://").second;  // as kubectl prints ids
  Places places =
      places_where(containers, [&](const Container& one) { return one.owner.container_name == name; });
  constexpr size_t kShortestPrefix = 3;
  if (places.empty() && name.size() >= kShortestPrefix) {
    places = places_where(containers,
                          [&](const Container& one) { return one.owner.container_id.starts_with(name); });
  }
  if (places.empty())
    return fail(fmt::format("no container with the name or id {} is on this node", name), ENOENT);
  prefer(places, containers, [](const Container& one) { return one.pid || one.sandbox_started; });
  if (places.size() == 1) return places;
  Strings choices;
  for (const size_t at : places) {
    const Owner& owner = containers[at].owner;
    choices.push_back(owner.container_id.empty()
                          ? owner.label()
                          : fmt::format("{} ({})", owner.container_id.substr(0, 12), owner.label()));
  }
  return fail(fmt::format("{} fits several containers: {}; name one by its id, or with --pod", name,
                          join_some(choices)));
}

}  // namespace

Result<Places> select_target(const Target& target, const std::vector<Container>& containers) {
  if (!target.pod.empty()) return select_pod(target.pod, containers);
  if (!target.container.empty()) return select_container(target.container, containers);
  Places places = places_where(containers, [&](const Container& one) { return one.pid == target.pid; });
  if (places.empty()) return fail(fmt::format("no container has the PID {}", target.pid.value_or(0)), ENOENT);
  return places;
}

Result<void> retarget(Snapshot& snapshot, const Target& target) {
  std::vector<Container> containers;
  for (const ExaminedContainer& examined : *snapshot.containers) containers.push_back(examined.container);
  const Result<Places> places = select_target(target, containers);
  if (!places) return fail(places.error());
  std::vector<ExaminedContainer> chosen;
  for (const size_t at : *places) chosen.push_back((*snapshot.containers)[at]);
  snapshot.containers = std::move(chosen);
  snapshot.target = target;
  return {};
}

}  // namespace gpunode
