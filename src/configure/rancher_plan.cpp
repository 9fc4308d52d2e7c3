#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "configure/cri_table.h"
#include "configure/node_files.h"
#include "configure/planners.h"
#include "configure/rancher_guard.h"
#include "configure/toml_layout.h"

// k3s and RKE2 write containerd's file anew at each start, from a template of their own or the user's.
namespace gpunode {
namespace {

constexpr std::string_view kBaseTemplate = "{{ template \"base\" . }}\n";

struct Template {
  Document document;
  KeyPath table;
  bool extends_base = false;
  const Document* rendered = nullptr;  // the file that the last start generated

  [[nodiscard]] Settings cri() const { return values_within(document.settings, table); }
};

// containerd 1.x would let a drop-in replace all CRI settings.
std::string drop_in_for(const Document& rendered) {
  const Setting* imports = find_setting(rendered.settings, {"imports"});
  if (imports == nullptr || version_of(rendered, 1) < 3) return {};
  for (const std::string& entry : value_of_literal(imports->literal).texts()) {
    const std::string pattern = absolute_from(parent_of(rendered.path), entry);
    if (pattern.ends_with(".toml.d/*.toml")) return join_path(parent_of(pattern), "99-nvidia.toml");
  }
  return {};
}

// The first one that exists is the one in use. The older name works with every release.
std::string template_path(const Host& host, const Document& rendered) {
  std::string newer = join_path(parent_of(rendered.path), "config-v3.toml.tmpl");
  const std::string older = join_path(parent_of(rendered.path), "config.toml.tmpl");
  if (host.exists(newer)) return newer;
  return host.exists(older) || version_of(rendered, 2) < 3 ? older : newer;
}

Result<Template> load_template(const Host& host, const std::string& path, const Document& rendered) {
  Result<Document> document = load_document(host, path, Syntax::toml_template);
  if (!document) return fail(document.error());
  if (trim(document->text.value_or("")).empty()) document->text = kBaseTemplate;
  const bool extends_base = contains(document->text.value_or(""), "template \"base\"");
  const int64_t of_base = contains(base_name(path), "v3") ? 3 : 2;
  KeyPath table = cri_table_of(extends_base ? of_base : version_of(*document, 1));
  return Template{std::move(*document), std::move(table), extends_base, &rendered};
}

// What the base template gives the runc handler.
Settings base_runc(const Template& source) {
  Settings runc = values_within(source.rendered->settings, joined(source.table, handler_path("runc")));
  const KeyPath systemd = {"options", "SystemdCgroup"};
  std::erase_if(runc, [&](const Setting& setting) { return setting.path == systemd; });
  runc.emplace_back(Setting{.path = systemd}).literal = "{{ .SystemdCgroup }}";
  for (Setting& setting : runc) setting.path = joined(handler_path("runc"), setting.path);
  return runc;
}

// Whether a key that we write is sure to be rendered, and only once.
bool is_ours_to_set(const Template& source, const KeyPath& path) {
  const KeyPath key = joined(source.table, path);
  const KeyPath table(key.begin(), key.end() - 1);
  const Result<TomlLayout> layout = scan_toml(source.document.text.value_or(""), Syntax::toml_template);
  const TomlItem* header = layout ? layout->find(table) : nullptr;
  if (header == nullptr) {
    const bool base_has_table = source.table == cri_table_of(2) || table == source.table ||
                                find_setting(source.rendered->settings, table) != nullptr;
    return !source.extends_base || !base_has_table;
  }
  const TomlItem* item = layout->find(key);
  return item == nullptr || layout->masked.depth_at(item->begin) == layout->masked.depth_at(header->begin);
}

// TOML cannot reopen the table with default_runtime_name. containerd 1.x obeys the older default_runtime, and
// 2.x a table of the newer name; each ignores the other.
Result<void> set_default_from_outside(Template& source, const ConfigureRequest& request, const Plan& plan) {
  if (source.table == cri_table_of(3)) {
    if (text_at(source.rendered->settings, joined(source.table, kDefaultNamePath)) == request.name) return {};
    return fail(fmt::format(
        "the default runtime comes from {0}'s own default-runtime setting, in /etc/rancher/{0}/config.yaml "
        "or on its command line; change or remove that, restart it, and run this again",
        plan.engine.label()));
  }
  const KeyPath handler = joined(source.table, handler_path(request.name));
  for (const Setting& setting : values_within(source.document.settings, handler))
    source.document.set(joined(joined(source.table, kOldDefaultPath), setting.path), setting.literal);
  source.document.set(joined(cri_table_of(3), kDefaultNamePath), quoted_literal(request.name));
  return {};
}

Result<void> apply_changes(Document& document) {
  Result<FileEdit> edit = document.edit();
  if (!edit) return fail(edit.error());
  document.text = std::move(edit->after);
  document.changes.clear();
  return {};
}

// k3s and RKE2 add an nvidia handler themselves when they find nvidia-container-runtime, and a second one is
// an error.
Result<void> add_handler(Template& source, const ConfigureRequest& request, const Plan& plan) {
  Document& document = source.document;
  const std::string text = document.text.value_or("");
  const bool needs_guard = !document.mentions(joined(source.table, handler_path(request.name))) &&
                           (source.extends_base || contains(text, ".ExtraRuntimes"));
  Settings cri = source.extends_base ? base_runc(source) : Settings();
  std::ranges::copy(source.cri(), std::back_inserter(cri));
  for (const Setting& setting : handler_settings(cri, request.name, plan.binary))
    document.set(joined(source.table, setting.path), setting.literal);
  if (!needs_guard) return apply_changes(document);
  const Result<std::string> tables =
      edit_text("", Syntax::toml_template, std::exchange(document.changes, {}));
  if (!tables) return fail_in(document.path, tables.error());
  document.text = append_guarded(text, request.name, *tables);
  return {};
}

Result<void> edit_template(Template& source, const ConfigureRequest& request, Plan& plan) {
  if (request.adds_handler) {
    if (Result<void> added = add_handler(source, request, plan); !added) return added;
  }
  if (request.as_default && is_ours_to_set(source, kDefaultNamePath)) {
    source.document.set(joined(source.table, kDefaultNamePath), quoted_literal(request.name));
  } else if (request.as_default) {
    if (Result<void> set = set_default_from_outside(source, request, plan); !set) return set;
  }
  if (request.enables_cdi && is_ours_to_set(source, {"enable_cdi"})) {
    source.document.set(source.table / "enable_cdi", "true");
  } else if (request.enables_cdi && source.table != cri_table_of(3)) {
    return fail(
        fmt::format("{}: a template cannot add enable_cdi to the table that \"base\" writes; upgrade "
                    "to a release with containerd 2, where CDI is on",
                    source.document.path));
  }
  return apply_changes(source.document);
}

}  // namespace

Result<void> plan_rancher(const Host& host, const ConfigureRequest& request, Plan& plan) {
  // The generated file is rewritten at each start, so damage to it does not matter.
  const Document rendered = load_document(host, plan.engine.config_path, Syntax::toml)
                                .value_or(Document{.path = plan.engine.config_path});
  const bool names_template = request.config.ends_with(".tmpl");
  const std::string path = names_template ? request.config : template_path(host, rendered);
  if (const std::string drop_in = drop_in_for(rendered); !drop_in.empty() && !names_template) {
    ConfigureRequest through_drop_in = request;
    through_drop_in.drop_in = drop_in;
    return plan_containerd(host, through_drop_in, plan);
  }
  Result<std::optional<std::string>> before = read_if_present(host, path);
  if (!before) return fail(before.error());
  Result<Template> source = load_template(host, path, rendered);
  if (!source) return fail(source.error());
  const std::optional<std::string> unedited = source->document.text;
  if (Result<void> edited = edit_template(*source, request, plan); !edited) return edited;
  if (source->document.text != unedited)
    plan.edits.push_back({path, std::move(*before), source->document.text});
  const std::string found = find_program(host, "nvidia-container-runtime");
  if (!found.empty() && found != plan.binary && has_guard(source->document.text.value_or(""), "nvidia")) {
    plan.notes.push_back(fmt::format(
        "While {} is there, the nvidia handler that is added by itself runs that program.", found));
  }
  return {};
}

}  // namespace gpunode
