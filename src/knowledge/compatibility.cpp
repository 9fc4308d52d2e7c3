#include "knowledge/compatibility.h"

#include <algorithm>
#include <array>

#include "knowledge/table.h"

namespace gpunode {

std::optional<GpuGeneration> find_generation(unsigned pci_device_id) {
  for (const Views& row : read_table("gpu_generations.tsv")) {
    if (pci_device_id < to_unsigned(row[1], 16) || pci_device_id > to_unsigned(row[2], 16)) continue;
    return GpuGeneration{.name = row[0],
                         .needs_open = row[3] == "open",
                         .needs_proprietary = row[3] == "proprietary",
                         .first_branch = to_integer(row[4]).value_or(0),
                         .last_branch = to_integer(row[5]),
                         .last_cuda = to_integer(row[6])};
  }
  return std::nullopt;
}

std::string_view oldest_driver_for(int64_t cuda_major) {
  for (const Views& row : read_table("cuda_drivers.tsv")) {
    if (to_integer(row[0]) == cuda_major) return row[1];
  }
  return {};
}

int64_t newest_cuda_for(const Version& driver) {
  int64_t newest = 0;
  for (const Views& row : read_table("cuda_drivers.tsv")) {
    if (driver.first() >= Version(row[1]).first()) newest = to_integer(row[0]).value_or(0);
  }
  return newest;
}

std::string_view first_release_with_cdi(std::string_view engine, const Version& cdi) {
  constexpr std::array<std::string_view, 5> kColumns = {"cdi", "containerd", "crio", "podman", "docker"};
  const auto column = static_cast<size_t>(std::ranges::find(kColumns, engine) - kColumns.begin());
  std::string_view release;
  for (const Views& row : read_table("cdi_support.tsv")) {
    if (column < row.size() && Version(row[0]) <= cdi && !row[column].empty()) release = row[column];
  }
  return release;
}

std::vector<Combination> bad_combinations() {
  std::vector<Combination> combinations;
  for (const Views& row : read_table("combinations.tsv")) {
    combinations.push_back({.driver_from = Version(row[0]),
                            .driver_to = Version(row[1]),
                            .module = row[2],
                            .gpu = row[3],
                            .toolkit_from = Version(row[4]),
                            .toolkit_to = Version(row[5]),
                            .with = row[6],
                            .symptom = row[7],
                            .remedy = row[8],
                            .source = row[9]});
  }
  return combinations;
}

}  // namespace gpunode
