"""`gpunode mig` and nvidia-mig-parted on simulated nodes."""

import json
import os
import subprocess
from collections import Counter

import pytest
import yaml
from conftest import passed_environment
from gpusim import change_node
from test_metrics_support import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="MIG needs root")

RECORD = "var/lib/gpunode/mig.json"
MIXED = {"3g.40gb": 1, "2g.20gb": 1, "1g.10gb": 2}


def entry(devices, gpus="all"):
    return {"devices": gpus, "mig-enabled": devices is not None, "mig-devices": devices or {}}


def layouts_file(**layouts):
    return yaml.safe_dump({"version": "v1", "mig-configs": layouts})


class MigNode:
    def __init__(self, built, gpunode):
        self.built, self.root, self.gpunode = built, built.root, gpunode

    def run(self, *words, **options):
        return self.gpunode(*words, "--root", self.root, **options)

    def mig(self, verb, *entries, flags=(), code=0):
        source = ["-f", "-"] if entries else []
        text = layouts_file(wanted=list(entries))
        return json.loads(
            self.run("mig", verb, *source, *flags, "-o", "json", stdin=text, exits=(code,)).stdout
        )

    def instances(self):
        """For each GPU, the profiles by UUID; None if MIG is off."""
        gpus = json.loads(self.run("gpus", "-o", "json", exits=(0, 1)).stdout)["gpus"]
        return [
            {one["uuid"]: one["name"].partition("MIG ")[2] for one in gpu["mig_instances"]}
            if gpu["mig_instances"] is not None
            else None
            for gpu in gpus
        ]

    def counts(self):
        return [each if each is None else Counter(each.values()) for each in self.instances()]

    def reset(self, gpu):
        """It is refused while persistence mode is on, or a killed run's worker has yet to end."""
        change_node(self.root, {"gpu": {gpu: {"persistence": False}}})
        libraries = {"LD_PRELOAD": str(self.root / "usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1")}
        command = [self.root / "usr/bin/nvidia-smi", "--gpu-reset", "-i", self.built.uuids[gpu]]
        wait_for(lambda: subprocess.run(command, env=passed_environment() | libraries).returncode == 0)


@pytest.fixture
def machine(node, gpunode):
    bare = {"model": "H100", "gpus": 2, "engine": None, "toolkit": None, "device_plugin": None}
    return lambda **description: MigNode(node(bare | description), gpunode)


def statuses(outcome):
    return [gpu["status"] for gpu in outcome["gpus"]]


def test_a_layout_is_planned_applied_asserted_and_exported(machine):
    here = machine()
    layout = [entry(MIXED), entry(None, [1])]
    plan = here.mig("apply", *layout, flags=["--dry-run"])
    assert statuses(plan) == ["planned", "in-place"] and len(plan["gpus"][0]["steps"]) == 5
    assert here.counts() == [None, None] and not (here.root / "var/lib/gpunode").exists()
    here.mig("assert", *layout, code=1)

    assert here.mig("apply", *layout)["gpus"][0]["steps"] == plan["gpus"][0]["steps"]
    assert here.counts() == [MIXED, None]
    assert len(list(here.root.glob("dev/nvidia-caps/*"))) == 8
    journal = (here.root / "var/lib/gpunode/repairs.json").read_text()
    assert [one["action"] for one in json.loads(journal)["entries"]] == [
        "set-mig-mode",
        "change-mig-instances",
    ]
    assert here.mig("apply", *layout)["status"] == "in-place"
    assert (here.root / "var/lib/gpunode/repairs.json").read_text() == journal

    exported = here.run("mig", "export").stdout
    assert yaml.safe_load(exported)["mig-configs"] == {
        "current": [entry(MIXED, [0]), {"devices": [1], "mig-enabled": False}]
    }
    here.run("mig", "assert", "-f", "-", stdin="\ufeff# now\r\n" + exported.replace("\n", "\r\n"))
    partial = here.run("mig", "assert", "-f", "-", stdin=layouts_file(one=[entry(MIXED, [0])]), exits=(1,))
    assert "no entry for GPU 1" in partial.stderr


