#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "configure/cri_table.h"
#include "configure/planners.h"
#include "host/process.h"

namespace gpunode {
namespace {

const KeyPath kDefaultPath = {"crio", "runtime", "default_runtime"};

KeyPath crio_table_of(std::string_view handler) { return KeyPath{"crio", "runtime", "runtimes"} / handler; }

std::string main_file_of(const Host& host, const Engine& engine) {
  const std::string named =
      engine.pid ? option_value(read_arguments(host, *engine.pid), {"-c", "--config"}) : "";
  return named.empty() ? join_path(parent_of(engine.config_path), "crio.conf") : clean_path(named);
}

// In the order in which CRI-O reads them: the main file, then every file of the drop-in directory.
Result<std::vector<Document>> load_crio_files(const Host& host, const Engine& engine,
                                              const std::string& own) {
  Strings paths = host.glob(join_path(engine.config_path, "*"));
  std::erase_if(paths,
                [&](const std::string& path) { return host.stat(path).value_or(FileInfo()).is_directory(); });
  const std::string main_file = main_file_of(host, engine);
  if (own != main_file) add_once(paths, own);
  std::ranges::sort(paths);
  paths.insert(paths.begin(), main_file);
  return load_toml_documents(host, paths);
}

Document* last_with(std::vector<Document>& documents, const KeyPath& path) {
  const auto found = std::ranges::find_if(documents.rbegin(), documents.rend(),
                                          [&](const Document& document) { return document.mentions(path); });
  return found != documents.rend() ? &*found : nullptr;
}

// A later file replaces a handler's whole table.
Settings handler_in_force(std::vector<Document>& documents, std::string_view name) {
  const Document* last = last_with(documents, crio_table_of(name));
  return last != nullptr ? values_within(last->settings, crio_table_of(name)) : Settings();
}

// The monitor's path matters most: CRI-O drops a handler whose conmon it cannot find.
Settings model_of(std::vector<Document>& documents) {
  const Document* with_default = last_with(documents, kDefaultPath);
  for (const std::string& name : Strings{
           with_default != nullptr ? text_at(with_default->settings, kDefaultPath) : "", "crun", "runc"}) {
    Settings model = handler_in_force(documents, name);
    if (model.empty() || !has({"", "oci"}, text_at(model, {"runtime_type"}))) continue;
    std::erase_if(model, [](const Setting& setting) {
      return has({"runtime_path", "platform_runtime_paths", "inherit_default_runtime"}, setting.path.front());
    });
    return model;
  }
  return {};
}

void add_crio_handler(Document& home, const std::string& name, const std::string& binary,
                      const Settings& model) {
  const KeyPath table = crio_table_of(name);
  const bool is_new = !home.mentions(table);
  home.set(table / "runtime_path", quoted_literal(binary));
  if (is_new) {
    home.set(table / "runtime_type", quoted_literal("oci"));
    for (const Setting& setting : model) home.set(joined(table, setting.path), setting.literal);
  }
  // It would put the default runtime's path in place of ours.
  if (home.mentions(table / "inherit_default_runtime")) home.set(table / "inherit_default_runtime", "false");
}

}  // namespace

Result<void> plan_crio(const Host& host, const ConfigureRequest& request, Plan& plan) {
  if (request.enables_cdi) plan.notes.emplace_back("CRI-O always acts on CDI.");
  if (!request.adds_handler) return {};
  const std::string& directory = plan.engine.config_path;
  const bool names_directory =
      request.config.ends_with(".d") || host.stat(request.config).value_or(FileInfo()).is_directory();
  std::string named = names_directory ? "" : request.config;
  if (!request.drop_in.empty()) named = request.drop_in;
  const std::string own_path = named.empty() ? join_path(directory, "99-nvidia.toml") : named;
  Result<std::vector<Document>> documents = load_crio_files(host, plan.engine, own_path);
  if (!documents) return fail(documents.error());

  Document* own = &*std::ranges::find(*documents, own_path, &Document::path);
  Document* with_handler = last_with(*documents, crio_table_of(request.name));
  Document* home = with_handler != nullptr && (named.empty() || with_handler > own) ? with_handler : own;
  Document* with_default = last_with(*documents, kDefaultPath);
  const Settings model = model_of(*documents);
  const bool is_default =
      with_default != nullptr && text_at(with_default->settings, kDefaultPath) == request.name;
  if (request.as_default && !is_default) {
    Document* target = with_default != nullptr && with_default > home ? with_default : home;
    target->set(kDefaultPath, quoted_literal(request.name));
  }
  add_crio_handler(*home, request.name, plan.binary, model);
  return add_edits(*documents, plan);
}

}  // namespace gpunode
