"""What could not be read is neither a pass nor a fault."""

import json
import resource
import subprocess

import pytest
from conftest import passed_environment

NO_FACTS = {
    "schema",
    "policy",
    "remembered_faults",
    "cured_faults",
    "gpunode",
    "target",
    "driver",
    "saved_log",
    "live_pods",
    "gaps",
    "lost_workers",
}
HEALTHY = {
    "kubernetes": {"model": "H100", "gpus": 8, "containers": [{"uses": [{}]}]},
    "docker": {"engine": {"name": "docker"}, "device_plugin": None, "containers": [{}]},
    "slurm": {
        "model": "A100",
        "gpus": 8,
        "engine": None,
        "toolkit": None,
        "device_plugin": None,
        "slurm": {},
    },
}


@pytest.mark.parametrize("description", HEALTHY.values(), ids=HEALTHY)
def test_any_unreadable_section_is_listed_and_raises_no_alarm(gpunode, node, description):
    snapshot = json.loads(gpunode("snapshot", "--root", node(description).root).stdout)
    sections = snapshot.keys() - NO_FACTS
    assert {"pci", "module", "fabric", "toolkit"} <= sections
    for section in sorted(sections):
        damaged = json.dumps(snapshot | {section: {"unreadable": "a dead disk"}})
        report = json.loads(
            gpunode("doctor", "--from", "-", "-o", "json", stdin=damaged, exits=(0, 1, 3)).stdout
        )
        assert [each["id"] for each in report["findings"] if each["severity"] != "info"] == [], section
        assert any("a dead disk" in gap["reason"] for gap in report["unchecked"]), section


def test_a_broken_node_never_exits_0_for_lack_of_descriptors(binary, node):
    built = node({"engine": {"handler": "none"}, "containers": [{"name": "a"}]})
    codes = set()
    for limit in [*range(6, 24), 64]:
        done = subprocess.run(
            [binary, "doctor", "--root", built.root],
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
            env=passed_environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode in (1, 3), (limit, done.stdout, done.stderr)
        assert done.returncode == 3 or "error[runtime-not-configured]" in done.stdout, (limit, done.stdout)
        codes.add(done.returncode)
    assert codes == {1, 3}


@pytest.mark.parametrize("code", [2, 25])
def test_a_call_that_the_driver_refuses_is_listed(gpunode, node, code):
    fault = {"kind": "error", "code": code, "only_call": "nvmlDeviceGetTotalEccErrors"}
    report = gpunode("doctor", "--root", node({"gpu": {0: {"fault": fault}}}).root).stdout
    assert f"nvmlDeviceGetTotalEccErrors returned {code}" in report
