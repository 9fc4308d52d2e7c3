#pragma once

#include "configure/document.h"
#include "configure/plan.h"

// containerd's settings for Kubernetes. Paths in `cri` start below the plugin's table.
namespace gpunode {

// The plugin's table at this version of the file format.
KeyPath cri_table_of(int64_t version);
int64_t version_of(const Document& document, int64_t otherwise);
// The table that holds the document's handlers, or would. `daemon` is containerd's major version, or 0.
KeyPath cri_table_in(const Document& document, int64_t version, int64_t daemon);

// What must be set so that the handler exists, runs `binary` and otherwise behaves as the default runtime.
Settings handler_settings(const Settings& cri, const std::string& name, const std::string& binary);
// The handler, and whatever else the request asks for.
Settings requested_settings(const Settings& cri, const ConfigureRequest& request, const Plan& plan);

KeyPath handler_path(std::string_view name);
KeyPath joined(KeyPath table, const KeyPath& path);

inline const KeyPath kDefaultNamePath = {"containerd", "default_runtime_name"};
// The setting that default_runtime_name replaced. In containerd 1.x it still takes precedence.
inline const KeyPath kOldDefaultPath = {"containerd", "default_runtime"};
inline constexpr const char* kRuncShim = "io.containerd.runc.v2";

}  // namespace gpunode
