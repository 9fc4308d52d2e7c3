"""gpunode explain, as a user runs it."""

import gzip
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


@pytest.fixture
def explain(gpunode):
    def run(*words, **options):
        return json.loads(gpunode("explain", "--output", "json", *words, **options).stdout)

    return run


def ids(report):
    return [cause["id"] for cause in report["causes"]]


def test_json_names_the_cause_what_matched_and_how_to_confirm(explain):
    report = explain(MISMATCH)
    first = report["causes"][0]
    assert report["schema"] == "gpunode.explain/1"
    assert (first["id"], first["decisive"]) == ("driver-version-mismatch", True)
    assert (first["matched"], first["confirm"]) == ("Driver/library version mismatch", "gpunode doctor")
    assert first["summary"] and first["fix"]
    assert [(code["kind"], code["number"]) for code in report["codes"]] == [("nvml", 18)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["xid", "79"], "gpu-fell-off-bus"),
        (["XID 119"], "gsp-firmware-failure"),
        (["sxid", "20034"], "nvlink-down"),
        (["cuda", "35"], "driver-libs-not-injected"),
        (["Error", "802:"], "fabric-manager-not-running"),
        (["nvml", "18"], "driver-version-mismatch"),
        (["CUDA_ERROR_SYSTEM_NOT_READY"], "fabric-manager-not-running"),
        (["cdi-spec-stale"], "cdi-spec-stale"),
    ],
)
def test_short_questions(explain, words, cause):
    assert ids(explain(*words))[0] == cause


def test_an_ambiguous_message_says_how_to_tell_its_causes_apart(gpunode):
    text = gpunode("explain", "Failed to initialize NVML: Unknown Error").stdout
    assert "2 causes fit" in text and text.count("  check  ") == 2
    assert text.index("error[device-access-revoked]") < text.index("error[no-cgroups-misset]")


def test_a_code_without_a_finding_is_still_explained(gpunode):
    assert "NVML_ERROR_NOT_SUPPORTED" in gpunode("explain", "nvml", "3").stdout


@pytest.mark.parametrize("text", ["", "connection refused", "step 79 of 119 done, 802 samples"])
def test_unknown_text_exits_3(explain, text):
    report = explain("-", stdin=text, exits=(3,))
    assert (report["causes"], report["reporter"], report["job"]) == ([], None, None)


@pytest.mark.parametrize(("word", "hint"), [("cdi-spec-stael", "cdi-spec-stale"), ("79", "xid 79")])
def test_a_near_miss_gets_a_hint(gpunode, word, hint):
    assert hint in " ".join(gpunode("explain", word, exits=(3,)).stdout.split())


def test_no_argument_is_bad_usage(gpunode):
    done = gpunode("explain", exits=(2,))
    assert done.stderr and not done.stdout


def test_unreadable_input_is_an_error(binary, tmp_path):
    directory = os.open(tmp_path, os.O_RDONLY)
    done = subprocess.run([binary, "explain", "-"], stdin=directory, capture_output=True, text=True)
    os.close(directory)
    assert done.returncode == 2 and "standard input" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_log_saved_on_windows(binary, encoding):
    log = f"début\r\n{MISMATCH}\r\n".encode(encoding)
    done = subprocess.run([binary, "explain", "-"], input=log, capture_output=True, check=True)
    assert b"error[driver-version-mismatch]" in done.stdout


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_is_read_unless_it_is_not_text(gpunode, tmp_path, pack):
    (tmp_path / "log").write_bytes(pack(MISMATCH.encode()))
    assert "error[driver-version-mismatch]" in gpunode("explain", tmp_path / "log").stdout
    (tmp_path / "noise").write_bytes(pack(random.Random(1).randbytes(9000) + b" Xid 9 "))
    assert "it is not text" in gpunode("explain", tmp_path / "noise", exits=(2,)).stderr


