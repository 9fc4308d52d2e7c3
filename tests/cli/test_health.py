"""Every consumer judges a node alike, follows the site's policy, and remembers a fault."""

import json
from pathlib import Path

import pytest
from test_agent_support import BARE_NODE, rig  # noqa: F401
from test_metrics_served import serve  # noqa: F401
from test_metrics_support import Scrape
from test_slurm import Slurm

# ruff: noqa: F811

BOOT_ID = "proc/sys/kernel/random/boot_id"
POLICY = "etc/gpunode/policy.yaml"
WRAPPED_LOG = "6,90000,199990000000,-;eth0: link up\n"
XID = {"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 74, pid=1, NVLink: fatal error detected on link 3"]}
BRAKE = {"gpu": {0: {"clock_reasons": ["power-brake"]}}}
TENANT = {
    "containers": [
        {
            "name": "a",
            "state": "crash-looping",
            "log": ["CUDA error: no kernel image is available for execution on the device"],
        }
    ]
}
TWO_FAULTS = {
    "model": "H100",
    "gpus": 8,
    "driver": {"fabric_ready": False},
    "gpu": {3: {"initialised": False}},
}


def with_policy(description, **findings):
    rules = {name.replace("_", "-"): value for name, value in findings.items()}
    return description | {"files": BARE_NODE["files"] | {f"/{POLICY}": json.dumps({"findings": rules})}}


