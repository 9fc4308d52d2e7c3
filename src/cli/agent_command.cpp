#include <algorithm>
#include <array>

#include "agent/agent.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/metrics_settings.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "daemon/daemon.h"
#include "host/process.h"
#include "knowledge/fix_route.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

// The flags of NVIDIA's plugin. As there, a flag beats its variable, which beats the file.
struct PluginFlag {
  const char *name, *variable, *key, *type, *help;
};
constexpr std::array kPluginFlags = {
    PluginFlag{"--mig-strategy", "MIG_STRATEGY", "flags.migStrategy", "none|single|mixed",
               "How MIG instances are offered (default: none)"},
    PluginFlag{"--device-list-strategy", "DEVICE_LIST_STRATEGY", "flags.plugin.deviceListStrategy", "LIST",
               "auto (the default), or any of cdi-cri, cdi-annotations, envvar and volume-mounts"},
    PluginFlag{"--device-id-strategy", "DEVICE_ID_STRATEGY", "flags.plugin.deviceIDStrategy", "uuid|index",
               "How GPUs are named to the runtime (default: uuid)"},
    PluginFlag{"--shared-devices-allocation-policy", "SHARED_DEVICES_ALLOCATION_POLICY",
               "flags.plugin.sharedDevicesAllocationPolicy", "distributed|packed",
               "Spread replicas and instances over the GPUs, or fill each first"},
    PluginFlag{"--cdi-annotation-prefix", "CDI_ANNOTATION_PREFIX", "flags.plugin.cdiAnnotationPrefix",
               "PREFIX", "(default: cdi.k8s.io/)"},
    PluginFlag{"--imex-channel-ids", "IMEX_CHANNEL_IDS", "imex.channelIDs", "LIST",
               "IMEX channels that every GPU container gets"},
    PluginFlag{"--pass-device-specs", "PASS_DEVICE_SPECS", "flags.plugin.passDeviceSpecs", "",
               "Without CDI, name the device nodes to the kubelet too"},
    PluginFlag{"--imex-required", "IMEX_REQUIRED", "imex.required", "",
               "Offer no GPU while one of those channels is missing"},
    PluginFlag{"--gds-enabled", "GDS_ENABLED", "flags.gdsEnabled", "",
               "Add the devices of GPUDirect Storage"},
    PluginFlag{"--mofed-enabled", "MOFED_ENABLED", "flags.mofedEnabled", "", "Add the InfiniBand devices"},
    PluginFlag{"--gdrcopy-enabled", "GDRCOPY_ENABLED", "flags.gdrcopyEnabled", "", "Add GDRCopy's device"},
};

struct AgentOptions {
  MetricsOptions metrics;
  std::string config_file, kubeconfig, hook_path, kubelet_root, reboot_program;
  std::string mode, config_directory, default_config;
  MigManagerSettings mig;
  RepairRules allowed{.may_reset = false};
  double max_silence_seconds = kSilenceToActOn.count();
  bool answers_tenants = false;
  double tenant_interval_seconds = 15;
  bool watch_only = false, makes_mig_on_demand = false;
  std::map<std::string, std::string> plugin_values;  // by the file's keys
};

Result<AssignmentRules> resolve_rules(const AgentOptions& options) {
  AssignmentRules rules{.follows_mode_label = !options.mode.empty() && !options.watch_only,
                        .config_directory = options.watch_only ? "" : options.config_directory,
                        .default_config = options.default_config,
                        .config_flags = options.plugin_values};
  rules.mode =
      options.watch_only ? AgentMode::watch : from_name<AgentMode>(options.mode).value_or(AgentMode::plugin);
  const std::string& file = options.config_file;
  const Result<std::string> bytes = file.empty() ? std::string() : read_input(file, kMebibyte);
  const Result<PluginConfig> config = bytes ? rules.parse(*bytes, file) : fail(bytes.error());
  if (!config) return fail(config.error());
  rules.config = *config;
  return rules;
}

Result<void> resolve_cluster(const AgentOptions& options, const Host& host, AgentSettings& settings) {
  if (options.kubeconfig.empty() && !runs_in_cluster()) {
    log_line("no --kubeconfig and no service account, so no labels, condition or events");
    return {};
  }
  // The kubelet's own file appears only once it has joined the cluster. Each try reads it anew.
  const Result<ApiAccess> access = read_api_access(options.kubeconfig);
  if (!access && !access.error().is_absence()) return fail(access.error());
  // The kubelet's own default. In a pod, the host name is the pod's.
  if (settings.node_name.empty() && !options.kubeconfig.empty())
    settings.node_name = lower(host.value("/proc/sys/kernel/hostname"));
  if (!is_object_name(settings.node_name))
    return fail(fmt::format("--node-name (NODE_NAME): '{}' is not the name of a Node", settings.node_name));
  settings.kubeconfig = options.kubeconfig;
  return {};
}