@pytest.mark.parametrize("restart", ["Linux version 6.8.0", "NVRM: loading NVIDIA UNIX x86_64 Kernel Module"])
def test_what_the_kernel_logged_before_a_restart_is_old(gpunode, explain, restart):
    def log(*messages):
        return "".join(f"Mar  4 10:00:02 node1 kernel: {message}.\n" for message in messages)

    def ages(text):
        return [(cause["id"], cause["old"]) for cause in explain("-", stdin=text)["causes"]]

    lost, halted = (
        f"NVRM: Xid (PCI:0000:3b:00): {what}" for what in ("79, GPU has fallen off the bus", "62")
    )
    assert ages(log(lost, restart, halted)) == [("gpu-xid-fault", False), ("gpu-fell-off-bus", True)]
    assert ages(log(lost, restart, lost)) == [("gpu-fell-off-bus", False)]
    assert ages(f"{MISMATCH}\n{log(restart)}")[0] == ("driver-version-mismatch", False)
    assert "This is old" in gpunode("explain", "-", stdin=log(lost, restart)).stdout


def test_xid_45_points_at_the_fault_before_it(gpunode):
    text = " ".join(gpunode("explain", "NVRM: Xid (PCI:0000:3b:00): 45, pid=1, Ch 8").stdout.split())
    assert "usually follows another fault" in text and "journal" in text and "unharmed" not in text


TIMEOUTS = [f"{rank}: [rank{rank}]: Watchdog caught collective operation timeout\n" for rank in range(8)]


def test_a_slurm_oom_kill_is_the_cause_of_the_timeouts_after_it(gpunode, explain):
    log = (
        "4: slurmstepd: error: Detected 1 oom_kill event in StepId=81.0. Some tasks have been OOM Killed.\n"
        "srun: error: gpu02: task 5: Out Of Memory\n" + "".join(TIMEOUTS[:5] + TIMEOUTS[6:])
    )
    report = explain("-", stdin=log)
    origin = {"host": "gpu02", "rank": 5, "gpu": None, "time": None, "adapter": None, "peer": None}
    assert [(cause["id"], cause["origin"]) for cause in report["causes"]] == [("host-out-of-memory", origin)]
    assert report["job"] == {"first": origin, "victims": [0, 1, 2, 3, 4, 6, 7], "silent": [], "peer": None}
    text = " ".join(gpunode("explain", "-", stdin=log).stdout.split())
    assert "The first to fail was rank 5 on gpu02. 7 ranks (0-4, 6-7) only waited" in text


def test_timeouts_alone_blame_the_rank_that_did_not_complain(gpunode, explain):
    log = "".join(TIMEOUTS[:3] + TIMEOUTS[4:])
    report = explain("-", stdin=log)
    assert (report["job"]["first"], report["job"]["silent"]) == (None, [3])
    assert report["causes"][0]["origin"]["rank"] is None
    assert "1 rank (3)" in " ".join(gpunode("explain", "-", stdin=log).stdout.split())


def test_an_unknown_error_still_names_the_program_and_exits_3(gpunode, explain):
    message = "nvidia-container-cli: novel error: the moon is full"
    report = explain(message, exits=(3,))
    assert (report["causes"], report["reporter"]["layer"], report["reporter"]["line"]) == (
        [],
        "runtime",
        message,
    )
    text = " ".join(gpunode("explain", message, exits=(3,)).stdout.split())
    assert "NVIDIA Container Toolkit" in text and report["reporter"]["next"] in text


def test_a_long_list_of_candidates_is_shortened_only_in_text(gpunode, explain):
    text = gpunode("explain", "CUDA available: False").stdout
    assert text.count("  check  ") == 5
    assert all(cause in text for cause in ids(explain("CUDA available: False")))


def test_the_scorer_counts_first_places_top_threes_and_silence(binary, tmp_path):
    unknown = "Failed to initialize NVML: Unknown Error"
    rows = [("no-cgroups-misset", unknown, False), ("no-cgroups-misset", unknown, True)]
    rows += [("other", unknown, False), ("unrelated", "disk full", False)]
    keys = ("class", "symptom", "symptom_is_decisive")
    (tmp_path / "r").write_text("".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows))
    command = [
        sys.executable,
        PROJECT / "tools/score_explain.py",
        tmp_path / "r",
        "--gpunode",
        binary,
        "--misses",
    ]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "named: 1 of 2" in out and "line 2: wanted no-cgroups-misset" in out and "said: 1 of 1" in out


