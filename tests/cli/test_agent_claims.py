"""The repair of a GPU that a pod holds through a claim, with the real agent and the real controller."""

from gpusim import change_node
from gpusim.cluster_objects import BOOT
from test_agent_dra_support import dra  # noqa: F401
from test_agent_repair import needs_root, report
from test_agent_support import rig  # noqa: F401
from test_controller_support import EVERYTHING, NODE, site  # noqa: F401

# ruff: noqa: F811
PODS = [
    {"name": "train-0", "gpus": [0], "claim": {}},
    {"name": "monitor", "gpus": [0, 1], "claim": {"admin": True}},
    {"name": "train-1", "gpus": [1], "claim": {}},
]


def refuse_slices(_method, path, _body):
    return (503, {"message": "try again"}) if "resourceslices" in path else None


@needs_root
def test_the_claims_pod_is_evicted_and_the_cordon_stays_until_the_gpu_is_in_a_slice(dra, site):
    driver = dra(
        {
            "boot_id": BOOT,
            "dra_driver": {"name": "gpunode", "runs": False},
            "containers": PODS,
            "remove": ["/run/gpunode/*.json"],
        }
    )
    here = driver.agent
    cluster = site(here.api)
    for name, pod in here.built.containers.items():
        cluster.objects.add_pod(NODE, f"ml/{name}", {"metadata": {"uid": pod.pod_uid}})
    driver.start("--allow=reset").until_published("gpu-0", "gpu-1")
    cluster.start(EVERYTHING)
    here.log_xid(1, 48)
    cluster.until_phase("resetting", says="it is held by pod ml/train-1")
    assert cluster.objects.evicted == ["ml/train-1"]

    driver.until_published("gpu-0")
    here.api.intercept = refuse_slices
    change_node(here.built.host, {"containers": PODS[:2]})
    awaited = f"no ResourceSlice offers GPU {here.built.addresses[1]} yet"
    here.until(lambda: report(here).get("reason") == awaited)
    assert cluster.is_cordoned()
    here.api.intercept = lambda *_: None
    driver.register()
    cluster.until_phase("in-service", says="passed the tests")
    driver.until_published("gpu-0", "gpu-1")
