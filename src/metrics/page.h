#pragma once

#include <memory>
#include <string>
#include <vector>

#include "metrics/exposition.h"
#include "metrics/node_state.h"
#include "metrics/settings.h"

namespace gpunode {

// What a scrape gets: `text`, which is ready, and then the few ages, which grow as it waits.
struct Page {
  struct Age {
    std::string series;  // up to its value
    Clock::time_point since;
  };

  std::string text;
  std::vector<Age> ages;

  [[nodiscard]] std::string ages_at(Clock::time_point now) const;
};

// A pure function.
Page render_page(const NodeState& node, const MetricsSettings& settings, Clock::time_point now);

// Its two halves, and the labels that they share.
void write_dcgm_series(const NodeState& node, const MetricsSettings& settings, Clock::time_point now,
                       std::string& out);
void write_own_series(const NodeState& node, const MetricsSettings& settings, Page& page);
Labels gpu_labels(const NodeState& node, const MetricsSettings& settings, unsigned gpu);
Labels instance_labels(const InstanceReading* instance);
Labels host_labels(const NodeState& node, const MetricsSettings& settings);

}  // namespace gpunode
