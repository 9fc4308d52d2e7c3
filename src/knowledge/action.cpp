#include "knowledge/action.h"

#include <array>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

// The argument that names what an action acts on, and the name of its blank if advice may leave it open.
struct Operand {
  std::string* value = nullptr;
  std::string_view blank;
};

Operand operand_of(action::InstallProgram& install) { return {&install.directory}; }
Operand operand_of(action::WriteCdiSpec& write) { return {&write.path, "spec-file"}; }
Operand operand_of(action::ConfigureRuntime& configure) { return {&configure.runtime, "runtime"}; }
Operand operand_of(action::LoadModule& load) { return {&load.module}; }
Operand operand_of(action::RestartUnit& restart) { return {&restart.unit, "runtime"}; }
Operand operand_of(action::Drain& drain) { return {&drain.node}; }
Operand operand_of(action::ResetGpu& reset) { return {&reset.gpu, "gpu"}; }
Operand operand_of(action::EndProcess& end) { return {&end.pid, "pid"}; }
Operand operand_of(action::TestGpu& test) { return {&test.gpu}; }
Operand operand_of(action::SetMigMode& set) { return {&set.gpu}; }
Operand operand_of(action::ChangeMigInstances& change) { return {&change.gpu}; }
Operand operand_of(action::SetComputeMode& set) { return {&set.gpu}; }
Operand operand_of(action::StartMps& start) { return {&start.gpu}; }
Operand operand_of(action::StopMps& stop) { return {&stop.gpu}; }
Operand operand_of(action::Remove& remove) { return {&remove.what}; }
template <class Other>
Operand operand_of(Other& /*action*/) {
  return {};
}

Operand find_operand(Action& action) {
  return std::visit([](auto& one) { return operand_of(one); }, action);
}

template <class One>
std::string operand_word(One action) {
  const Operand operand = operand_of(action);
  return operand.value->empty() ? fmt::format("<{}>", operand.blank) : shell_word(*operand.value);
}

std::string render(const action::CreateDeviceNodes& create) {
  constexpr std::array kBefore = {"sudo nvidia-smi -L && ", "",
                                  "sudo rm /dev/nvidia-uvm /dev/nvidia-uvm-tools && "};
  return fmt::format("{}sudo nvidia-modprobe -c 0 -u", kBefore.at(static_cast<size_t>(create.nodes)));
}

std::string render(const action::CreateLinks& /*create*/) { return "sudo gpunode cdi create-nodes"; }

std::string render(const action::InstallProgram& install) {
  return "sudo gpunode prepare --engine leave --folder " + shell_word(install.directory);
}

std::string render(const action::InstallDropIns& /*install*/) { return "sudo gpunode drop-in install"; }

std::string render(const action::WriteCdiSpec& write) {
  return fmt::format("sudo gpunode cdi generate{} --output={}",
                     write.driver_root.empty() ? "" : " --driver-root=" + shell_word(write.driver_root),
                     operand_word(write));
}

std::string render(const action::ConfigureRuntime& configure) {
  constexpr std::array kFlags = {"", " --set-as-default", " --enable-cdi", " --undo"};
  return fmt::format("{}gpunode runtime configure --runtime {}{}{}{}", configure.is_rootless ? "" : "sudo ",
                     operand_word(configure),
                     configure.is_usual_config ? "" : " --config " + shell_word(configure.config),
                     configure.handler == "nvidia" ? "" : " --name " + shell_word(configure.handler),
                     kFlags.at(static_cast<size_t>(configure.edit)));
}

std::string render(const action::LoadModule& load) {
  if (load.reloads) return fmt::format("sudo modprobe -r {0} && sudo modprobe {0}", shell_word(load.module));
  // Unlike modprobe, this creates the module's device nodes too.
  if (load.module == "nvidia_uvm") return render(action::CreateDeviceNodes{action::DeviceNodeSet::uvm});
  return "sudo modprobe " + shell_word(load.module);
}

std::string render(const action::EnableUnits& enable) {
  std::string command = "sudo systemctl enable --now";
  for (const std::string& unit : enable.units) command += " " + shell_word(unit);
  return command;
}

std::string render(const action::RestartUnit& restart) {
  const auto command = [&](std::string_view verb) {
    return fmt::format("{} {} {}", restart.is_user_unit ? "systemctl --user" : "sudo systemctl", verb,
                       operand_word(restart));
  };
  return (restart.enables ? command("enable") + " && " : "") + command("restart");
}

std::string render(const action::Drain& drain) {
  if (drain.scheduler == action::Scheduler::unknown) return {};
  if (drain.scheduler == action::Scheduler::kubernetes)
    return fmt::format("kubectl drain {} --ignore-daemonsets", shell_word(drain.node));
  return fmt::format("sudo scontrol update NodeName={} State=DRAIN Reason={}", shell_word(drain.node),
                     shell_word(drain.reason));
}

std::string render(const action::EndProcess& end) { return "sudo kill " + operand_word(end); }

std::string render(const action::ResetGpu& reset) {
  return "sudo gpunode repair --gpus " + operand_word(reset);
}

std::string render(const action::TestGpu& test) {
  return "sudo gpunode repair" + (test.gpu.empty() ? "" : " --gpus " + shell_word(test.gpu));
}

std::string render(const action::Reboot& reboot) {
  return reboot.is_talos ? "talosctl reboot --nodes <this-node>" : "sudo reboot";
}

std::string render(const action::SetMigMode& set) {
  return fmt::format("sudo nvidia-smi -i {} -mig {}", operand_word(set), set.enabled ? 1 : 0);
}

std::string render(const action::ChangeMigInstances& /*change*/) { return "sudo gpunode mig restore"; }

std::string render(const action::SetComputeMode& set) {
  return fmt::format("sudo nvidia-smi -i {} -c {}", operand_word(set),
                     set.is_exclusive ? "EXCLUSIVE_PROCESS" : "DEFAULT");
}

std::string render(const action::StartMps& /*start*/) { return {}; }

std::string render(const action::StopMps& /*stop*/) { return "sudo gpunode mps --stop"; }

std::string render(const action::Remove& /*remove*/) { return "sudo gpunode cleanup"; }

}  // namespace

std::string command_of(const Action& action) {
  return std::visit([](const auto& one) { return render(one); }, action);
}

std::string target_of(const Action& action) {
  Action copy = action;
  const Operand operand = find_operand(copy);
  return operand.value != nullptr ? *operand.value : "";
}

void fill_blank(Action& action, std::string_view blank, std::string_view value) {
  const Operand operand = find_operand(action);
  if (operand.value != nullptr && operand.blank == blank && operand.value->empty()) *operand.value = value;
}

bool has_blank(const Action& action) {
  Action copy = action;
  const Operand operand = find_operand(copy);
  return !operand.blank.empty() && operand.value->empty();
}

}  // namespace gpunode
