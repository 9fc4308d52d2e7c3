#pragma once

#include <string>

#include "base/process.h"
#include "base/result.h"
#include "base/text.h"

namespace gpunode {

// The kubectl on PATH, with the user's own credentials.
struct Kubectl {
  std::string context, kubeconfig;
  double timeout_seconds = 60;  // for each call

  // Fails if kubectl cannot be started or does not end in time. Safe in several threads.
  [[nodiscard]] Result<CommandResult> run(const Strings& arguments) const;
  // The output of `kubectl get`. Fails unless it exits 0.
  [[nodiscard]] Result<std::string> get(Strings arguments) const;
};

// The last error that kubectl, or the program that it ran in a pod, printed.
std::string last_kubectl_error(const CommandResult& result);

}  // namespace gpunode