def write(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def health(gpunode):
    def run(built, *flags, **more):
        done = gpunode("doctor", "--root", built.root, "-o", "json", *flags, exits=(0, 1), **more)
        return json.loads(done.stdout)["health"]

    return run


@pytest.fixture
def slurm_on(binary, tmp_path):
    return lambda built: Slurm(binary, lambda _: built.root, tmp_path)


# Each with the GPUs that are unfit.
NODES = {
    "healthy": ({}, []),
    "one fault": (XID, [0]),
    "a tenant's fault": (TENANT, []),
    "a second fault": (TWO_FAULTS, list(range(8))),
    "a warning": (BRAKE, []),
    "a warning made unfit": (with_policy(BRAKE, gpu_power_brake="unfit"), [0]),
    "an error made a warning": (with_policy(XID, gpu_xid_fault="warn"), []),
    "an error ignored": (with_policy(XID, gpu_xid_fault="ignore"), []),
}


@pytest.mark.parametrize(("description", "unfit"), NODES.values(), ids=NODES)
def test_all_consumers_agree(gpunode, rig, slurm_on, description, unfit):
    here = rig({"engine": {}, "toolkit": {}} | description)
    root, count = here.root, len(here.built.addresses)
    report = gpunode("doctor", "--root", root, "-o", "json", exits=(0, 1)).stdout
    judged = json.loads(report)["health"]
    states = {gpu["address"]: gpu["state"] for gpu in judged["gpus"]}
    assert [at for at, address in enumerate(here.built.addresses) if states[address] == "unfit"] == unfit
    assert judged["node"] == ("unfit" if unfit else "fit")

    for document in (report, gpunode("snapshot", "--root", root).stdout):
        gpunode("fleet", stdin=document, exits=(int(bool(unfit)),))
    ready = gpunode(
        "validate", "driver", "--no-ready-file", "--root", root, exits=(int(len(unfit) == count),)
    )
    assert (f"{count - len(unfit)} of {count}" in ready.stdout) == (0 < len(unfit) < count)
    assert (slurm_on(here.built).run("health", exits=int(bool(unfit)))["action"] == "drained") == bool(unfit)

    scrape = Scrape(gpunode("metrics", "--root", root, exits=(0, 1)).stdout)
    assert len([1 for _, value in scrape.select("gpunode_gpu_healthy") if value == 0]) == len(unfit)
    assert scrape.labels("gpunode_node_health")["state"] == judged["node"]
    paging = [
        labels
        for labels, _ in scrape.select("gpunode_finding", severity="error")
        if labels["impact"] != "workload"
    ]
    assert bool(paging) == bool(unfit)

    here.start()
    here.until_offered(*(gpu for gpu in range(count) if gpu not in unfit))
    here.until(lambda: here.api.condition.get("status") == str(bool(unfit)))


def test_the_policy_flag_and_variable_replace_the_nodes_file(gpunode, node, health, tmp_path):
    built, file = node(with_policy(BRAKE, gpu_power_brake="ignore")), tmp_path / "strict.yaml"
    file.write_text("findings:\n  gpu-power-brake: unfit\n")
    assert health(built)["node"] == "fit"
    assert health(built, "--policy", file)["cause"] == "gpu-power-brake"
    assert health(built, env={"GPUNODE_POLICY": str(file)})["cause"] == "gpu-power-brake"
    snapshot = gpunode("snapshot", "--root", built.root).stdout
    assert "strict.yaml changes its severity" in " ".join(
        gpunode("doctor", "--from", "-", "--policy", file, stdin=snapshot, exits=(1,)).stdout.split()
    )
    report = gpunode("doctor", "--root", built.root, "-o", "json").stdout
    for document in (snapshot, report):
        gpunode("fleet", stdin=document)
        gpunode("fleet", "--policy", file, stdin=document, exits=(1,))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# site\r\nfindings :\r\n    'gpu-power-brake':   unfit   # PSU\r\n\r\n".encode(),
        "---\nfindings: {gpu-power-brake: unfit}".encode("utf-16"),
    ],
)
def test_a_policy_as_people_save_it(node, health, text):
    built = node(BRAKE)
    write(built.root, POLICY, text)
    assert health(built)["node"] == "unfit"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("findings:\n  gpu-power-break: unfit", "findings.gpu-power-break: no finding has this id"),
        ("findings:\n  gpu-power-brake: drain", "findings.gpu-power-brake: expected unfit, warn or ignore"),
        ("findings:\n  cuda-too-new: unfit", "findings.cuda-too-new: a workload's own fault"),
        ("findings:\n  no-gpu: warn\n  no-gpu: unfit", "findings.no-gpu: it is given twice"),
        ("gpu-power-brake: unfit", "gpu-power-brake: unknown key"),
        ("findings: {}\n---\nfindings: {}", "findings: the key is given again in a second document"),
        ("findings: [a]", "findings: expected lines"),
        ("findings: {a", "line "),
        ("#" * 70_000, "larger than the limit"),
    ],
    ids=range(9),
)
def test_a_mistake_in_the_policy_is_named_by_every_command(gpunode, node, text, cause):
    built = node({})
    write(built.root, POLICY, text)
    listen = ["--listen", "127.0.0.1:0"]
    for command in (
        ["doctor"],
        ["validate", "driver"],
        ["metrics"],
        ["metrics", *listen],
        ["agent", *listen],
    ):
        assert f"/{POLICY}: {cause}" in gpunode(*command, "--root", built.root, exits=(2,)).stderr, command


def test_a_mistake_in_the_policy_keeps_no_faulty_node_in_service_and_resumes_none(node, slurm_on):
    broken, mended = node({"driver": {"libraries": "550.144.03"}}), node({})
    for built in (broken, mended):
        write(built.root, POLICY, "findings: {")
    slurm = slurm_on(broken)
    assert slurm.run("health", exits=1)["action"] == "drained"
    slurm.root_of = lambda _: mended.root
    assert "policy was not checked" in slurm.run("health", exits=2)["message"]
    assert slurm.state == "IDLE+DRAIN"


@pytest.mark.parametrize("witness", ["validate", "metrics", "slurm", "agent"])
def test_a_fault_that_one_consumer_saw_is_known_to_all_until_a_reboot(
    gpunode, rig, health, slurm_on, witness
):
    here = rig(XID | {"files": BARE_NODE["files"] | {f"/{BOOT_ID}": "one"}})
    if witness == "agent":
        here.start().until_offered(1)
        here.stop()
    elif witness == "slurm":
        slurm_on(here.built).run("health", exits=1)
    else:
        gpunode(witness, *(["driver"] if witness == "validate" else []), "--root", here.root)
    write(here.root, "dev/kmsg", WRAPPED_LOG)
    write(here.root, "proc/stat", "btime 2000000000\n")
    assert health(here.built)["gpus"][0]["cause"] == "gpu-xid-fault"
    assert "remembered by gpunode" in gpunode("doctor", "--root", here.root, exits=(1,)).stdout
    write(here.root, BOOT_ID, "two")
    assert health(here.built)["gpus"][0]["state"] == "fit"


