"""`gpunode fleet` on 10,000 reports, each what doctor says of a simulated node with 8 RDMA adapters."""

import json
import subprocess
from pathlib import Path

from gpusim import build_node
from measure import CommandFailed, median_milliseconds, peak_megabytes

Row = tuple[str, float, str, float | None]
NODES = 10_000
FANOUT = 64
TIME_BUDGET, MEMORY_BUDGET = 2_000, 100


def doctor_reports(gpunode: str, libraries: Path, scratch: Path) -> list[str]:
    """Indented, as doctor prints them. One node in five has a finding; all are warnings, so fleet exits 0."""
    states: list[dict[str, object]] = [
        {},
        {"clock_reasons": ["hw-thermal"], "celsius": 91},
        {"remap_pending": True},
    ]
    texts = []
    for at, state in enumerate(states):
        description = {
            "name": "NODE-NAME",
            "model": "H100",
            "gpus": 8,
            "adapters": "infiniband",
            "gpu": {3: state},
        }
        root = build_node(description, scratch / f"node-{at}", libraries).root
        command = [gpunode, "doctor", "--root", str(root), "--output", "json"]
        texts.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return [
        texts[at % 10 if at % 10 < len(texts) else 0].replace("NODE-NAME", name_of(at)) for at in range(NODES)
    ]


def name_of(at: int) -> str:
    return f"gpu{at:05}"


def write_as_pdsh(reports: list[str], path: Path) -> None:
    """Interleaves the lines of FANOUT nodes at a time, as pdsh does."""
    with path.open("w") as out:
        for first in range(0, NODES, FANOUT):
            batch = list(enumerate((text.splitlines() for text in reports[first : first + FANOUT]), first))
            for line in range(max(len(lines) for _, lines in batch)):
                out.writelines(f"{name_of(at)}: {lines[line]}\n" for at, lines in batch if line < len(lines))


def measure_fleet(gpunode: str, libraries: Path, scratch: Path, runs: int) -> list[Row]:
    reports = doctor_reports(gpunode, libraries, scratch)
    (scratch / "reports").mkdir()
    for at, text in enumerate(reports):
        (scratch / "reports" / f"{name_of(at)}.json").write_text(text)
    write_as_pdsh(reports, scratch / "pdsh.log")
    directory, gathered = ([gpunode, "fleet", str(scratch / name)] for name in ("reports", "pdsh.log"))
    for command in (directory, gathered):
        done = subprocess.run([*command, "--output", "json"], capture_output=True, text=True)
        if done.returncode != 0 or len(json.loads(done.stdout)["nodes"]) != NODES:
            raise CommandFailed(f"{' '.join(command)} did not read {NODES} nodes")
    cases = {
        "fleet, 10,000 reports in a directory": directory,
        "fleet, the same as pdsh interleaves them": gathered,
        "fleet, the same to JSON and a page": [*gathered, "--output", "json", "--html", "/dev/null"],
    }
    rows: list[Row] = []
    times = median_milliseconds(list(cases.values()), min(runs, 5))
    for (name, command), milliseconds in zip(cases.items(), times, strict=True):
        rows.append((name, milliseconds, "ms", TIME_BUDGET))
        rows.append(("  peak memory", peak_megabytes(command), "MB", MEMORY_BUDGET))
    return rows
