#include "runtimes/slurm_config.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr size_t kMaxNames = 65536;
constexpr size_t kMaxNameSize = 256;
constexpr size_t kMaxIncludeDepth = 64;
constexpr size_t kMaxGpuFiles = 4096;

// One line's settings, with keys in lower case.
using Settings = Environment;

Strings expand_range(std::string_view ranges) {
  Strings numbers;
  for (const std::string_view range : words(ranges, ", ")) {
    const auto [from, to] = cut(range, "-");
    const auto first = to_unsigned(from);
    const auto last = to.empty() ? first : to_unsigned(to);
    if (!first || !last || from.size() > 20) continue;
    for (uint64_t number = *first; number <= *last && numbers.size() < kMaxNames; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, from.size()));
    }
  }
  return numbers;
}

Strings expand_name(std::string_view name, size_t room) {
  Strings names = {""};
  while (!name.empty()) {
    const auto [plain, rest] = cut(name, "[");
    const auto [ranges, after] = cut(rest, "]");
    const Strings numbers = rest.empty() ? Strings{""} : expand_range(ranges);
    Strings longer;
    for (const std::string& start : names) {
      for (size_t at = 0; at < numbers.size() && longer.size() < room; ++at)
        longer.push_back(start + std::string(plain) + numbers[at]);
    }
    names = std::move(longer);
    name = after;
  }
  return names;
}

Settings settings_of(std::string_view line) {
  std::string tight;
  for (const std::string_view word : words(line)) {
    const bool joins = tight.empty() || word.starts_with('=') || tight.ends_with('=');
    tight.append(joins ? "" : " ").append(word);
  }
  Settings settings;
  for (const std::string_view word : words(tight)) {
    const auto [key, value] = cut(word, "=");
    settings[lower(key)] = trim(value, "\"");
  }
  return settings;
}

bool is_too_long(std::string_view name) {
  return cut(name, "[").first.size() > kMaxNameSize || std::ranges::count(name, '[') > 4 ||
         name.size() - (name.rfind(']') + 1) > kMaxNameSize;
}

// Splits at the commas that are outside brackets.
Views split_host_list(std::string_view list) {
  Views names;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at <= list.size(); ++at) {
    const char next = at < list.size() ? list[at] : ',';
    if (next == '[' || next == ']') in_brackets = next == '[';
    if (next != ',' || (in_brackets && at < list.size())) continue;
    if (at > start) names.push_back(list.substr(start, at - start));
    start = at + 1;
  }
  return names;
}

// A file's lines, with those of its includes in their place.
class SlurmFileReader {
 public:
  explicit SlurmFileReader(const Host& host) : host_(&host) {}

  Result<std::vector<Settings>> read(const std::string& path) {
    visited_.clear();
    const Result<void> done = read_lines(path, 0);
    if (!done && !done.error().is_absence()) return fail(done.error());
    return std::exchange(settings_, {});
  }

 private:
  Result<void> read_lines(const std::string& path, size_t depth) {
    if (!visited_.insert(path).second) return {};
    if (depth > kMaxIncludeDepth)
      return fail(fmt::format("{}: includes are nested more than {} deep", path, kMaxIncludeDepth), EFBIG);
    Result<std::string> text = host_->read_text(path, 4 * kMebibyte);
    if (!text) return fail(text.error());
    text = replace_all(*text, "\u00a0", " ");  // no-break spaces, as pasted from a web page
    std::string joined;
    for (const std::string_view raw : split(*text, '\n')) {
      joined += trim(cut(raw, "#").first);
      if (joined.ends_with('\\')) {
        joined.back() = ' ';
      } else if (Result<void> done = read_line(std::exchange(joined, ""), path, depth); !done) {
        return done;
      }
    }
    return {};
  }

  Result<void> read_line(const std::string& line, const std::string& path, size_t depth) {
    const Views parts = words(line);
    if (parts.size() != 2 || lower(parts[0]) != "include")
      return parts.empty() ? Result<void>() : add(settings_of(line), path);
    for (const std::string& included :
         host_->glob(absolute_from(parent_of(path), replace_all(parts[1], "%c", cluster_)))) {
      if (Result<void> done = read_lines(included, depth + 1); !done) return done;
    }
    return {};
  }

  Result<void> add(Settings settings, const std::string& path) {
    for (const char* key : {"nodename", "nodehostname", "file"}) {
      const std::string list = value_or_empty(settings, key);
      const size_t most = std::string_view(key) == "file" ? kMaxGpuFiles : kMaxNames;
      if (std::ranges::any_of(split_host_list(list), is_too_long) || expand_host_list(list).size() >= most)
        return fail(fmt::format("{}: the list {} is too long to check", path, shorten(list, 60)), EFBIG);
    }
    if (settings.contains("clustername")) cluster_ = lower(settings.at("clustername"));
    settings_.push_back(std::move(settings));
    return {};
  }

  const Host* host_;
  std::string cluster_;  // what %c stands for in an include
  std::set<std::string> visited_;
  std::vector<Settings> settings_;
};

// "gpu:h100:8,mps:200" is 8.
int64_t gpus_in(std::string_view gres) {
  constexpr int64_t kMost = 1'000'000;
  int64_t count = 0;
  for (const std::string_view entry : words(gres, ",")) {
    const Views parts = split(cut(entry, "(").first, ':');
    if (lower(parts.front()) == "gpu")
      count += std::clamp<int64_t>(to_integer(parts.back()).value_or(1), 0, kMost);
  }
  return count;
}

