#pragma once

#include "configure/diff.h"
#include "configure/settings.h"
#include "host/host.h"

namespace gpunode {

// One of a node's configuration files, and the changes meant for it.
struct Document {
  std::string path;
  Syntax syntax = Syntax::toml;
  std::optional<std::string> text;  // nothing while the file does not exist
  Settings settings;
  Changes changes;

  // Does nothing if the key has this value.
  void set(const KeyPath& key, const std::string& literal);
  [[nodiscard]] bool mentions(const KeyPath& table) const;
  [[nodiscard]] Result<FileEdit> edit() const;
};

// Decided by the file's name. A file that is not a template has the syntax `usual`.
Syntax syntax_of(std::string_view path, Syntax usual);
[[nodiscard]] Result<Document> load_document(const Host& host, const std::string& path, Syntax usual);
[[nodiscard]] Result<std::vector<Document>> load_toml_documents(const Host& host, const Strings& paths);
Failure fail_in(const std::string& path, const Error& error);

}  // namespace gpunode
