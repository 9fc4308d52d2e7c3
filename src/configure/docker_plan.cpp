#include "base/format.h"
#include "configure/planners.h"
#include "host/process.h"

namespace gpunode {
namespace {

// dockerd refuses to start when a setting is both a flag and in its file.
Result<void> check_flags(const Host& host, const Engine& engine, const Document& document) {
  const Strings arguments = engine.pid ? read_arguments(host, *engine.pid) : Strings();
  for (const Change& change : document.changes) {
    const std::string& key = change.path.front();
    const std::string flag = key == "runtimes"   ? "--add-runtime"
                             : key == "features" ? "--feature"
                                                 : "--" + key;
    if (option_value(arguments, {flag}).empty()) continue;
    return fail(
        fmt::format("{}: dockerd runs with {}, and would not start with \"{}\" in this file too; move "
                    "that flag from its unit into the file first",
                    document.path, flag, key));
  }
  return {};
}

}  // namespace

Result<void> plan_docker(const Host& host, const ConfigureRequest& request, Plan& plan) {
  Result<Document> document = load_document(host, plan.engine.config_path, Syntax::json);
  if (!document) return fail(document.error());
  if (request.adds_handler) {
    const KeyPath handler = {"runtimes", request.name};
    // A runtime has either a path or a shim, never both.
    const bool names_shim = !text_at(document->settings, handler / "runtimeType").empty();
    document->set(names_shim ? handler / "options" / "BinaryName" : handler / "path",
                  quoted_literal(plan.binary));
  }
  if (request.as_default) document->set({"default-runtime"}, quoted_literal(request.name));
  if (request.enables_cdi) document->set({"features", "cdi"}, "true");
  if (Result<void> checked = check_flags(host, plan.engine, *document); !checked) return checked;
  if (plan.engine.flavour == Flavour::snap)
    plan.warnings.emplace_back(
        "Docker runs as a snap, which is confined away from the node's programs and driver.");
  return add_edits({*document}, plan);
}

}  // namespace gpunode
