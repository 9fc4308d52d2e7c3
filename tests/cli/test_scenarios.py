"""Runs doctor on every node in tests/scenarios. docs/simulator.md describes the files."""

import json
import os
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
    """A healthy look-alike may get a note, unless a note is all that the id ever is."""
    only_notes = {each.finds for _, each in SCENARIOS.values() if each.severity == "info"}
    only_notes -= {each.finds for _, each in SCENARIOS.values() if each.severity != "info"}
    assert not {finding["id"] for finding in report["findings"]} & only_notes & set(expected.resembles)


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
    for output in (doctor.stdout, doctor.stderr, snapshot):
        assert SECRET not in output
        assert str(tmp_path) not in output
    assert fingerprint(built.root) == before

    saved = tmp_path / "snapshot.json"
    saved.write_text(snapshot)
    replay = gpunode("doctor", "--from", saved, "-o", "json", exits=(doctor.returncode,))
    assert json.loads(replay.stdout) == report


@pytest.mark.parametrize("name", [name for name, (_, expected) in SCENARIOS.items() if expected.intact])
def test_other_gpus_keep_their_data(name, gpunode, node):
    description, expected = SCENARIOS[name]
    built = node(description)
    listing = gpunode("gpus", "--root", built.root, *timeout_of(expected), "-o", "json", exits=(0, 1, 3))
    gpus = {gpu["uuid"]: gpu for gpu in json.loads(listing.stdout)["gpus"]}
    for index in expected.intact:
        assert gpus[built.uuids[index]]["total_bytes"] > 0  # only NVML knows it


def timeout_of(expected):
    return expected.args if expected.args[:1] == ["--timeout"] else []


def test_every_fault_has_a_healthy_look_alike():
    expectations = [expected for _, expected in SCENARIOS.values()]
    found = {expected.finds for expected in expectations} - {None}
    resembled = {each for expected in expectations if not expected.finds for each in expected.resembles}
    assert found == resembled
    assert len(found) >= 65
