"""gpunode check --duration, --report and --if-busy share."""

import json
import re
import signal
import subprocess
from html.parser import HTMLParser

import pytest
from conftest import passed_environment
from gpusim import change_node

PAIR = {"model": "H100", "gpus": 2, "engine": None}
XID = "NVRM: Xid (PCI:<gpu{}.slot>): {}, pid=4021, name={}, a fault"


@pytest.fixture
def burning(binary):
    """Starts a burn-in, and returns once it has logged its progress."""
    children = []

    def start(built, duration, *args, before=()):
        words = [*before, binary, "check", "cuda", "--root", built.root, "--duration", duration, *args]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        children.append(
            subprocess.Popen([*words, "-o", "json"], **pipes, text=True, env=passed_environment())
        )
        assert re.match(r"burn-in \d+%: \w+ load, .* left, up to \d+ C", children[-1].stderr.readline())
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def end(child, number=None):
    if number:
        child.send_signal(number)
    report = json.loads(child.communicate(timeout=100)[0])
    return child.returncode, report


def burn_ins(report):
    return [result for result in report["results"] if result["test"] == "burn-in"]


def figures(result):
    return {figure["name"]: figure["value"] for figure in result["figures"]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(path.read_text().partition("</head>")[2])

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += f"{data.strip()} ".lstrip()


def test_healthy_gpus_pass_at_their_power_limit_with_a_page(node, check, tmp_path):
    before_the_drivers_load = {"text": XID.format(1, 48, "<script>earlier</script>"), "at": 5}
    built = node(PAIR | {"kernel_log": [before_the_drivers_load]})
    report = check(built, "cuda", "--duration", "3s", "--report", tmp_path / "page.html")
    assert (report["status"], report["notes"], report["burn_in_seconds"]) == ("passed", [], 3)
    for result in burn_ins(report):
        measured, timeline = figures(result), result["timeline"]
        assert measured["power_limit_reached"] == 99 and measured["duration"] >= 3
        assert measured["burn_in_rate"] == pytest.approx(141, rel=0.05)
        assert not timeline[0]["pulsed"] and timeline[-1]["pulsed"]
        assert timeline[0]["celsius"][1] < measured["highest_temperature"]
        assert timeline[-1]["watts"][0] < 200
    first, second = report["records"]
    assert (second["serial"], second["gsp_firmware"]) == ("1650000001", "550.127.05")
    assert (first["history"], [event["id"] for event in second["history"]]) == ([], ["gpu-memory-ecc-fault"])

    page = Page(tmp_path / "page.html")
    assert page.text.startswith("Passed: worker-0 cuda, burn-in passed on 2 GPUs")
    for field in ("serial", "uuid", "part_number", "vbios", "inforom"):
        assert second[field] in page.text
    assert "<script>earlier" in page.text and "script" not in page.tags
    assert (page.tags.count("svg"), page.links) == (4 + 2 * 3, ["#gpu0", "#gpu1"])


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"cuda": {"compute_speed": 30}}, "of the node's other GPUs"),
        ({"cuda": {"wrong_result": "multiply_mma"}}, "wrong value"),
        ({"cuda": {"ignores": "verify_product"}}, "a kernel checked 0 values"),
        ({"clock_reasons": ["sw-thermal"]}, "because of heat"),
    ],
)
def test_a_flawed_gpu_fails_alone(node, check, state, reason):
    good, bad = burn_ins(check(node(PAIR | {"gpu": {1: state}}), "cuda", "--duration", "2", exits=1))
    assert (good["status"], bad["status"]) == ("passed", "failed")
    assert reason in bad["reason"]


@pytest.mark.parametrize("capability", ["7.0", "6.0"])
def test_older_gpus_pass_and_a_weak_load_is_named(node, check, capability):
    gpu = {"cuda": {"power": 70}, "capability": capability}
    report = check(node({"model": "V100", "gpus": 1, "gpu": {0: gpu}}), "cuda", "--duration", "1s")
    assert report["reason"].endswith("with 1 note")
    assert "reached only 70% of the power limit" in report["notes"][0]


