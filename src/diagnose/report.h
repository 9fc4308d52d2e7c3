#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fact.h"
#include "base/text.h"
#include "diagnose/node_kind.h"
#include "host/rdma_roles.h"
#include "knowledge/catalog.h"

namespace gpunode {

constexpr std::string_view kRepairUnfinished = "gpu-repair-unfinished";

struct Evidence {
  std::string source, observed;
  bool operator==(const Evidence&) const = default;
};

struct Finding {
  std::string id;
  Severity severity = Severity::error;
  Layer layer = Layer::hardware;
  Strings subjects;
  std::string summary;
  std::vector<Evidence> evidence;
  Strings notes;
  std::vector<FixStep> fix;
  Strings explains;
  Effect effect;
  // Only before ranking: the id at the start of its chain of causes, which is its own if nothing explains it.
  std::string root_cause;
  std::optional<unsigned> gpu_instance;  // the MIG instance to which the fault was confined
  bool is_elsewhere = false;             // it does not concern the target that the user named

  [[nodiscard]] bool is_root() const { return root_cause == id; }
};

enum class Verdict : uint8_t { healthy, degraded, unknown, broken };
enum class LayerState : uint8_t { fine, warning, error, unchecked, not_examined };
constexpr size_t kLayerCount = names_of(Layer{}).size();

enum class LinkState : uint8_t { fine, unchecked, broken };
constexpr auto names_of(LinkState /*tag*/) {
  return std::to_array<std::string_view>({"fine", "unchecked", "broken"});
}

struct ChainLink {
  std::string name;
  LinkState state = LinkState::unchecked;
  std::string cause;  // the id of the finding that breaks it
};

// One way to ask for a GPU, such as `docker --gpus`.
struct Chain {
  std::string name;
  std::vector<ChainLink> links;  // from the driver up

  // The first link in the worst state.
  [[nodiscard]] const ChainLink& weakest() const;
};

// The answer for a named pod, container or process.
struct TargetAnswer {
  std::string name;
  Strings gpus;       // by address; empty if they cannot be told
  std::string cause;  // the id of the first error or warning that concerns it
};

// `plugin` is one of NCCL's that chooses for itself. `none` means that NCCL will fail to start.
enum class Transport : uint8_t { rdma, tcp, plugin, none };
constexpr auto names_of(Transport /*tag*/) {
  return std::to_array<std::string_view>({"rdma", "tcp", "plugin", "none"});
}

// How NCCL would reach other nodes from one job.
struct NcclAnswer {
  std::string subject;
  Transport transport = Transport::rdma;
  std::string reason;  // why it is not RDMA
  Strings ports, interfaces;
  GPUNODE_FIELDS(subject, transport, reason, ports, interfaces)
};

struct NetworkSummary {
  PlacedPorts ports;
  std::string gpudirect;  // "peermem", "dma-buf" or "unavailable"; "" if that is not known or does not apply
  std::map<std::string, std::string> cliques;  // by the GPU's address
  std::vector<NcclAnswer> jobs;
};

struct Report {
  std::string node;
  Verdict verdict = Verdict::unknown;
  std::array<LayerState, kLayerCount> layers{};
  std::vector<Finding> findings;  // the root cause first
  // One for each subject, with the consequences that `findings` folds into their causes. Root causes come
  // first.
  std::vector<Finding> unranked;
  Gaps unchecked;
  NodeKind kind;
  std::vector<Chain> chains;
  std::optional<TargetAnswer> target;
  NetworkSummary network;
};

constexpr auto names_of(Verdict /*tag*/) {
  return std::to_array<std::string_view>({"healthy", "degraded", "unknown", "broken"});
}
constexpr auto names_of(LayerState /*tag*/) {
  return std::to_array<std::string_view>({"fine", "warning", "error", "unchecked", "not-examined"});
}

// Whether the driver, the fabric and at least one GPU were seen, and no part of the scan was cut short.
bool saw_the_gpus(const Snapshot& snapshot, const Gaps& unchecked);

// A pure function: the same snapshot gives the same report anywhere.
Report diagnose(const Snapshot& snapshot);

}  // namespace gpunode
