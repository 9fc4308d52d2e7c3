#include "inject/oci_config.h"

#include "base/documents.h"
#include "base/file.h"

namespace gpunode {
namespace {

Result<Tree> read_oci_document(const std::string& path, const std::string& name) {
  return read_input(path, kMaxOciDocumentSize).and_then([&](const std::string& text) {
    return parse_json(text).map_error(
        [&](const Error& error) { return Error{.message = name + ": " + error.message}; });
  });
}

}  // namespace

Result<Tree> read_oci_config(const std::string& path) { return read_oci_document(path, path); }

Result<Tree> read_oci_state() { return read_oci_document("-", "the container's state on standard input"); }

}  // namespace gpunode