def test_control_characters_do_not_reach_the_terminal(gpunode):
    text = gpunode("explain", "-", stdin="unsatisfied condition: cuda>=12.8\x1b]0;title\x07\u202e").stdout
    assert "cuda>=12.8" in text and text.replace("\n", "").isprintable()


def test_memory_does_not_grow_with_an_endless_line(binary):
    def peak_kib(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])

    two_mib = b"loss=0.79" * 233_000
    with subprocess.Popen(
        [binary, "explain", "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"ASAN_OPTIONS": "quarantine_size_mb=0"},
    ) as process:
        process.stdin.write(two_mib * 2)
        before = peak_kib(process)
        process.stdin.write(two_mib * 6)
        growth = peak_kib(process) - before
        output, _ = process.communicate(f" {MISMATCH}".encode())
    assert growth < 6 * 1024
    assert b"error[driver-version-mismatch]" in output


def test_the_findings_reference_is_current():
    command = [sys.executable, PROJECT / "tools/findings_reference.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_drain_reason_is_understood(gpunode):
    reason = "gpu01 gpunode[nvlink-down]: a GPU has NVLinks that are down (0000:1a:00.0) #9a5d"
    assert json.loads(gpunode("explain", "-o", "json", reason).stdout)["causes"][0]["id"] == "nvlink-down"


def test_a_ranks_own_exception_outranks_a_warning_of_one_that_waited(gpunode):
    waiting = "".join(f"{rank}: Watchdog caught collective operation timeout\n" for rank in (0, 1))
    log = f"0: UserWarning: Can't initialize NVML\n2: Traceback (most recent call last):\n{waiting}"
    text = " ".join(gpunode("explain", "-", stdin=log).stdout.split())
    assert text.startswith("The first to fail was rank 2.")
    assert "Its own error is not one that gpunode knows" in text


def test_a_databases_xid_is_not_the_drivers(gpunode):
    gpunode("explain", "oldest xid 79 in database app", exits=(3,))


def test_a_port_error_names_the_host_and_the_adapter(gpunode, explain):
    log = (
        "".join(TIMEOUTS[:5])
        + "5: n2:8:9 [5] a.cc:1 NCCL WARN NET/IB : mlx5_3:1 Got async event : port error\n"
    )
    first = explain("-", stdin=log)["causes"][0]
    assert (first["id"], first["origin"]["host"], first["origin"]["adapter"]) == (
        "rdma-port-down",
        "n2",
        "mlx5_3",
    )
    assert "rank 5 on n2, GPU cuda:5, adapter mlx5_3" in " ".join(
        gpunode("explain", "-", stdin=log).stdout.split()
    )


def test_a_victim_points_to_its_peer(gpunode, explain):
    log = "n1:8:9 [0] a.cc:1 NCCL WARN socketProgress: Connection closed by remote peer n7<4000>\n"
    assert explain("-", stdin=log)["job"]["peer"] == "n7"
    assert "point to n7" in " ".join(gpunode("explain", "-", stdin=log).stdout.split())


def test_a_listing_of_healthy_ports_says_so_and_exits_3(gpunode, explain):
    listing = "n1: CA 'mlx5_0'\nn1: Port 1:\nn1: State: Active\nn1: Rate: 400\nn1: Link layer: InfiniBand\n"
    report = explain("-", stdin=listing, exits=(3,))
    port = {"host": "n1", "adapter": "mlx5_0", "port": 1, "state": "active", "rate_gbps": 400}
    assert (report["causes"], report["ports"]) == ([], [port | {"link_layer": "InfiniBand", "finding": None}])
    text = " ".join(gpunode("explain", "-", stdin=listing, exits=(3,)).stdout.split())
    assert "1 active, at 400 Gb/s InfiniBand. None stands out" in text
