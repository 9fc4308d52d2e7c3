"""Faults that have left the ring buffer, in syslog files. tests/e2e/test_journal.py has the journal."""

import gzip
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from gpusim.description import UPTIME

DAY = 86_400
LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05"


class Logs:
    def __init__(self, built, gpunode):
        self.root, self.built, self.gpunode = Path(built.root), built, gpunode
        self.boot = int((self.root / "proc/stat").read_text().split("btime")[1].split()[0])

    def xid(self, number):
        return self.built.expand(f"NVRM: Xid (PCI:<gpu0.slot>): {number}, pid=1, name=train, 0")

    def boot_with(self, *messages, days_ago=0, host="worker-0", tag="kernel", stamp="%Y-%m-%dT%H:%M:%S%z"):
        start = self.boot - days_ago * DAY
        return "".join(
            f"{datetime.fromtimestamp(start + at * 100, UTC):{stamp}} {host} {tag}: {message}\n"
            for at, message in enumerate(("Linux version 6.8.0", LOADED, *messages))
        )

    def write(self, name, content, age=0):
        path = self.root / "var/log" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
        os.utime(path, (self.boot + UPTIME - age,) * 2)

    def wrap(self, *messages):
        records = (
            f"4,{9000 + at},{UPTIME - 9}000000,-;{text}\n" for at, text in enumerate(("eth0: up", *messages))
        )
        (self.root / "dev/kmsg").write_text("".join(records))

    def doctor(self):
        """The alarms, and whether the kernel's log is unchecked."""
        done = self.gpunode("doctor", "--root", self.root, "-o", "json", exits=(0, 1), env={"TZ": "UTC"})
        self.report = json.loads(done.stdout)
        alarms = [
            (each["id"], each["severity"]) for each in self.report["findings"] if each["severity"] != "info"
        ]
        return alarms, any(gap["area"] == "kernel-log" for gap in self.report["unchecked"])


@pytest.fixture
def logs(node, gpunode):
    return Logs(node({"gpus": 2}), gpunode)


def test_a_ring_buffer_without_its_start_is_unchecked_until_a_saved_log_has_it(logs):
    logs.wrap()
    assert logs.doctor() == ([], True)
    logs.write("kern.log", logs.boot_with())
    assert logs.doctor() == ([], False)


def test_a_ring_buffer_that_has_the_drivers_load_is_enough(logs):
    logs.wrap(LOADED)
    assert logs.doctor() == ([], False)


@pytest.mark.parametrize("name", ["kern.log", "syslog", "messages", "kern.log.1", "messages-20260304.gz"])
@pytest.mark.parametrize("stamp", ["%Y-%m-%dT%H:%M:%S%z", "%b %e %H:%M:%S"])
def test_a_fault_that_only_a_file_has_is_a_warning_since_a_user_could_have_logged_it(logs, name, stamp):
    logs.wrap()
    logs.write(name, logs.boot_with(logs.xid(62), stamp=stamp))
    assert logs.doctor() == ([("gpu-xid-fault", "warning")], False)


def test_a_file_adds_nothing_to_a_whole_ring_buffer(logs):
    logs.write("kern.log", logs.boot_with(logs.xid(79)))
    assert logs.doctor() == ([], False)


def test_a_fault_in_two_logs_counts_once(logs):
    logs.wrap(logs.xid(62))
    logs.write("kern.log", logs.boot_with(logs.xid(62), logs.xid(62)))
    assert logs.doctor() == ([("gpu-xid-fault", "error")], False)
    assert [seen["source"].rpartition(", ")[2] for seen in logs.report["findings"][0]["evidence"]] == [
        "2 times"
    ]


@pytest.mark.parametrize("other", [{"host": "worker-1"}, {"tag": "ops: kernel"}, {"days_ago": 1}])
def test_lines_of_another_host_program_or_boot_are_not_this_boots(logs, other):
    logs.wrap()
    logs.write("syslog", logs.boot_with(logs.xid(79), **other))
    assert logs.doctor() == ([], True)


def test_a_reload_ends_a_saved_fault(logs):
    logs.wrap()
    logs.write("kern.log", logs.boot_with(logs.xid(62), LOADED))
    assert logs.doctor() == ([], False)


@pytest.mark.parametrize(("number", "days_ago", "recurs"), [(79, 2, True), (79, 30, False), (31, 2, False)])
def test_hardware_faults_in_two_recent_boots_recur(logs, number, days_ago, recurs):
    logs.write("kern.log.2.gz", logs.boot_with(logs.xid(number), days_ago=days_ago), age=DAY)
    logs.write("kern.log", logs.boot_with(logs.xid(62), days_ago=1) + logs.boot_with())
    assert logs.doctor() == ([("gpu-fault-recurring", "warning")] * recurs, False)


def test_a_huge_or_damaged_log_is_only_a_gap(logs):
    logs.wrap()
    logs.write("kern.log", "")
    os.truncate(logs.root / "var/log/kern.log", 2**36)
    (logs.root / "var/log/syslog.1.gz").write_bytes(gzip.compress(b"x" * 9000)[:20] + b"\xff" * 50)
    os.mkfifo(logs.root / "var/log/messages")
    assert logs.doctor() == ([], True) and logs.report["verdict"] == "healthy"
    assert "only the last 64 MiB" in json.dumps(logs.report["unchecked"])


def test_no_policy_makes_a_forgeable_line_an_error(logs):
    logs.wrap()
    logs.write("syslog", logs.boot_with(logs.xid(79)))
    (logs.root / "etc/gpunode").mkdir(exist_ok=True)
    (logs.root / "etc/gpunode/policy.yaml").write_text("findings: {gpu-xid-fault: unfit}")
    assert logs.doctor()[0] == [("gpu-xid-fault", "warning")]