// The repair has to judge the node as the agent does.
Strings repair_flags_of(const AgentOptions& options, const MetricsSettings& metrics) {
  // Only the policy's content was kept. GPUNODE_POLICY reaches the repair by itself.
  const std::string command_line = read_input("/proc/self/cmdline", kMebibyte).value_or("");
  Strings flags = {"--root=" + metrics.root, fmt::format("--max-silence={}", options.max_silence_seconds)};
  for (const auto& [flag, value] :
       {std::pair("--driver-root", metrics.driver_root),
        std::pair("--reboot-program", options.reboot_program),
        std::pair("--policy", option_value(owned(split(command_line, '\0')), {"--policy"}))}) {
    if (!value.empty()) flags.push_back(fmt::format("{}={}", flag, value));
  }
  return flags;
}

struct DaemonSettings {
  AgentSettings agent;
  MetricsSettings metrics;
};

Result<DaemonSettings> resolve_agent(const AgentOptions& options, const Host& host) {
  for (const auto& [flag, path] :
       {std::pair("--hook-path", options.hook_path), std::pair("--kubelet-root", options.kubelet_root)}) {
    if (!path.empty() && !path.starts_with('/'))
      return fail(fmt::format("{}: '{}' is not an absolute path", flag, path));
  }
  const Result<AssignmentRules> rules = resolve_rules(options);
  Result<MetricsSettings> metrics = rules ? resolve_daemon_settings(options.metrics) : fail(rules.error());
  if (!metrics) return fail(metrics.error());
  const PluginConfig& plugin = rules->config;
  if (!plugin.ignored.empty())
    log_line(fmt::format("{}: of no effect in gpunode: {}", options.config_file, join(plugin.ignored)));
  // NVIDIA's chart always writes "/", and gpunode finds the driver by itself.
  if (metrics->driver_root.empty() && plugin.driver_root != "/") metrics->driver_root = plugin.driver_root;
  if (!options.kubelet_root.empty())
    metrics->kubernetes.socket = options.kubelet_root + "/pod-resources/kubelet.sock";
  metrics->diagnoses = false;
  // A watcher closes the devices at its first scan anyway. This spares the time until then.
  metrics->hold_devices = metrics->hold_devices && !options.watch_only;
  AgentSettings agent{.root = metrics->root,
                      .driver_root = metrics->driver_root,
                      .node_name = metrics->node_name,
                      .hook_path = options.hook_path,
                      .pod_resources_socket = metrics->kubernetes.socket,
                      .timeout = metrics->timeout,
                      .policy = metrics->policy,
                      .scan_interval = metrics->findings_interval,
                      .max_silence = Seconds(options.max_silence_seconds),
                      .rules = *rules,
                      .mig = options.mig,
                      .watch_only = options.watch_only,
                      .may_reset = options.allowed.may_reset,
                      .may_reboot = options.allowed.may_reboot,
                      .repair_flags = repair_flags_of(options, *metrics),
                      .makes_mig_on_demand = options.makes_mig_on_demand};
  if (const Result<void> cluster = resolve_cluster(options, host, agent); !cluster)
    return fail(cluster.error());
  if ((agent.may_reset || agent.may_reboot) && (agent.watch_only || !agent.kubeconfig))
    return fail("--allow: a repair needs an agent that offers the GPUs, and an API server for the grant");
  if (agent.mig.is_on && (agent.watch_only || !agent.kubeconfig))
    return fail("--manage-mig: it needs an agent that offers the GPUs, and an API server for the label");
  if (agent.rules.follows_labels() && !agent.kubeconfig)
    return fail("--mode and --config-dir follow the Node's labels, so they need an API server");
  if (options.answers_tenants && !agent.kubeconfig) return fail("--answer-tenants needs an API server");
  if (options.answers_tenants) agent.tenant_interval = Seconds(options.tenant_interval_seconds);
  metrics->node_name = agent.node_name;
  return DaemonSettings{.agent = std::move(agent), .metrics = std::move(*metrics)};
}

