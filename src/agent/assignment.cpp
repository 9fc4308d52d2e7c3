#include "agent/assignment.h"

#include "base/file.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr const char* kModeLabel = "gpunode/mode";
constexpr const char* kConfigLabel = "nvidia.com/device-plugin.config";
// NVIDIA's chart falls back to this name too.
constexpr const char* kFallbackConfig = "default";

std::string value_of_label(const NodeLabels& labels, const char* key) {
  const auto found = labels.find(key);
  return found != labels.end() ? found->second : "";
}

Result<AgentMode> mode_by_label(const AssignmentRules& rules, const NodeLabels& labels) {
  const std::string value = value_of_label(labels, kModeLabel);
  const std::optional<AgentMode> mode = value.empty() ? rules.mode : from_name<AgentMode>(value);
  if (mode) return *mode;
  return fail(fmt::format("the label {} is '{}', not watch, plugin or dra", kModeLabel, value));
}

Result<NamedConfig> config_by_label(const AssignmentRules& rules, const NodeLabels& labels) {
  NamedConfig config{.name = value_of_label(labels, kConfigLabel)};
  if (config.name.empty()) config.name = rules.default_config;
  const bool is_asked_for = !config.name.empty();
  if (!is_asked_for) config.name = kFallbackConfig;
  // A label's value can hold no "/", and cannot be "..".
  const std::string file = rules.config_directory + "/" + config.name;
  const Result<std::string> text = read_input(file, kMebibyte);
  if (!text && text.error().is_absence()) {
    if (!is_asked_for) return NamedConfig();
    return fail(fmt::format("{} has no configuration named '{}'", rules.config_directory, config.name));
  }
  if (!text) return fail(text.error());
  config.text = *text;
  return rules.parse(config.text, file).map([&](const PluginConfig&) { return config; });
}

// Keeps `choice` as it is if the new one is bad.
template <class Choice>
void update_choice(std::optional<Choice>& choice, const Result<Choice>& wanted, const char* id,
                   Notices& notices) {
  if (wanted) {
    choice = *wanted;
    return;
  }
  const std::string problem = printable(wanted.error().message);
  notices.push_back({.id = id,
                     .text = problem + (choice ? ". The agent keeps what it had." : ". No GPU is offered."),
                     .is_error = !choice,
                     .subjects = {problem}});
}

}  // namespace

Result<PluginConfig> AssignmentRules::parse(std::string_view bytes, const std::string& file) const {
  Result<PluginConfig> parsed = file.empty() ? PluginConfig() : parse_plugin_config(bytes, file);
  for (const auto& [key, value] : config_flags) {
    if (parsed) std::ignore = parsed->set(key, value);  // it was tried when it was given
  }
  return parsed;
}

Assignment choose_assignment(const AssignmentRules& rules, const NodeLabels* labels,
                             const LabelChoices& earlier) {
  Assignment result{.choices = earlier, .config = rules.config};
  auto& [mode, named] = result.choices;
  if (!rules.follows_mode_label)
    mode = rules.mode;
  else if (labels != nullptr)
    update_choice(mode, mode_by_label(rules, *labels), "bad-mode-label", result.notices);
  if (rules.config_directory.empty())
    named = NamedConfig();
  else if (labels != nullptr && mode != AgentMode::watch)
    update_choice(named, config_by_label(rules, *labels), "bad-plugin-config", result.notices);
  if (named && !named->name.empty()) {
    const Result<PluginConfig> parsed = rules.parse(named->text, named->name);
    if (parsed)
      result.config = *parsed;
    else
      named.reset();  // another release saved it
  }
  if (mode && named) result.mode = *mode;
  return result;
}

}  // namespace gpunode
