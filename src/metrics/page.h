#pragma once

#include <memory>
#include <string>
#include <vector>

#include "metrics/exposition.h"
#include "metrics/node_state.h"
#include "metrics/settings.h"

namespace gpunode {

// The response to a scrape: `text`, which is rendered in advance, and then a few ages, which are computed
// when the scrape arrives.
struct Page {
  struct Age {
    std::string series;  // the name and labels, without the value
    Clock::time_point since;
  };

  std::string text;
  std::vector<Age> ages;

  [[nodiscard]] std::string ages_at(Clock::time_point now) const;
};

// A pure function.
Page render_page(const NodeState& node, const MetricsSettings& settings, Clock::time_point now);

// The page's parts, and the labels that they share.
void write_dcgm_series(const NodeState& node, const MetricsSettings& settings, Clock::time_point now,
                       std::string& out);
void write_own_series(const NodeState& node, const MetricsSettings& settings, Page& page);
void write_idle_series(const NodeState& node, const MetricsSettings& settings, std::string& out);
void write_port_series(const NodeState& node, const MetricsSettings& settings, std::string& out);
Labels gpu_labels(const NodeState& node, const MetricsSettings& settings, unsigned gpu);
Labels instance_labels(const InstanceReading* instance);
Labels host_labels(const NodeState& node, const MetricsSettings& settings);

}  // namespace gpunode
