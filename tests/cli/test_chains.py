"""The kind of node, each way to a GPU, and the answer for one pod."""

import json
from pathlib import Path

import pytest

DOCKER = {"engine": {"name": "docker", "handler": "optional"}}
TWO_PODS = [{"name": "hit", "gpus": [0]}, {"name": "spared", "gpus": [1]}]
XID_48 = "NVRM: Xid (PCI:<gpu0.slot>): 48, pid=1, name=train, DBE"


@pytest.fixture
def doctor(gpunode, node):
    def run(description, *arguments):
        root = description if isinstance(description, Path) else node(description).root
        return json.loads(gpunode("doctor", "--root", root, *arguments, "-o", "json", exits=(0, 1, 3)).stdout)

    return run


def states(report):
    return {chain["name"]: chain["state"] for chain in report["chains"]}


@pytest.mark.parametrize(
    ("description", "manager", "workstation"),
    [
        ({}, "packages", False),
        ({"layout": "operator"}, "operator", False),
        ({"layout": "gke", "toolkit": None}, "cluster-installer", False),
        ({"layout": "nixos", "engine": None}, "nixos", True),
        ({"layout": "wsl2", "model": "RTX4090", "gpus": 1, "engine": None}, "windows", True),
        ({"engine": None, "slurm": {}, "files": {"/run/systemd/container": "lxc\n"}}, "host", False),
    ],
)
def test_the_kind_of_node(doctor, description, manager, workstation):
    kind = doctor(description)["kind"]
    assert (kind["driver_manager"], kind["workstation"]) == (manager, workstation)


@pytest.mark.parametrize(
    ("description", "names"),
    [
        ({}, ["process", "containerd handler", "device plugin"]),
        ({**DOCKER, "cdi": []}, ["process", "docker handler", "docker --gpus"]),
        ({"engine": {"name": "podman", "handler": "none"}, "cdi": [{}]}, ["process", "podman CDI"]),
        ({"engine": None, "slurm": {}}, ["process", "slurm"]),
    ],
)
def test_each_way_of_a_working_node_is_seen_working(doctor, description, names):
    assert states(doctor(description)) == dict.fromkeys(names, "fine")


def test_a_broken_link_breaks_only_its_own_chain(doctor):
    files = {"/usr/bin/enroot": {"kind": "program"}, "/etc/enroot/hooks.d/98-nvidia.sh": {"kind": "program"}}
    report = doctor({"engine": None, "slurm": {}, "files": files})
    assert states(report) == {"process": "fine", "slurm": "fine", "enroot": "broken"}
    assert report["chains"][-1]["cause"] == "runtime-binary-missing"


def test_a_broken_driver_breaks_every_chain(doctor):
    report = doctor({"driver": {"libraries": "550.144.03"}})
    assert {chain["cause"] for chain in report["chains"]} == {"driver-version-mismatch"}


def test_a_link_that_was_not_seen_is_not_fine(doctor):
    assert states(doctor({"device_plugin": None}))["device plugin"] == "unchecked"


def test_a_pod_is_told_whether_its_own_gpu_is_hit(gpunode, doctor, node):
    built = node({"containers": TWO_PODS, "kernel_log": [XID_48]})
    hit, spared = (doctor(Path(built.root), "--pod", name) for name in ("hit", "spared"))
    assert (hit["target"]["cause"], hit["findings"][0]["elsewhere"]) == ("gpu-memory-ecc-fault", False)
    assert (spared["target"]["cause"], spared["findings"][0]["elsewhere"]) == (None, True)
    assert spared["target"]["gpus"] == [built.expand("<gpu1.address>")]
    text = gpunode("doctor", "--root", built.root, "--pod", "spared", exits=(1,)).stdout
    assert "Elsewhere on this node:" in text
    assert built.expand("ml/spared: no finding concerns it. Its GPU <gpu1.address> is fit.") in text


def test_a_pods_own_cause_comes_before_another_gpus_fault(doctor):
    pods = [TWO_PODS[0], {**TWO_PODS[1], "cuda": "13.0"}]
    report = doctor({"containers": pods, "kernel_log": [XID_48]}, "--pod", "spared")
    assert [(each["id"], each["elsewhere"]) for each in report["findings"]] == [
        ("cuda-too-new", False),
        ("gpu-memory-ecc-fault", True),
    ]


def test_a_fault_of_one_mig_instance_does_not_concern_the_other(gpunode, doctor, node):
    mig = {"model": "A100", "gpus": 1, "gpu": {0: {"mig": ["3g.40gb", "3g.40gb"]}}}
    snapshot = json.loads(gpunode("snapshot", "--root", node(mig).root).stdout)
    instances = snapshot["driver"]["gpus"][0]["mig_instances"]
    pods = [{"name": f"p{at}", "device_ids": [one["uuid"]]} for at, one in enumerate(instances)]
    xid = f"NVRM: Xid (PCI:<gpu0.slot> GPU-I:{instances[0]['gpu_instance']:02} GPU-CI:00): 94, Contained"
    root = Path(node({**mig, "containers": pods, "kernel_log": [xid]}).root)
    assert [doctor(root, "--pod", name)["target"]["cause"] for name in ("p0", "p1")] == [
        "gpu-xid-fault",
        None,
    ]


def test_a_compose_service_is_found_by_its_name_and_gets_composes_fix(doctor, node):
    web = {"name": "app-web-1", "state": "crash-looping", "gpus": [], "injection": "none", "handler": "runc"}
    root = Path(node({**DOCKER, "containers": [web]}).root)
    (record,) = root.glob("var/lib/docker/containers/*/config.v2.json")
    record.write_text(
        record.read_text().replace('"Labels": {}', '"Labels": {"com.docker.compose.service": "web"}')
    )
    (finding,) = doctor(root, "--container", "web")["findings"]
    assert finding["id"] == "gpu-not-requested"
    assert "deploy.resources" in finding["fix"][0]["text"]


def test_the_headline_counts_silent_gpus_under_their_model(gpunode, node):
    lost = {"fault": {"kind": "error", "code": 15}}
    built = node(
        {"model": "H100", "gpus": 8, "gpu": {1: lost, 2: lost}, "remove": ["/proc/driver/nvidia/gpus"]}
    )
    headline = gpunode("doctor", "--root", built.root, exits=(1,)).stdout.splitlines()[0]
    assert "8 × NVIDIA H100" in headline
    assert "(2 not answering)" in headline


def test_a_node_that_passes_its_gpus_to_virtual_machines_is_not_unfit(doctor):
    manager = {"name": "nvidia-vfio-manager-x1", "gpus": [], "cuda": None}
    no_driver = {"loaded": False, "libraries": None, "module_on_disk": None}
    report = doctor(
        {
            "gpu": {"all": {"bound_to": "vfio-pci"}},
            "driver": no_driver,
            "device_plugin": None,
            "containers": [manager],
        }
    )
    assert [(each["id"], each["severity"]) for each in report["findings"]] == [("gpu-bound-to-vfio", "info")]
    assert report["health"]["node"] != "unfit"
