"""gpunode cdi generate, list and create-nodes."""

import json
import os
import stat

import pytest
import yaml

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
INSTALLED = {"/usr/bin/gpunode": {"kind": "program"}}
MIG = {"model": "A100", "gpu": {1: {"mig": ["3g.40gb", "3g.40gb"]}}}


@pytest.fixture
def generate(gpunode):
    def run(built, *arguments):
        return json.loads(
            gpunode("cdi", "generate", "--root", built.root, "--format=json", *arguments).stdout
        )

    return run


def nodes_by_name(spec):
    return {d["name"]: [n["path"] for n in d["containerEdits"]["deviceNodes"]] for d in spec["devices"]}


def mounts(spec):
    return {mount["containerPath"]: mount for mount in spec["containerEdits"]["mounts"]}


def hook_arguments(spec):
    [hook] = spec["containerEdits"]["hooks"]
    return hook["args"]


@pytest.mark.parametrize(
    "layout", ["ubuntu", "debian", "rhel", "arch", "runfile", "operator", "gke", "talos", "nixos", "wsl2"]
)
def test_spec_passes_doctor_in_every_layout(gpunode, node, layout):
    built = node({"layout": layout, "files": INSTALLED})
    saved = built.root / "etc/cdi/nvidia.yaml"
    assert gpunode("cdi", "generate", "--root", built.root, "--output", saved).stderr == ""
    spec = yaml.safe_load(saved.read_text())
    assert any("/libcuda.so." in path for path in mounts(spec))
    assert layout == "wsl2" or {"/usr/bin/nvidia-smi"} < mounts(spec).keys()
    assert layout == "wsl2" or sum("gsp_" in path for path in mounts(spec)) == 2
    assert str(built.root) not in saved.read_text()
    report = json.loads(gpunode("doctor", "--root", built.root, "--output=json", exits=(0, 1)).stdout)
    assert [finding for finding in report["findings"] if finding["id"].startswith("cdi-")] == []


def test_names_follow_nvml_and_nodes_follow_the_minor(node, generate):
    built = node({"gpu": {0: {"minor": 1}, 1: {"minor": 0}}})
    spec = generate(built)
    first, second = ["/dev/nvidia1"], ["/dev/nvidia0"]
    by_uuid = dict(zip(built.uuids, [first, second], strict=True))
    assert nodes_by_name(spec) == {"0": first, "1": second, **by_uuid, "all": first + second}
    assert "major" not in json.dumps(spec)


def test_yaml_and_json_say_the_same(gpunode, node, generate):
    built = node({})
    assert yaml.safe_load(gpunode("cdi", "generate", "--root", built.root).stdout) == generate(built)


def test_the_one_hook_has_an_environment_and_a_timeout(node, generate):
    [hook] = generate(node({"files": INSTALLED}))["containerEdits"]["hooks"]
    assert (hook["hookName"], hook["path"]) == ("createContainer", "/usr/bin/gpunode")
    assert hook["env"] and hook["timeout"] > 0


def test_version_is_the_lowest_that_serves(node, generate):
    built = node({})
    assert generate(built)["cdiVersion"] == "0.5.0"
    assert generate(built, "--device-name-strategy=type-index")["cdiVersion"] == "0.3.0"
    assert generate(built, "--class=a.b")["cdiVersion"] == "0.6.0"


def test_mig_instances_stand_for_their_gpu(node, generate):
    devices = nodes_by_name(generate(node(MIG)))
    assert [name for name in devices if name[0].isdigit()] == ["0", "1:0", "1:1"]
    assert devices["1:1"] == ["/dev/nvidia1", *(f"/dev/nvidia-caps/nvidia-cap{n}" for n in (156, 157))]
    assert sum(name.startswith("MIG-") for name in devices) == 2
    assert len(devices["all"]) == 6


