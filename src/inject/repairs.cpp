#include "inject/repairs.h"

#include "base/documents.h"
#include "host/write.h"
#include "inject/spec.h"
#include "inject/spec_files.h"

namespace gpunode {

Result<SpecText> generate_spec_text(const NodeAccess& node, const std::string& path) {
  Result<Spec> spec = generate_spec(node, {});
  if (!spec) return fail(spec.error());
  const Result<void> alone = Host::open(node.root).and_then(
      [&](const Host& host) { return check_no_rival(host, path, spec->document); });
  if (!alone) return fail(alone.error());
  if (const Result<Host> host = Host::open(node.root);
      host && !host->exists(hook_path_on(*host, node.root))) {
    spec->warnings.emplace_back(
        "gpunode is not installed on the node, and the spec's hook runs it: install it there");
  }
  return SpecText{.text = path.ends_with(".json") ? to_json(spec->document) + "\n" : to_yaml(spec->document),
                  .warnings = std::move(spec->warnings)};
}

Result<void> write_spec(const std::string& root, const std::string& path, const std::string& text) {
  const Result<Host> host = Host::open(root);
  if (!host) return fail(host.error());
  if (host->read(path, text.size()).value_or("") == text) return {};
  return replace_file(*host, host->resolve(path).value_or(path), text, WriteOptions{.flush = true});
}

}  // namespace gpunode
