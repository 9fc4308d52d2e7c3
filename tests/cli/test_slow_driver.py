"""A slow driver is not a hung one. tests/unit/driver has the waits that are too long for a test."""

import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from conftest import passed_environment

NOBODY = 65534


def delay(milliseconds, call=None):
    return {"driver": {"fault": {"kind": "delay", "milliseconds": milliseconds, "only_call": call}}}


def doctor(gpunode, built, *flags, exits):
    return json.loads(gpunode("doctor", "--root", built.root, "-o", "json", *flags, exits=(exits,)).stdout)


def mark_as_stuck(root, pid, seconds_ago):
    """As gpunode marks a worker that outlives SIGKILL."""
    started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    (root / "run/gpunode").mkdir(mode=0o755, exist_ok=True)
    (root / "run/gpunode/stuck-driver").symlink_to(
        f"{pid} {started} {time.monotonic_ns() - seconds_ago * 10**9}"
    )


def test_a_start_of_eleven_seconds_is_healthy_and_shown_on_a_terminal(binary, node):
    built = node(delay(11_000, "nvmlInit_v2") | {"containers": [{"uses": [{}]}]})
    ours, theirs = pty.openpty()
    command = [binary, "doctor", "--root", built.root, "-o", "json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env=passed_environment(), check=True
    )
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    report = json.loads(done.stdout)
    assert report["verdict"] == "healthy"
    assert re.search(r"waiting for the driver, \d+ s: nvmlInit_v2", shown) and shown.endswith("\r\x1b[K")


@pytest.mark.parametrize(
    "slow",
    [
        delay(300),
        delay(30_000, "nvmlInit_v2"),
        delay(30_000, "cuInit"),
        {"driver": {"fault": {"kind": "stubborn-hang"}}},
    ],
    ids=["every-call", "nvml", "cuda", "hang-at-the-start"],
)
def test_what_a_short_timeout_cuts_off_is_unknown(gpunode, node, slow):
    report = doctor(gpunode, node(slow), "--timeout", 2, exits=3)
    assert report["findings"] == []
    assert any("in the time allowed" in gap["reason"] for gap in report["unchecked"])


@pytest.mark.parametrize(
    "command",
    [
        ["gpus"],
        ["ps"],
        ["metrics"],
        ["check", "cuda"],
        ["validate", "driver", "--no-ready-file"],
        ["cdi", "generate"],
    ],
    ids=" ".join,
)
def test_no_command_takes_slowness_for_a_fault(gpunode, node, command):
    done = gpunode(*command, "--root", node(delay(300)).root, "--timeout", 2.5, exits=(3,))
    assert "driver-hung" not in done.stdout and 'reason="hung"' not in done.stdout


def test_time_in_which_gpunode_itself_is_stopped_is_no_silence(binary, node):
    built = node(
        {
            "gpus": 1,
            "gpu": {0: {"fault": {"kind": "delay", "milliseconds": 500, "only_call": "nvmlDeviceGetName"}}},
        }
    )
    command = [binary, "doctor", "--root", built.root, "--timeout", "3", "--debug"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=passed_environment(), **pipes) as running:
        next(line for line in running.stderr if "nvmlDeviceGetUUID returned" in line)
        running.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        running.send_signal(signal.SIGCONT)
        report = running.communicate()[0]
    assert "driver-hung" not in report and running.returncode in (0, 3)


def test_a_worker_that_is_slow_to_exit_is_waited_for(gpunode, node):
    built = node({})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as exiting:
        mark_as_stuck(built.root, exiting.pid, seconds_ago=0)
        assert doctor(gpunode, built, "--timeout", 2, exits=3)["findings"] == []
        threading.Timer(1, exiting.stdin.close).start()
        assert doctor(gpunode, built, exits=0)["verdict"] == "healthy"


def test_a_worker_that_stays_is_a_hang(gpunode, node):
    built = node({})
    mark_as_stuck(built.root, os.getpid(), seconds_ago=31)
    assert doctor(gpunode, built, exits=1)["findings"][0]["id"] == "driver-hung"


def test_another_users_mark_is_no_hang(gpunode, node):
    built = node({})
    mark_as_stuck(built.root, os.getpid(), seconds_ago=31)
    os.chown(built.root / "run/gpunode", NOBODY, NOBODY)
    assert doctor(gpunode, built, exits=0)["verdict"] == "healthy"


def test_debug_shows_each_worker_and_call_and_leaves_the_output_alone(gpunode, node):
    built = node({"gpu": {1: {"fault": {"kind": "error", "only_call": "nvmlDeviceGetPowerUsage"}}}})
    done = gpunode("doctor", "--root", built.root, "--debug")
    assert done.stdout == gpunode("doctor", "--root", built.root).stdout
    for line in [
        r"system\[\d+\]: started",
        r"driver\[\d+\]: nvmlInit_v2 returned 0 in [\d.]+ ms",
        r"driver\[\d+\]: GPU 1: nvmlDeviceGetPowerUsage returned 999 in [\d.]+ ms",
        r"driver\[\d+\]: finished, and exited in [\d.]+ ms",
    ]:
        assert re.search(rf"^gpunode: debug: \+[\d.]+ s {line}$", done.stderr, re.MULTILINE), line


def test_debug_reaches_a_workers_workers(gpunode, node):
    assert "cuInit returned 0" in gpunode("--debug", "metrics", "--root", node({}).root).stderr
