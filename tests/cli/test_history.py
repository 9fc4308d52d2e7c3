"""`gpunode history`, and the record that it reads. tests/e2e/test_history.py has the journal."""

import json
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from conftest import passed_environment
from gpusim import change_node
from gpusim.description import UPTIME

HOUR, DAY = 3600, 86_400
BARE = {"engine": None, "device_plugin": None, "toolkit": None}
FIRST, SECOND = (f"GPU-{uuid.UUID(int=n << 120)}" for n in (1, 2))


def xid(number, at, gpu=0, pid=1):
    return {"text": f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {number}, pid={pid}, name=train, 0", "at": at}


def stamp(time):
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Past:
    def __init__(self, built, gpunode):
        self.built, self.root, self.gpunode = built, built.host, gpunode
        self.boot = int((self.root / "proc/stat").read_text().split("btime")[1].split()[0])
        self.record = self.root / "var/lib/gpunode/history.jsonl"

    def run(self, *words, **options):
        return self.gpunode(*words, "--root", self.root, **options)

    def read(self, *flags, exits=(0,)):
        return json.loads(self.run("history", "-o", "json", *flags, exits=exits).stdout)

    def events(self, *keys, flags=(), kinds=("fault",)):
        found = [one for one in self.read(*flags)["events"] if one["kind"] in kinds]
        return [tuple(one[key] for key in keys) if keys[1:] else one[keys[0]] for one in found]

    def gaps(self):
        return " ".join(gap["reason"] for gap in self.read()["unchecked"])

    def scan(self):
        """What a daemon does. Returns its debug messages."""
        return self.run("validate", "driver", "--no-ready-file", "--debug", exits=(0, 1)).stderr

    def log(self, *lines):
        change_node(self.root, {"kernel_log": list(lines)})

    def set_clock(self, boot, uptime=UPTIME):
        self.boot = boot
        (self.root / "proc/stat").write_text(f"btime {boot}\n")
        (self.root / "proc/uptime").write_text(f"{uptime}.00 0\n")

    def reboot(self, *lines, **changes):
        change_node(self.root, {"boot_id": str(uuid.uuid4()), "kernel_log": list(lines)} | changes)
        self.set_clock(self.boot + UPTIME + 60)

    def syslog(self, *boots):
        """Each is the time of a boot, and then its messages."""
        lines = [
            f"{stamp(start + one['at'])} worker-0 kernel: [{one['at']}.0] {self.built.expand(one['text'])}\n"
            for start, *messages in boots
            for one in ({"text": "Linux version 6.8.0", "at": 0}, *messages)
        ]
        (self.root / "var/log").mkdir(exist_ok=True)
        (self.root / "var/log/kern.log").write_text("".join(lines))


@pytest.fixture
def past(node, gpunode):
    return lambda **description: Past(node({"boot_id": str(uuid.uuid4())} | description), gpunode)


def test_an_event_that_three_sources_hold_is_listed_once(past):
    fault, echo = xid(79, 500), {"text": "NVRM: GPU <gpu0.address>: GPU has fallen off the bus.", "at": 500}
    here = past(kernel_log=[fault, echo], **BARE)
    here.syslog((here.boot - DAY, fault), (here.boot - 200,), (here.boot + 20, fault, echo))
    here.scan()
    assert here.events("time", "id", "xid", "sources") == [
        (stamp(here.boot - DAY + 500), "gpu-fell-off-bus", 79, ["/var/log/kern.log"]),
        (stamp(here.boot + 500), "gpu-fell-off-bus", 79, ["ring buffer", "record", "/var/log/kern.log"]),
    ]
    boots = [stamp(here.boot - ago) for ago in (DAY, 200, 0)]
    assert here.events("time", kinds=["boot"]) == boots
    history = here.read()
    assert {"name": "/var/log/kern.log", "from": boots[0]} in history["sources"]
    assert [card["failures"] for card in history["gpus"]] == [2, 0]


def test_looking_writes_nothing(past):
    here = past(kernel_log=[xid(48, 500)], **BARE)
    for words in (["history"], ["doctor"], ["ps"], ["repair", "--dry-run"]):
        here.run(*words, exits=(0, 1))
    assert not here.record.parent.exists()


def test_the_record_outlasts_the_logs_and_names_the_pod(past):
    pods = [
        {"name": "hit", "gpus": [0], "started": 1000},
        {"name": "came-later", "gpus": [1], "started": 9000},
    ]
    here = past(containers=pods, kernel_log=[xid(48, 5000), xid(48, 5000, gpu=1)])
    here.scan()  # which does not look at pods
    here.run("metrics", exits=(0, 1))
    here.reboot(xid(62, 500))
    here.scan()
    here.reboot()
    assert here.events("id", "owner", "serial", "card_assumed") == [
        ("gpu-memory-ecc-fault", "ml/hit", "1650000000", False),
        ("gpu-memory-ecc-fault", None, "1650000001", False),
        ("gpu-xid-fault", None, "1650000000", False),
    ]
    findings = json.loads(here.run("doctor", "-o", "json", exits=(0, 1)).stdout)["findings"]
    assert [one["subjects"] for one in findings if one["id"] == "gpu-fault-recurring"] == [
        here.built.addresses[:1]
    ]


def test_a_programs_fault_hits_only_its_owner(past):
    sharing = [{"pid": pid, "unit": f"app{pid}.service", "started": 9, "uses": [{}]} for pid in (7001, 7002)]
    here = past(
        processes=sharing, kernel_log=[xid(31, 500, pid=7002), xid(13, 900, pid=5), xid(62, 999)], **BARE
    )
    here.scan()
    assert here.events("owner", kinds=["application", "fault"]) == [
        "app7002.service",
        None,
        "app7001.service, app7002.service",
    ]


def test_a_card_that_moves_keeps_its_history(past):
    here = past(gpu={0: {"uuid": FIRST}, 1: {"uuid": SECOND}}, kernel_log=[xid(62, 500)], **BARE)
    here.scan()
    here.reboot(xid(62, 500))
    here.scan()
    here.reboot(gpu={0: {"uuid": SECOND, "minor": 1}, 1: {"uuid": FIRST, "minor": 0}})
    here.scan()
    old, new = here.built.addresses
    for name, count in (("1", 2), ("0", 0), ("1650000000", 2), (FIRST[:12], 2), (old, 2), (new, 0)):
        assert here.events("gpu", "uuid", flags=["--gpus", name]) == [(old, FIRST)] * count, name
    assert here.events("id", "gpu", kinds=["card"]) == [("card-replaced", old), ("card-replaced", new)]
    assert [(card["gpu"], card["failures"]) for card in here.read()["gpus"]] == [(old, 0), (new, 2)]
    assert "gpu-fault-recurring" not in here.run("doctor").stdout


def test_the_logs_own_word_on_a_card_counts_and_a_guess_is_marked(past):
    here = past(**BARE)
    named = [
        {"text": f"NVRM: GPU at PCI:<gpu0.slot>: {FIRST}", "at": 500},
        {"text": "NVRM: GPU Board Serial Number: 1320000007", "at": 500},
    ]
    here.syslog((here.boot - 3 * DAY, xid(62, 500, gpu=1)), (here.boot - DAY, *named, xid(62, 500)))
    assert here.events("serial", "card_assumed") == [("1650000001", True), ("1320000007", False)]
    assert "1650000001?" in here.run("history").stdout


def test_the_hosts_own_trouble_stands_beside(past):
    lines = [
        "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/uid_7/job_812/step_0,task=python,pid=9,uid=7",
        "Memory cgroup out of memory: Killed process 9 (python) total-vm:9kB",
        "mce: [Hardware Error]: Machine check events logged",
        "EDAC MC0: 1 UE memory read error on DIMM_A1",
        "pcieport 0000:00:01.0: AER: PCIe Bus Error: severity=Corrected, type=Physical Layer",
        "nvidia <gpu1.address>: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Transaction Layer",
        'audit: name="Out of memory: Killed process 1 PCIe Bus Error: severity=Corrected"',
    ]
    here = past(kernel_log=lines, **BARE)
    assert here.events("id", "owner", "gpu", kinds=["host"]) == [
        ("host-out-of-memory", "job 812", None),
        ("machine-check", None, None),
        ("host-memory-error", None, None),
        ("pcie-error-corrected", None, None),
        ("pcie-error", None, here.built.addresses[1]),
    ]


def test_tests_and_repairs_are_listed(past):
    here = past(gpu={1: {"cuda": {"stuck_bit": True}}}, kernel_log=[xid(48, 500)], **BARE)
    here.run("repair", "--yes")
    here.run("check", "cuda", "memory", exits=(1,))
    here.run("check", "cuda", "memory", "--gpus", "0")  # the same result again
    first, second = here.built.addresses
    assert sorted(here.events("gpu", "id", kinds=["test", "repair"])) == [
        (first, "repair-finished"),
        (first, "repair-reset"),
        *[(first, "test-passed")] * 2,
        (second, "test-failed"),
    ]
    assert [(card["failures"], card["resets"]) for card in here.read()["gpus"]] == [(1, 1), (1, 0)]


def test_an_epilog_records_its_job_and_its_test_and_a_dry_run_nothing(past):
    here = past(slurm={}, kernel_log=[xid(31, 100), xid(43, 5000), xid(43, 5000, gpu=1)], **BARE)
    scontrol = "/bin/false"  # an epilog that finds no fault does not call it
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0", "SLURM_JOB_START_TIME": str(here.boot + 1000)}
    here.run("slurm", "epilog", "--scontrol", scontrol, "--dry-run", env=job)
    assert not here.record.exists()
    here.run("slurm", "epilog", "--scontrol", scontrol, env=job)
    assert here.events("owner", kinds=["application"]) == [None, "job 7", None]
    assert here.events("gpu", "id", kinds=["test"]) == [(here.built.addresses[0], "test-passed")]


def test_a_fault_without_a_message_is_recorded_once(past):
    here = past(gpu={1: {"remap_failed": True}}, **BARE)
    here.scan()
    here.scan()
    assert here.events("gpu", "sources") == [(here.built.addresses[1], ["record"])]


def test_a_storm_pushes_out_only_itself_and_is_seldom_written(past):
    lines = [xid(62, 100, gpu=1), *(xid(13, 200 + 100 * n) for n in range(1200))]
    lines += [xid(45, 150_000 + n // 100) for n in range(2000)]
    here = past(kernel_log=lines, **BARE)
    here.scan()
    written = here.record.read_text()
    assert len(written.splitlines()) == 1001
    here.log(*lines, xid(45, 150_030))
    here.scan()
    assert here.record.read_text() == written
    here.set_clock(here.boot, UPTIME + 700)
    here.scan()
    here.reboot()
    assert here.events("xid") == [62]
    assert (45, 2001) in here.events("xid", "count", kinds=["application"])
    assert f"lost {json.loads(written.splitlines()[0])['dropped']} old events" in here.gaps()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-20],
        lambda text: b"\xff\x00garbage" + text[40:],
        lambda text: text + b'{"id": "x", "time": "soon"}\n[1]\n',
    ],
    ids=["torn", "header", "types"],
)
def test_damage_costs_only_its_lines(past, damage):
    here = past(kernel_log=[xid(62, 500)], **BARE)
    here.scan()
    here.record.write_bytes(damage(here.record.read_bytes()))
    (here.record.parent / ".gpunode-new").write_text('{"schema": "gpun')
    here.reboot(xid(48, 500))
    assert here.events("xid") == [62, 48] and "to damage" in here.gaps()
    here.scan()
    here.reboot()
    assert here.events("xid") == [62, 48] and "to damage" in here.gaps()
    assert [path.name for path in here.record.parent.iterdir()] == ["history.jsonl"]


