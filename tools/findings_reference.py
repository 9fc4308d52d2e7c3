#!/usr/bin/python3
"""Writes docs/findings.md from data/findings.yaml. With --check, only says whether it is current.

gpunode renders the commands of typed steps, so build it first. GPUNODE names the binary (default:
build/dev/gpunode).
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NotRequired, TypedDict

import yaml

PROJECT = Path(__file__).resolve().parents[1]
CATALOG = PROJECT / "data/findings.yaml"
REFERENCE = PROJECT / "docs/findings.md"
BINARY = Path(os.environ.get("GPUNODE", PROJECT / "build/dev/gpunode"))

CLEARS_BY = {
    "scan": "a scan that no longer finds it",
    "cuda-start": "a scan that no longer finds it, in which CUDA starts",
    "test": "a reboot, or passing tests",
}

INTRODUCTION = """\
# Findings

Every id that `gpunode doctor` and `gpunode explain` report, in the order in which a GPU reaches a program.
`gpunode explain <id>` prints the same text. The fixes here hold on any node, and `<this>` is a blank to
fill in; `doctor` fits them to the node that it examined. It may report a lower severity where a fault
harms nothing yet.

The impact is what a finding harms: one `gpu`, the whole `node`, the `network`, or only a `workload`, which
never makes the node unfit. The cure is the kind of step that ends it, and `person` means that it takes a
judgement, an installation or new hardware. [Repairs](fix.md) says which steps gpunode makes itself.

`tools/findings_reference.py` generates this page from `data/findings.yaml`."""


class Step(TypedDict):
    text: str
    command: str | None


class Finding(TypedDict):
    id: str
    layer: str
    severity: str
    impact: str
    cure: NotRequired[str]
    clears_by: NotRequired[str]
    title: str
    cause: str
    confirm: str
    avoid: NotRequired[str]


def prose(text: str) -> str:
    """Escapes what Markdown would take for emphasis, outside code spans."""
    parts = text.split("`")
    parts[::2] = [part.replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def index(findings: list[Finding]) -> str:
    rows = [
        f"| {f['layer']} | [{f['id']}](#{f['id']}) | {f['severity']} | {f['impact']} | {f.get('cure', '')} "
        f"| {f['title']} |"
        for f in findings
    ]
    return "\n".join(
        ["| Layer | Id | Severity | Impact | Cure | Meaning |", "|---|---|---|---|---|---|", *rows]
    )


def steps_of(finding: Finding) -> list[Step]:
    command = [str(BINARY), "explain", finding["id"], "--output", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    causes = json.loads(done.stdout or "{}").get("causes", [])
    if [(cause["id"], cause["why"]) for cause in causes] != [(finding["id"], finding["cause"])]:
        sys.exit(f"{BINARY} does not have this entry for {finding['id']}: build it again\n{done.stderr}")
    steps: list[Step] = causes[0]["fix"]
    return steps


def effect(finding: Finding) -> str:
    cure = f" **Cure:** `{finding['cure']}`." if "cure" in finding else ""
    clears_by = CLEARS_BY[finding.get("clears_by", "scan")]
    return f"**Impact:** `{finding['impact']}`.{cure} **Cleared by:** {clears_by}."


def fix_step(number: int, step: Step) -> str:
    line = f"{number}. {prose(step['text'])}"
    if not step["command"]:
        return line
    return line + "\n" + textwrap.indent(f"```sh\n{step['command']}\n```", "   ")


def section(finding: Finding) -> list[str]:
    blocks = [
        f"### {finding['id']}",
        f"**{finding['title']}** ({finding['severity']}). {prose(finding['cause'])}",
        effect(finding),
        f"**Check.** {prose(finding['confirm'])}",
        "**Fix.**",
        "\n".join(fix_step(number, step) for number, step in enumerate(steps_of(finding), 1)),
    ]
    if "avoid" in finding:
        blocks.append(f"**Avoid.** {prose(finding['avoid'])}")
    return blocks


def render(findings: list[Finding]) -> str:
    blocks = [INTRODUCTION, index(findings)]
    for layer, members in itertools.groupby(findings, key=lambda finding: finding["layer"]):
        blocks.append(f"## The {layer} layer")
        for finding in members:
            blocks += section(finding)
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    if not BINARY.is_file():
        sys.exit(f"{BINARY} does not exist: build it, or set GPUNODE")
    page = render(yaml.safe_load(CATALOG.read_text(encoding="utf-8")))
    if not check:
        REFERENCE.write_text(page, encoding="utf-8")
    elif REFERENCE.read_text(encoding="utf-8") != page:
        sys.exit("docs/findings.md is out of date: run tools/findings_reference.py")


if __name__ == "__main__":
    main()
