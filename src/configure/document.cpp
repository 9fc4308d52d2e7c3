#include "configure/document.h"

#include <algorithm>

#include "configure/node_files.h"

namespace gpunode {

void Document::set(const KeyPath& key, const std::string& literal) {
  const Setting* present = find_setting(settings, key);
  if (present != nullptr && same_value(present->literal, literal)) return;
  settings.push_back({key, literal});
  changes.push_back({key, literal});
}

bool Document::mentions(const KeyPath& table) const {
  return std::ranges::any_of(
      settings, [&](const Setting& setting) { return shared_length(setting.path, table) == table.size(); });
}

Result<FileEdit> Document::edit() const {
  if (changes.empty()) return FileEdit{path, text, text};
  Result<std::string> edited = edit_text(text.value_or(""), syntax, changes);
  if (!edited) return fail_in(path, edited.error());
  return FileEdit{path, text, std::move(*edited)};
}

Syntax syntax_of(std::string_view path, Syntax usual) {
  return path.ends_with(".tmpl") || path.ends_with("-template.toml") ? Syntax::toml_template : usual;
}

Result<Document> load_document(const Host& host, const std::string& path, Syntax usual) {
  Result<std::optional<std::string>> text = read_if_present(host, path);
  if (!text) return fail(text.error());
  Document document{.path = path, .syntax = syntax_of(path, usual), .text = std::move(*text)};
  Result<Settings> settings = read_settings(document.text.value_or(""), document.syntax);
  if (!settings) return fail_in(path, settings.error());
  document.settings = std::move(*settings);
  return document;
}

Failure fail_in(const std::string& path, const Error& error) { return fail(path + ": " + error.message); }

Result<std::vector<Document>> load_toml_documents(const Host& host, const Strings& paths) {
  std::vector<Document> documents;
  for (const std::string& path : paths) {
    Result<Document> document = load_document(host, path, Syntax::toml);
    if (!document) return fail(document.error());
    documents.push_back(std::move(*document));
  }
  return documents;
}

}  // namespace gpunode
