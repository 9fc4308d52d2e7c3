"""Checks gpunode against its budgets of time and memory. docs/performance.md gives the method."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from adapters import measure_adapters
from agent_daemon import measure_agent
from bug_reports import measure_bug_reports
from busy_node import GPU_PROCESSES, busy_node
from dra import measure_dra
from fleet_reports import measure_fleet
from gpusim import build_node
from handler import measure_handler
from injection import beside_toolkit
from job_log import measure_explain
from measure import Command, CommandFailed, median_milliseconds, peak_megabytes
from metrics_server import measure_metrics
from network_ranks import measure_network_check
from plain_reader import files_of_doctor, files_of_ps, reader_of

from controller import measure_controller


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    budget: float | None = None

    @property
    def missed(self) -> bool:
        return self.budget is not None and self.value > self.budget

    def __str__(self) -> str:
        digits = 3 if 0 < self.value < 0.1 else 2
        line = f"{self.name:<52}{self.value:>9.{digits}f} {self.unit:<2}"
        if self.budget is None:
            return line
        return f"{line}   budget {self.budget:>6.2f} {self.unit:<2}   {'MISSED' if self.missed else 'met'}"


@dataclass(frozen=True)
class Bench:
    gpunode: str
    libraries: Path
    scratch: Path
    runs: int
    previous: Path | None

    def on_node(self, command: str, containers: int, processes: int) -> Command:
        root = self.scratch / f"{containers}-{processes}"
        build_node(busy_node(containers, processes), root, self.libraries)
        return [self.gpunode, command, "--root", str(root)]


def start_up(bench: Bench) -> list[Figure]:
    least, version = median_milliseconds([["/bin/true"], [bench.gpunode, "--version"]], 20 * bench.runs)
    return [Figure("/bin/true", least, "ms"), Figure("gpunode --version", version, "ms", 2 * least + 1)]


def floor(bench: Bench) -> list[Figure]:
    figures = []
    for command, files_of, target in (
        (bench.on_node("doctor", 100, 2_000), files_of_doctor, 1.5),
        (bench.on_node("ps", GPU_PROCESSES, 10_000), files_of_ps, 3),
    ):
        files = files_of(Path(command[-1]))
        ours, plain = median_milliseconds([command, reader_of(files, bench.scratch)], 5 * bench.runs)
        figures += [
            Figure(f"{command[1]} on the busy node", ours, "ms"),
            Figure(f"  a plain program that reads its {len(files):,} files", plain, "ms"),
            Figure("  gpunode against that program", ours / plain, "x", target),
        ]
    return figures


def doctor(bench: Bench) -> list[Figure]:
    usual, tenfold = bench.on_node("doctor", 100, 2_000), bench.on_node("doctor", 1_000, 20_000)
    usual_time, tenfold_time = median_milliseconds([usual, tenfold], bench.runs)
    return [
        Figure("doctor, 100 containers, 2,000 processes", usual_time, "ms"),
        Figure("  peak memory of the largest process", peak_megabytes(usual), "MB", 20),
        Figure("doctor, 1,000 containers, 20,000 processes", tenfold_time, "ms"),
        Figure("  peak memory of the largest process", peak_megabytes(tenfold), "MB"),
        Figure("  time against the smaller node", tenfold_time / usual_time, "x", 12),
    ]


def adapters(bench: Bench) -> list[Figure]:
    rows = measure_adapters(bench.gpunode, bench.libraries, bench.scratch, bench.runs)
    return [Figure(*row) for row in rows]


def ps(bench: Bench) -> list[Figure]:
    quiet, crowded = bench.on_node("ps", GPU_PROCESSES, 1_000), bench.on_node("ps", GPU_PROCESSES, 10_000)
    quiet_time, crowded_time = median_milliseconds([quiet, crowded], bench.runs)
    return [
        Figure("ps, 64 GPU processes among 10,000", crowded_time, "ms"),
        Figure("  peak memory of the largest process", peak_megabytes(crowded), "MB"),
        Figure("  time against the same among 1,000", crowded_time / quiet_time, "x", 1.5),
    ]


def cdi(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in beside_toolkit(bench.gpunode, bench.libraries, bench.scratch, bench.runs)]


def handler(bench: Bench) -> list[Figure]:
    return [
        Figure(*row) for row in measure_handler(bench.gpunode, bench.libraries, bench.scratch, bench.runs)
    ]


def metrics(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_metrics(bench.gpunode, bench.libraries, bench.scratch)]


def agent(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_agent(bench.gpunode, bench.libraries, bench.scratch, bench.runs)]


def dra(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_dra(bench.gpunode, bench.libraries, bench.scratch)]


def controller(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_controller(bench.gpunode, bench.libraries, bench.scratch)]


def fleet(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_fleet(bench.gpunode, bench.libraries, bench.scratch, bench.runs)]


def bug_report(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_bug_reports(bench.gpunode, bench.scratch, bench.runs)]


def explain(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_explain(bench.gpunode, bench.scratch, bench.runs)]


def network_check(bench: Bench) -> list[Figure]:
    return [Figure(*row) for row in measure_network_check(bench.gpunode, bench.libraries, bench.scratch)]


def against_previous(bench: Bench) -> list[Figure]:
    """Two builds take turns, so that both meet the same load."""
    if bench.previous is None:
        return []
    commands = {
        "--version": [bench.gpunode, "--version"],
        "doctor": bench.on_node("doctor", 100, 2_000),
        "ps": bench.on_node("ps", GPU_PROCESSES, 10_000),
    }
    figures = []
    for name, ours in commands.items():
        theirs = [str(bench.previous.absolute()), *ours[1:]]
        now, before = median_milliseconds([ours, theirs], 5 * bench.runs)
        memory = peak_megabytes(ours) / peak_megabytes(theirs)
        figures += [
            Figure(f"{name}: time against the previous build", now / before, "x"),
            Figure("  peak memory", memory, "x"),
        ]
    return figures


BENCHMARKS: dict[str, Callable[[Bench], list[Figure]]] = {
    "start-up": start_up,
    "floor": floor,
    "doctor": doctor,
    "adapters": adapters,
    "ps": ps,
    "cdi": cdi,
    "handler": handler,
    "metrics": metrics,
    "agent": agent,
    "dra": dra,
    "controller": controller,
    "fleet": fleet,
    "bug-report": bug_report,
    "explain": explain,
    "check-network": network_check,
    "previous": against_previous,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--gpunode", type=Path, required=True, metavar="BINARY")
    parser.add_argument(
        "--libraries", type=Path, required=True, metavar="DIR", help="the build's sim directory"
    )
    parser.add_argument("--runs", type=int, default=21, help="timed runs of each command (default 21)")
    parser.add_argument("--previous", type=Path, metavar="BINARY", help="an earlier build to compare with")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    gpunode, missed = str(arguments.gpunode.absolute()), False
    for name in arguments.only or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="gpunode-bench-") as scratch:
            try:
                bench = Bench(gpunode, arguments.libraries, Path(scratch), arguments.runs, arguments.previous)
                figures = BENCHMARKS[name](bench)
            except CommandFailed as error:
                print(f"bench/run: {error}", file=sys.stderr)
                return 2
        print(*figures, sep="\n", flush=True)
        missed |= any(figure.missed for figure in figures)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
