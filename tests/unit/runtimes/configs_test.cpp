#include <gtest/gtest.h>

#include "base/format.h"
#include "runtimes/cdi_specs.h"
#include "runtimes/engine_configs.h"
#include "runtimes/slurm_config.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

constexpr std::string_view kV2 = "io.containerd.grpc.v1.cri";
constexpr std::string_view kV3 = "io.containerd.cri.v1.runtime";

std::string nvidia_in(std::string_view table) {
  return fmt::format(R"([plugins."{}".containerd]
default_runtime_name = "nvidia"
runtimes.nvidia = {{runtime_type = "io.containerd.runc.v2", options.BinaryName = "nvidia-container-runtime"}}
)",
                     table);
}

struct Configs : testing::Test {
  [[nodiscard]] EngineConfig containerd(const std::string& text, const std::string& version) const {
    root.write("/etc/config.toml", text);
    return read_containerd_config(host, "/etc/config.toml", version);
  }
  [[nodiscard]] EngineConfig docker(std::string_view text, const Strings& arguments = {}) const {
    root.write("/daemon.json", text);
    return read_docker_config(host, "/daemon.json", arguments);
  }
  [[nodiscard]] std::vector<CdiSpec> cdi(std::string_view text) const {
    root.write("/etc/cdi/gpu.yaml", text);
    Gaps gaps;
    return read_cdi_specs(host, {}, gaps);
  }
  [[nodiscard]] SlurmConfig slurm(std::string_view cluster, std::string_view gres) const {
    root.write("/etc/slurm/slurm.conf", cluster);
    root.write("/etc/slurm/gres.conf", gres);
    return read_slurm_config(host, {}, "gpu02.example").value();
  }

  ScratchRoot root;
  Host host = Host::open(root.real()).value();
};

TEST_F(Configs, ContainerdReadsOnlyTheTableOfTheFilesVersion) {
  const std::vector<std::tuple<const char*, int, std::string_view, bool>> rows = {
      {"1.7", 1, "cri", true}, {"1.7", 1, kV2, false}, {"1.7", 2, kV2, true}, {"1.7", 2, kV3, false},
      {"2.0", 2, kV2, true},   {"2.0", 3, kV2, false}, {"2.0", 3, kV3, true}};
  for (const auto& [daemon, version, table, is_read] : rows) {
    const EngineConfig config =
        containerd(fmt::format("version = {}\n{}", version, nvidia_in(table)), daemon);
    EXPECT_EQ(config.defaults_to_nvidia(), is_read) << daemon << " " << version << " " << table;
    EXPECT_EQ(config.ignored_table.empty(), is_read);
  }
}

TEST_F(Configs, AnImportReplacesTheTableInContainerd1AndMergesIn2) {
  root.write("/etc/conf.d/mirror.toml", fmt::format("[plugins.\"{}\".registry]\nconfig_path = '/x'", kV2));
  const std::string text = "version = 2\nimports = ['conf.d/*.toml', '/etc/config.toml']\n" + nvidia_in(kV2);
  EXPECT_EQ(containerd(text, "1.7.24").nvidia_handler(), nullptr);
  EXPECT_EQ(containerd(text, "1.7.24").displaced_by, "/etc/conf.d/mirror.toml");
  EXPECT_TRUE(containerd(text, "2.1").defaults_to_nvidia());
  EXPECT_EQ(containerd(text, "2.1").files.size(), 2U);
}

TEST_F(Configs, WhatContainerdRefusesIsInvalid) {
  const std::string good = "version = 2\n" + nvidia_in(kV2);
  EXPECT_TRUE(containerd(good, "1.7").is_valid());
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"version = 3", "at most 2"},
           {"imports = ['gone.toml']", "/etc/gone.toml"},
           {good + nvidia_in(kV2), "defined twice"},
           {replace_all(good, "runtimes.nvidia", "runtimes.gpu"), "no such runtime"},
           {replace_all(good, "runtime_type", "type"), "no runtime_type"}})
    EXPECT_PRED2(contains, containerd(text, "1.7.24").files.at(0).error, cause);
}

TEST_F(Configs, Containerd23MigratesEachFile) {
  root.write("/etc/old.toml", "version = 2\n" + nvidia_in(kV2));
  EXPECT_TRUE(containerd("version = 4\nimports = ['old.toml']", "2.3.1").defaults_to_nvidia());
  EXPECT_FALSE(containerd("version = 4", "2.2.7").is_valid());
}

TEST_F(Configs, SlurmFilesAreReadWholeOrNotAtAll) {
  root.write("/etc/slurm/lab.conf", "NodeName=gpu02 Gres=gpu:4");
  const SlurmConfig config = slurm("ClusterName=Lab\nInclude %c.conf", "Name=gpu File=/dev/nvidia[0-299]");
  EXPECT_EQ(config.configured_gpus, 4);
  EXPECT_EQ(config.gpu_files.size(), 300U);
  root.write("/etc/slurm/lab.conf", "NodeName=n[0-99999],gpu02 Gres=gpu:4");
  EXPECT_PRED2(contains, read_slurm_config(host, {}, "gpu02").error().message, "too long to check");
}

