"""Pods that hold their GPUs through DRA claims, as ps, metrics, check, validate and doctor see them."""

import json

import pytest
from gpusim import pod_resources
from test_metrics_support import Scrape

STATE = "var/lib/kubelet/dra_manager_state"
HALVES = {"model": "A100", "gpus": 1, "gpu": {0: {"mig": ["3g.40gb", "3g.40gb"]}}}
both_drivers = pytest.mark.parametrize("driver", ["nvidia", "gpunode"])


def dra_node(driver, *pods, runs=True):
    return {
        "engine": {"version": "2.1.4", "handler": "none"},
        "device_plugin": None,
        "dra_driver": {"name": driver, "runs": runs},
        "containers": [{"claim": {}} | pod for pod in pods],
    }


def holders(gpunode, built):
    listing = json.loads(gpunode("ps", "--root", built.root, "-o", "json").stdout)
    return [
        [(each["pod"]["name"], each["container"]) for each in gpu["allocated_to"]] for gpu in listing["gpus"]
    ]


def scrape(gpunode, built):
    done = gpunode("metrics", "--root", built.root, "--timeout", 50)
    return Scrape(done.stdout, done.stderr)


@both_drivers
def test_a_claim_holds_its_gpu_and_admin_access_holds_none(gpunode, node, check, driver):
    monitor = {"name": "monitor", "gpus": [0, 1], "claim": {"admin": True}}
    swapped = {"gpu": {0: {"minor": 1}, 1: {"minor": 0}}}
    built = node(dra_node(driver, {"gpus": [1]}, monitor) | swapped)
    assert holders(gpunode, built) == [[], [("train-0", "main")]]
    assert "idle" in gpunode("ps", "--root", built.root).stdout
    assert "GPU 1: allocated to pod ml/train-0" in check(built, "cuda")["reason"]
    assert check(built, "cuda", "--gpus", 0)["status"] == "passed"

    assert list(scrape(gpunode, built).each("DCGM_FI_DEV_GPU_TEMP", "pod")) == [None, "train-0"]
    reply = pod_resources.pod_with_claim("train-0", "gpu-0") + pod_resources.pod_with_claim(
        "monitor", "gpu-1"
    )
    reply += pod_resources.pod_with_claim("a-nic", "gpu-1", driver="example.com")
    with pod_resources.serve(built.root / pod_resources.SOCKET, lambda: reply):
        assert list(scrape(gpunode, built).each("DCGM_FI_DEV_GPU_TEMP", "pod")) == [None, "train-0"]


def test_the_kubelets_socket_is_enough_to_label_a_whole_gpu(gpunode, node):
    built = node({"device_plugin": None})
    with pod_resources.serve(
        built.root / pod_resources.SOCKET, lambda: pod_resources.pod_with_claim("a", "gpu-1")
    ):
        assert list(scrape(gpunode, built).each("DCGM_FI_DEV_GPU_TEMP", "pod")) == [None, "a"]


@both_drivers
def test_a_claim_holds_one_mig_instance(gpunode, node, check, driver):
    built = node(dra_node(driver, {"claim": {"mig": 1}}) | HALVES)
    [gpu] = json.loads(gpunode("gpus", "--root", built.root, "-o", "json").stdout)["gpus"]
    free, held = (each["uuid"] for each in gpu["mig_instances"])
    assert check(built, "cuda", "--gpus", free)["status"] == "passed"
    assert "allocated to pod ml/train-0" in check(built, "cuda", "--gpus", held)["reason"]
    assert list(scrape(gpunode, built).each("DCGM_FI_DEV_GPU_TEMP", "pod")) == [None, "train-0"]


def test_without_its_spec_a_claim_may_hold_any_instance_of_its_gpu(node, check):
    report = check(node(dra_node("nvidia", {"claim": {"mig": 1, "has_spec": False}}) | HALVES), "cuda")
    assert [result["test"] for result in report["results"]] == ["busy", "busy"]


def test_a_claim_is_held_before_its_container_starts(gpunode, node):
    built = node(dra_node("nvidia", {"state": "never-started"}))
    assert holders(gpunode, built) == [[("train-0", "")], []]


def test_a_sidecar_does_not_count_as_the_claims_user(gpunode, node):
    sidecar = {"container": "a-proxy", "claim": None, "gpus": [], "cuda": None}
    built = node(dra_node("nvidia", sidecar, {}))
    assert holders(gpunode, built) == [[("train-0", "main")], []]
    report = json.loads(gpunode("doctor", "--root", built.root, "--pod", "train-0", "-o", "json").stdout)
    assert (report["findings"], report["target"]["gpus"]) == ([], built.addresses[:1])


def test_the_kubelet_may_have_another_root(gpunode, node):
    built = node(dra_node("gpunode", {}))
    (built.root / "data").mkdir()
    (built.root / STATE).rename(built.root / "data/dra_manager_state")
    [kubelet] = [
        each.parent for each in built.root.glob("proc/[0-9]*/comm") if each.read_text() == "kubelet\n"
    ]
    (kubelet / "cmdline").write_text("kubelet\0--root-dir=/data\0")
    assert holders(gpunode, built) == [[("train-0", "main")], []]


def test_a_damaged_record_of_claims_is_not_taken_for_an_empty_one(gpunode, node, check):
    built = node(dra_node("nvidia", {}))
    (built.root / STATE).write_text('{"Data": "{\\"ClaimInfoStateList\\": [{')
    assert f"/{STATE}: " in gpunode("doctor", "--root", built.root, exits=(0, 3)).stdout
    assert f"it may be in use: /{STATE}: " in check(built, "cuda", exits=3)["reason"]


@pytest.mark.parametrize(
    ("description", "says"),
    [
        (dra_node("nvidia", {"claim": {"prepared": False}}), "not prepared: ml/train-0-gpu-x7k2p"),
        (dra_node("nvidia", runs=False), "no DRA driver is registered"),
    ],
)
def test_a_pod_that_left_no_files_may_wait_for_a_claim(gpunode, node, description, says):
    assert says in gpunode("doctor", "--root", node(description).root, "--pod", "other", exits=(2,)).stderr


@both_drivers
def test_a_dra_node_is_ready_without_allocatable_gpus(gpunode, node, driver):
    built = node(dra_node(driver))
    assert "DRA driver" in gpunode("validate", "plugin", "--root", built.root).stdout
    assert "through CDI" in gpunode("validate", "runtime", "--root", built.root).stdout


def test_a_dra_node_is_not_ready_before_it_has_published(gpunode, node):
    built = node(dra_node("gpunode") | {"remove": ["/run/gpunode/dra.json"]})
    done = gpunode("validate", "plugin", "--root", built.root, exits=(1,))
    assert "has published no healthy GPU" in done.stdout + done.stderr
