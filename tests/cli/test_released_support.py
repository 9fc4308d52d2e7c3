"""Lists the names in a build that a user's scripts and dashboards can rely on, one to a line."""

import json
import re

from test_metrics_support import Scrape

XID_74 = "NVRM: Xid (PCI:<gpu1.slot>): 74, pid=1, name=x, NVLink error"
BUSY_NODE = {"model": "H100", "kernel_log": [XID_74], "containers": [{"uses": [{"gpu": 0}]}]}
IDLE_NODE = {"model": "H100"}
UNCONFIGURED_NODE = {"engine": {"handler": "none"}, "files": {"/usr/bin/gpunode": {"kind": "program"}}}
CONFIGURE = ["runtime", "configure", "--runtime", "containerd", "--binary", "/usr/bin/gpunode-runtime"]


def members(value, path=""):
    """Each member of a JSON document, at any depth: its path, the object that holds it, and its key."""
    if isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}", value, key
            yield from members(member, f"{path}.{key}")


def paths_in(document):
    return {path for path, _, _ in members(document)}


def flag_lines(gpunode, *command):
    """Every command has --help, so these name the commands too."""
    options, _, subcommands = gpunode(*command, "--help").stdout.partition("Subcommands:")
    for spellings in re.findall(r"^  (-\S+)", options, re.MULTILINE):
        yield from (" ".join(["flag", *command, flag]) for flag in spellings.split(","))
    for name in re.findall(r"^  ([a-z][a-z-]+) ", subcommands, re.MULTILINE):
        yield from flag_lines(gpunode, *command, name)


def json_lines(name, document):
    yield f"json {name}"
    yield f"schema {name} {document['schema']}"
    for path, holder, key in members(document):
        yield f"json {name}{path}"
        if holder[key] and isinstance(holder[key], list):
            yield f"json {name}{path}[]"


def metric_lines(text):
    for name, labels, _ in Scrape(text).series:
        yield f"metric {name}"
        yield from (f"metric {name} {label}" for label in labels)


def list_surface(gpunode, node, slurm, directory):
    busy, idle, unconfigured = (node(each).root for each in (BUSY_NODE, IDLE_NODE, UNCONFIGURED_NODE))
    snapshot, textfile = directory / "node.json", directory / "check.prom"
    gpunode("snapshot", snapshot, "--root", busy)
    gpunode("cdi", "generate", "--output", unconfigured / "etc/cdi/nvidia.yaml", "--root", unconfigured)
    commands = {
        "doctor": ["doctor", "--root", busy],
        "gpus": ["gpus", "--root", busy],
        "ps": ["ps", "--root", busy],
        "check": ["check", "cuda", "memory", "--textfile", textfile, "--root", idle],
        "validate": ["validate", "driver", "--no-ready-file", "--root", idle],
        "explain": ["explain", "xid 79"],
        "fleet": ["fleet", snapshot],
        "cdi-list": ["cdi", "list", "--root", unconfigured],
        "runtime-configure": [*CONFIGURE, "--dry-run", "--root", unconfigured],
    }
    lines = set(flag_lines(gpunode))
    for name, words in commands.items():
        lines.update(json_lines(name, json.loads(gpunode(*words, "-o", "json", exits=(0, 1)).stdout)))
    lines.update(json_lines("slurm", slurm.run("health")))
    lines.update(metric_lines(gpunode("metrics", "--root", busy, exits=(0, 1)).stdout))
    lines.update(metric_lines(textfile.read_text()))
    return lines