TEST_F(Configs, CrioAppliesDropInsInOrderOfName) {
  root.write("/d/10-gpu",
             "[crio.runtime]\ndefault_runtime = 'nvidia'\nruntimes.nvidia.runtime_path = '/nvidia-ctr'");
  EXPECT_TRUE(read_crio_config(host, "/crio.conf", "/d").defaults_to_nvidia());
  root.write("/d/99-last.conf", "[crio.runtime]\ndefault_runtime = 'crun'");
  const EngineConfig config = read_crio_config(host, "/crio.conf", "/d");
  EXPECT_EQ(config.default_handler, "crun");
  ASSERT_NE(config.nvidia_handler(), nullptr);
  EXPECT_EQ(config.nvidia_handler()->file, "/d/10-gpu");
}

TEST_F(Configs, DockerCombinesItsFileAndItsFlags) {
  EXPECT_TRUE(
      docker(R"({"runtimes": {"gpu": {"path": "nvidia-ctr"}}})", {"dockerd", "--default-runtime", "gpu"})
          .defaults_to_nvidia());
  EXPECT_TRUE(docker(R"({"default-runtime": "gpu"})", {"dockerd", "--add-runtime=gpu=/nvidia-ctr"})
                  .defaults_to_nvidia());
  EXPECT_TRUE(docker("\n").is_valid());
  for (const char* text : {"[]", R"({"debug": true,})", R"({"default-runtime": "gpu"})"})
    EXPECT_FALSE(docker(text).is_valid()) << text;
}

TEST_F(Configs, ACdiSpecIsComparedWithTheHost) {
  root.write("/proc/devices", "Character devices:\n508 nvidia-uvm\n");
  root.write("/dev/nvidia0", "");
  const CdiSpec spec = cdi(R"(cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: 0, containerEdits: {deviceNodes: [{path: /dev/nvidia0}]}}]
containerEdits:
  deviceNodes: [{path: /dev/nvidia-uvm, type: c, major: 511}]
  mounts: [{hostPath: /lib/libcuda.so.535.54.03, containerPath: /lib/libcuda.so.535.54.03}])")
                           .at(0);
  EXPECT_EQ(spec.error, "");
  EXPECT_EQ(spec.devices, Strings{"0"});
  EXPECT_EQ(spec.missing_paths, Strings{"/lib/libcuda.so.535.54.03"});
  EXPECT_EQ(spec.wrong_majors.size(), 1U);
}

TEST_F(Configs, AnInvalidCdiSpecSaysWhyUnlessItIsAnotherVendors) {
  for (const auto& [devices, cause] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "no device"},
           {"[&a {name: a, containerEdits: {env: [A=1]}}, *a]", "defined twice"},
           {"[{name: a, containerEdits: {additionalGids: [44]}}]", "needs cdiVersion 0.7.0"},
           {"[{name: a", "line "}})
    EXPECT_PRED2(contains, cdi("cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices: " + devices).at(0).error,
                 cause);
  EXPECT_TRUE(cdi("kind: example.com/fpga").empty());
}

TEST(HostList, ExpandsAsSlurmDoes) {
  EXPECT_EQ(expand_host_list("gpu[08-10,12],login"), (Strings{"gpu08", "gpu09", "gpu10", "gpu12", "login"}));
  EXPECT_EQ(expand_host_list("r[1-2]n[9-10]"), (Strings{"r1n9", "r1n10", "r2n9", "r2n10"}));
  EXPECT_EQ(expand_host_list("a[3-1],,b[x]"), Strings());
  EXPECT_EQ(expand_host_list("n[0-18446744073709551615]").size(), 65536U);
}

TEST_F(Configs, SlurmCountsThisNodesGpus) {
  root.write("/etc/slurm/nodes.conf", "NodeName=gpu02 Gres=gpu:4\ninclude slurm.conf");
  for (const char* cluster :
       {"NodeName=gpu01 Gres=gpu:8\nnodename=gpu[02-03] \\\n gres=gpu:a100:3(S:0),gpu,mps:200 # gpu:9",
        "NodeName=DEFAULT Gres=gpu:4\nNodeName=gpu02", "NodeName=n[1-2] NodeHostname=gpu[01-02] Gres=gpu:4",
        "Include nodes.conf"})
    EXPECT_EQ(slurm(cluster, "").configured_gpus, 4) << cluster;
  EXPECT_EQ(slurm("NodeName=gpu01 Gres=gpu:8", "").configured_gpus, std::nullopt);
}

TEST_F(Configs, GresConfGivesThisNodesFiles) {
  root.write("/dev/nvidia0", "");
  const SlurmConfig config = slurm("",
                                   "NodeName=gpu01 Name=gpu File=/dev/nvidia7\nName=mps File=/dev/nvidia0\n"
                                   "NodeName=gpu[02-03] Name=gpu File=/dev/nvidia[0-1]");
  EXPECT_EQ(config.gpu_files, (Strings{"/dev/nvidia0", "/dev/nvidia1"}));
  EXPECT_EQ(config.missing_files, Strings{"/dev/nvidia1"});
}

}  // namespace
}  // namespace gpunode
