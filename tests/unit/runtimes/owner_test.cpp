#include "runtimes/owner.h"

#include <gtest/gtest.h>

namespace gpunode {
namespace {

const std::vector<std::pair<std::string, std::string>> kBlanks = {
    {"<id>", std::string(64, 'a')},
    {"<outer>", std::string(64, 'b')},
    {"<uid>", "0f3c1d2e-1111-2222-3333-444455556666"},
    {"<u_d>", "0f3c1d2e_1111_2222_3333_444455556666"},
    {"<static>", "0123456789abcdef0123456789abcdef"}};

std::string filled(std::string text) {
  for (const auto& [blank, value] : kBlanks) text = replace_all(text, blank, value);
  return text;
}

TEST(Cgroup, APathNamesItsOwner) {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"/kubepods/burstable/pod<uid>/<id>", "<id> <uid>"},
      {"/kubepods/pod<static>/crio-<id>", "crio <id> <static>"},
      {"/kubepods.slice/kubepods-pod<u_d>.slice/cri-containerd-<id>.scope", "containerd <id> <uid>"},
      {"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod<u_d>.slice/crio-<id>.scope/"
       "container",
       "crio <id> <uid>"},
      {"/kubepods.slice/kubepods-pod<u_d>.slice/docker-<id>.scope", "docker <id> <uid>"},
      {"/system.slice/containerd.service/kubepods-burstable-pod<u_d>.slice:cri-containerd:<id>",
       "containerd <id> <uid>"},
      {"/system.slice/docker-<outer>.scope/kubelet.slice/kubelet-kubepods.slice/"
       "kubelet-kubepods-pod<u_d>.slice/cri-containerd-<id>.scope",
       "containerd <id> <outer> <uid>"},
      {"/../../pod<uid>/<id>", "<id> <uid>"},
      {"/docker/<id>", "docker <id>"},
      {"/system.slice/docker-<id>.scope/init.scope", "docker <id>"},
      {"/libpod_parent/libpod-<id>", "podman <id>"},
      {"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-<id>.scope/container", "podman <id>"},
      {"/machine.slice/libpod-conmon-<id>.scope", "libpod-conmon-<id>.scope"},
      {"/kubepods/pod<uid>/crio-conmon-<id>", "<uid>"},
      {"/slurm/uid_1000/job_812/step_0/task_0", "812 0"},
      {"/system.slice/slurmstepd.scope/job_812/step_batch/user/task_0", "812 batch"},
      {"/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_3/user/task_0", "s5K1KKYAYG5D00 3"},
      {"/../../job_812/step_extern/user", "812 extern"},
      {"/system.slice/ollama.service/job_7", "ollama.service"},
      {"/docker/<id>0", ""},
      {"/", ""},
  };
  for (const auto& [path, wanted] : rows) {
    const CgroupNames names = parse_cgroup(filled(path));
    const Owner& owner = names.owner;
    Strings found = {std::string(name_of(owner.engine)),
                     join(names.container_ids, " "),
                     owner.pod_uid,
                     owner.slurm_job,
                     owner.slurm_step,
                     owner.unit};
    std::erase(found, "");
    EXPECT_EQ(join(found, " "), filled(wanted)) << path;
  }
}

}  // namespace
}  // namespace gpunode
