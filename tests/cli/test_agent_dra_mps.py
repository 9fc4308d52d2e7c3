"""Claims that share their GPUs through MPS."""

import json
import shutil

from test_agent_dra_support import VENDOR, config, dra  # noqa: F401
from test_agent_mps import mps  # noqa: F401
from test_agent_support import rig  # noqa: F401

# ruff: noqa: F811


def test_a_claim_gets_one_daemon_with_its_limits_for_as_long_as_it_lasts(dra, mps):
    supervisor = mps()
    here = dra(agent=supervisor.here).start()
    limits = {
        "defaultActiveThreadPercentage": 50,
        "defaultPinnedDeviceMemoryLimit": "10Gi",
        "defaultPerDevicePinnedMemoryLimit": {here.uuids[1]: "0.5Gi"},
    }
    claim = here.api.allocate(
        "shared", "gpu-0", "gpu-1", config=[config({"strategy": "MPS", "mpsConfig": limits})]
    )
    uid = claim["metadata"]["uid"]
    name, spec = f"{uid}-0", here.root / f"run/cdi/k8s.gpu.nvidia.com-claim_{uid}.json"
    assert "`gpunode mps` does not run" in here.kubelet.prepare(claim).error
    supervisor.start().until_running(name)
    here.until(lambda: not here.kubelet.prepare(claim).error)
    wanted = {f"{VENDOR}=gpu-0", f"{VENDOR}=gpu-1", f"k8s.gpu.nvidia.com/claim={name}"}
    assert set(here.kubelet.prepare(claim).cdi_devices) == wanted
    assert supervisor.limits(name, devices=2) == ["50.0", "10G", "512M"]
    [device] = json.loads(spec.read_text())["devices"]
    assert device["containerEdits"]["env"] == ["CUDA_MPS_PIPE_DIRECTORY=/tmp/nvidia-mps"]
    assert all((here.root / mount["hostPath"][1:]).is_dir() for mount in device["containerEdits"]["mounts"])

    # After a reboot, both return before the kubelet asks.
    here.agent.kill()
    supervisor.stop()
    for directory in ("run/cdi", "run/gpunode"):
        shutil.rmtree(here.root / directory)
    supervisor.start()
    here.start().until(spec.exists)
    supervisor.until_running(name)

    assert here.kubelet.unprepare(claim) == ""
    assert not spec.exists()
    here.until(lambda: not supervisor.pid(name))
    here.until_published("gpu-0", "gpu-1")
