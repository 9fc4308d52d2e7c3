"""`check network` under srun, on four real slurmd with simulated GPUs, adapters and NCCL."""

import json
import re

import pytest
from harness.node import booted_node
from harness.slurm_nodes import ROOT, SlurmNodes

HEALTHY = {"model": "H100", "gpus": 2, "adapters": "infiniband", "nccl": "/usr/lib/x86_64-linux-gnu"}
NODES = {
    "n1": HEALTHY,
    "n2": HEALTHY | {"nccl_network": {"faults": [{"kind": "slow", "adapter": "mlx5_1"}]}},
    "n3": HEALTHY,
    "n4": HEALTHY | {"nccl_network": {"faults": [{"kind": "hang"}]}},
}
CHECK = ("--ntasks-per-node=1", "--chdir=/run", "gpunode", "check", "network", "--root", ROOT)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        yield SlurmNodes(node, NODES)


def test_a_slow_adapter_and_a_hung_node_are_named_and_their_partners_cleared(slurm):
    done = slurm.attempt("srun", "--nodes=4", *CHECK, "--hang-timeout", "5")
    print(done.stdout, done.stderr)
    assert done.returncode == 1
    verdicts = re.findall(
        r"^(?:switch|node|adapter|setup|path|pair|group|unsettled|not \w+) +(.*)", done.stdout, re.MULTILINE
    )
    assert verdicts == ["n4 hangs on every rail that was tested", "n2 mlx5_1:1 (rail 1, GPU 1) is slow"]
    assert "round 2 (far)" in done.stderr

    [exclude] = re.findall(r"--exclude='(.*)'", done.stdout)
    done = slurm.attempt(
        "srun",
        "--nodes=2",
        f"--exclude={exclude}",
        *CHECK,
        "--output=json",
        "--token-file=-",
        stdin="secret\n",
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"]) == (0, "passed")
    assert [(node["name"], node["leaf"]) for node in report["nodes"]] == [("n1", "leaf1"), ("n3", "leaf2")]