def test_graphics_files_and_sockets_go_in_and_other_versions_do_not(node, generate):
    built = node(
        {
            "files": {
                "/usr/share/vulkan/icd.d/nvidia_icd.json": "{}",
                "/usr/share/glvnd/egl_vendor.d/10_nvidia.json": "{}",
                f"{LIBRARIES}/libnvidia-egl-gbm.so.1.1.1": {"library": "libnvidia-egl-gbm.so.1"},
                f"{LIBRARIES}/libnvidia-glcore.so.470.57.02": {"library": "libnvidia-glcore.so.470.57.02"},
                "/run/nvidia-persistenced/socket": "",
                "/run/nvidia-fabricmanager/socket": {"link": "/etc/passwd"},
                "/sys/bus/pci/devices/<gpu1.address>/drm/renderD129": {"kind": "directory"},
                "/dev/dri/renderD129": {"device": "226:129"},
            }
        }
    )
    spec = generate(built)
    found = mounts(spec)
    assert found["/etc/vulkan/icd.d/nvidia_icd.json"]["hostPath"] == "/usr/share/vulkan/icd.d/nvidia_icd.json"
    assert {"/usr/share/glvnd/egl_vendor.d/10_nvidia.json", f"{LIBRARIES}/libnvidia-egl-gbm.so.1.1.1"} < set(
        found
    )
    assert "ro" not in found["/run/nvidia-persistenced/socket"]["options"]
    assert not any("470.57" in path or "fabricmanager" in path for path in found)
    assert nodes_by_name(spec)["1"] == ["/dev/nvidia1", "/dev/dri/renderD129"]


def test_node_that_only_the_driver_container_has(node, generate):
    spec = generate(node({"layout": "operator", "remove": ["/dev/nvidia-uvm"]}))
    wanted = {"path": "/dev/nvidia-uvm", "hostPath": "/run/nvidia/driver/dev/nvidia-uvm"}
    assert wanted in spec["containerEdits"]["deviceNodes"]


def test_switches_and_imex_channels_have_kinds_of_their_own(node, generate):
    channel = "/dev/nvidia-caps-imex-channels/channel3"
    built = node({"model": "H100", "gpus": 8, "files": {channel: {"device": "239:3"}}})
    switches, imex = generate(built, "--mode=nvswitch"), generate(built, "--mode=imex")
    assert (switches["kind"], len(nodes_by_name(switches)["all"])) == ("nvidia.com/nvswitch", 4)
    assert (imex["kind"], nodes_by_name(imex)) == (
        "nvidia.com/imex-channel",
        {"3": [channel], "all": [channel]},
    )


@pytest.mark.parametrize(("model", "offered"), [("A10G", True), ("RTX4090", False)])
def test_forward_compatibility_is_not_offered_on_geforce(node, generate, model, offered):
    arguments = hook_arguments(generate(node({"model": model})))
    assert any(word.startswith("--host-driver-version") for word in arguments) == offered


@pytest.mark.parametrize(
    "damage",
    [
        {"gpu": {1: {"fault": {"kind": "error", "code": 15}}}},
        {"gpu": {1: {"fault": {"kind": "crash"}}}},
        {"gpu": {1: {"fault": {"kind": "hang"}}}},
        {"remove": ["/dev/nvidia1"]},
    ],
    ids=["lost", "crash", "hang", "no-node"],
)
def test_one_bad_gpu_spares_the_others(gpunode, node, damage):
    done = gpunode("cdi", "generate", "--root", node({"gpus": 3} | damage).root, "--timeout=3")
    devices = nodes_by_name(yaml.safe_load(done.stdout))
    assert [name for name in devices if name.isdigit()] == ["0", "2"]
    assert devices["all"] == ["/dev/nvidia0", "/dev/nvidia2"]
    assert "GPU 1 is left out" in done.stderr


@pytest.mark.parametrize(
    ("damage", "code", "says"),
    [
        ({"remove": [f"{LIBRARIES}/libcuda.so*"]}, 1, "libcuda.so.1"),
        ({"remove": ["/dev/nvidia-uvm"]}, 1, "/dev/nvidia-uvm is missing"),
        ({"remove": ["/dev/nvidia[01]"]}, 1, "no GPU can be used"),
        ({"driver": {"loaded": False}}, 1, "not loaded"),
        ({"driver": {"fault": {"kind": "hang"}}}, 3, "has not returned"),
    ],
)
def test_failure_keeps_the_old_spec(gpunode, node, tmp_path, damage, code, says):
    old = tmp_path / "nvidia.yaml"
    old.write_text("old")
    done = gpunode("cdi", "generate", "--root", node(damage).root, "--timeout=2", "-o", old, exits=(code,))
    assert says in done.stderr
    assert old.read_text() == "old"


