"""Faults that only the real journald has kept. Its /dev/kmsg is a FIFO in the node's own /dev."""

import itertools
import uuid

import pytest
from harness import needs
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

BOOT_ID = "/proc/sys/kernel/random/boot_id"
JOURNALD = ["env", "SYSTEMD_LOG_TARGET=console", "/lib/systemd/systemd-journald"]
LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05"


class Journal:
    def __init__(self, node):
        self.node, self.sequence = node, itertools.count()
        gpu = SimulatedGpu(node)
        gpu.install_driver()
        self.slot = gpu.addresses[0].removesuffix(".0")
        node.shell(f"mkdir /var/log/journal; touch /run/boot-id; mount --bind /run/boot-id {BOOT_ID}")

    def xid(self, number):
        return f"NVRM: Xid (PCI:{self.slot}): {number}, pid=1, name=train, 0"

    def boot(self, *messages, forged=None):
        """journald hears a boot's messages, and the ring buffer then loses them."""
        node = self.node
        node.write("/run/boot-id", f"{uuid.uuid4()}\n")
        node.shell("rm -rf /dev/kmsg /run/systemd/journal; mkfifo -m 600 /dev/kmsg")
        node.shell("mkdir -p /run/systemd/journal; touch /run/systemd/journal/flushed")
        daemon = node.start(
            *JOURNALD, ready=lambda: node.succeeds("test", "-S", "/run/systemd/journal/dev-log")
        )
        for at, message in enumerate(("Linux version 6.8.0", LOADED, *messages)):
            node.shell('echo "$1" >/dev/kmsg', f"4,{next(self.sequence)},{at}000000,-;{message}")
            self.wait_for(at + 1, "_TRANSPORT=kernel")
        if forged:
            nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
            node.run(
                *nobody,
                "logger",
                "-u",
                "/run/systemd/journal/dev-log",
                "-t",
                "kernel",
                "-p",
                "kern.err",
                forged,
            )
            self.wait_for(1, "_UID=65534")
        node.stop(daemon)
        node.shell("rm /dev/kmsg; echo '6,90000,9000000,-;eth0: up' >/dev/kmsg")

    def wait_for(self, count, match):
        def entries():
            return self.node.attempt("journalctl", "-q", "-b", "-o", "cat", match).stdout.splitlines()

        wait_until(lambda: len(entries()) >= count, "journald has stored it")

    def doctor(self):
        """The alarms, and what is unchecked of the kernel's log."""
        report = self.node.gpunode("doctor")
        alarms = [(each["id"], each["severity"]) for each in report["findings"] if each["severity"] != "info"]
        return alarms, [gap["reason"] for gap in report["unchecked"] if gap["area"] == "kernel-log"]


@pytest.fixture
def journal(tmp_path):
    needs.program("journalctl")
    with booted_node(tmp_path) as node:
        yield Journal(node)


def test_a_fault_of_this_boot_is_an_error(journal):
    journal.boot(journal.xid(62), journal.xid(45))
    assert journal.doctor() == ([("gpu-xid-fault", "error")], [])


def test_an_old_fault_is_history_and_a_second_one_recurs(journal):
    journal.boot(journal.xid(79))
    journal.boot()
    assert journal.doctor() == ([], [])
    journal.boot(journal.xid(79))
    journal.boot()
    assert journal.doctor() == ([("gpu-fault-recurring", "warning")], [])


def test_a_user_cannot_fake_a_fault(journal):
    journal.boot(forged=journal.xid(79))
    assert journal.doctor() == ([], [])


def test_a_slow_or_missing_journalctl_is_a_gap(journal):
    journal.boot(journal.xid(62))
    journal.node.shell("rm /usr/bin/journalctl")
    alarms, gaps = journal.doctor()
    assert not alarms and "no journalctl" in gaps[-1]
    journal.node.write("/usr/bin/journalctl", "#!/bin/sh\nexec /bin/sleep 600\n")
    journal.node.run("chmod", "+x", "/usr/bin/journalctl")
    alarms, gaps = journal.doctor()
    assert not alarms and "did not end" in gaps[-1]
