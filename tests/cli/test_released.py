"""What each release in tests/released offered must still work, and what it stored must still be read.

The last test records a release. docs/development.md says how to add one.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from test_agent_support import BARE_NODE, STATE, rig  # noqa: F401
from test_metrics_support import TEMPERATURE
from test_released_support import CONFIGURE, IDLE_NODE, UNCONFIGURED_NODE, list_surface, members, paths_in
from test_scenarios import CATALOG
from test_slurm import BEFORE_BOOT, root_of, slurm  # noqa: F401

# ruff: noqa: F811
PROJECT = Path(__file__).resolve().parents[2]
RELEASES = sorted(path for path in (PROJECT / "tests/released").iterdir() if path.is_dir())
CHART = PROJECT / "deploy/helm/gpunode"
CONFIG = "etc/containerd/config.toml"
BOOT_ID = {"/proc/sys/kernel/random/boot_id": "3f0c6a52-7d1e-4b89-a5c4-91e2d07b68f3\n"}
AGENT_NODE = {
    "containers": [{"name": "train-1", "gpus": [1], "injection": "cdi"}],
    "files": BARE_NODE["files"] | BOOT_ID,
}
XID_48 = {"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 48, pid=4021, name=python3, detail"]}


def load(path):
    return (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def test_commands_flags_json_fields_and_metrics(release, gpunode, node, slurm, tmp_path):
    offered = list_surface(gpunode, node, slurm, tmp_path)
    gone = set((release / "surface.txt").read_text().splitlines()) - offered
    assert not gone, "\n".join(sorted(gone))


def test_finding_ids(release, gpunode):
    for name in (release / "finding-ids.txt").read_text().split():
        assert json.loads(gpunode("explain", name, "-o", "json").stdout)["causes"][0]["id"] == name


def test_chart_values_keep_their_defaults(release):
    then, now = (
        {path: holder[key] for path, holder, key in members(load(chart / "values.yaml"))}
        for chart in (release / "chart", CHART)
    )
    for path, default in then.items():
        assert path in now
        assert isinstance(default, dict) or now[path] == default, path


def rules_of(schema, root, path=""):
    """The rules of a JSON schema, by the path of the value that they apply to."""
    if "$ref" in schema:
        schema = root["definitions"][schema["$ref"].removeprefix("#/definitions/")]
    inner = {f".{name}": each for name, each in schema.get("properties", {}).items()}
    inner |= {f"[{word}]": schema[word] for word in ("items", "additionalProperties") if schema.get(word)}
    no_rules = {"definitions", "properties", "description"}
    rules = {
        path: {
            word: rule for word, rule in schema.items() if word not in no_rules and not isinstance(rule, dict)
        }
    }
    for step, each in inner.items():
        rules |= rules_of(each, root, path + step)
    return rules


def test_the_charts_schema_refuses_nothing_that_it_took(release):
    schemas = [load(chart / "values.schema.json") for chart in (release / "chart", CHART)]
    then, now = (rules_of(schema, schema) for schema in schemas)
    for path, old in then.items():
        assert path in now
        # The agent refused a wrong key in these, and now the schema does.
        if path.startswith((".config.flags", ".config.imex", ".config.sharing.")):
            continue
        for word, rule in now[path].items():
            is_wider = word == "enum" and word in old and set(rule) >= set(old[word])
            assert is_wider or rule == old.get(word), f"{path}: {word}"


def conclusion(report):
    """What a script takes from a report. The wording may change, and later rules may find more."""
    first = [(each["id"], each["severity"], each["subjects"]) for each in report["findings"][:1]]
    return report["node"], report["verdict"], first, report["inventory"]


def test_a_snapshot_gives_the_same_conclusion(release, gpunode):
    for name in os.listdir(release / "snapshots"):
        then = load(release / "reports" / name)
        exit_code = int(then["verdict"] == "broken")
        now = gpunode("doctor", "--from", release / "snapshots" / name, "-o", "json", exits=(exit_code,))
        assert conclusion(json.loads(now.stdout)) == conclusion(then), name


def test_no_field_of_a_snapshot_is_ignored(release, gpunode, tmp_path):
    """The reader ignores an unknown key, but refuses a wrong value under a known one."""
    damaged = tmp_path / "damaged.json"

    def is_refused(snapshot, holder, key, wrong):
        value, holder[key] = holder[key], wrong
        damaged.write_text(json.dumps(snapshot))
        holder[key] = value
        return gpunode("doctor", "--from", damaged, exits=(0, 1, 2, 3)).returncode == 2

    was_read = {}
    for snapshot in map(load, sorted((release / "snapshots").iterdir())):
        for path, holder, key in members(snapshot):
            if path not in was_read:
                was_read[path] = any(
                    is_refused(snapshot, holder, key, wrong) for wrong in ([[]], "no-such-name")
                )
    # The version that wrote it is there for people.
    assert [path for path in was_read if not was_read[path]] == [".gpunode"]


def test_fleet_reads_a_report(release, gpunode):
    for name in os.listdir(release / "reports"):
        report = load(release / "reports" / name)
        done = gpunode("fleet", release / "reports" / name, "-o", "json", exits=(0, 1))
        [entry] = json.loads(done.stdout)["nodes"]
        alarms = [each["id"] for each in report["findings"] if each["severity"] != "info"]
        assert [fault["id"] for fault in entry["faults"]] == alarms, name
        assert entry["inventory"] == report["inventory"], name
        is_of_node = any(CATALOG[each]["impact"] != "workload" for each in alarms)
        assert entry["state"] == (report["verdict"] if is_of_node else "healthy"), name


@pytest.mark.parametrize(("percent", "status"), [(100, "passed"), (85, "failed")])
def test_a_baseline_still_sets_the_floor(release, gpunode, node, percent, status):
    root = node(IDLE_NODE | {"gpu": {"all": {"cuda": {"host_speed": percent}}}}).root
    command = ["check", "bandwidth", "--baseline", release / "baseline.json", "--root", root, "-o", "json"]
    assert json.loads(gpunode(*command, exits=(0, 1)).stdout)["status"] == status


def test_a_backup_undoes_its_edit(release, gpunode, node):
    root = node(UNCONFIGURED_NODE).root
    shutil.copytree(release / "configured", root, dirs_exist_ok=True)
    gpunode("runtime", "configure", "--runtime", "containerd", "--undo", "--root", root)
    assert (root / CONFIG).read_bytes() == (release / "config.before.toml").read_bytes()
    assert not list(root.glob("etc/containerd/.*backup/*"))


def test_a_drain_lasts_until_the_reboot_and_no_longer(release, slurm):
    slurm.state, slurm.reason = "IDLE+DRAIN", (release / "drain-reason.txt").read_text().strip()
    slurm.run("health")
    assert slurm.state == "IDLE+DRAIN"
    slurm.since = BEFORE_BOOT
    slurm.run("health")
    assert slurm.state == "IDLE"


def test_a_withdrawn_gpu_stays_withdrawn_across_an_upgrade(release, rig):
    """The kernel log lacks the Xid and containerd is away, so only the stored files tell of either."""
    here = rig(AGENT_NODE)
    [containerd] = [path for path in here.root.glob("proc/[0-9]*/comm") if path.read_text() == "containerd\n"]
    shutil.rmtree(containerd.parent)
    (here.root / STATE).parent.mkdir(exist_ok=True)
    driver_load = (here.root / "sys/module/nvidia").stat().st_ino
    for file in (release / "agent").iterdir():
        text = file.read_text().replace("<driver-load>", str(driver_load))
        (here.root / STATE).with_name(file.name).write_text(text)
    stored = load(here.root / STATE)

    # The second agent starts from what the first one saved.
    for _ in range(2):
        scrape = here.start().http.until(
            lambda scrape: scrape.select("gpunode_findings_age_seconds") and scrape.select(TEMPERATURE)
        )
        assert scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 1, "1": 0}, here.log()
        here.until_logged("offering")
        assert "offering 1 of 2 nvidia.com/gpu through cdi-cri and cdi-annotations" in here.log()
        assert {each[here.uuids[1]] for each in here.plugin().lists} == {"Unhealthy"}
        here.stop()
        here.kubelet.plugins.clear()
        assert "agent.json" not in here.log()
    # The agent reads the keys that it writes. The list of faults may be empty, once they are saved apart.
    assert paths_in(stored | {"faults": []}) <= paths_in(load(here.root / STATE))


def record_snapshots(gpunode, node, directory):
    for file in (PROJECT / "sim/nodes").glob("*.yaml"):
        snapshot, report = (directory / kind / f"{file.stem}.json" for kind in ("snapshots", "reports"))
        gpunode("snapshot", snapshot, "--root", node(load(file)).root, "--timeout", 8)
        report.write_text(gpunode("doctor", "--from", snapshot, "-o", "json", exits=(0, 1)).stdout)


def record_edit(gpunode, root, directory):
    shutil.copy(root / CONFIG, directory / "config.before.toml")
    gpunode(*CONFIGURE, "--set-as-default", "--root", root)
    shutil.copytree(root / "etc/containerd", directory / "configured/etc/containerd")


def record_agent(here, directory):
    here.start().until_offered(0, 1)
    here.log_xid(1, 48)
    here.http.until(lambda scrape: scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 1, "1": 0})
    here.stop()
    for file in (here.root / STATE).parent.glob("*.json"):
        # A load of the driver is known by an inode, which differs on each simulated node.
        text = re.sub(r'(?<="driver_load": ")\d+', "<driver-load>", file.read_text())
        (directory / "agent" / file.name).write_text(text)


def test_this_build_can_be_recorded(gpunode, node, slurm, rig, tmp_path):
    directory = Path(os.environ.get("GPUNODE_RECORD_RELEASE", tmp_path / "release")).absolute()
    for name in ("agent", "reports", "snapshots"):
        (directory / name).mkdir(parents=True)
    surface = sorted(list_surface(gpunode, node, slurm, tmp_path))
    ids = sorted(CATALOG)
    slurm.run("health", on=XID_48, exits=1)
    for name, lines in {"surface": surface, "finding-ids": ids, "drain-reason": [slurm.reason]}.items():
        (directory / f"{name}.txt").write_text("\n".join(lines) + "\n")
    shutil.copytree(CHART, directory / "chart", ignore=shutil.ignore_patterns("examples"))
    gpunode(
        "check", "bandwidth", "--save-baseline", directory / "baseline.json", "--root", node(IDLE_NODE).root
    )
    record_snapshots(gpunode, node, directory)
    record_edit(gpunode, node(UNCONFIGURED_NODE).root, directory)
    record_agent(rig(AGENT_NODE), directory)

    def files_in(release):
        return {
            path.relative_to(release)
            for path in release.rglob("*")
            if path.is_file() and path.read_text().strip()
        }

    for release in RELEASES:
        assert files_in(release) <= files_in(directory)