def test_doctor_and_a_dry_run_write_no_memory(node, health, slurm_on):
    built = node(XID)
    assert health(built)["node"] == "unfit"
    slurm_on(built).run("health", "--dry-run", exits=1)
    assert not (built.root / "run/gpunode/faults.json").exists()


def test_passing_tests_end_a_fault_that_is_only_remembered(node, health, slurm_on):
    built = node(XID | {"engine": None, "device_plugin": None, "toolkit": None, "slurm": {}})
    slurm = slurm_on(built)
    slurm.run("health", exits=1)
    write(built.root, "dev/kmsg", WRAPPED_LOG)
    assert slurm.run("check", "cuda", exits=1)["action"] == "kept"
    assert slurm.run("check", "cuda", "memory", "--dry-run", exits=1)["repair"]["status"] == "planned"
    assert health(built)["node"] == "unfit"
    assert slurm.run("check", "cuda", "memory")["action"] == "resumed"
    assert health(built)["node"] == "fit"


def test_an_exporter_that_cannot_write_remembers_by_itself(node, serve):
    built = node(XID | {"files": {"/run/gpunode": "not a directory"}})
    server = serve(built, "--findings-interval", "0.2")
    server.until(lambda scrape: scrape.select("gpunode_gpu_healthy", reason="gpu-xid-fault"))
    write(built.root, "dev/kmsg", WRAPPED_LOG)
    scrape = server.until(lambda scrape: scrape.select("gpunode_unchecked", area="kernel-log"))
    assert scrape.value("gpunode_gpu_healthy", gpu="0") == 0


def test_each_consumer_says_what_it_could_not_check(gpunode, rig, slurm_on):
    here = rig({"engine": {}, "toolkit": {}, "remove": ["/dev/kmsg"]})
    report = gpunode("doctor", "--root", here.root, "-o", "json").stdout
    assert json.loads(report)["health"]["node"] == "unknown"
    assert "kernel-log" in gpunode("fleet", stdin=report).stdout
    assert "not checked  kernel-log" in gpunode("validate", "driver", "--root", here.root).stdout
    assert slurm_on(here.built).run("health")["message"] == "no fault found; not checked: kernel-log"
    assert (
        Scrape(gpunode("metrics", "--root", here.root).stdout).labels("gpunode_node_health")["state"]
        == "unknown"
    )
    here.start().until_offered(0, 1)
    assert "kernel-log" in here.until_condition("Unknown", "NotFullyExamined")


def test_a_milder_subject_is_not_listed_under_an_error(gpunode, node):
    built = node({"kernel_log": [*XID["kernel_log"], "NVRM: Xid (PCI:<gpu1.slot>): 900, pid=1, new"]})
    findings = json.loads(gpunode("doctor", "--root", built.root, "-o", "json", exits=(1,)).stdout)[
        "findings"
    ]
    assert [(one["severity"], one["subjects"]) for one in findings] == [
        ("error", built.addresses[:1]),
        ("warning", built.addresses[1:]),
    ]


def test_a_tenant_that_deletes_its_device_nodes_leaves_the_node_fit(gpunode, node):
    built = node({"containers": [{}]})
    (own_node,) = {path.resolve() for path in Path(built.root).glob("proc/*/root/dev/nvidia-uvm")} - {
        Path(built.root, "dev/nvidia-uvm")
    }
    own_node.unlink()
    report = json.loads(gpunode("doctor", "--root", built.root, "-o", "json", exits=(1,)).stdout)
    assert [each["id"] for each in report["findings"]] == ["device-nodes-missing"]
    assert report["health"]["node"] == "fit"
