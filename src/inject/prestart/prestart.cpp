#include "inject/prestart/prestart.h"

#include <optional>

#include "base/format.h"
#include "inject/prestart/late_edits.h"
#include "inject/shim/grant.h"

namespace gpunode {

Result<Strings> add_gpus_to_container(const Host& host, const ShimSettings& settings,
                                      const GpuRequest& request, const Tree& state) {
  // A CDI spec can set variables and groups, and it is too late for those.
  if (contains(join(request.devices), "=")) {
    return fail(fmt::format(
        "--gpus takes indexes and UUIDs, not CDI names ({}). Use --device or --runtime=nvidia for those.",
        shorten(join_some(request.devices), 200)));
  }
  const tl::expected<Tree::List, Refusal> edits = grant(host, settings, request);
  if (!edits) return fail(explain_refusal(edits.error(), settings));
  return apply_edits_late(host, state, *edits);
}

Result<Strings> add_requested_gpus(const Tree& state, const Tree& config) {
  const Result<Host> host = Host::open("/");
  if (!host) return fail(host.error());
  ShimSettings settings = read_shim_settings(*host, shim_settings_path());
  settings.is_legacy = true;
  const std::optional<GpuRequest> request = read_request(config, settings);
  return request ? add_gpus_to_container(*host, settings, *request, state) : Strings();
}

}  // namespace gpunode
