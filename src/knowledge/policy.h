#pragma once

#include <map>
#include <string>

#include "base/result.h"
#include "knowledge/catalog.h"

namespace gpunode {

constexpr std::string_view kPolicyPath = "/etc/gpunode/policy.yaml";
constexpr size_t kLargestPolicy = size_t{64} << 10U;

enum class Treatment : uint8_t { unfit, warn, ignore };
constexpr auto names_of(Treatment /*tag*/) {
  return std::to_array<std::string_view>({"unfit", "warn", "ignore"});
}

// A site's own choice of what each finding does to fitness. It works by setting the finding's severity.
struct Policy {
  std::string file;
  std::map<std::string, Treatment> findings;  // by id
  std::string error;                          // why the node's policy file was not applied
  GPUNODE_FIELDS(file, findings, error)

  [[nodiscard]] std::optional<Treatment> treatment_of(const std::string& id) const;
  [[nodiscard]] Severity severity_of(const std::string& id, Severity usual) const;
};

// An error names the file, the key and the cause.
[[nodiscard]] Result<Policy> parse_policy(std::string_view bytes, const std::string& file);

}  // namespace gpunode
