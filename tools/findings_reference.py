#!/usr/bin/python3
"""Writes docs/findings.md from data/findings.yaml. With --check, only says whether it is current."""

import argparse
import itertools
import sys
import textwrap
from pathlib import Path
from typing import NotRequired, TypedDict

import yaml

PROJECT = Path(__file__).resolve().parents[1]
CATALOG = PROJECT / "data/findings.yaml"
REFERENCE = PROJECT / "docs/findings.md"

INTRODUCTION = """\
# Findings

Every id that `gpunode doctor` and `gpunode explain` report, in the order in which a GPU reaches a program.
`gpunode explain <id>` prints the same text. The fixes here hold on any node, and `<this>` is a blank to
fill in; `doctor` fits them to the node that it examined. It may report a lower severity where a fault
harms nothing yet.

`tools/findings_reference.py` generates this page from `data/findings.yaml`."""


class Step(TypedDict):
    text: str
    command: NotRequired[str]


class Finding(TypedDict):
    id: str
    layer: str
    severity: str
    title: str
    cause: str
    confirm: str
    avoid: NotRequired[str]
    fix: list[Step]


def prose(text: str) -> str:
    """Escapes what Markdown would take for emphasis, outside code spans."""
    parts = text.split("`")
    parts[::2] = [part.replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def index(findings: list[Finding]) -> str:
    rows = [f"| {f['layer']} | [{f['id']}](#{f['id']}) | {f['severity']} | {f['title']} |" for f in findings]
    return "\n".join(["| Layer | Id | Severity | Meaning |", "|---|---|---|---|", *rows])


def fix_step(number: int, step: Step) -> str:
    line = f"{number}. {prose(step['text'])}"
    if "command" not in step:
        return line
    return line + "\n" + textwrap.indent(f"```sh\n{step['command']}\n```", "   ")


def section(finding: Finding) -> list[str]:
    blocks = [
        f"### {finding['id']}",
        f"**{finding['title']}** ({finding['severity']}). {prose(finding['cause'])}",
        f"**Check.** {prose(finding['confirm'])}",
        "**Fix.**",
        "\n".join(fix_step(number, step) for number, step in enumerate(finding["fix"], 1)),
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
    page = render(yaml.safe_load(CATALOG.read_text(encoding="utf-8")))
    if not check:
        REFERENCE.write_text(page, encoding="utf-8")
    elif REFERENCE.read_text(encoding="utf-8") != page:
        sys.exit("docs/findings.md is out of date: run tools/findings_reference.py")


if __name__ == "__main__":
    main()
