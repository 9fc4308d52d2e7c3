"""`gpunode history` on what the real journald has kept."""

from test_journal import journal  # noqa: F401


def test_the_journal_gives_earlier_boots_with_their_faults(journal):  # noqa: F811
    journal.boot(journal.xid(79), "Out of memory: Killed process 9 (python) total-vm:9kB")
    journal.boot("mce: [Hardware Error]: Machine check events logged", forged=journal.xid(48))
    events = journal.node.gpunode("history")["events"]
    assert sorted(event["id"] for event in events if "journal" in event["sources"]) == [
        *["boot"] * 2,
        *["driver-loaded"] * 2,
        "gpu-fell-off-bus",
        "host-out-of-memory",
        "machine-check",
    ]
