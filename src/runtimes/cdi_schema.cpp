#include "runtimes/cdi_schema.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/documents.h"
#include "base/format.h"
#include "base/version.h"

namespace gpunode {
namespace {

constexpr std::string_view kCdiVersions = "0.3.0 0.4.0 0.5.0 0.6.0 0.7.0 0.8.0 1.0.0 1.1.0";
constexpr std::string_view kHookStages =
    "prestart createRuntime createContainer startContainer poststart poststop";

bool is_one_of(std::string_view word, std::string_view choices) {
  return std::ranges::count(words(choices), word) > 0;
}

bool is_cdi_name(std::string_view name, std::string_view marks) {
  return !name.empty() && trim(name, marks) == name && std::ranges::all_of(name, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || marks.find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

bool is_filled(const Tree& value) {
  return !value.items().empty() || !value.members().empty() || !value.text().empty();
}

std::string canonical_key(const std::string& key) {
  static const Views camel_cased = words(
      "cdiVersion containerEdits deviceNodes netDevices intelRdt additionalGids hostInterfaceName hostPath "
      "fileMode containerPath hookName");
  if (std::ranges::count(camel_cased, key) > 0) return key;
  const auto found = std::ranges::find(camel_cased, lower(key), lower);
  return found != camel_cased.end() ? std::string(*found) : lower(key);
}

Tree with_canonical_keys(const Tree& value) {
  if (!value.is_list() && !value.is_map()) return value;
  Tree out = value.is_list() ? Tree(Tree::List()) : Tree::object();
  for (const Tree& item : value.items()) out.push(with_canonical_keys(item));
  for (const auto& [key, member] : value.members())
    out.append(canonical_key(key), with_canonical_keys(member));
  return out;
}

class SpecValidator {
 public:
  explicit SpecValidator(const Tree& document)
      : document_(&document), version_(trim(document["cdiVersion"].text(), "v")) {}

  CdiVerdict validate() {
    const Tree& document = *document_;
    if (!document.is_map())
      return {.error = document.is_null() ? "the file is empty" : "it is not a CDI spec"};
    check_version();
    check_kind(document["kind"].text());
    check_keys(document, "the spec", "cdiVersion kind annotations devices containerEdits");
    if (is_filled(document["annotations"])) needs("annotations", "0.6.0");
    check_edits(document["containerEdits"]);
    if (document["devices"].items().empty()) reject("it defines no device");
    for (const Tree& device : document["devices"].items()) check_device(device);
    if (Version(verdict_.newest_field_version) > Version(version_)) {
      reject(fmt::format("{} needs cdiVersion {}, and the file says {}", verdict_.newest_field,
                         verdict_.newest_field_version, version_));
    }
    return verdict_;
  }

 private:
  void reject(std::string why) {
    if (verdict_.error.empty()) verdict_.error = std::move(why);
  }

  void needs(const char* field, const char* version) {
    if (Version(version) <= Version(verdict_.newest_field_version)) return;
    verdict_.newest_field = field;
    verdict_.newest_field_version = version;
  }

  void check_version() {
    if (!Version(version_).known()) reject("it has no cdiVersion");
    if (!is_one_of(version_, kCdiVersions) && !is_later_cdi_version(version_))
      reject(fmt::format("there is no cdiVersion {}", shorten(version_, 40)));
  }

  void check_kind(std::string_view kind) {
    const auto [vendor, device_class] = cut(kind, "/");
    if (!is_cdi_kind_part(vendor) || !is_cdi_kind_part(device_class))
      reject("its kind is not of the form vendor/class");
    if (contains(device_class, ".")) needs("a dot in the class", "0.6.0");
  }

  void check_keys(const Tree& object, std::string_view what, std::string_view known) {
    std::set<std::string_view> seen;
    for (const auto& [key, value] : object.members()) {
      if (!seen.insert(key).second) reject(fmt::format("{} has the key {} twice", what, shorten(key, 60)));
      if (!is_one_of(key, known) && !is_later_cdi_version(version_))
        reject(fmt::format("{} has the unknown key {}", what, shorten(key, 60)));
    }
  }

  void check_device(const Tree& device) {
    const std::string name = cdi_text(device["name"]);
    const std::string what = fmt::format("the device \"{}\"", shorten(name, 60));
    if (name.empty()) reject("a device has no name");
    if (!is_cdi_name(name, "_-.:")) reject(what + " has a name that CDI does not allow");
    if (!names_.insert(name).second) reject(what + " is defined twice");
    if (to_unsigned(name.substr(0, 1))) needs("a name that starts with a digit", "0.5.0");
    if (is_filled(device["annotations"])) needs("annotations", "0.6.0");
    check_keys(device, what, "name annotations containerEdits");
    const Tree& edits = device["containerEdits"];
    check_edits(edits);
    const auto is_an_edit = [](const Tree::Member& member) {
      return is_filled(member.second) || member.second.is_map();
    };
    if (std::ranges::none_of(edits.members(), is_an_edit)) reject(what + " has no edits");
  }

  void check_variables(const Tree& list) {
    for (const std::string& entry : cdi_texts(list)) {
      if (!contains(entry, "=") || entry.starts_with('='))
        reject(fmt::format("the variable \"{}\" is not of the form NAME=value", shorten(entry, 60)));
    }
  }

  const Tree::List& entries(const Tree& edits, std::string_view list, std::string_view required,
                            std::string_view known) {
    const std::string what = fmt::format("an entry of {}", list);
    for (const Tree& entry : edits[list].items()) {
      for (const std::string_view key : words(required)) {
        if (entry[key].text().empty()) reject(fmt::format("{} has no {}", what, key));
      }
      check_keys(entry, what, known);
    }
    return edits[list].items();
  }

  void check_edits(const Tree& edits) {
    check_keys(edits, "containerEdits", "env deviceNodes netDevices hooks mounts intelRdt additionalGids");
    check_variables(edits["env"]);
    if (is_filled(edits["additionalGids"])) needs("additionalGids", "0.7.0");
    if (!edits["intelRdt"].is_null()) needs("intelRdt", "0.7.0");
    if (!entries(edits, "netDevices", "hostInterfaceName name", "hostInterfaceName name").empty())
      needs("netDevices", "1.1.0");
    for (const Tree& node : entries(edits, "deviceNodes", "path",
                                    "path hostPath type major minor fileMode permissions uid gid")) {
      const std::string& type = node["type"].text();
      const std::string& permissions = node["permissions"].text();
      if (is_filled(node["hostPath"])) needs("hostPath", "0.5.0");
      if (!type.empty() && !is_one_of(type, "b c u p"))
        reject(fmt::format("a device node has the type \"{}\"", shorten(type, 20)));
      if (!trim(permissions, "rwm").empty() && permissions != "none")
        reject(fmt::format("a device node has the permissions \"{}\"", shorten(permissions, 20)));
    }
    for (const Tree& mount :
         entries(edits, "mounts", "hostPath containerPath", "hostPath containerPath options type")) {
      if (is_filled(mount["type"])) needs("a mount's type", "0.4.0");
    }
    for (const Tree& hook : entries(edits, "hooks", "hookName path", "hookName path args env timeout")) {
      if (!is_one_of(hook["hookName"].text(), kHookStages))
        reject(fmt::format("there is no hook named \"{}\"", shorten(hook["hookName"].text(), 60)));
      check_variables(hook["env"]);
    }
  }

  const Tree* document_;
  std::string version_;
  std::set<std::string> names_;
  CdiVerdict verdict_;
};

}  // namespace

// Engines read both kinds of file as YAML, of which JSON is nearly a subset.
Result<Tree> parse_cdi_spec(std::string_view text, std::string_view path) {
  Result<Tree> document = parse_yaml(text);
  if (!document && path.ends_with(".json")) document = parse_json(text);
  return document.map(with_canonical_keys);
}

CdiVerdict judge_cdi_spec(const Tree& document) { return SpecValidator(document).validate(); }

bool is_later_cdi_version(std::string_view version) {
  return Version(version).first() == 1 && Version(version) > Version(words(kCdiVersions).back());
}

bool is_cdi_kind_part(std::string_view name) {
  return is_cdi_name(name, "_-.") && !to_unsigned(name.substr(0, 1));
}

std::string cdi_text(const Tree& value) {
  if (const auto number = value.integer()) return std::to_string(*number);
  if (const auto flag = value.boolean()) return *flag ? "true" : "false";
  return value.text();
}

Strings cdi_texts(const Tree& list) {
  Strings texts;
  for (const Tree& item : list.items()) texts.push_back(cdi_text(item));
  return texts;
}

}  // namespace gpunode
