"""doctor --from, snapshot --from, fleet and explain on what nvidia-smi and nvidia-bug-report.sh write."""

import gzip
import json
import random
import re
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"
TEXT, XML, REPORT = (
    (DATA / name).read_text() for name in ("nvidia-smi.txt", "nvidia-smi.xml", "nvidia-bug-report.log")
)
GPU = "0000:3b:00.0"
RULE = "_" * 44 + "\n"
XID = "NVRM: Xid (PCI:0000:3b:00): {}, pid=1, name=train, 0"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="capture"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def doctor(gpunode, saved):
    return lambda content: json.loads(
        gpunode("doctor", "--from", saved(content), "-o", "json", exits=(0, 1, 3)).stdout
    )


@pytest.fixture
def snapshot(gpunode, saved):
    return lambda content: json.loads(gpunode("snapshot", "--from", saved(content)).stdout)


def alarms(report):
    return [finding["id"] for finding in report["findings"] if finding["severity"] != "info"]


def areas(report):
    return {gap["area"] for gap in report["unchecked"]}


def with_values(text, values):
    """Changes the first GPU."""
    for key, value in values.items():
        text, count = re.subn(rf"(?m)^( +{key} +: ).*", rf"\g<1>{value}", text, count=1)
        assert count == 1, key
    return text


def with_part(report, heading, body):
    """Replaces a part of a bug report, or leaves it out."""
    parts = report.split(RULE)
    (at,) = (at for at, part in enumerate(parts) if part.strip().startswith(heading))
    parts[at : at + 1] = [] if body is None else [f"\n{parts[at].strip().splitlines()[0]}\n{body}\n"]
    return RULE.join(parts)


def logged(report, day, message, journal=True, file=True):
    """Adds a line to the boot of that day in March: the 4th is the running one."""
    if journal:
        report = re.sub(
            rf"(Mar 0{day} 08:00:11 .*\n)", rf"\1Mar 0{day} 09:00:00 gpu017 kernel: {message}\n", report
        )
    if file:
        line = f"Mar  {day} 09:00:00 gpu017 kernel: [ 3600.000000] {message}"
        report = re.sub(rf"(Mar  {day} 08:00:11 .*\n)", rf"\1{line}\n", report)
    return report


def wrapped(report):
    return with_part(report, "dmesg:", f"[ 7200.000000] {XID.format(45)}")


def test_text_and_xml_give_the_same_gpus(snapshot):
    driver = snapshot(TEXT)["driver"]
    assert driver == snapshot(XML)["driver"]
    gpu = driver["gpus"][0]
    assert (driver["version"], driver["cuda_version"], driver["count"]) == ("580.105.08", 13000, 2)
    assert (gpu["address"], gpu["total_bytes"], gpu["milliwatts"]) == (GPU, 81559 << 20, 71250)
    assert (gpu["memory"]["corrected"], gpu["memory"]["uncorrected"], gpu["celsius"]) == (2, 0, 31)
    assert (gpu["links"]["pcie_width"], gpu["links"]["fabric_state"], gpu["links"]["fabric_health"]) == (
        16,
        3,
        1,
    )
    assert [(each["pid"], each["memory_bytes"]) for each in gpu["processes"]] == [(4100, 880 << 20)]


def test_a_bug_report_gives_what_it_holds(snapshot):
    node = snapshot(REPORT)
    system, device = node["system"], node["pci"]["gpus"][0]
    assert (system["hostname"], system["kernel"], system["distribution"]) == (
        "gpu017",
        "6.8.0-51-generic",
        "ubuntu",
    )
    assert (system["now"], system["secure_boot"]) == (1772614862, True)
    assert (device["address"], device["driver"], device["device_id"], device["port_max_width"]) == (
        GPU,
        "nvidia",
        0x2330,
        16,
    )
    assert (len(node["pci"]["nvswitches"]), node["module"]["version"], node["driver_proc"]["open"]) == (
        1,
        "580.105.08",
        True,
    )
    assert node["driver"]["gpus"][1]["links"]["nvlinks_up"] == [0, 1]


