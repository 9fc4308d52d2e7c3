#include "agent/state_file.h"

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kAgentStateSchema = "gpunode.agent-state/1";

Result<GpuHealthState> state_in(const Tree& document) {
  if (document["schema"].text() != kAgentStateSchema)
    return fail(fmt::format("its schema is not {}", kAgentStateSchema));
  GpuHealthState state;
  return decode(document, state).map([&] { return state; });
}

}  // namespace

Result<GpuHealthState> load_agent_state(const Host& host) {
  const GpuHealthState empty{.boot = read_boot_id(host)};
  const Result<std::string> text = host.read(kAgentStatePath, 4 * kMebibyte);
  if (!text) return text.error().is_absence() ? Result<GpuHealthState>(empty) : fail(text.error());
  Result<GpuHealthState> state = parse_json(*text).and_then(state_in);
  if (!state) return fail(fmt::format("{}: {}", kAgentStatePath, state.error().message));
  return state->boot == empty.boot ? state : empty;
}

Result<void> save_agent_state(const Host& host, const GpuHealthState& state) {
  Tree document = encode(state);
  document.append("schema", kAgentStateSchema);
  const std::string text = to_json(document) + "\n";
  if (host.read(kAgentStatePath, text.size()).value_or("") == text) return {};
  return replace_file(host, std::string(kAgentStatePath), text);
}

}  // namespace gpunode
