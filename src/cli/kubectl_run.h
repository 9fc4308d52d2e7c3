#pragma once

#include <string>

#include "base/result.h"
#include "base/text.h"

namespace gpunode {

struct KubectlAnswer {
  int code = 0;
  std::string output, errors;

  // The last thing that kubectl, or the program that it ran, complained of.
  [[nodiscard]] std::string complaint() const;
};

// The kubectl on PATH, with the user's own credentials.
struct Kubectl {
  std::string context, kubeconfig;
  double timeout_seconds = 60;  // for each call

  // Fails if kubectl cannot be started or does not end in time. Safe in several threads.
  [[nodiscard]] Result<KubectlAnswer> run(const Strings& arguments) const;
  // Its output; fails unless it exits 0.
  [[nodiscard]] Result<std::string> get(Strings arguments) const;
};

}  // namespace gpunode
