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

GpuFit fit_of(const Strings& gpu_code, const Version& capability) {
  const int64_t gpu = capability.first() * 10 + capability.second();
  GpuFit fit = GpuFit::none;
  for (const std::string& code : gpu_code) {
    const int64_t built = Version(cut(code, "_").second).first();
    const bool is_ptx = code.starts_with("compute_");
    // Machine code, and PTX for a family ("f"), stay within a major version. "a" is for one GPU alone.
    const bool reaches =
        code.ends_with('a') ? built == gpu : built / 10 == gpu / 10 || (is_ptx && !code.ends_with('f'));
    if (built <= gpu && reaches) fit = std::max(fit, is_ptx ? GpuFit::through_ptx : GpuFit::native);
  }
  return fit;
}

PublishedBuild find_published_build(std::string_view framework, const Version& version, const Version& cuda) {
  const auto release_of = [](const Version& one) { return std::pair(one.first(), one.second()); };
  const auto is_within = [&](const Version& one, std::string_view range) {
    const auto [first, last] = cut(range, "-");
    return release_of(one) >= release_of(Version(first)) &&
           release_of(one) <= release_of(Version(last.empty() ? first : last));
  };
  for (const Views& row : read_table("python_builds.tsv")) {
    if (row[0] != framework || !is_within(version, row[1]) || (cuda.known() && !is_within(cuda, row[2])))
      continue;
    return {.cuda = contains(row[2], "-") ? "" : row[2], .cudnn = row[3], .gpu_code = owned(words(row[4]))};
  }
  return {};
}

std::vector<FrameworkInstall> framework_installs(std::string_view framework) {
  std::vector<FrameworkInstall> installs;
  for (const Views& row : read_table("python_installs.tsv")) {
    if (row[0] != framework) continue;
    installs.push_back({.cuda = Version(row[1]),
                        .oldest_gpu = Version(row[2]),
                        .newest_gpu = Version(row[3]),
                        .pip = row[4],
                        .conda = row[5]});
  }
  return installs;
}

std::optional<CudaComponent> find_cuda_component(std::string_view soname) {
  static const std::vector<Views> rows = read_table("cuda_libraries.tsv");
  for (const Views& row : rows) {
    if (!soname.starts_with(row[0])) continue;
    return CudaComponent{.name = row[1],
                         .wheel = row[2],
                         .conda = row[3],
                         .symbols = row[6],
                         .is_in_toolkit = !row[4].empty(),
                         .older_fails = row[5] == "fails",
                         .older_may_fail = row[5] == "may-fail"};
  }
  return std::nullopt;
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
