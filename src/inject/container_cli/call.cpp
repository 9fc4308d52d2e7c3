#include "inject/container_cli/call.h"

#include <getopt.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

// Each is LONG-NAME[/LETTER], and ends in "=" if it needs a value, or in "?" if it may have one after "=".
constexpr std::string_view kGlobalOptions =
    "debug/d= load-kmods/k no-pivot/n user/u? root/r= ldcache/l= no-create-imex-channels version/V help";
constexpr std::string_view kConfigureOptions =
    "pid/p= device/d= require/r= ldconfig/l= compute/c utility/u video/v graphics/g display/D ngx/n compat32 "
    "mig-config= mig-monitor= imex-channel= no-cgroups no-devbind no-persistenced no-fabricmanager "
    "no-gsp-firmware no-cntlibs cuda-compat-mode= help";
constexpr std::string_view kListOptions =
    "device/d= libraries/l binaries/b ipcs/i firmwares/f compat32 mig-config= mig-monitor= imex-channel= "
    "no-persistenced no-fabricmanager help";

struct GivenOptions {
  std::vector<std::pair<std::string, std::string>> options;  // by their long names
  Strings operands;
};

// The original uses argp, which is getopt_long underneath.
Result<GivenOptions> read_options(std::string_view known, Strings words, bool stops_at_operand) {
  constexpr int kFirstLong = 256;
  const Views specs = gpunode::words(known);
  Strings names;
  names.reserve(specs.size());
  std::vector<option> table;
  std::string letters = stops_at_operand ? "+:" : ":";
  for (const std::string_view spec : specs) {
    const auto [name, letter] = cut(trim(spec, "=?"), "/");
    const int value = spec.ends_with('=')   ? required_argument
                      : spec.ends_with('?') ? optional_argument
                                            : no_argument;
    const int code = letter.empty() ? kFirstLong + static_cast<int>(table.size()) : letter.front();
    table.push_back({.name = names.emplace_back(name).c_str(), .has_arg = value, .val = code});
    if (!letter.empty()) letters += std::string(letter) + std::string(static_cast<size_t>(value), ':');
  }
  table.emplace_back();

  words.insert(words.begin(), "nvidia-container-cli");
  std::vector<char*> argv = pointers_to(words);
  GivenOptions given;
  optind = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
  for (int code = 0; (code = ::getopt_long(static_cast<int>(words.size()), argv.data(), letters.c_str(),
                                           table.data(), nullptr)) != -1;) {
    const auto found = std::ranges::find(table, code, &option::val);
    if (found == table.end())
      return fail(fmt::format("'{}' {}", shorten(argv.at(static_cast<size_t>(optind - 1)), 80),
                              code == ':' ? "needs a value" : "is not an option here"));
    given.options.emplace_back(found->name, optarg != nullptr ? optarg : "");
  }
  given.operands.assign(argv.begin() + optind, argv.end() - 1);
  return given;
}

Result<void> take_option(const std::string& name, const std::string& value, ContainerCliCall& call) {
  if (name == "device" || name == "imex-channel") {
    for (const std::string_view item : words(value, ", "))
      (name == "device" ? call.devices : call.imex_channels).emplace_back(item);
  } else if (name == "require") {
    call.requirements.push_back(value);
  } else if (name == "pid") {
    const int64_t pid = to_integer(value).value_or(0);
    if (pid <= 0 || pid > INT_MAX) return fail(fmt::format("'{}' is not a process id", shorten(value, 80)));
    call.pid = static_cast<int>(pid);
  } else if (name == "mig-config" || name == "mig-monitor") {
    if (value != "all") return fail(fmt::format("--{} takes only 'all'", name));
    call.flags.push_back(name);
  } else if (name == "cuda-compat-mode") {
    if (!has({"ldconfig", "mount", "disabled"}, value))
      return fail("--cuda-compat-mode takes ldconfig, mount or disabled");
    if (value == "disabled") call.flags.emplace_back("no-cntlibs");
  } else {
    call.flags.push_back(name);
  }
  return {};
}

Result<void> take_rootfs(const Strings& operands, ContainerCliCall& call) {
  if (operands.size() != 1) return fail("configure takes one ROOTFS");
  call.rootfs = operands.front();
  if (!call.rootfs.starts_with('/') || clean_path(call.rootfs) == "/")
    return fail(fmt::format("invalid rootfs directory '{}': it has to be an absolute path, and not /",
                            shorten(call.rootfs, 200)));
  if (!call.pid && !has(call.flags, "no-cgroups"))
    return fail("configure needs --pid, or --no-cgroups if it is called inside the container's namespaces");
  return {};
}

}  // namespace

Result<ContainerCliCall> parse_container_cli(const Strings& words) {
  const Result<GivenOptions> global = read_options(kGlobalOptions, words, true);
  if (!global) return fail(global.error());
  ContainerCliCall call;
  for (const auto& [name, value] : global->options) {
    if (name == "version" || name == "help") return ContainerCliCall{.command = name};
    if (name == "root" && clean_path(value) != "/") call.driver_root = clean_path(value);
    call.debug |= name == "debug";
  }
  if (global->operands.empty() || !has({"configure", "list", "info"}, global->operands.front()))
    return fail("the command is one of configure, list and info");
  call.command = global->operands.front();
  const std::string_view known = call.command == "configure" ? kConfigureOptions
                                 : call.command == "list"    ? kListOptions
                                                             : "csv help";
  const Result<GivenOptions> own =
      read_options(known, {global->operands.begin() + 1, global->operands.end()}, false);
  if (!own) return fail(own.error());
  for (const auto& [name, value] : own->options) {
    if (name == "help") return ContainerCliCall{.command = name};
    if (const Result<void> taken = take_option(name, value, call); !taken) return fail(taken.error());
  }
  // Apptainer passes these on from NVIDIA_VISIBLE_DEVICES.
  if (has(call.devices, "none") || has(call.devices, "void")) call.devices.clear();
  if (call.command == "configure") return take_rootfs(own->operands, call).map([&] { return call; });
  return own->operands.empty() ? Result<ContainerCliCall>(call) : fail(call.command + " takes no operand");
}

}  // namespace gpunode
