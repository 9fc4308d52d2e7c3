#include <memory>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "diagnose/node.h"
#include "diagnose/report_json.h"

namespace gpunode {
namespace {

struct NicsOptions {
  NodeOptions node;
  bool json = false;
};

std::string render_port_table(const PlacedPorts& ports) {
  std::vector<Strings> table = {
      {"PORT", "PCI ADDRESS", "LINK", "STATE", "Gb/s", "RAIL", "NEAREST GPU", "FIRMWARE", "GUID", "ROLE"}};
  for (const PlacedPort& port : ports) {
    Strings row = {port.name(),
                   port.address,
                   std::string(name_of(port.link.link_layer)),
                   port.link.state,
                   port.link.gbps() > 0 ? std::to_string(port.link.gbps()) : "",
                   port.rail ? std::to_string(*port.rail) : "",
                   port.gpu.empty() ? "" : fmt::format("{} {}", port.gpu, port.distance),
                   port.firmware,
                   port.link.guid,
                   fmt::format("{} ({})", port.role, port.reason)};
    for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
    table.push_back(std::move(row));
  }
  return format_table(table);
}

int run_nics(const NicsOptions& options) {
  const Result<Snapshot> snapshot = observe(options.node, Scope::network);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const Node node(*snapshot);
  Gaps gaps = snapshot->lost_workers;
  if (snapshot->network.is_unreadable()) gaps.push_back({"network", snapshot->network.reason()});
  if (snapshot->pci.is_unreadable() && !snapshot->system->wsl)
    gaps.push_back({"pci", snapshot->pci.reason()});
  const int code = gaps.empty() ? kExitFine : kExitUnknown;

  Strings bare;
  for (const RdmaAdapter& adapter : snapshot->network->adapters) {
    if (adapter.name.empty()) bare.push_back(adapter.id());
  }
  if (options.json) {
    return print_json(Tree::object({{"schema", "gpunode.nics/1"},
                                    {"node", Tree::text_or_null(snapshot->system->hostname)},
                                    {"ports", ports_to_json(node.ports())},
                                    {"without_rdma_device", bare},
                                    {"unchecked", gaps_to_json(gaps)}}),
                      code);
  }
  std::string text = node.ports().empty() ? "" : render_port_table(node.ports());
  if (text.empty() && gaps.empty()) text = "This machine has no RDMA port.\n";
  if (!bare.empty())
    text += fmt::format("\nOn the PCI bus, without an RDMA device: {}\n", printable(join(bare)));
  return print(text + render_gaps(Terminal::detect(), gaps), code);
}

}  // namespace

void declare_nics(Arguments program) {
  const auto options = std::make_shared<NicsOptions>();
  const Arguments command = program.command("nics", "List the RDMA ports, with their roles and nearest GPUs",
                                            [options] { return run_nics(*options); });
  declare_node(command, options->node);
  declare_output(command, options->json);
}

}  // namespace gpunode
