#include "cli/metrics_flags.h"

#include "base/format.h"

namespace gpunode {
namespace {

constexpr int64_t kFewestMilliseconds = 100;
constexpr int64_t kMostMilliseconds = 86'400'000;

std::string variable(std::string_view name) { return fmt::format("DCGM_EXPORTER_{}", name); }

// dcgm-exporter accepts "-f=value", as Go programs do. CLI11 leaves the "=" on the value, so strip it.
Arguments::Taker go_style(const std::function<std::string(std::string_view)>& take) {
  return [take](const std::string& text) {
    return take(std::string_view(text).substr(text.starts_with('=') ? 1 : 0));
  };
}

template <class Value, class Target>
Arguments::Taker parsed_into(Target& target) {
  return go_style([&target](std::string_view text) {
    const Result<Value> value = Value::parse(text);
    if (value) target = *value;
    return value ? "" : value.error().message;
  });
}

Arguments::Taker milliseconds_into(Milliseconds& target) {
  return go_style([&target](std::string_view text) {
    const int64_t count = to_integer(text).value_or(0);
    if (count < kFewestMilliseconds || count > kMostMilliseconds)
      return fmt::format("'{}' is not a number of milliseconds from {} to {}", text, kFewestMilliseconds,
                         kMostMilliseconds);
    target = Milliseconds(count);
    return std::string();
  });
}

void declare_collection(Arguments command, MetricsOptions& options) {
  MetricsSettings& settings = options.settings;
  const auto take_file = [&options](std::string_view file) {
    options.collectors = file;
    return file.empty() ? "the value is empty" : "";
  };
  command
      .custom("-f,--collectors", "CSV", go_style(take_file),
              "Rows of FIELD, type, help (default: dcgm-exporter's usual fields)")
      .from_environment(variable("COLLECTORS"));
  command
      .custom("-c,--collect-interval", "MS", milliseconds_into(settings.interval),
              "Time between readings (default: 30000)")
      .from_environment(variable("INTERVAL"));
  command.seconds("--findings-interval", options.findings_seconds, "Time between diagnoses (default: 300)");
  command.flag("--no-hold", options.no_hold, "Close the devices after each reading");
  command
      .custom("-d,--devices", "f|g[:LIST]|i[:LIST]", parsed_into<DeviceChoice>(settings.devices),
              "GPUs (g), MIG instances (i), or whichever a GPU has (f, the default)")
      .from_environment(variable("DEVICES_STR"));
  command
      .custom("-x,--xid-count-window-size", "MS", milliseconds_into(settings.xid_window),
              "How long an Xid is recent (default: 300000)")
      .from_environment(variable("XID_COUNT_WINDOW_SIZE"));
  command
      .custom("--clock-events-count-window-size", "MS", milliseconds_into(settings.clock_events_window),
              "How long a clock event is recent (default: 300000)")
      .from_environment(variable("CLOCK_EVENTS_COUNT_WINDOW_SIZE"));
  command.choice("--log-format", {"text", "json"}, options.log_format, "Of standard error (default: text)")
      .from_environment(variable("LOG_FORMAT"));
}

void declare_labels(Arguments command, MetricsSettings& settings) {
  command.flag("-n,--no-hostname", settings.no_hostname, "Leave out the Hostname label")
      .from_environment(variable("NO_HOSTNAME"));
  command.flag("-o,--use-old-namespace", settings.old_label_names, "Name labels as dcgm-exporter 1.x did")
      .from_environment(variable("USE_OLD_NAMESPACE"));
  command
      .flag("--replace-blanks-in-model-name,--rbmn", settings.dashes_in_model,
            "Write NVIDIA-A10G for NVIDIA A10G")
      .from_environment(variable("REPLACE_BLANKS_IN_MODEL_NAME"));
  command
      .text("--hpc-job-mapping-dir", "DIR", settings.job_directory,
            "Files, named after GPUs, that list each one's jobs")
      .from_environment("DCGM_HPC_JOB_MAPPING_DIR");
}

void declare_kubernetes(Arguments command, KubernetesSettings& settings) {
  command
      .flag("-k,--kubernetes", settings.enabled,
            fmt::format("Label each GPU with its pod (default: {})", settings.enabled))
      .from_environment(variable("KUBERNETES"));
  command
      .text("--pod-resources-kubelet-socket", "PATH", settings.socket,
            "Under the root (default: found by itself)")
      .from_environment("DCGM_POD_RESOURCES_KUBELET_SOCKET");
  const auto take_names = [&settings](const std::string& names) {
    for (const std::string_view name : words(names, ", "))
      add_once(settings.resource_names, std::string(name));
    return "";
  };
  command
      .custom("--nvidia-resource-names", "LIST", take_names, "Resources that are GPUs, beside nvidia.com/*")
      .from_environment("NVIDIA_RESOURCE_NAMES");
  command
      .flag("--kubernetes-virtual-gpus", settings.each_sharer,
            "Repeat a shared GPU's series for each of its pods")
      .from_environment("KUBERNETES_VIRTUAL_GPUS");
  command.flag("--kubernetes-enable-pod-uid", settings.pod_uid, "Add the pod_uid label")
      .from_environment(variable("KUBERNETES_ENABLE_POD_UID"));
  command
      .flag("--kubernetes-enable-dra", settings.by_process,
            "Label a GPU that no device plugin allocated by its processes' pods")
      .from_environment("KUBERNETES_ENABLE_DRA");
}

// These flags of dcgm-exporter are accepted and ignored, so that an existing manifest still starts.
void declare_ignored(Arguments command, MetricsOptions& options) {
  for (const char* names : {"-r,--remote-hostengine-info", "-s,--switch-devices", "-p,--cpu-devices",
                            "--dcgm-log-level", "--dump-directory", "--dump-retention",
                            "--gpu-bind-unbind-poll-interval", "--kubernetes-pod-label-allowlist-regex"}) {
    const auto take = [&options, names](const std::string&) {
      add_once(options.ignored, std::string(words(names, ",").back()));
      return "";
    };
    command.custom(names, "TEXT", take, "").hidden();
  }
  command
      .flag(
          "--fake-gpus,--enable-dcgm-log,--dump-enabled,--dump-compression,--disable-startup-validate,"
          "--enable-gpu-bind-unbind-watch,--enable-pprof",
          options.ignored_switch, "")
      .hidden();
  command.flag("--kubernetes-enable-pod-labels", options.pod_labels, "")
      .from_environment(variable("KUBERNETES_ENABLE_POD_LABELS"))
      .hidden();
  // Every form of GPU id is recognized without this flag.
  command
      .custom(
          "--kubernetes-gpu-id-type", "TEXT", [](const std::string&) { return ""; }, "")
      .hidden();
}

// These flags are refused: ignoring them would serve other data, or to more people, than the user asked for.
void declare_refused(Arguments command, MetricsOptions& options) {
  const auto refuse_tls = [](const std::string& file) {
    return file.empty() ? "" : "gpunode has no TLS and no passwords; put a proxy in front of it";
  };
  command.custom("--web-config-file", "FILE", refuse_tls, "")
      .from_environment(variable("WEB_CONFIG_FILE"))
      .hidden();
  const auto refuse_map = [](std::string_view name) {
    return name == "none"
               ? ""
               : "gpunode does not ask the API server; mount the ConfigMap and name it with --collectors";
  };
  command.custom("-m,--configmap-data", "NAME", go_style(refuse_map), "")
      .from_environment(variable("CONFIGMAP_DATA"))
      .hidden();
  command.flag("--web-systemd-socket", options.systemd_socket, "")
      .from_environment(variable("SYSTEMD_SOCKET"))
      .hidden();
}

}  // namespace

void declare_metrics_flags(Arguments command, MetricsOptions& options, const MetricsHelp& help) {
  declare_roots(command, options.node);
  command.seconds("--timeout", options.node.timeout_seconds, help.timeout);
  command.custom("-a,--listen,--address", "ADDR", parsed_into<ListenAddress>(options.listen), help.listen)
      .from_environment(variable("LISTEN"));
  command.text("--node-name", "NAME", options.settings.node_name, help.node_name)
      .from_environment("NODE_NAME");
  declare_policy(command, options.node.policy);
  declare_collection(command, options);
  declare_labels(command, options.settings);
  declare_kubernetes(command, options.settings.kubernetes);
  declare_ignored(command, options);
  declare_refused(command, options);
}

}  // namespace gpunode