int run_agent(const AgentOptions& options) {
  Result<Host> host = open_root(options.metrics.node.root);
  const Result<DaemonSettings> settings = host ? resolve_agent(options, *host) : fail(host.error());
  if (!settings) return print_error(settings.error().message, kExitUsage);
  // An agent in a pod writes its fixes for a reader who has kubectl, and no shell on the node.
  if (options.kubeconfig.empty() && runs_in_cluster()) set_remote_caller({.node = settings->agent.node_name});
  const auto body = [&](Lifecycle& lifecycle, const ServeUntilStopped& serve) {
    Exporter exporter(settings->metrics, lifecycle);
    Agent agent(settings->agent, std::move(*host), lifecycle, exporter);
    serve([&](std::string_view path) {
      if (path == "/readyz" && !agent.has_scanned())
        return HttpResponse{.status = 503, .tail = "The first scan of the node is under way.\n"};
      HttpResponse response = exporter.answer(path);
      if (path == "/metrics") response.tail += agent.own_series();
      return response;
    });
  };
  const Result<void> ran =
      run_daemon(settings->agent.root, options.metrics.listen.value_or(ListenAddress()), body);
  return ran ? kExitFine : print_error(ran.error().message, kExitUsage);
}

void declare_mig_flags(Arguments command, MigManagerSettings& mig) {
  const Flag manages = command.flag("--manage-mig", mig.is_on,
                                    "Apply the MIG layout that the label nvidia.com/mig.config names");
  command.text("--mig-layouts", "FILE", mig.layouts_file, "Further layouts, in mig-parted's format")
      .needs(manages);
  command
      .text("--mig-default", "NAME", mig.default_name,
            "The layout of a node without that label (default: leave it)")
      .needs(manages);
}

void declare_plugin_flags(Arguments command, AgentOptions& options) {
  command.text("--config-file", "FILE", options.config_file, "The configuration of NVIDIA's device plugin")
      .from_environment("CONFIG_FILE");
  const Flag directory =
      command.text("--config-dir", "DIR", options.config_directory,
                   "Such configurations, of which the label nvidia.com/device-plugin.config names one");
  command
      .text("--default-config", "NAME", options.default_config,
            "The one for a node without that label (default: default, if there is one)")
      .needs(directory);
  for (const PluginFlag& flag : kPluginFlags) {
    const auto take = [&options, key = flag.key](const std::string& value) {
      options.plugin_values[key] = value;
      const Result<void> fits = PluginConfig().set(key, value);
      return fits ? "" : fits.error().message;
    };
    (*flag.type != '\0' ? command.custom(flag.name, flag.type, take, flag.help)
                        : command.custom_flag(flag.name, take, flag.help))
        .from_environment(flag.variable);
  }
}

}  // namespace

void declare_agent(Arguments program) {
  const auto options = std::make_shared<AgentOptions>();
  Arguments command = program.command(
      "agent", "Offer the GPUs to Kubernetes, watch their health, label the node and serve metrics",
      [options] { return run_agent(*options); });
  command.flag("--watch-only", options->watch_only,
               "Offer nothing, and change nothing but the condition and events");
  command.choice("--mode", {"watch", "plugin", "dra"}, options->mode,
                 "Follow the Node's label gpunode/mode, and use this mode where there is none");
  command.flag("--mig-on-demand", options->makes_mig_on_demand,
               "In the mode dra, make instances for claims on the GPUs that are in MIG mode");
  command.text("--kubeconfig", "FILE", options->kubeconfig,
               "How to reach the API server (default: the pod's service account)");
  command.text("--hook-path", "FILE", options->hook_path,
               "Where the node has gpunode, for the CDI spec (default: found by itself)");
  command.text("--kubelet-root", "DIR", options->kubelet_root,
               "The kubelet's --root-dir (default: found by itself)");
  declare_mig_flags(command, options->mig);
  declare_allowed_steps(
      command, options->allowed,
      "What it does when the controller grants it: reset, reboot, reset,reboot or none (the default)");
  command.text("--reboot-program", "PATH", options->reboot_program,
               "Run this to reboot (default: ask systemd)");
  declare_max_silence(command, options->max_silence_seconds, "a GPU is withdrawn");
  const Flag tenants =
      command.flag("--answer-tenants", options->answers_tenants,
                   "Diagnose a pod that has the label gpunode/diagnose, and answer in an Event on it");
  command
      .seconds("--tenant-interval", options->tenant_interval_seconds,
               "The least time between two such diagnoses for one namespace (default: 15)")
      .needs(tenants);
  declare_plugin_flags(command, *options);
  declare_metrics_flags(command, options->metrics,
                        {.timeout = "Time allowed for each scan of the node (default: 40 for each call into "
                                    "the driver, and 10 for a reading of the metrics)",
                         .listen = "Where to serve metrics and probes (default: :9400)",
                         .node_name = "The name of the Node (default: with --kubeconfig, the host name)"});
}

}  // namespace gpunode
