#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/agent_mode.h"
#include "agent/node_status/labels.h"

// What the agent is to do on this node, as its flags and the Node's labels say.
namespace gpunode {

struct AssignmentRules {
  AgentMode mode = AgentMode::plugin;  // without the label
  bool follows_mode_label = false;
  PluginConfig config;  // without a named one
  std::string config_directory, default_config;
  std::map<std::string, std::string> config_flags;  // they override each file, by its keys

  [[nodiscard]] bool follows_labels() const { return follows_mode_label || !config_directory.empty(); }
  [[nodiscard]] Result<PluginConfig> parse(std::string_view bytes, const std::string& file) const;
};

struct Assignment {
  LabelChoices choices;
  AgentMode mode = AgentMode::watch;
  PluginConfig config;
  Notices notices;  // for each choice that could not be followed
};

// `labels` is null while they are unknown. Where the labels give no valid choice, the earlier one stays.
// Where there is none either, the agent only watches. It reads the configuration's file.
Assignment choose_assignment(const AssignmentRules& rules, const NodeLabels* labels,
                             const LabelChoices& earlier);

}  // namespace gpunode