def test_a_busy_instance_stays_or_is_waited_for(machine):
    job = {"pid": 4242, "uses": [{"gpu": 0, "mig": 1}]}
    here = machine(gpu={"all": {"mig": ["3g.40gb", "3g.40gb"]}}, processes=[job])
    busy = list(here.instances()[0])[1]
    here.mig("apply", entry(MIXED))
    before = here.instances()
    assert busy in before[0] and here.counts() == [MIXED, MIXED]

    outcome = here.mig("apply", flags=["-c", "all-1g.10gb"], code=1)
    assert statuses(outcome) == ["pending", "changed"] and "python3 (pid 4242" in outcome["reason"]
    after = here.instances()
    assert after[0] == before[0]
    assert {uuid for uuid, name in before[1].items() if name == "1g.10gb"} < set(after[1])

    change_node(here.root, {"processes": []})
    assert statuses(here.mig("apply", flags=["-c", "all-disabled"])) == ["changed", "changed"]
    assert here.counts() == [None, None]


def test_a_claim_holds_its_instance_without_a_process(machine):
    here = machine(gpus=1, gpu={0: {"mig": ["7g.80gb"]}})
    claim = {"claim_namespace": "ml", "name": "train", "devices": [{"uuid": next(iter(here.instances()[0]))}]}
    (here.root / "var/lib/gpunode").mkdir()
    (here.root / "var/lib/gpunode/claims.json").write_text(
        json.dumps({"schema": "gpunode.claims/1", "claims": [claim]})
    )
    assert "claim ml/train" in here.mig("apply", entry(MIXED), code=1)["reason"]
    assert here.counts() == [{"7g.80gb": 1}]


def test_a_slurm_job_holds_its_devices_without_a_process(machine):
    here = machine(slurm={"jobs": [{"id": 7, "gpus": [1]}, {"id": 8, "gpus": []}]})
    outcome = here.mig("apply", entry({"3g.40gb": 2}), code=1)
    assert statuses(outcome) == ["changed", "pending"]
    assert outcome["reason"] == "GPU 1: it waits for Slurm job 7"

    # Now that a GPU has MIG, the job's index may mean any device.
    outcome = here.mig("apply", entry(MIXED, [0]), code=1)
    assert outcome["reason"] == "GPU 0: it waits for Slurm job 7 (whose devices cannot be seen)"

    held = list(here.instances()[0])[1]
    job = {"id": 7, "gpus": [1], "env": {"CUDA_VISIBLE_DEVICES": held}}
    change_node(here.root, {"slurm": {"jobs": [job]}})
    here.mig("apply", entry(MIXED))
    assert held in here.instances()[0]
    outcome = here.mig("apply", entry(None), code=1)
    assert statuses(outcome) == ["pending", "changed"] and outcome["reason"].endswith("Slurm job 7")


@pytest.mark.parametrize(
    "command", [("mig", "apply", "-c", "all-enabled"), ("repair",)], ids=["mig", "repair"]
)
def test_only_gpunodes_own_mps_server_is_not_waited_for(machine, command):
    server = {"command": "nvidia-cuda-mps-server", "uid": 1000}
    here = machine(
        model="H100-PCIe",
        gpus=3,
        kernel_log=[f"NVRM: Xid (PCI:<gpu{gpu}.slot>): 48, pid=1, name=python3, fault" for gpu in range(3)],
        processes=[
            server | {"pid": 4240, "uses": [{"gpu": 0}], "unit": "gpunode-mps.service"},
            server | {"pid": 4241, "uses": [{"gpu": 1}], "unit": "nvidia-mps.service"},
            server | {"pid": 4242, "uses": [{"gpu": 2}], "unit": "gpunode-mps.service"},
            {"pid": 4243, "uses": [{"gpu": 2, "kind": "mps"}]},
        ],
    )
    said = here.run(*command, "--dry-run", "-o", "json", exits=(1,)).stdout
    assert [pid for pid in range(4240, 4244) if f"(pid {pid}" in said] == [4241, 4243]


def test_a_layout_for_other_models_is_no_success(machine):
    layout = entry(MIXED) | {"device-filter": "0x20B210DE"}
    outcome = machine().mig("apply", layout, code=1)
    assert outcome["status"] == "impossible" and "0x233010DE" in outcome["reason"]
    assert statuses(machine(model="A10G").mig("apply", layout)) == ["left-out"] * 2


def test_yes_and_no_are_read_as_mig_parted_reads_them(machine):
    text = layouts_file(one=[entry({}, [0]), entry(None, [1])]).replace("true", "yes").replace("false", "No")
    here = machine()
    here.run("mig", "apply", "-f", "-", stdin=text)
    assert here.counts() == [{}, None]


