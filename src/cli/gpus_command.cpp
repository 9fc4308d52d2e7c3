#include <algorithm>
#include <memory>

#include "base/format.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "diagnose/coverage.h"

namespace gpunode {
namespace {

struct GpusOptions {
  NodeOptions node;
  bool json = false;
};

// A GPU as NVML, procfs and the PCI bus describe it. One that NVML does not list is still a row.
struct Row {
  Gpu gpu;
  bool has_index = false;
  std::string problem;
};

std::string why_unlisted(const Snapshot& snapshot, const PciDevice& device) {
  if (device.driver != "nvidia")
    return device.driver.empty() ? "no driver is bound" : "bound to " + device.driver;
  return snapshot.driver.answered() ? "not listed by NVML" : "NVML gave no data";
}

std::vector<Row> find_rows(const Snapshot& snapshot) {
  std::vector<Row> rows;
  for (const GpuRecord& record : own_gpu_records(snapshot)) {
    Row row{.gpu = {.address = record.address}};
    if (record.nvml != nullptr) {
      row = {.gpu = *record.nvml, .has_index = true};
      if (const std::optional<DriverFault>& fault = record.nvml->fault) row.problem = describe(*fault);
    } else {
      row.problem = why_unlisted(snapshot, *record.pci);
    }
    row.gpu.name = record.name;
    row.gpu.uuid = record.uuid;
    row.gpu.minor_number = record.minor_number;
    rows.push_back(std::move(row));
  }
  return rows;
}

Tree watts(std::optional<unsigned> milliwatts) { return milliwatts ? Tree(*milliwatts / 1000.0) : Tree(); }

Tree row_to_json(const Row& row) {
  const Gpu& gpu = row.gpu;
  Tree instances = Tree::List();
  for (const MigInstance& one : *gpu.mig_instances) {
    instances.push(Tree::object({{"uuid", Tree::text_or_null(one.uuid)},
                                 {"name", Tree::text_or_null(one.name)},
                                 {"gpu_instance", one.gpu_instance},
                                 {"compute_instance", one.compute_instance}}));
  }
  return Tree::object(
      {{"index", row.has_index ? Tree(gpu.index) : Tree()},
       {"uuid", Tree::text_or_null(gpu.uuid)},
       {"serial", Tree::text_or_null(gpu.serial)},
       {"name", Tree::text_or_null(gpu.name)},
       {"pci_address", Tree::text_or_null(gpu.address)},
       {"minor", gpu.minor_number},
       {"compute_capability", Tree::text_or_null(gpu.compute_capability)},
       {"total_bytes", gpu.total_bytes},
       {"used_bytes", gpu.used_bytes},
       {"utilization_percent", gpu.utilization},
       {"temperature_celsius", gpu.celsius},
       {"power_watts", watts(gpu.milliwatts)},
       {"power_limit_watts", watts(gpu.limit_milliwatts)},
       {"mig_instances", gpu.mig_enabled == true && gpu.mig_instances.known() ? instances : Tree()},
       {"problem", Tree::text_or_null(row.problem)}});
}

Tree gpus_document(const Snapshot& snapshot, const std::vector<Row>& rows, const Gaps& gaps) {
  Tree gpus = Tree::List();
  for (const Row& row : rows) gpus.push(row_to_json(row));
  const DriverFiles& files = *snapshot.driver_files;
  const std::optional<int64_t>& cuda = snapshot.driver.cuda_version;
  const Tree driver = Tree::object({{"version", Tree::text_or_null(snapshot.running_driver())},
                                    {"cuda", cuda ? Tree(cuda_version_text(*cuda)) : Tree()},
                                    {"layout", Tree::text_or_null(name_of(files.layout))},
                                    {"root", Tree::text_or_null(files.root)},
                                    {"library", Tree::text_or_null(files.nvml)}});
  return Tree::object({{"schema", "gpunode.gpus/1"},
                       {"node", Tree::text_or_null(snapshot.system->hostname)},
                       {"driver", driver},
                       {"gpus", gpus},
                       {"unchecked", gaps_to_json(gaps)}});
}

std::string with_unit(std::optional<unsigned> value, std::string_view unit) {
  return value ? fmt::format("{}{}", *value, unit) : "-";
}
std::string or_dash(const std::string& text) { return text.empty() ? "-" : printable(text); }

std::string render_rows(const std::vector<Row>& rows) {
  std::vector<Strings> table = {{"GPU", "NAME", "PCI ADDRESS", "MEMORY", "LOAD", "TEMP", "POWER", "UUID"}};
  std::string problems;
  for (const Row& row : rows) {
    const Gpu& gpu = row.gpu;
    const std::string memory = gpu.total_bytes ? (gpu.used_bytes ? format_bytes(*gpu.used_bytes) : "-") +
                                                     " / " + format_bytes(*gpu.total_bytes)
                                               : "-";
    table.push_back({row.has_index ? std::to_string(gpu.index) : "-", or_dash(gpu.name), or_dash(gpu.address),
                     memory, with_unit(gpu.utilization, "%"), with_unit(gpu.celsius, " °C"),
                     gpu.milliwatts ? fmt::format("{} W", *gpu.milliwatts / 1000) : "-", or_dash(gpu.uuid)});
    for (const MigInstance& one : *gpu.mig_instances) {
      table.push_back({fmt::format("{}:{}", gpu.index, one.index), or_dash(one.name), "",
                       one.used_bytes ? format_bytes(*one.used_bytes) : "-", "", "", "", or_dash(one.uuid)});
    }
    if (!row.has_index) problems += fmt::format("{}: {}\n", printable(gpu.address), printable(row.problem));
  }
  return "\n" + format_table(table) + (problems.empty() ? "" : "\n" + problems);
}

int gpus_exit_code(const Snapshot& snapshot, const std::vector<Row>& rows) {
  const bool none_at_all =
      snapshot.pci.known() && rows.empty() && !snapshot.system->wsl && !snapshot.system->tegra;
  const auto has_fault = [](const Gpu& gpu) { return gpu.fault.has_value(); };
  const bool some_fails = std::ranges::any_of(snapshot.driver.gpus, [](const Gpu& gpu) {
    return gpu.fault && gpu.fault->kind != FaultKind::unfinished;
  });
  if (none_at_all || some_fails || count_unlisted_gpus(snapshot) > 0) return kExitProblem;
  const bool is_partial =
      std::ranges::any_of(snapshot.driver.gpus, has_fault) || !snapshot.lost_workers.empty();
  return snapshot.driver.gpus.empty() || is_partial ? kExitUnknown : kExitFine;
}

int run_gpus(const GpusOptions& options) {
  const Result<Snapshot> snapshot = observe(options.node, Scope::gpus);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const std::vector<Row> rows = find_rows(*snapshot);
  const Gaps gaps = driver_gaps(*snapshot);
  const int code = gpus_exit_code(*snapshot, rows);
  if (options.json) return print_json(gpus_document(*snapshot, rows, gaps), code);
  const Terminal terminal = Terminal::detect();
  return print(render_headline(terminal, *snapshot) + (rows.empty() ? "" : render_rows(rows)) +
                   render_gaps(terminal, gaps) +
                   (code == kExitFine ? "" : "\n`gpunode doctor` names the cause.\n"),
               code);
}

}  // namespace

void declare_gpus(Arguments program) {
  const auto options = std::make_shared<GpusOptions>();
  const Arguments command =
      program.command("gpus", "List the GPUs", [options] { return run_gpus(*options); });
  declare_node(command, options->node);
  declare_output(command, options->json);
}

}  // namespace gpunode
