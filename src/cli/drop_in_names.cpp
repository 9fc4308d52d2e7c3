#include "cli/drop_in_names.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "cli/cdi_command.h"
#include "cli/commands.h"
#include "cli/container_cli_command.h"
#include "cli/ctk_config_command.h"
#include "cli/hook_command.h"
#include "cli/kubectl_relay.h"
#include "cli/shim_command.h"
#include "remedy/drop_ins.h"

namespace gpunode {
namespace {

void declare_ctk(Arguments program) {
  declare_cdi(program);
  declare_ctk_config(program);
  declare_ctk_runtime(program);
  declare_ctk_system(program);
}

int run_ctk(const Strings& all_words) {
  // These only set how much nvidia-ctk logs.
  const auto is_log_flag = [](const std::string& word) { return has({"--debug", "-d", "--quiet"}, word); };
  Strings words(std::ranges::find_if_not(all_words, is_log_flag), all_words.end());
  if (!words.empty() && words.front() == "hook") return run_hook_command({words.begin() + 1, words.end()});
  words.insert(words.begin(), "nvidia-ctk");
  return run_program(
      {.name = "nvidia-ctk", .description = "gpunode, answering as nvidia-ctk.", .declare = declare_ctk},
      static_cast<int>(words.size()), pointers_to(words).data());
}

int run_mig_parted(const Strings& all_words) {
  Strings words = {"nvidia-mig-parted"};
  for (const std::string& word : all_words) words.push_back(word == "-d" ? "--debug" : word);
  return run_program({.name = "nvidia-mig-parted",
                      .description = "gpunode, answering as nvidia-mig-parted.",
                      .declare = declare_mig_parted},
                     static_cast<int>(words.size()), pointers_to(words).data());
}

struct OtherName {
  std::string_view name;
  int (*run)(const Strings&);
};
constexpr std::array kDropIns = {
    OtherName{"nvidia-cdi-hook", run_hook_command},
    OtherName{"nvidia-container-cli", run_container_cli},
    OtherName{"nvidia-container-runtime", run_shim},
    OtherName{"nvidia-container-runtime-hook", run_prestart_hook},
    OtherName{"nvidia-ctk", run_ctk},
    OtherName{"nvidia-mig-parted", run_mig_parted},
};
static_assert(std::ranges::equal(kDropIns, kDropInNames, {}, &OtherName::name));

}  // namespace

Program kubectl_plugin() {
  return {.name = "kubectl gpunode",
          .description = "Asks the gpunode agents of a cluster what is wrong, without SSH.",
          .declare = declare_kubectl_plugin};
}

std::optional<int> run_by_name(std::span<char*> words) {
  if (words.empty()) return std::nullopt;
  const auto after = [&](size_t count) { return Strings(words.subspan(count).begin(), words.end()); };
  const std::string_view name = base_name(words[0]);
  if (name == "gpunode-runtime") return run_shim(after(1));
  if (const auto* other = std::ranges::find(kDropIns, name, &OtherName::name); other != kDropIns.end())
    return other->run(after(1));
  // Not among the installed links: it takes the place of the exporter in an image or a unit.
  if (name == "dcgm-exporter") {
    return run_program({.name = "dcgm-exporter",
                        .description = "gpunode, serving GPU metrics in place of dcgm-exporter.",
                        .declare = declare_dcgm_exporter},
                       static_cast<int>(words.size()), words.data());
  }
  if (name == "kubectl-gpunode")
    return run_program(kubectl_plugin(), static_cast<int>(words.size()), words.data());
  const std::string_view command = words.size() > 1 ? words[1] : "";
  if (command == "hook") return run_hook_command(after(2));
  if (command == "relay" && words.size() > 2) return run_relay(after(3));
  if (command == "shim") return run_shim(after(2));
  return std::nullopt;
}

}  // namespace gpunode