def test_same_spec_is_not_written_again_and_a_rival_is_refused(gpunode, node):
    built = node({"files": INSTALLED})
    saved = built.root / "etc/cdi/nvidia.json"
    command = ["cdi", "generate", "--root", built.root, "--output"]
    gpunode(*command, saved)
    inode = saved.stat().st_ino
    gpunode(*command, saved)
    assert (saved.stat().st_ino, stat.S_IMODE(saved.stat().st_mode)) == (inode, 0o644)
    assert json.loads(saved.read_text())["kind"] == "nvidia.com/gpu"
    assert "nvidia.json already defines" in gpunode(*command, saved.with_name("b.yaml"), exits=(1,)).stderr
    assert os.listdir(saved.parent) == ["nvidia.json"]


@pytest.mark.parametrize(
    "flag", ["--vendor=a/b", "--device-name-strategy=x", "--hook-path=bin", "--mode=csv"]
)
def test_bad_flag_is_named(gpunode, flag):
    assert flag.partition("=")[0] in gpunode("cdi", "generate", flag, exits=(2,)).stderr


def test_unknown_device_id_is_told_the_nodes_own(gpunode, node):
    said = gpunode("cdi", "generate", "--root", node({"gpus": 2}).root, "--device-id=7", exits=(1,)).stderr
    assert "the node has 0, 1" in said and "doctor" not in said


def test_format_that_the_files_name_belies_is_warned_of(gpunode, node, tmp_path):
    flags = ["--root", node({}).root, "--output", tmp_path / "x.json"]
    assert "gets YAML" in gpunode("cdi", "generate", *flags, "--format=yaml").stderr
    assert gpunode("cdi", "generate", *flags, "--format=json").stderr == ""


def test_list_refuses_a_spec_that_was_cut_short(gpunode, node):
    text = """cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: all, containerEdits: {env: [A=1]}}]
containerEdits:
  hooks:
  - hookNa"""
    done = gpunode("cdi", "list", "--root", node({"files": {"/etc/cdi/a.yaml": text}}).root, exits=(1,))
    assert not done.stdout
    assert "an entry of hooks has no hookName" in done.stderr


def test_list_shows_what_engines_see(gpunode, node):
    def spec(*names):
        devices = [{"name": name, "containerEdits": {"env": ["A=1"]}} for name in names]
        return json.dumps({"cdiVersion": "0.5.0", "kind": "example.com/x", "devices": devices})

    files = {
        "/etc/cdi/a.json": spec("a", "twice"),
        "/etc/cdi/b.json": spec("twice", "b"),
        "/etc/cdi/c.yaml": "[",
    }
    done = gpunode("cdi", "list", "--root", node({"files": files}).root, exits=(1,))
    assert done.stdout.split() == ["example.com/x=a", "example.com/x=b"]
    assert "both define example.com/x=twice" in done.stderr
    assert "/etc/cdi/c.yaml: line" in done.stderr


def test_create_nodes_restores_dev(gpunode, node):
    def state(built):
        found = [path for path in (built.root / "dev").rglob("*") if not path.is_dir()]
        return {
            str(p.relative_to(built.root)): p.is_symlink() and p.readlink() or p.stat().st_rdev for p in found
        }

    stale = {"/dev/nvidia-uvm": {"device": "511:0"}}
    built = node(MIG | {"remove": ["/dev/nvidia*", "/dev/char"], "files": stale})
    before = state(built)
    assert (
        "would create /dev/nvidia1"
        in gpunode("cdi", "create-nodes", "--root", built.root, "--dry-run").stdout
    )
    assert state(built) == before
    gpunode("cdi", "create-nodes", "--root", built.root)
    assert state(built) == state(node(MIG))
    assert stat.S_IMODE((built.root / "dev/nvidia0").stat().st_mode) == 0o666
    assert gpunode("cdi", "create-nodes", "--root", built.root).stdout == "nothing is missing\n"