@pytest.mark.parametrize("capture", [TEXT, XML, REPORT], ids=["text", "xml", "report"])
class TestEachFormat:
    def test_what_it_lacks_is_unchecked(self, doctor, capture):
        report = doctor(capture)
        assert (report["verdict"], report["findings"]) == ("healthy", [])
        assert {"cuda", "runtime", "driver-files"} <= areas(report)
        assert ("kernel-log" in areas(report)) == (capture != REPORT)
        assert report["layers"]["runtime"] == "unchecked"

    def test_its_snapshot_has_no_secret_and_the_same_diagnosis(self, doctor, snapshot, capture):
        text = json.dumps(snapshot(capture))
        assert "hunter2" not in text
        assert doctor(text) == doctor(capture)

    @pytest.mark.parametrize(
        "save",
        [
            lambda text: gzip.compress(text[:900].encode()) + gzip.compress(text[900:].encode()),
            lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
            lambda text: text.replace("\n", " " * 400 + "\r\n").encode("utf-16"),
            lambda text: f"ops@gpu017:~$ cat capture\n{text}ops@gpu017:~$ ",
        ],
        ids=["gzip", "crlf", "utf-16", "prompt"],
    )
    def test_as_people_save_it(self, doctor, capture, save):
        assert doctor(save(capture)) == doctor(capture)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"HW Power Brake Slowdown": "Active"}, "gpu-power-brake"),
        ({"HW Thermal Slowdown": "Active"}, "gpu-thermal-slowdown"),
        ({"SRAM Uncorrectable Parity": "1"}, "gpu-memory-ecc-fault"),
        ({"SRAM Threshold Exceeded": "Yes"}, "gpu-memory-ecc-fault"),
        ({"Remapping Failure Occurred": "Yes"}, "gpu-memory-ecc-fault"),
        ({"Pending": "Yes"}, "gpu-reset-pending"),
        ({"GPU Recovery Action": "Reset"}, "gpu-xid-fault"),
        ({"GPU Current Temp": "GPU requires reset"}, "gpu-xid-fault"),
        ({"Fan Speed": "GPU is lost"}, "gpu-fell-off-bus"),
        ({"State": "In Progress", "Status": "N/A"}, "fabric-manager-not-running"),
        ({"Compute Mode": "Prohibited"}, "compute-mode-exclusive"),
        ({"Current": "Enabled"}, "mig-without-instances"),
        (
            {
                "Fan Speed": "ERR!",
                "SM": "Unknown Error",
                "Average Power Draw": "System is not in ready state",
            },
            "gpu-xid-fault",
        ),
        ({"Name": "GPU is lost"}, None),
        ({"Fan Speed": "Unknown Error"}, None),
    ],
)
def test_the_usual_rules_judge_nvidia_smi(doctor, values, cause):
    assert alarms(doctor(with_values(TEXT, values))) == ([cause] if cause else [])


def without_driver(report, bound=""):
    report = with_part(
        with_part(report, "*** /proc/modules", "nvme 1 0"), "*** /proc/driver/nvidia/version", None
    )
    report = with_part(report, "/usr/bin/nvidia-smi", "NVIDIA-SMI has failed because it couldn't communicate")
    return report.replace("\tKernel driver in use: nvidia\n", bound)


def smi_says(words):
    return with_part(REPORT, "/usr/bin/nvidia-smi", words)


