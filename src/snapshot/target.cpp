#include "snapshot/target.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

using Indexes = std::vector<size_t>;

template <class Test>
Indexes indexes_where(const std::vector<Container>& containers, const Test& test) {
  Indexes indexes;
  for (size_t at = 0; at < containers.size(); ++at) {
    if (!containers[at].is_sandbox && test(containers[at])) indexes.push_back(at);
  }
  return indexes;
}

// Keeps only the containers that pass the test. If none does, keeps all and returns false.
template <class Test>
bool prefer(Indexes& indexes, const std::vector<Container>& containers, const Test& test) {
  const auto passes = [&](size_t at) { return test(containers[at]); };
  if (std::ranges::none_of(indexes, passes)) return false;
  std::erase_if(indexes, [&](size_t at) { return !passes(at); });
  return true;
}

Result<Indexes> select_pod(const std::string& name, const std::vector<Container>& containers) {
  Indexes indexes = indexes_where(containers, [&](const Container& one) {
    return one.owner.is_pod() && (one.owner.pod_name == name || one.owner.label() == name);
  });
  Strings pods;
  if (indexes.empty()) {
    for (const Container& one : containers) {
      if (one.owner.is_pod() && one.wants_gpu) add_once(pods, one.owner.label());
    }
    return fail(fmt::format("no pod named {} is on this node{}{}", name,
                            pods.empty() ? "" : "; those with GPUs are ", join_some(pods, 8)),
                ENOENT);
  }
  for (const size_t at : indexes) add_once(pods, containers[at].owner.label());
  if (pods.size() > 1)
    return fail(fmt::format("{} fits several pods: {}; name one with its namespace", name, join_some(pods)));
  // A pod that was recreated under the same name leaves the old one's logs behind for a while.
  prefer(indexes, containers, [](const Container& one) { return one.sandbox_started || one.pid; });
  // Leave out sidecars, which need no GPU.
  if (!prefer(indexes, containers, [](const Container& one) { return one.wants_gpu; })) {
    prefer(indexes, containers,
           [](const Container& one) { return !one.visible_devices().empty() || !one.pid; });
  }
  return indexes;
}

Result<Indexes> select_container(std::string_view name, const std::vector<Container>& containers) {
  if (contains(name, "://")) name = cut(name, "://").second;  // as kubectl prints ids
  Indexes indexes =
      indexes_where(containers, [&](const Container& one) { return one.owner.container_name == name; });
  if (indexes.empty())
    indexes = indexes_where(containers, [&](const Container& one) { return one.compose_service == name; });
  constexpr size_t kShortestPrefix = 3;
  if (indexes.empty() && name.size() >= kShortestPrefix) {
    indexes = indexes_where(containers,
                            [&](const Container& one) { return one.owner.container_id.starts_with(name); });
  }
  if (indexes.empty())
    return fail(fmt::format("no container with the name or id {} is on this node", name), ENOENT);
  prefer(indexes, containers, [](const Container& one) { return one.pid || one.sandbox_started; });
  if (indexes.size() == 1) return indexes;
  Strings choices;
  for (const size_t at : indexes) {
    const Owner& owner = containers[at].owner;
    choices.push_back(owner.container_id.empty()
                          ? owner.label()
                          : fmt::format("{} ({})", owner.container_id.substr(0, 12), owner.label()));
  }
  return fail(fmt::format("{} fits several containers: {}; name one by its id, or with --pod", name,
                          join_some(choices)));
}

}  // namespace

Result<Indexes> select_target(const Target& target, const std::vector<Container>& containers) {
  if (!target.pod.empty()) return select_pod(target.pod, containers);
  if (!target.container.empty()) return select_container(target.container, containers);
  Indexes indexes = indexes_where(containers, [&](const Container& one) { return one.pid == target.pid; });
  if (indexes.empty())
    return fail(fmt::format("no container has the PID {}", target.pid.value_or(0)), ENOENT);
  return indexes;
}

Result<void> retarget(Snapshot& snapshot, const Target& target) {
  std::vector<Container> containers;
  for (const ExaminedContainer& examined : *snapshot.containers) containers.push_back(examined.container);
  const Result<Indexes> indexes = select_target(target, containers);
  if (!indexes) return fail(indexes.error());
  std::vector<ExaminedContainer> chosen;
  for (const size_t at : *indexes) chosen.push_back((*snapshot.containers)[at]);
  snapshot.containers = std::move(chosen);
  snapshot.target = target;
  return {};
}

}  // namespace gpunode
