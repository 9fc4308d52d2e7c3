#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "base/result.h"
#include "base/text.h"
#include "base/tree.h"

namespace gpunode {

// The kubectl on PATH, with the user's own credentials.
struct Kubectl {
  std::string context, kubeconfig;
  double timeout_seconds = 60;  // for each call

  [[nodiscard]] Strings access_flags() const;
  [[nodiscard]] Command command(const Strings& arguments) const;
  // Fails if kubectl cannot be started or does not end in time. Safe in several threads.
  [[nodiscard]] Result<CommandResult> run(const Strings& arguments) const;
  // Fails unless it exits 0, with EACCES if the user may not do it. The arguments start with a verb and its
  // object.
  [[nodiscard]] Result<std::string> output_of(const Strings& arguments) const;
  [[nodiscard]] Result<std::string> get(Strings arguments) const;
  // Returns the object's uid.
  [[nodiscard]] Result<std::string> create(const Tree& object) const;
};

// Gets only these fields of each object. A cell that selects objects holds their JSON, which has no tab or
// line break.
[[nodiscard]] Result<std::vector<Strings>> list_fields(const Kubectl& kubectl, Strings arguments,
                                                       const Strings& paths);

// The last error that kubectl, or the program that it ran in a pod, printed.
std::string last_kubectl_error(const CommandResult& result);
// EACCES if the API server refused, and otherwise EIO.
int code_of_failure(const CommandResult& result);

}  // namespace gpunode
