"""Runs doctor on every node in tests/scenarios. docs/simulator.md describes the files."""

import csv
import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
import yaml
from gpusim.node import SECRET
from gpusim.schema import parse

PROJECT = Path(__file__).resolve().parents[2]


@dataclass
class Expectation:
    args: list[str] = field(default_factory=list)
    finds: str | None = None
    severity: Literal["error", "warning", "info"] = "error"
    subjects: list[str] | None = None
    explains: list[str] = field(default_factory=list)
    also: list[str] = field(default_factory=list)
    may: list[str] = field(default_factory=list)
    says: list[str] = field(default_factory=list)
    never_advises: list[str] = field(default_factory=list)
    resembles: list[str] = field(default_factory=list)
    intact: list[int] = field(default_factory=list)
    gpu_states: list[Literal["fit", "unfit", "unknown"]] | None = None


def load(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def load_scenarios():
    scenarios = {}
    for path in sorted((PROJECT / "tests/scenarios").glob("*.yaml")):
        for name, scenario in load(path).items():
            description = scenario.pop("node")
            if isinstance(description, str):
                description = load(PROJECT / f"sim/nodes/{description}.yaml")
            scenarios[f"{path.stem}.{name}"] = description, parse(Expectation, scenario, name)
    return scenarios


SCENARIOS = load_scenarios()
CATALOG = {entry["id"]: entry for entry in load(PROJECT / "data/findings.yaml")}
FOUND = {expected.finds for _, expected in SCENARIOS.values()} - {None}


def fingerprint(root):
    entries = {}
    for directory, directories, files in os.walk(root):
        for path in (f"{directory}/{name}" for name in directories + files):
            status = os.lstat(path)
            entries[path] = status.st_mode, status.st_size, status.st_mtime_ns
    return entries


def alarms(report):
    return [finding for finding in report["findings"] if finding["severity"] != "info"]


def check_ids(report, expected):
    listed = [finding["id"] for finding in report["findings"]]
    told = "\n".join(f"{each['severity']}[{each['id']}]: {each['summary']}" for each in report["findings"])
    alarming = [finding["id"] for finding in alarms(report)]
    if expected.finds and expected.severity != "info":
        assert alarming[:1] == listed[:1] == [expected.finds], f"wanted {expected.finds} first, got:\n{told}"
    required = {expected.finds, *expected.also} - {None}
    assert required <= set(listed), f"wanted {required}, got:\n{told}"
    assert set(alarming) <= required | set(expected.may), f"false alarm:\n{told}"
    assert len(set(alarming)) == len(alarming), f"one fault is one finding:\n{told}"


def check_look_alike(report, expected):
    """What it resembles is not even a note, unless the scenario says so with `also`."""
    named = {each for finding in report["findings"] for each in (finding["id"], *finding["explains"])}
    assert named & set(expected.resembles) <= set(expected.also)


def check_cause(report, expected, expand):
    cause = next(finding for finding in report["findings"] if finding["id"] == expected.finds)
    assert cause["severity"] == expected.severity
    if expected.subjects is not None:
        assert sorted(cause["subjects"]) == sorted(map(expand, expected.subjects))
    assert set(expected.explains) <= set(cause["explains"])
    text = json.dumps(cause)
    for words in map(expand, expected.says):
        assert words in text, f"'{words}' is not in {text}"
    commands = [step["command"] or "" for finding in report["findings"] for step in finding["fix"]]
    for words in expected.never_advises:
        assert not [command for command in commands if words in command]


def check_contract(report, exit_code):
    severities = {finding["severity"] for finding in alarms(report)}
    verdict = "broken" if "error" in severities else "degraded" if severities else "healthy"
    assert report["schema"] == "gpunode.report/1"
    assert (report["verdict"], exit_code) == (verdict, int(verdict == "broken")), report["unchecked"]
    for finding in alarms(report):
        assert finding["summary"] and finding["evidence"] and finding["fix"], finding


def check_health(report, snapshot, expected):
    health = report["health"]
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    faults = {finding["id"] for finding in errors if finding["impact"] != "workload"}
    assert (health["node"] == "unfit") == bool(faults), health
    assert health["cause"] in (faults or {None}), health
    answered = {
        gpu["address"] or f"GPU {gpu['index']}" for gpu in snapshot["driver"]["gpus"] if not gpu["fault"]
    }
    for gpu in health["gpus"]:
        assert gpu["cause"] in (faults if gpu["state"] == "unfit" else {None}), gpu
        assert gpu["state"] != "fit" or gpu["address"] in answered, gpu
    if expected.gpu_states is not None:
        assert [gpu["state"] for gpu in health["gpus"]] == expected.gpu_states


def check_listing(rows, report, expected, built):
    addresses = [row["pci_address"] or f"GPU {row['index']}" for row in rows]
    assert [gpu["address"] for gpu in report["health"]["gpus"]] == addresses
    total_bytes = {row["uuid"]: row["total_bytes"] for row in rows}
    for index in expected.intact:
        assert total_bytes[built.uuids[index]] > 0  # only NVML knows it


def without_target(arguments):
    """`gpunode gpus` takes doctor's other flags."""
    pairs = zip(arguments[::2], arguments[1::2], strict=True)
    targets = "--pod", "--container", "--pid", "--python"
    return [word for pair in pairs if pair[0] not in targets for word in pair]


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, gpunode, node, tmp_path):
    description, expected = SCENARIOS[name]
    built = node(description)
    arguments = ["--root", built.root, *map(built.expand, expected.args)]
    before = fingerprint(built.root)

    doctor = gpunode("doctor", *arguments, "-o", "json", exits=(0, 1, 3))
    report = json.loads(doctor.stdout)
    check_ids(report, expected)
    check_look_alike(report, expected)
    if expected.finds:
        check_cause(report, expected, built.expand)
    check_contract(report, doctor.returncode)

    snapshot = gpunode("snapshot", *arguments).stdout
    check_health(report, json.loads(snapshot), expected)
    listing = gpunode("gpus", *without_target(arguments), "-o", "json", exits=(0, 1, 3))
    check_listing(json.loads(listing.stdout)["gpus"], report, expected, built)
    for output in (doctor.stdout, doctor.stderr, snapshot):
        assert SECRET not in output
        assert str(tmp_path) not in output
    assert fingerprint(built.root) == before

    saved = tmp_path / "snapshot.json"
    saved.write_text(snapshot)
    replay = gpunode("doctor", "--from", saved, "-o", "json", exits=(doctor.returncode,))
    assert json.loads(replay.stdout) == report


