#include <algorithm>

#include "base/format.h"
#include "cli/ps_view.h"
#include "cli/report_output.h"

namespace gpunode {
namespace {

std::string percent(std::optional<unsigned> value) { return value ? fmt::format("{}%", *value) : "-"; }
std::string bytes(std::optional<uint64_t> value) { return value ? format_bytes(*value) : "-"; }
std::string number(std::optional<int> value) { return value ? std::to_string(*value) : "-"; }

std::string bar(const Terminal& terminal, uint64_t part, uint64_t whole) {
  const size_t cells = terminal.width >= 100 ? 12 : 6;
  const size_t filled = whole == 0 ? 0 : std::min<size_t>((part * cells + whole / 2) / whole, cells);
  std::string on;
  std::string off;
  for (size_t cell = 0; cell < cells; ++cell) (cell < filled ? on : off) += cell < filled ? "█" : "░";
  return terminal.paint(Tone::green, on) + terminal.paint(Tone::dim, off) + " ";
}

std::string describe_owner(const Owner& owner) {
  Strings parts;
  if (!owner.slurm_job.empty())
    parts.push_back(
        fmt::format("job {}{}{}", owner.slurm_job, owner.slurm_step.empty() ? "" : ".", owner.slurm_step));
  if (owner.is_pod()) {
    parts.push_back(fmt::format("pod {}{}", owner.label(),
                                owner.container_name.empty() ? "" : " (" + owner.container_name + ")"));
  } else if (!owner.pod_uid.empty()) {
    parts.push_back("pod " + owner.pod_uid);
  } else if (!owner.container_id.empty()) {
    parts.push_back(
        fmt::format("{} {}", owner.engine == EngineKind::unknown ? "container" : name_of(owner.engine),
                    owner.container_name.empty() ? owner.container_id.substr(0, 12) : owner.container_name));
  }
  return parts.empty() ? printable(owner.unit.empty() ? "-" : owner.unit) : printable(join(parts, " in "));
}

std::string status_text(const Terminal& terminal, const GpuUse& use) {
  Strings owners;
  for (const Owner* owner : use.allocated_to) add_once(owners, printable(owner->label()));
  Strings parts;
  if (use.gpu->fault) parts.push_back(terminal.paint(Tone::red, "does not answer"));
  if (!owners.empty())
    parts.push_back(use.idle ? terminal.paint(Tone::yellow, "idle, allocated to " + join_some(owners, 2))
                             : "allocated to " + join_some(owners, 2));
  if (use.unattributed_bytes.value_or(0) > kDriverOverhead)
    parts.push_back(bytes(use.unattributed_bytes) + " unattributed");
  return join(parts, "; ");
}

std::string render_gpus(const Terminal& terminal, const PsView& view, bool bars) {
  std::vector<Strings> table = {{"GPU", "LOAD", "MEMORY"}};
  for (const GpuUse& use : view.usage) {
    const Gpu& gpu = *use.gpu;
    const std::string load =
        (bars ? bar(terminal, gpu.utilization.value_or(0), 100) : "") + percent(gpu.utilization);
    const std::string memory =
        (bars ? bar(terminal, gpu.used_bytes.value_or(0), gpu.total_bytes.value_or(0)) : "") +
        (gpu.total_bytes ? bytes(gpu.used_bytes) + " / " + bytes(gpu.total_bytes) : "-");
    table.push_back({std::to_string(gpu.index), load, memory, status_text(terminal, use)});
  }
  return "\n" + format_table(table);
}

Strings process_row(const Terminal& terminal, const PsView& view, const Gpu& gpu, const ProcessUse& use) {
  const GpuProcess& listed = use.listed;
  const MigInstance* instance = find_instance(gpu, listed);
  std::string kinds;
  for (const std::string& kind : listed.kinds)
    kinds += fmt::format("{}{:c}", kinds.empty() ? "" : "+", kind.front() - 'a' + 'A');
  const std::string place =
      instance != nullptr ? fmt::format("{}:{}", gpu.index, instance->index) : std::to_string(gpu.index);
  if (use.user == nullptr)
    return {place, std::to_string(listed.pid), "-", kinds, bytes(listed.memory_bytes), "-", "-",
            "-",   "(ended or hidden)"};
  const GpuUser& user = *use.user;
  return {place,
          number(view.host_pid(user)),
          number(view.container_pid(user)),
          use.from_open_device ? "open" : kinds,
          bytes(listed.memory_bytes),
          percent(listed.utilization),
          format_duration(view.age_seconds(user)),
          printable(user.user),
          printable(user.process.name),
          describe_owner(user.owner) +
              (user.owner.has_ended ? terminal.paint(Tone::yellow, "  has ended") : "") +
              (use.without_allocation ? terminal.paint(Tone::yellow, "  not allocated this GPU") : "")};
}

std::string render_processes(const Terminal& terminal, const PsView& view, bool compact) {
  std::vector<Strings> table = {
      {"GPU", "PID", "INNER", "TYPE", "MEMORY", "LOAD", "AGE", "USER", "COMMAND", "OWNER"}};
  for (const GpuUse& use : view.usage) {
    for (const ProcessUse& process : use.processes)
      table.push_back(process_row(terminal, view, *use.gpu, process));
  }
  if (table.size() == 1) {
    const bool is_certain =
        view.exit_code() == 0 && view.snapshot->system->host_pid_namespace != false && view.gaps.empty();
    return is_certain ? "\nNo process uses a GPU.\n" : "\nNo GPU process is visible.\n";
  }
  // On a narrow screen the owner matters more than the type, the age and the user.
  for (Strings& row : table) {
    if (!compact) break;
    row.erase(row.begin() + 6, row.begin() + 8);
    row.erase(row.begin() + 3);
  }
  return "\n" + format_table(table);
}

std::string render_holders(const PsView& view) {
  if (!view.snapshot->holders.known()) return {};
  const Holders& holders = *view.snapshot->holders;
  std::vector<Strings> table = {{"PID", "USER", "COMMAND", "OWNER", "HOLDS"}};
  for (const GpuUser& holder : holders.processes) {
    table.push_back({std::to_string(holder.process.pid), printable(holder.user),
                     printable(holder.process.name), describe_owner(holder.owner),
                     printable(replace_all(join(holder.devices, " "), "/dev/", ""))});
  }
  std::string out =
      table.size() > 1 ? "\n" + format_table(table) : "\nNo visible process holds an NVIDIA device.\n";
  if (!holders.modules.empty())
    out += fmt::format("Kernel modules that hold nvidia: {}\n", printable(join(holders.modules)));
  return out;
}

}  // namespace

std::string render_ps(const Terminal& terminal, const PsView& view, bool bars) {
  std::string out = render_headline(terminal, *view.snapshot);
  if (!view.usage.empty())
    out += render_gpus(terminal, view, bars) + render_processes(terminal, view, bars && terminal.width < 100);
  out += render_idle(*view.idle);
  if (view.holders) out += render_holders(view);
  if (std::ranges::count(view.findings, "pid-namespace-hides-processes", &Finding::id) > 0) {
    out += "\n" +
           terminal.wrap(
               "This PID namespace hides other processes: run `gpunode ps` on the node, or in a hostPID pod.",
               0) +
           "\n";
  }
  return out + render_gaps(terminal, view.gaps);
}

}  // namespace gpunode