FAILED_BUILD = f"{RULE}\n*** /var/lib/dkms/nvidia/580.105.08/build/make.log\nError 2\n\n{RULE}\n/sbin/modinfo"
REPORTS = {
    "mismatch": (
        smi_says("Failed to initialize NVML: Driver/library version mismatch"),
        "driver-version-mismatch",
    ),
    "no-nvml": (
        smi_says("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system."),
        "driver-libs-missing",
    ),
    "no-handle": (
        smi_says(f"Unable to determine the device handle for GPU{GPU}: Unknown Error"),
        "gpu-init-failed",
    ),
    "no-devices": (smi_says("No devices were found"), "gpu-init-failed"),
    "nouveau": (without_driver(REPORT, "\tKernel driver in use: nouveau\n"), "nouveau-loaded"),
    "not-loaded": (without_driver(REPORT), "driver-not-loaded"),
    "not-built": (
        with_part(without_driver(REPORT), "/sbin/modinfo", "").replace(
            f"{RULE}\n/sbin/modinfo", FAILED_BUILD
        ),
        "driver-not-built-for-kernel",
    ),
    "no-module-file": (with_part(without_driver(REPORT), "/sbin/modinfo", ""), "driver-not-built-for-kernel"),
    "narrow-link": (
        REPORT.replace("LnkSta:\tSpeed 32GT/s, Width x16", "LnkSta:\tWidth x4", 1),
        "pcie-link-degraded",
    ),
    "nvlink": (REPORT.replace("Link 1: 26.562 GB/s", "Link 1: <inactive>", 1), "nvlink-down"),
    "no-fabric-manager": (
        REPORT.replace("active (running)", "failed").replace(": Completed", ": In Progress"),
        "fabric-manager-not-running",
    ),
    "only-the-journal-has-it": (wrapped(logged(REPORT, 4, XID.format(62), file=False)), "gpu-xid-fault"),
    "only-kern-log-has-it": (
        wrapped(logged(REPORT, 4, XID.format(62))).replace("Mar 04 0", "Mar 04 tag: "),
        "gpu-xid-fault",
    ),
    "two-earlier-boots": (
        logged(logged(REPORT, 2, XID.format(79)), 3, XID.format(62)),
        "gpu-fault-recurring",
    ),
    "one-earlier-boot-in-two-logs": (wrapped(logged(REPORT, 3, XID.format(79))), None),
    "application-faults-in-each-boot": (logged(logged(REPORT, 2, XID.format(31)), 3, XID.format(31)), None),
    "faults-of-long-ago": (
        logged(logged(REPORT, 2, XID.format(79)), 3, XID.format(79)).replace("2026-03-04", "2026-06-04"),
        None,
    ),
    "a-kern-log-that-ended-before-this-boot": (
        re.sub(r"(Mar  4|Mar 04) .*\n", "", wrapped(logged(REPORT, 3, XID.format(79)))),
        None,
    ),
    "no-uvm-yet": (REPORT.replace("nvidia_uvm 1437696", "other 1"), None),
    "no-lspci": (with_part(REPORT, "/usr/bin/lspci", None), None),
}


@pytest.mark.parametrize("name", REPORTS)
def test_the_usual_rules_judge_a_bug_report(doctor, name):
    report, cause = REPORTS[name]
    assert alarms(doctor(report)) == ([cause] if cause else [])


@pytest.mark.parametrize("capture", [TEXT, REPORT], ids=["text", "report"])
def test_a_capture_that_is_cut_anywhere_raises_no_alarm_and_says_so(doctor, capture):
    whole = doctor(capture)["unchecked"]
    for end in range(150, len(capture) - 300, 137):
        report = doctor(capture[:end])
        assert not alarms(report) and report["unchecked"] != whole, capture[end - 80 : end]


def test_a_gzip_file_that_is_cut_gives_what_it_has(doctor):
    report = doctor(gzip.compress(REPORT.encode())[:-300])
    assert report["node"] == "gpu017" and "capture" in areas(report)


def test_some_sections_alone_are_not_a_healthy_gpu(doctor):
    report = doctor(TEXT.replace("ECC Errors", "Other"))
    assert report["verdict"] == "unknown" and "lacks its ECC errors" in json.dumps(report["unchecked"])


BAD_CAPTURES = {
    "binary": (lambda: random.Random(1).randbytes(9000), "it is not text"),
    "other-text": (lambda: "hello\n", "line 1: this is not a snapshot"),
    "cut-xml": (lambda: XML[:1000], "the XML is cut short"),
    "damaged-xml": (lambda: XML.replace("</uuid>", "</id>", 1), "line 13: the XML is damaged"),
    "damaged-gzip": (lambda: gzip.compress(REPORT.encode())[:-8] + bytes(8), "the gzip data is damaged"),
    "bomb": (
        lambda: gzip.compress(REPORT[:200].encode()) + gzip.compress(b" " * 2**24) * 40,
        "limit of 512 MiB",
    ),
}


