"""Wall time and peak memory of a command."""

import os
import statistics
import subprocess
import time

Command = list[str]
NO_VARIABLES: dict[str, str] = {}
SILENCE = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]


class CommandFailed(Exception):
    """A command failed. Its time is not reported, since stopping early would make it look fast."""


def median_milliseconds(commands: list[Command], runs: int) -> list[float]:
    """The commands take turns, so that a busy moment slows all alike. The first round warms the caches."""
    rounds = [[_milliseconds(command) for command in commands] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def peak_megabytes(command: Command) -> float:
    """Resident size of the largest process, be it the command or a worker that it waited for.

    GNU time starts the command, since a child of Python would inherit Python's own peak.
    """
    timed = ["/usr/bin/time", "--format=%M", *command]
    done = subprocess.run(
        timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=NO_VARIABLES, check=True
    )
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def _milliseconds(command: Command) -> float:
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, NO_VARIABLES, file_actions=SILENCE), 0)
    elapsed = time.perf_counter() - start
    if status != 0:
        raise CommandFailed(f"{' '.join(command)} exited {os.waitstatus_to_exitcode(status)}")
    return elapsed * 1000
