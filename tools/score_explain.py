#!/usr/bin/python3
"""Scores `gpunode explain` on labelled reports. docs/explain.md describes the file and the rule."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

UNRELATED, NO_SUCH_FINDING = "unrelated", "other"


@dataclass(frozen=True)
class Report:
    line: int
    cause: str
    text: str
    holds_clue: bool
    is_decisive: bool


@dataclass(frozen=True)
class Answer:
    causes: list[str]
    is_empty: bool


def read_reports(path: Path) -> list[Report]:
    reports = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            labels = row.get("holds_clue", True), row["symptom_is_decisive"]
            reports.append(Report(number, row["class"], row["symptom"], *labels))
        except (ValueError, KeyError, AttributeError) as error:
            raise ValueError(f"{path}:{number}: not a report: {error!r}") from error
    return reports


def explain(gpunode: Path, report: Report) -> Answer:
    command = [str(gpunode), "explain", "--output", "json", "-"]
    done = subprocess.run(command, input=report.text, capture_output=True, encoding="utf-8", check=False)
    if done.returncode not in (0, 3):
        raise ValueError(f"line {report.line}: gpunode exited {done.returncode}: {done.stderr.strip()}")
    document = json.loads(done.stdout)
    causes = [cause["id"] for cause in document["causes"]]
    return Answer(causes, not (causes or document["codes"] or document.get("reporter")))


def is_right(report: Report, answer: Answer) -> bool:
    if report.cause == UNRELATED:
        return answer.is_empty
    return report.cause in answer.causes[: 1 if report.is_decisive else 3]


def score(gpunode: Path, name: str, reports: list[Report], lists_misses: bool) -> None:
    answers = [(report, explain(gpunode, report)) for report in reports]
    misses = [(report, answer) for report, answer in answers if not is_right(report, answer)]
    right = len(reports) - len(misses)
    print(f"{name}: {right} of {len(reports)}" + (f" ({right / len(reports):.0%})" if reports else ""))
    for report, answer in misses if lists_misses else []:
        print(
            f"  line {report.line}: wanted {report.cause}, got {', '.join(answer.causes[:3]) or 'no cause'}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, metavar="FILE.jsonl")
    parser.add_argument("--gpunode", type=Path, default=Path("build/dev/gpunode"), metavar="BINARY")
    parser.add_argument("--misses", action="store_true", help="list each report that was missed")
    arguments = parser.parse_args()
    try:
        reports = read_reports(arguments.reports)
        clued = [
            each for each in reports if each.holds_clue and each.cause not in (UNRELATED, NO_SUCH_FINDING)
        ]
        unrelated = [each for each in reports if each.cause == UNRELATED]
        score(arguments.gpunode, "texts that hold a clue, cause named", clued, arguments.misses)
        score(arguments.gpunode, "unrelated texts, nothing said", unrelated, arguments.misses)
    except (OSError, ValueError) as error:
        print(f"score_explain.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