def rows_of(table):
    lines = [line for line in (PROJECT / "data" / table).read_text().splitlines() if line[:1] != "#"]
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def messages_of(finding):
    """A log line for each signature that names it as a cause, itself or as a symptom's first."""
    symptoms = [row for row in rows_of("symptoms.tsv") if row["causes"].split(",")[0] == finding]
    names = {finding, *("@" + row["name"] for row in symptoms)}
    phrases = [row["phrase"] for row in rows_of("signatures.tsv") if names & set(row["causes"].split(","))]
    return [phrase.replace("*", "gpu") for phrase in phrases if "<" not in phrase]


@pytest.mark.parametrize("finding", sorted(set(CATALOG) - FOUND))
def test_a_finding_has_a_scenario_unless_only_explain_knows_it(finding, gpunode, node):
    """A rule takes an id from its own source, from a table, or from a message in a container's log."""
    lack = f"no scenario in tests/scenarios has `finds: {finding}`"
    tables = set(PROJECT.glob("data/*.tsv")) - {
        PROJECT / "data/signatures.tsv",
        PROJECT / "data/symptoms.tsv",
    }
    for file in (*PROJECT.glob("src/**/*.cpp"), *PROJECT.glob("src/**/*.h"), *tables):
        assert finding not in file.read_text(), f"{file} names it, and {lack}"
    assert messages_of(finding), lack
    for message in messages_of(finding):
        causes = json.loads(gpunode("explain", message, "-o", "json", exits=(0, 1)).stdout)["causes"]
        assert finding in [cause["id"] for cause in causes]
        built = node({"containers": [{"state": "crash-looping", "log": [message]}]})
        doctor = gpunode("doctor", "--root", built.root, "--pod", "train-0", "-o", "json", exits=(0, 1, 3))
        assert finding not in [each["id"] for each in json.loads(doctor.stdout)["findings"]], lack


def test_every_finding_has_a_look_alike():
    """A plain healthy node will not do: a look-alike changes a part of the node that the fault changes."""
    changed_by_fault, changed_by_look_alike = defaultdict(set), defaultdict(set)
    for description, expected in SCENARIOS.values():
        changed_by_fault[expected.finds].update(description)
        for finding in expected.resembles:
            changed_by_look_alike[finding].update(description)
    assert set(changed_by_look_alike) <= FOUND
    assert {each for each in FOUND if not changed_by_fault[each] & changed_by_look_alike[each]} == set()