def test_new_errors_fail_their_gpus_even_in_a_run_that_is_cut_short(node, burning):
    built = node(PAIR | {"gpus": 6, "gpu": {"all": {"remapped_rows": 3}}})
    child = burning(built, "12h")
    changes = [{"ecc_uncorrected": 1}, {"remapped_rows": 4}, {"pcie_replays": 900}, {"nvlink_replays": 2}]
    harmless = {"ecc_corrected": 5, "pcie_replays": 3}
    log = [XID.format(4, 62, "gpunode")]
    change_node(built.host, {"gpu": dict(enumerate(changes)) | {5: harmless}, "kernel_log": log})
    code, report = end(child, signal.SIGTERM)
    assert (code, [result["status"] for result in burn_ins(report)]) == (1, ["failed"] * 5 + ["unknown"])
    assert [result["reason"].partition(" (")[0] for result in burn_ins(report)[:5]] == [
        "uncorrected ECC errors rose by 1",
        "remapped rows rose by 1",
        "PCIe replays rose by 900",
        "NVLink replays rose by 2",
        "Xid 62 was logged",
    ]
    assert "GPU 5, during the run: corrected ECC errors rose by 5; PCIe replays rose by 3" in report["notes"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"cuda": {"wrong_result": "multiply_mma"}}, "wrong value"),
        ({"cuda": {"hangs_in": "multiply_mma"}}, "hung: cuEventSynchronize did not return"),
        ({"fault": {"kind": "error", "code": 15}}, "returned 15"),
    ],
)
def test_a_gpu_that_breaks_under_load_ends_the_run(node, burning, change, reason):
    built = node(PAIR | {"gpus": 1})
    child = burning(built, "1h30m")
    change_node(built.host, {"gpu": {0: change}})
    code, report = end(child)
    assert code == 1 and reason in report["reason"]
    assert (report["records"][0]["serial"], bool(burn_ins(report)[0]["timeline"])) == ("1650000000", True)


def test_ctrl_c_gives_no_pass_and_still_the_page(node, burning, tmp_path):
    child = burning(node(PAIR), "30m", "--report", tmp_path / "page.html")
    code, report = end(child, signal.SIGINT)
    assert (code, report["status"]) == (3, "unknown") and "interrupted" in report["reason"]
    assert Page(tmp_path / "page.html").text.startswith("No verdict")


def test_under_nohup_a_hangup_stops_nothing(node, burning):
    child = burning(node(PAIR | {"gpus": 1}), "2s", before=["/usr/bin/nohup"])
    assert end(child, signal.SIGHUP)[0] == 0


def test_an_unreadable_kernel_log_is_named(node, check):
    report = check(node(PAIR | {"gpus": 1, "remove": ["/dev/kmsg"]}), "cuda", "--duration", "1")
    assert report["notes"][0].startswith("Xids were not fully checked")


def test_a_worn_card_passes_with_its_serial_its_counts_and_its_earlier_tests(node, gpunode, check, tmp_path):
    built = node(PAIR | {"gpu": {1: {"remapped_rows": 400, "ecc_uncorrected_lifetime": 40}}})
    note = "GPU 1 already had 400 remapped rows, 40 lifetime uncorrected ECC errors"
    text = gpunode("check", "cuda", "--root", built.root).stdout
    assert f"note: {note}" in text and re.search(r"\n1 +1650000001 +400 +40\n", text)
    report = check(built, "compute", "--report", tmp_path / "page.html")
    record, page = report["records"][1], Page(tmp_path / "page.html")
    assert (record["before"]["remapped_rows"], record["after"]["lifetime_uncorrected"]) == (400, 40)
    assert [event["id"] for event in record["history"]] == ["test-passed"]
    assert note in page.text and "svg" in page.tags


def test_a_shared_gpu_is_tested_in_part_and_not_for_speed(node, check):
    slow = {"gpu": {1: {"cuda": {"compute_speed": 30}}}, "processes": [{"uses": [{"gpu": 1, "mib": 900}]}]}
    report = check(node(PAIR | slow), "memory", "compute", "--if-busy", "share")
    assert (report["status"], report["busy"], report["shared"]) == ("passed", False, True)
    assert "speeds were not judged" in report["reason"] and "GPU 1 was shared: used by" in report["notes"][0]
    idle, shared = (figures(result) for result in report["results"][:2])
    assert shared["memory_tested"] <= shared["memory_total"] / 4 < idle["memory_tested"]


def test_bad_requests_are_refused_before_any_load(node, gpunode, tmp_path):
    root = node(PAIR).root
    for words, error in [
        *((["--duration", bad], "is not a time") for bad in ("0", "5x", "1h30", "nan", "31d", "h")),
        (["--duration", "1h", "--timeout", "60"], "longer than --duration"),
        (["--duration", "1h", "--report", tmp_path / "absent/page.html"], "No such file"),
        (["--duration", "1h", "--report", tmp_path], "Is a directory"),
        (["--min", "burn_in_rate=100"], "needs `check --duration`"),
        (["--if-busy", "share", "--min", "compute_rate=1"], "judges no speed"),
        (["container", "--report", "page.html"], "does not apply"),
    ]:
        place = [] if "container" in words else ["--root", root]
        assert error in gpunode("check", *place, *words, exits=(2,)).stderr


def test_a_report_passes_no_gpu_that_doctor_finds_unfit(check, node, tmp_path):
    built = node(PAIR | {"kernel_log": [XID.format(1, 64, "python3")]})
    assert check(built, "cuda")["status"] == "passed"
    results = check(built, "cuda", "--report", tmp_path / "page.html", exits=1)["results"]
    assert [one["test"] for one in results if one["status"] == "failed"] == ["health"]
    assert "gpu-memory-ecc-fault" in (tmp_path / "page.html").read_text()
