"""`doctor --from` on bug reports of 20 and 200 MB."""

import base64
import gzip
import random
from pathlib import Path

from measure import median_milliseconds, peak_megabytes

Row = tuple[str, float, str, float | None]
SMALL_REPORT = Path(__file__).resolve().parents[1] / "tests/cli/data/nvidia-bug-report.log"
MEGABYTES = 20


def write_report(path: Path, megabytes: int) -> None:
    """Half is a flood of Xids in kern.log, the costliest kind of line, and half is a binary dump."""
    chance = random.Random(1)
    xid = "Mar  4 09:00:00 gpu017 kernel: [ 3600.000000] NVRM: Xid (PCI:0000:3b:00): 45, pid={:07}, Ch 8\n"
    flood = "".join(xid.format(chance.randrange(10**7)) for _ in range(500_000 // len(xid)))
    dump = base64.encodebytes(chance.randbytes(370_000)).decode()
    start, mark, rest = SMALL_REPORT.read_text().partition("\n  journalctl -b -0:")
    middle, last, end = (mark + rest).partition("End of NVIDIA bug report")
    parts = [start, *[flood] * megabytes, middle, *[dump] * megabytes, "_" * 44 + "\n\n", last, end]
    with gzip.open(path, "wt", compresslevel=1) as out:
        out.writelines(parts)


def measure_bug_reports(gpunode: str, scratch: Path, runs: int) -> list[Row]:
    commands = []
    for megabytes in (MEGABYTES, 10 * MEGABYTES):
        path = scratch / f"{megabytes}.log.gz"
        write_report(path, megabytes)
        commands.append([gpunode, "doctor", "--from", str(path)])
    usual, tenfold = median_milliseconds(commands, min(runs, 5))
    return [
        ("doctor --from, a gzipped bug report of 20 MB", usual, "ms", 1_000),
        ("  peak memory", peak_megabytes(commands[0]), "MB", 50),
        ("doctor --from, ten times the size", tenfold, "ms", None),
        ("  peak memory", peak_megabytes(commands[1]), "MB", 50),
        ("  time against the smaller report", tenfold / usual, "x", 12),
    ]