@pytest.mark.parametrize(
    ("devices", "says"),
    [
        ({"4g.40gb": 2}, "at most 1 x 4g.40gb"),
        ({"3g.40gb": 2, "1g.10gb": 1}, "do not fit"),
        ({"1g.5gb": 1}, "no profile 1g.5gb, only 1g.10gb"),
    ],
)
def test_an_impossible_layout_touches_no_gpu(machine, devices, says):
    here = machine(gpu={"all": {"mig": ["7g.80gb"]}})
    outcome = here.mig("apply", entry(MIXED, [0]), entry(devices, [1]), code=1)
    assert outcome["status"] == "impossible" and says in outcome["reason"]
    assert here.counts() == [{"7g.80gb": 1}] * 2 and not (here.root / RECORD).exists()


def test_parts_of_an_instance_and_device_filters(machine):
    here = machine(gpus=1)
    parts = {"1c.3g.40gb": 4, "2c.3g.40gb": 1}
    here.mig(
        "apply", entry(parts) | {"device-filter": 0x233010DE}, entry(None) | {"device-filter": ["0x20B210DE"]}
    )
    assert here.counts() == [parts]
    here.mig("assert", entry({}), flags=["--mode-only"])


def test_a_gpu_without_mig_is_skipped_unless_it_is_named(machine):
    here = machine(model="A10G")
    assert here.mig("apply", entry(MIXED))["status"] == "in-place"
    assert here.mig("apply", entry(MIXED, [1]), code=1)["reason"] == "GPU 1: it has no MIG"


def test_a_lost_gpu_does_not_hold_the_others_up(machine):
    here = machine(gpu={0: {"fault": {"kind": "error", "code": 15}}})
    assert statuses(here.mig("apply", entry(MIXED), code=3)) == ["unknown", "changed"]
    assert "GPU 0: " in here.run("mig", "export", exits=(3,)).stderr


def test_an_ampere_gpu_needs_every_client_gone_and_names_its_profiles_late(machine):
    monitor = {"command": "nv-hostengine", "holds": ["/dev/nvidia0"]}
    here = machine(model="A100", gpus=1, processes=[monitor])
    assert "nv-hostengine" in here.mig("apply", entry(MIXED), code=1)["reason"]
    change_node(here.root, {"processes": []})
    assert here.mig("apply", entry({"4g.40gb": 2}), code=1)["status"] == "impossible"
    assert here.counts() == [None]
    here.mig("apply", flags=["-c", "all-balanced"])
    assert here.counts() == [MIXED]


def test_a_mode_that_needs_a_reboot_is_reported_and_can_be_taken_back(machine):
    here = machine(model="A100", gpus=1, gpu={0: {"mig_mode_needs_reboot": True}})
    assert "after a reboot" in here.mig("apply", entry(MIXED), code=1)["reason"]
    assert here.mig("apply", entry(None))["status"] == "changed"
    here.reset(0)
    assert here.counts() == [None]


def test_a_run_that_is_killed_is_completed_by_the_next(machine, binary):
    hang = {"kind": "hang", "only_call": "nvmlGpuInstanceCreateComputeInstance"}
    here = machine(gpus=1, gpu={0: {"fault": hang}})
    command = [binary, "mig", "apply", "-c", "all-balanced", "--root", here.root]
    with subprocess.Popen(command, env=passed_environment()) as run:
        try:
            wait_for(lambda: list(here.root.glob("proc/driver/nvidia/capabilities/gpu0/mig/gi*")))
        finally:
            run.kill()
    change_node(here.root, {"gpu": {0: {"fault": None}}})
    steps = here.mig("apply", flags=["-c", "all-balanced"])["gpus"][0]["steps"]
    assert here.counts() == [MIXED] and all(step.startswith("create") for step in steps)