def test_a_record_of_a_later_version_is_named_and_left_alone(past):
    later = '{"schema": "gpunode.events/2"}\n{"id": "x"}\n'
    here = past(files={"/var/lib/gpunode/history.jsonl": later}, kernel_log=[xid(62, 500)], **BARE)
    here.scan()
    assert here.record.read_text() == later
    assert here.events("xid") == [62] and "gpunode.events/2" in here.gaps()


@pytest.mark.parametrize(
    ("spoil", "error"),
    [('head -c 1M /dev/zero >"$1/full"', "No space left"), ('mount -o remount,ro "$1"', "Read-only")],
)
def test_a_disk_that_takes_no_write_stops_nothing_and_keeps_the_record(past, binary, spoil, error):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    here = past(kernel_log=[xid(62, 500)], **BARE)
    here.scan()
    before = here.record.read_text()
    here.log(xid(62, 500), xid(31, 900))
    script = f"""mount -t tmpfs -o size=64k none "$1" && cat >"$1/history.jsonl" && {spoil}
        "$2" validate driver --no-ready-file --debug --root "$3" >&2 && cat "$1"/history.jsonl"""
    command = ["unshare", "-m", "sh", "-c", script, "-", here.record.parent, binary, here.root]
    environment = passed_environment() | {"PATH": "/usr/bin:/bin"}
    done = subprocess.run(command, input=before, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout) == (0, before) and error in done.stderr.partition("not recorded")[2]


