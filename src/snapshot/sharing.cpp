#include "snapshot/sharing.h"

#include "base/documents.h"
#include "base/format.h"
#include "mps/daemons.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

Result<Tree> read_record(const Host& host, std::string_view path) {
  return host.read(path, 4 * kMebibyte).and_then([&](const std::string& text) -> Result<Tree> {
    Result<Tree> document = parse_json(text);
    if (!document) return fail(fmt::format("{}: {}", path, document.error().message));
    return document;
  });
}

}  // namespace

Result<AgentRecord> read_agent_record(const Host& host, const std::string& boot_id) {
  const Result<Tree> state = read_record(host, "/run/gpunode/agent.json");
  // The agent reports a damaged file itself, and writes it again.
  if (!state && state.error().is_denial()) return fail(state.error());
  if (!state || (*state)["boot"].text() != boot_id) return fail("no agent has run in this boot", ENOENT);
  const Tree slices = read_record(host, "/run/gpunode/dra.json").value_or(Tree());
  return AgentRecord{.mode = (*state)["mode"].is_text() ? (*state)["mode"].text() : "plugin",
                     .held_back = (*state)["held_back"].texts(),
                     .published = slices["published"].texts(),
                     .on_demand = slices["on_demand"].texts()};
}

Result<std::vector<MpsRecord>> read_mps_records(const Host& host) {
  const Result<MpsDaemons> all = read_mps_daemons(host);
  if (!all) return fail(all.error());
  std::vector<MpsRecord> records;
  for (const MpsDaemon& daemon : all->daemons) {
    MpsRecord& record = records.emplace_back(MpsRecord{.name = daemon.name,
                                                       .log = mps_paths(daemon.name).logs + "/control.log",
                                                       .is_supervised = all->is_supervised});
    const MpsStatus status = daemon.status.value_or(MpsStatus());
    for (const auto& [address, mode] : status.earlier_modes) record.changed_modes.push_back(address);
    const std::optional<MpsRequest>& request = daemon.request;
    if (!request) continue;
    for (const MpsDevice& device : request->devices) record.devices.push_back(device.uuid);
    const Result<void> runs = mps_daemon_problem(*all, daemon);
    if (!runs && runs.error().code != EAGAIN) record.problem = runs.error().message;
  }
  return records;
}

DraSocket find_dra_socket(const Host& host, const std::string& kubelet_root) {
  // A driver that updates without a gap has its pod's UID in the name.
  const std::string start = fmt::format("{}/plugins_registry/{}", kubelet_root, kDraDriver);
  const Strings found = host.glob(start + "*-reg.sock");
  return {.path = found.empty() ? start + "-reg.sock" : found.front(), .exists = !found.empty()};
}

}  // namespace gpunode