def test_the_layout_is_restored_after_a_reset(machine):
    here = machine()
    assert "none to restore" in here.run("mig", "restore").stdout
    here.mig("apply", entry(MIXED))
    here.reset(1)
    assert here.counts() == [MIXED, {}]
    assert statuses(here.mig("restore")) == ["in-place", "changed"]
    assert here.counts() == [MIXED, MIXED]
    (here.root / RECORD).write_text("{")
    assert RECORD in here.run("mig", "restore", exits=(3,)).stderr


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("version: v2\nmig-configs: {}", "version must be v1"),
        ("version: v1\nmig-configs: [", "line "),
        (
            layouts_file(a=[entry(MIXED) | {"device": 1}]),
            "mig-configs.a, entry 1: 'device' is none of the keys",
        ),
        (layouts_file(a=[entry(None), entry(MIXED, [-1])]), "entry 2: devices must be all"),
        (layouts_file(a=[entry(MIXED) | {"mig-enabled": False}]), "needs mig-enabled: true"),
        (layouts_file(a=[{"devices": "all", "mig-enabled": True}]), "write {} for none"),
        (layouts_file(a=[entry({"4c.3g.40gb": 1})]), "'4c.3g.40gb' is not a profile"),
        (layouts_file(a=[entry({"1g.10gb": -1})]), "needs a count"),
        (layouts_file(a=[entry(MIXED)]).replace("2g.20gb", "1g.10gb"), "1g.10gb is there twice"),
        ("apiVersion: v1\nkind: ConfigMap\ndata: {}", "under its key config.yaml"),
        (layouts_file(a=[entry(None) | {"device-filter": "A100"}]), "must name PCI ids"),
        (layouts_file(b=[entry(None)], c=[entry(None)]), "layouts.yaml has b, c"),
    ],
)
def test_a_bad_file_is_explained(gpunode, tmp_path, text, says):
    (tmp_path / "layouts.yaml").write_text(text)
    done = gpunode("mig", "assert", "--valid-config", "-f", tmp_path / "layouts.yaml", "-c", "a", exits=(2,))
    assert says in done.stderr and "layouts.yaml" in done.stderr


def test_nvidia_mig_parted_takes_its_flags_and_variables(machine, binary, tmp_path):
    here = machine(gpus=1)
    (tmp_path / "nvidia-mig-parted").symlink_to(binary)
    file = tmp_path / "config.yaml"
    file.write_text(layouts_file(off=[entry(None)], mixed=[entry(MIXED)]))
    variables = {"MIG_PARTED_CONFIG_FILE": str(file), "MIG_PARTED_SELECTED_CONFIG": "mixed"}

    def parted(*words, **more):
        command = [tmp_path / "nvidia-mig-parted", *words, "--root", here.root]
        environment = passed_environment() | variables | more
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert (
        "runs no hooks"
        in parted("-d", "apply", "-s", "-k", "hooks.yaml", MIG_PARTED_MODE_CHANGE_ONLY="true").stderr
    )
    assert here.counts() == [{}]
    parted("apply")
    parted("assert")
    assert json.loads(parted("export", "-o", "json", "-l", "now").stdout)["mig-configs"] == {
        "now": [entry(MIXED)]
    }
    assert "exists" in here.run("mig", "export", "-f", file, exits=(2,)).stderr


@pytest.mark.parametrize("step", ["reset", "reboot"])
def test_a_repair_brings_the_layout_back_before_its_test(machine, step):
    here = machine(model="H100-PCIe", gpus=1)
    here.mig("apply", entry({"3g.40gb": 2}))
    fault = f"NVRM: Xid (PCI:<gpu0.slot>): {48 if step == 'reset' else 79}, pid=1, name=python3, fault"
    change_node(here.root, {"kernel_log": [{"text": fault, "at": 199_000}]})
    repair = ["repair", "--yes", "--allow", step, "--reboot-program", "/bin/true", "-o", "json"]
    if step == "reboot":
        assert json.loads(here.run(*repair, exits=(1,)).stdout)["status"] == "rebooting"
        here.reset(0)
        change_node(here.root, {"kernel_log": [], "boot_id": "0e6c2f0a-51d4-4f0b-9a53-1c1f4c7d9b21"})
    done = here.run(*repair)
    assert json.loads(done.stdout)["status"] == "repaired" and "Restore the MIG layout" in done.stderr
    assert here.counts() == [{"3g.40gb": 2}]


def test_many_changes_do_not_push_a_reset_out_of_the_journal(machine):
    here = machine(gpus=1, gpu={0: {"mig": []}})
    journal = here.root / "var/lib/gpunode/repairs.json"
    journal.parent.mkdir()
    actions = ["reset"] + ["change-mig-instances"] * 255
    journal.write_text(
        json.dumps({"schema": "gpunode.repairs/1", "entries": [{"action": one} for one in actions]})
    )
    here.mig("apply", entry(MIXED))
    entries = json.loads(journal.read_text())["entries"]
    assert [one["action"] for one in entries] == actions and entries[-1]["result"] == "made"