def test_writers_at_the_same_time_lose_nothing(past):
    here = past(gpus=4, **BARE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda gpu: here.run("check", "cuda", "--gpus", gpu), range(4)))
    assert sorted(here.events("gpu", kinds=["test"])) == here.built.addresses


def test_a_clock_that_is_set_back_repeats_and_loses_nothing(past):
    here = past(kernel_log=[xid(62, 500)], **BARE)
    here.scan()
    here.set_clock(here.boot - 400 * DAY)
    here.log(xid(62, 500), xid(48, 900))
    here.scan()
    here.reboot()
    assert sorted(here.events("xid")) == [48, 62]
    assert len(here.events("id", kinds=["boot"])) == 2


def test_since(past):
    here = past(kernel_log=[xid(62, 500), xid(48, UPTIME - HOUR)], **BARE)
    east = f"{datetime.fromtimestamp(here.boot + 400 + 2 * HOUR, UTC):%Y-%m-%d %H:%M}+02:00"
    for since, found in (("30m", []), ("2h", [48]), (stamp(here.boot + 501), [48]), (east, [62, 48])):
        assert here.events("xid", flags=["--since", since]) == found, since


def test_bad_questions_and_blindness(past):
    here = past(kernel_log=[xid(62, 500) | {"text": "NVRM: Xid (PCI:<gpu0.slot>): 62, \x1b[2J"}], **BARE)
    assert "\x1b" not in here.run("history").stdout
    for flag, value in (
        ("--since", "2026-02-30"),
        ("--since", "soon"),
        ("--gpus", "9"),
        ("--gpus", "GPU-zz"),
    ):
        assert f"'{value}'" in here.run("history", flag, value, exits=(2,)).stderr
    (here.root / "dev/kmsg").unlink()
    assert "/dev/kmsg" in here.read(exits=(3,))["unchecked"][0]["reason"]
