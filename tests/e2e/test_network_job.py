"""`kubectl gpunode check network` on a real Kubernetes with one node, and so with one rank."""

import json
import subprocess
import sys

from harness import image, needs
from harness.cluster import NODE_NAME, Cluster
from harness.waiting import wait_until


def test_the_job_runs_reports_and_leaves_nothing(node, archive, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "gpunode", needs.GPUNODE], check=True)
    builder = [sys.executable, needs.PROJECT / "tools/build_image.py"]
    subprocess.run(
        [*builder, "--binary", tmp_path / "gpunode", "--output", tmp_path / "gpunode.tar"], check=True
    )
    node.shell('ln -s "$1" /usr/local/bin/kubectl-gpunode', needs.GPUNODE)
    cluster = Cluster(node, archive, tmp_path / "gpunode.tar")
    wait_until(
        lambda: cluster.get(f"nodes/{NODE_NAME}").get("spec", {"taints": 1}).get("taints") is None,
        "the node is ready",
    )
    # The pod gets no GPU from this, which the rank then has to report.
    resources = {"nvidia.com/gpu": "2", "rdma/ib": "63"}
    patch = json.dumps({"status": {"capacity": resources, "allocatable": resources}})
    cluster.kubectl("patch", f"node/{NODE_NAME}", "--subresource=status", "--type=merge", f"--patch={patch}")
    cluster.kubectl("label", f"node/{NODE_NAME}", "leaf=leaf-1")
    own_image = next(
        name for name in node.run("ctr", "-n", "k8s.io", "images", "ls", "-q").split() if "gpunode" in name
    )

    flags = [f"--image={image.NAME}", f"--gpunode-image={own_image}", "--leaf-label=leaf", "--output=json"]
    done = node.attempt("kubectl", "gpunode", "check", "network", *flags)
    assert done.returncode == 3 and done.stdout, done.stderr
    assert "2 × nvidia.com/gpu, 1 × rdma/ib" in done.stderr and "may be left" not in done.stderr
    (rank,) = json.loads(done.stdout)["nodes"]
    assert (rank["name"], rank["leaf"], rank["state"]) == (NODE_NAME, "leaf-1", "untested")
    assert "driver" in rank["set_aside"]
    assert cluster.kubectl("get", "jobs,pods,secrets", "--output=name") == ""
    assert NODE_NAME in node.attempt("gpunode", "fleet", stdin=done.stdout).stdout