@pytest.mark.parametrize("name", BAD_CAPTURES)
def test_a_bad_capture_is_refused_with_its_name_and_the_cause(gpunode, saved, name):
    make, cause = BAD_CAPTURES[name]
    path = saved(make())
    message = " ".join(gpunode("doctor", "--from", path, exits=(2,)).stderr.split())
    assert f"{path}: " in message and cause in message


def test_xml_entities_are_not_expanded(snapshot, saved):
    entity = f'[<!ENTITY e SYSTEM "file://{saved("hunter2", "secret")}">]>'
    capture = XML.replace('SYSTEM "nvsmi_device_v13.dtd">', entity).replace("NVIDIA H100 80GB HBM3", "&e;")
    assert snapshot(capture)["driver"]["gpus"][0]["name"] == "&e;"


def test_fleet_takes_captures(gpunode, saved):
    braked = with_values(TEXT, {"HW Power Brake Slowdown": "Active"})
    files = {
        "a.log.gz": gzip.compress(REPORT.encode()),
        "gpu018.xml": XML,
        "x/smi.txt": TEXT,
        "y/smi.txt": braked,
    }
    paths = [saved(content, name) for name, content in files.items()]
    nodes = json.loads(gpunode("fleet", *paths, "-o", "json", exits=(0, 1)).stdout)["nodes"]
    faults = {
        node["name"].removeprefix(f"{paths[0].parent}/"): [f["id"] for f in node["faults"]] for node in nodes
    }
    assert faults == {"gpu017": [], "gpu018": [], "x/smi": [], "y/smi": ["gpu-power-brake"]}


def test_explain_diagnoses_a_capture(gpunode, saved):
    def explain(content):
        return json.loads(gpunode("explain", saved(content), "-o", "json").stdout)

    old = explain(gzip.compress(logged(REPORT, 3, XID.format(79)).encode()))
    assert (old["causes"], [(code["number"], code["old"]) for code in old["codes"]]) == ([], [(79, True)])
    assert [cause["id"] for cause in explain(REPORTS["nvlink"][0])["causes"]] == ["nvlink-down"]
    job = explain(TEXT + "Failed to initialize NVML: Driver/library version mismatch\n")
    assert job["causes"][0]["id"] == "driver-version-mismatch"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Unrepairable Memory", "gpu-memory-ecc-fault"),
        ("Channel Repair Pending", "gpu-reset-pending"),
        ("TPC Repair Pending", "gpu-reset-pending"),
    ],
)
def test_the_repair_flags_of_newer_drivers(doctor, line, cause):
    for value, wanted in [("Yes", [cause]), ("No", [])]:
        flagged = TEXT.replace("    ECC Errors\n", f"    ECC Errors\n        {line} : {value}\n", 1)
        assert alarms(doctor(flagged)) == wanted


def test_a_capture_whose_blanks_were_collapsed_is_not_healthy(doctor):
    assert doctor(re.sub(" +", " ", with_values(TEXT, {"DRAM Uncorrectable": 2})))["verdict"] == "unknown"


def test_a_gpu_without_a_handle_is_a_fault_beside_a_working_one(doctor):
    lost = "Unable to determine the device handle for GPU0000:5E:00.0: Unknown Error\n"
    assert alarms(doctor(lost + TEXT)) == ["gpu-init-failed"]


@pytest.mark.parametrize(("written", "serial"), [("1320000007", "1320000007"), ("N/A", ""), ("0", "")])
def test_the_serial_number_is_taken(snapshot, written, serial):
    text = re.sub(r"(?m)^( +)GPU UUID", rf"\1Serial Number : {written}\n\g<0>", TEXT)
    xml = XML.replace("<uuid>", f"<serial>{written}</serial><uuid>")
    assert [snapshot(one)["driver"]["gpus"][0]["serial"] for one in (text, xml)] == [serial] * 2
