#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "agent/bulletin.h"
#include "agent/fault_listener.h"
#include "agent/plugin_server.h"
#include "agent/reporter.h"
#include "metrics/board.h"
#include "metrics/settings.h"

namespace gpunode {

struct AgentSettings {
  MetricsSettings metrics;  // with the root, the timeout, the node's name and the log
  PluginConfig plugin;
  std::string hook_path;
  std::optional<std::string> kubeconfig;  // "" for the pod's service account; none for no API server
  bool watch_only = false;
  Seconds max_silence = kSilenceToActOn;
};

// Surveys the node whenever something on it changes, and tells the kubelet, the API server and the metrics.
// It works in threads of its own from its construction to its destruction, which also ends the board.
class Agent {
 public:
  Agent(AgentSettings settings, Host host, Board& board);
  Agent(const Agent&) = delete;
  Agent(Agent&&) = delete;
  Agent& operator=(const Agent&) = delete;
  Agent& operator=(Agent&&) = delete;
  ~Agent() { board_->end(); }

  [[nodiscard]] bool has_looked() const { return has_looked_; }

 private:
  void keep_surveying();
  void keep_listening();
  void keep_watching_files();
  bool pause(Clock::duration time) const;
  void ask_for_survey();

  SurveyRequest next_request();
  // Returns whether there is nothing to wait for.
  bool take_survey_result(Result<Survey> survey);
  void take_messages(const KernelLog& events);
  // With the mutex held.
  [[nodiscard]] bool is_driver_news(const KernelEvent& one) const;
  void publish(const Strings& returned);
  void log_on_change(std::string& last, const std::string& line) const;

  AgentSettings settings_;
  Host host_;
  Board* board_;
  FaultListener listener_;
  std::atomic<bool> has_looked_ = false, survey_is_due_ = false;

  std::mutex mutex_;
  HealthBook book_;
  Survey survey_;
  KernelLog unsurveyed_;           // faults that came after the running survey began
  std::optional<Strings> silent_;  // as of the last survey that was not doubtful
  // The next survey waits a silence out. The first does too, unless a timeout was given.
  bool has_doubt_ = !settings_.metrics.timeout;
  std::string failure_;  // of the last survey
  Bulletin bulletin_;
  std::string told_offer_, told_saving_;

  std::optional<PluginServer> plugin_;
  std::optional<Reporter> reporter_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