// Sets `node` to the name that Slurm has for this host.
void read_node_line(const std::vector<Settings>& lines, std::string& node, SlurmConfig& config) {
  std::string default_gres;
  for (const Settings& line : lines) {
    const std::string names = value_or_empty(line, "nodename");
    if (lower(names) == "default" && line.contains("gres")) default_gres = line.at("gres");
    const Strings nodes = expand_host_list(names);
    const Strings hosts = expand_host_list(value_or_empty(line, "nodehostname"));
    const auto at = static_cast<size_t>(std::ranges::find(hosts, node) - hosts.begin());
    if (at < hosts.size() && at < nodes.size()) node = nodes[at];
    if (!has(nodes, node)) continue;
    config.configured_gpus = gpus_in(line.contains("gres") ? line.at("gres") : default_gres);
    return;
  }
}

// As slurmd judges a node's GPU lines, in Slurm's src/interfaces/gres.c.
std::string refusal_of(const std::vector<Settings>& gpus) {
  const auto with_file = static_cast<size_t>(std::ranges::count_if(
      gpus, [](const Settings& line) { return line.contains("file") || line.contains("multiplefiles"); }));
  const auto with_type = static_cast<size_t>(
      std::ranges::count_if(gpus, [](const Settings& line) { return line.contains("type"); }));
  if (with_file > 0 && with_file < gpus.size()) return "some GPU lines have File=, and others do not";
  if (with_type > 0 && with_type < gpus.size()) return "some GPU lines have Type=, and others do not";
  return gpus.size() > 1 && with_file + with_type == 0 ? "several GPU lines have neither File= nor Type="
                                                       : "";
}

void read_gres_lines(const Host& host, const std::vector<Settings>& lines, const std::string& node,
                     SlurmConfig& config) {
  std::vector<Settings> gpus;
  for (const Settings& line : lines) {
    if (line.contains("nodename") && !has(expand_host_list(line.at("nodename")), node)) continue;
    if (line.contains("autodetect")) {
      config.detects_with_nvml = lower(line.at("autodetect")) == "nvml";
      config.detects = has({"nvml", "nvidia", "rsmi", "oneapi", "nrt", "full"}, lower(line.at("autodetect")));
    }
    if (lower(value_or_empty(line, "name")) != "gpu") continue;
    gpus.push_back(line);
    Strings files = expand_host_list(value_or_empty(line, "file"));
    // A MIG instance is one GPU with several files.
    if (line.contains("multiplefiles")) files = {std::string(cut(line.at("multiplefiles"), ",").first)};
    for (const std::string& file : files) {
      config.gpu_files.push_back(file);
      if (!host.exists(file)) config.missing_files.push_back(file);
    }
  }
  config.gres_refusal = refusal_of(gpus);
}

std::optional<bool> has_nvml_plugin(const Host& host) {
  std::optional<bool> found;
  for (const char* pattern : {"/usr/lib/*/slurm-wlm", "/usr/lib/*/slurm", "/usr/lib*/slurm",
                              "/usr/local/lib*/slurm", "/opt/slurm/lib*/slurm"}) {
    for (const std::string& directory : host.glob(pattern))
      found = found.value_or(false) || host.exists(directory + "/gpu_nvml.so");
  }
  return found;
}

}  // namespace

Strings expand_host_list(std::string_view list) {
  Strings names;
  for (const std::string_view name : split_host_list(list)) {
    if (names.size() == kMaxNames || is_too_long(name)) continue;
    for (std::string& one : expand_name(name, kMaxNames - names.size())) names.push_back(std::move(one));
  }
  return names;
}

Result<SlurmConfig> read_slurm_config(const Host& host, const Services& services,
                                      const std::string& hostname) {
  const Process* slurmd = find_service(services, "slurmd");
  const Strings arguments = slurmd != nullptr ? read_arguments(host, slurmd->pid) : Strings();
  SlurmConfig config{.slurm_conf = option_value(arguments, {"-f"})};
  if (config.slurm_conf.empty() && slurmd != nullptr) {
    config.slurm_conf =
        value_or_empty(read_environment(host, slurmd->pid).value_or(Environment()), "SLURM_CONF");
  }
  for (const std::string directory : {"/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf",
                                      "/var/spool/slurmd/conf-cache", "/opt/slurm/etc"}) {
    if (config.slurm_conf.empty() &&
        (host.exists(directory + "/slurm.conf") || host.exists(directory + "/gres.conf"))) {
      config.slurm_conf = directory + "/slurm.conf";
    }
  }
  if (config.slurm_conf.empty()) return fail("no Slurm configuration", ENOENT);
  config.gres_conf = join_path(parent_of(config.slurm_conf), "gres.conf");
  SlurmFileReader reader(host);
  const Result<std::vector<Settings>> cluster = reader.read(config.slurm_conf);
  if (!cluster) return fail(cluster.error());
  const Result<std::vector<Settings>> gres = reader.read(config.gres_conf);
  if (!gres) return fail(gres.error());

  std::string node = option_value(arguments, {"-N"});
  if (node.empty()) node = cut(hostname, ".").first;
  read_node_line(*cluster, node, config);
  read_gres_lines(host, *gres, node, config);
  if (config.detects_with_nvml) config.has_nvml_plugin = has_nvml_plugin(host);
  return config;
}

}  // namespace gpunode
