"""`explain` on a job's log of 100 MB, beside grep with the same phrases."""

import random
import re
import shutil
from itertools import product
from pathlib import Path

from measure import median_milliseconds, peak_megabytes

Row = tuple[str, float, str, float | None]
DATA = Path(__file__).resolve().parents[1] / "data"
MEGABYTES = 100
RANKS = 256
ROUTINE = (
    "{rank:3}: [2026-03-04 10:{minute:02}:{second:02}] iteration {step:8}/ 500000 | samples: {big} | "
    "elapsed time per iteration (ms): {small:.1f} | learning rate: 1.2E-04 | lm loss: {small:.6f} |\n",
    "{rank:3}: gpu{node:03}:{big}:{big} [{gpu}] NCCL INFO Channel {second:02}/0 : {rank}[{gpu}] -> "
    "{step}[{gpu}] via P2P/CUMEM\n",
    "{rank:3}: [rank{rank}]: INFO 03-04 10:{minute:02}:{second:02} [loader.py:{step}] Read shard {big} of "
    "the training set onto cuda:{gpu} in {small:.2f} s\n",
    "{rank:3}: {{'loss': {small:.4f}, 'grad_norm': {small:.4f}, 'epoch': 0.{second}, 'step': {step}}}\n",
    "{rank:3}: \x1b[32mEpoch {gpu}\x1b[0m: {second}%|████▌     | {step}/9000 [{minute}:{second:02}, "
    "{small:.2f}it/s]\n",
)
FAULT = "133: gpu016:81:83 [5] enqueue.cc:14 NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n"
TIMEOUT = "{0:3}: [rank{0}]:[E ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout\n"


def write_log(path: Path) -> None:
    """The fault comes last, because grep stops at its first match when its output is discarded."""
    chance = random.Random(1)

    def routine_line() -> str:
        rank = chance.randrange(RANKS)
        return chance.choice(ROUTINE).format(
            rank=rank,
            node=rank // 8,
            gpu=rank % 8,
            minute=chance.randrange(60),
            second=chance.randrange(60),
            step=chance.randrange(9000),
            big=chance.randrange(10**6),
            small=10 * chance.random(),
        )

    with path.open("wb") as out:
        while out.tell() < MEGABYTES * 10**6:
            out.write("".join(routine_line() for _ in range(1000)).encode())
        out.write((FAULT + "".join(TIMEOUT.format(rank) for rank in range(RANKS) if rank != 133)).encode())


def read_table(name: str) -> list[list[str]]:
    lines = (DATA / name).read_text().splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")][1:]


def phrases_for_grep() -> set[str]:
    """Each wording of each signature. grep has no gaps, so it gets the longest part between them."""
    named = {row[0]: row[1] for row in read_table("wordings.tsv")}
    phrases = set()
    for row in read_table("signatures.tsv"):
        parts = re.split(r"<(.*?)>", row[0])
        choices = [named.get(part, part).split("|") if at % 2 else [part] for at, part in enumerate(parts)]
        phrases |= {max(re.split(r" \.\.\. |\*", "".join(each)), key=len) for each in product(*choices)}
    return phrases


def measure_explain(gpunode: str, scratch: Path, runs: int) -> list[Row]:
    log, phrases = scratch / "job.log", scratch / "phrases"
    write_log(log)
    phrases.write_text("\n".join(sorted(phrases_for_grep())) + "\n")
    explain = [gpunode, "explain", str(log)]
    grep = [shutil.which("grep") or "/bin/grep", "-i", "-F", "-f", str(phrases), str(log)]
    own_time, grep_time = median_milliseconds([explain, grep], min(runs, 5))
    return [
        (f"explain, a job's log of {MEGABYTES} MB", own_time, "ms", None),
        ("  peak memory", peak_megabytes(explain), "MB", 20),
        ("grep -i -F with the same phrases", grep_time, "ms", None),
        ("  explain against grep", own_time / grep_time, "x", 1),
    ]
