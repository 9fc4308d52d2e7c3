#pragma once

#include <optional>
#include <string>

#include "cli/options.h"
#include "metrics/settings.h"
#include "net/listener.h"

// The command line of `metrics`, which is dcgm-exporter's with gpunode's own flags beside it.
namespace gpunode {

struct MetricsOptions {
  NodeOptions node;
  MetricsSettings settings;
  std::optional<ListenAddress> listen;
  std::string collectors, log_format = "text";
  double findings_seconds = 300;
  bool no_hold = false;
  Strings ignored;  // the flags that were given but have no effect here
  bool ignored_switch = false, pod_labels = false, systemd_socket = false;
};

// The help of the flags whose meaning depends on the command.
struct MetricsHelp {
  const char *timeout, *listen, *node_name;
};

void declare_metrics_flags(Arguments command, MetricsOptions& options, const MetricsHelp& help);

}  // namespace gpunode
