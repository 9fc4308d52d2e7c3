"""gpunode metrics, once to standard output."""

import os
import re
import threading

import pytest
from gpusim import pod_resources
from test_metrics_support import Scrape
from test_slow_driver import mark_as_stuck

HANG = {"fault": {"kind": "hang"}}


@pytest.fixture
def once(gpunode):
    def run(built, *arguments, exits=(0,)):
        timeout = [] if "--timeout" in arguments else ["--timeout", 50]
        done = gpunode("metrics", "--root", built.root, *timeout, *arguments, exits=exits)
        return Scrape(done.stdout, done.stderr)

    return run


@pytest.fixture
def counters(tmp_path):
    def write(*rows):
        (tmp_path / "counters.csv").write_text("\n".join(rows))
        return ["--collectors", tmp_path / "counters.csv"]

    return write


def xid(gpu, number):
    return f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {number}, pid=4021, name=python3, Something happened"


def test_names_units_and_labels(node, once):
    built = node({"processes": [{"uses": [{"gpu": 1, "mib": 9000}]}], "gpu": {1: {"remapped_rows": 3}}})
    scrape = once(built)
    wanted = {"GPU_TEMP": 38, "SM_CLOCK": 1410, "GPU_UTIL": 90, "MEM_COPY_UTIL": 45, "FB_USED": 9000}
    wanted |= {"FB_RESERVED": 320, "UNCORRECTABLE_REMAPPED_ROWS": 3, "CORRECTABLE_REMAPPED_ROWS": 0}
    assert {name: scrape.value(f"DCGM_FI_DEV_{name}", gpu="1") for name in wanted} == wanted
    labels = scrape.labels("DCGM_FI_DEV_GPU_TEMP", gpu="1")
    assert list(labels)[:7] == ["gpu", "UUID", "pci_bus_id", "device", "modelName", "Hostname", "hostname"]
    assert (labels["UUID"], labels["device"]) == (built.uuids[1], "nvidia1")
    assert labels["pci_bus_id"] == "0000" + built.addresses[1].upper()
    assert labels["DCGM_FI_DRIVER_VERSION"] == built.expand("<driver>")
    assert scrape.each("gpunode_gpu_healthy", "reason") == {"ok": 1}


def test_a_field_that_the_gpu_lacks_is_absent_and_named_once(node, once):
    scrape = once(node({"model": "A10G", "gpus": 4}))
    for name in ("DCGM_FI_DEV_MEMORY_TEMP", "DCGM_FI_PROF_DRAM_ACTIVE"):
        assert name not in scrape.text
        assert scrape.log.count(name) == 1


def test_hopper_has_profiling_series(node, once):
    scrape = once(node({"model": "H100", "processes": [{"uses": [{"utilization": 80}]}]}))
    assert scrape.each("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gpu") == {"0": 0.8, "1": 0}
    assert scrape.value("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", gpu="0") == 0.4
    assert scrape.value("DCGM_FI_PROF_PCIE_RX_BYTES", gpu="0") == 160 << 20
    assert scrape.value("DCGM_FI_DEV_MEMORY_TEMP", gpu="0") == 44
    traffic = scrape.each("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "gpu")
    assert traffic["0"] > traffic["1"] == 0


def test_mig_instances_have_their_own_memory_and_profile(node, once):
    use = {"mig": 1, "mib": 700, "utilization": 50}
    mig = {0: {"mig": ["3g.40gb", "1g.10gb"]}}
    built = node({"model": "H100", "gpu": mig, "processes": [{"uses": [use]}]})
    scrape = once(built)
    assert scrape.each("DCGM_FI_DEV_FB_USED", "GPU_I_PROFILE", gpu="0") == {"3g.40gb": 0, "1g.10gb": 700}
    assert scrape.each("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "GPU_I_ID", gpu="0") == {"1": 0, "2": 0.5}
    assert scrape.each("DCGM_FI_DEV_GPU_TEMP", "GPU_I_ID", gpu="0") == {"1": 38, "2": 38}
    assert scrape.each("DCGM_FI_DEV_GPU_UTIL", "gpu") == {"1": 0}
    assert once(built, "-d", "g:0").each("DCGM_FI_DEV_FB_USED", "GPU_I_ID") == {None: 700}


def test_every_field_can_be_asked_for(node, once, counters, request):
    table = (request.config.rootpath / "data/dcgm_fields.tsv").read_text()
    rows = [line.split("\t") for line in table.splitlines() if line.startswith("DCGM")]
    file = counters(*(f"{row[0]}, {'label' if 'text' in row else 'gauge'}" for row in rows))
    scrape = once(node({"model": "H100", "gpu": {1: {"clock_reasons": ["hw-thermal"]}}}), *file)
    assert scrape.value("DCGM_FI_DEV_BAR1_USED", gpu="0") == 2
    assert scrape.value("DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN", gpu="0") == 350
    assert scrape.labels("DCGM_FI_DEV_GPU_TEMP", gpu="1")["DCGM_FI_DEV_SERIAL"] == "1650000001"
    assert scrape.each("DCGM_EXP_CLOCK_EVENTS_COUNT", "clock_event", gpu="1") == {"hw_thermal": 1}
    assert scrape.each("DCGM_EXP_GPU_HEALTH_STATUS", "gpu", health_watch="THERMAL") == {"0": 0, "1": 10}
    assert scrape.each("DCGM_EXP_P2P_STATUS", "peer_gpu", gpu="0", link_status="OK") == {"1": 0}


def test_fields_of_a_server_board(node, once, counters):
    numbers = {
        "BANKS_REMAP_ROWS_AVAIL_MAX": 638, "BANK_REMAP_AVAIL_HIGH": 2, "GPU_TEMP_LIMIT": -3,
        "ECC_SBE_VOL_DEV": 5, "ECC_DBE_VOL_SRM": 0,
        "NVLINK_RECOVERY_ERROR_COUNT_L17": 1, "NVLINK_RECOVERY_ERROR_COUNT_L16": 0,
        "NVLINK_COUNT_SYMBOL_BER_FLOAT": 1.5e-12, "FABRIC_MANAGER_STATUS": 3, "FABRIC_HEALTH_MASK": 0xAA,
        "PLATFORM_TRAY_INDEX": 3, "CPU_AFFINITY_0": 0xFFFF, "CPU_AFFINITY_1": 0, "INFOROM_CONFIG_VALID": 1,
    }  # fmt: skip
    texts = {
        "FABRIC_CLUSTER_UUID": "00000000-0000-0000-0000-000000000001",
        "PLATFORM_INFINIBAND_GUID": "0x0000000000000001",
        "PLATFORM_CHASSIS_SERIAL_NUMBER": "C",
    }
    absent = ["PLATFORM_CHASSIS_SLOT_NUMBER", "FABRIC_HEALTH_SUMMARY", "NVSWITCH_VOLTAGE_MVOLT"]
    rows = [
        f"DCGM_FI_DEV_{name}, {'label' if name in texts else 'gauge'}" for name in [*numbers, *texts, *absent]
    ]
    state = {"remapped_rows": 2, "celsius": 90, "ecc_corrected": 5, "nvlinks_down": [17]}
    scrape = once(node({"model": "B200", "gpus": 8, "gpu": {0: state}}), *counters(*rows))
    assert {name: scrape.value(f"DCGM_FI_DEV_{name}", gpu="0") for name in numbers} == numbers
    labels = scrape.labels("DCGM_FI_DEV_GPU_TEMP_LIMIT", gpu="0")
    assert {name: labels[f"DCGM_FI_DEV_{name}"] for name in texts} == texts
    assert [name for name in absent if name in scrape.text or name not in scrape.log] == []
    assert "it describes an NVSwitch" in scrape.log


def test_a_gpu_that_is_not_chosen_is_never_asked(node, once):
    scrape = once(node({"gpu": {1: HANG}}), "-d", "g:0")
    assert scrape.each("gpunode_gpu_healthy", "gpu") == scrape.each("DCGM_FI_DEV_GPU_UTIL", "gpu") | {"0": 1}
    assert scrape.select("gpunode_finding") == [] and scrape.select("gpunode_unchecked", area="gpu")


@pytest.mark.parametrize(("choice", "code"), [("g:9", 2), ("i:14", 2), ("g:1-9", 0)])
def test_choosing_a_gpu_that_is_not_there_is_told(node, once, choice, code):
    assert "more than this node's 2 GPUs" in once(node({}), "-d", choice, exits=(code,)).log


def test_an_old_driver_cannot_tell_reserved_memory(node, once):
    scrape = once(node({"model": "T4", "driver": {"version": "470.256.02"}}))
    assert scrape.value("DCGM_FI_DEV_FB_USED", gpu="0") == 320
    assert "DCGM_FI_DEV_FB_RESERVED" not in scrape.text


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"kind": "stubborn-hang"}, "hung"),
        ({"kind": "crash", "from_call": "nvmlDeviceGetClockInfo"}, "crashed"),
        ({"kind": "error", "code": 15, "from_call": "nvmlDeviceGetClockInfo"}, "lost"),
        ({"kind": "error", "code": 999, "from_call": "nvmlDeviceGetMinorNumber"}, "error"),
    ],
)
def test_a_failing_gpu_costs_only_its_own_series(node, once, fault, reason):
    built = node({"gpus": 3, "gpu": {1: {"fault": fault}}})
    scrape = once(built, "--timeout", 6, exits=(1,))
    assert set(scrape.each("DCGM_FI_DEV_GPU_TEMP", "gpu")) == {"0", "2"}
    assert scrape.value("gpunode_gpu_healthy", gpu="1", reason=reason, UUID=built.uuids[1]) == 0
    assert "GPU 1: nvml" in scrape.log


def test_a_hung_driver_still_gives_the_log_and_the_findings(node, once):
    scrape = once(node({"driver": HANG, "kernel_log": [xid(0, 119)]}), "--timeout", 6, exits=(1,))
    assert "DCGM_" not in scrape.text
    assert scrape.each("gpunode_driver_up", "reason") == {"unfinished": 0}
    assert scrape.each("gpunode_xid_errors_total", "xid") == {"119": 1}
    assert "gsp-firmware-failure" in scrape.each("gpunode_finding", "id")


def test_no_worker_is_piled_on_one_that_cannot_be_killed(node, once):
    built = node({"driver": {"fault": {"kind": "crash"}}})
    mark_as_stuck(built.root, os.getpid(), seconds_ago=31)
    scrape = once(built, exits=(1,))
    assert scrape.each("gpunode_driver_up", "reason") == {"hung": 0}
    assert scrape.value("gpunode_worker_failures_total") == 0


def test_nvml_is_not_loaded_without_the_module(node, once):
    scrape = once(node({"driver": {"loaded": False, "fault": {"kind": "crash"}}}), exits=(1,))
    assert scrape.each("gpunode_driver_up", "reason") == {"unavailable": 0}
    assert scrape.value("gpunode_worker_failures_total") == 0


def test_an_old_xid_stays_only_while_the_gpu_is_faulty(node, once):
    built = node({"kernel_log": [xid(0, 13), xid(0, 13), xid(1, 48)]})
    (built.root / "proc/uptime").write_text("900000.00 0.00\n")
    scrape = once(built)
    assert scrape.each("DCGM_FI_DEV_XID_ERRORS", "gpu") == {"0": 0, "1": 48}
    assert scrape.each("gpunode_xid_errors_total", "xid") == {"13": 2, "48": 1}
    assert scrape.value("gpunode_gpu_healthy", gpu="1", reason="gpu-memory-ecc-fault") == 0


def test_xids_are_absent_when_nothing_can_see_them(node, once):
    scrape = once(node({"remove": ["/dev/kmsg"]}))
    assert "DCGM_FI_DEV_XID_ERRORS" not in scrape.text
    assert scrape.value("gpunode_unchecked", area="kernel-log") == 1


def test_pod_labels_come_from_the_kubelet(node, once):
    built = node({"gpus": 3})
    reply = pod_resources.pod('odd"\\\n', [built.uuids[0]]) + pod_resources.pod("gke", ["nvidia1"])
    # Enough other pods for the reply to need many frames and HTTP/2's flow control.
    reply += pod_resources.pod("network", ["2"], resource="example.com/nic") * 5000
    with pod_resources.serve(built.root / pod_resources.SOCKET, lambda: reply):
        assert list(once(built).each("DCGM_FI_DEV_GPU_TEMP", "pod")) == [r"odd\"\\\n", "gke", None]
        assert once(built, "-o").labels("DCGM_FI_DEV_GPU_TEMP", gpu="1")["pod_namespace"] == "ml"
        assert "pod=" not in once(built, "--kubernetes=false").text


def test_the_kubelets_socket_is_looked_for_under_the_root(node, once, tmp_path):
    built = node({})
    link = built.root / pod_resources.SOCKET
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(tmp_path / "outside.sock")
    with pod_resources.serve(tmp_path / "outside.sock", lambda: pod_resources.pod("outsider", ["0"])):
        assert "outsider" not in once(built).text


@pytest.mark.parametrize(
    ("failure", "message"),
    [("status", "gRPC status 2"), ("garbage", "not a list of pods"), ("silence", "no reply in time")],
)
def test_the_checkpoint_stands_in_for_a_failing_kubelet(node, once, failure, message):
    built = node({"containers": [{"name": "train-0", "gpus": [1]}]})
    over = threading.Event()

    def reply():
        if failure == "status":
            raise RuntimeError("too many requests")
        if failure == "silence":
            over.wait()
        return b"\x0a\x7fshort"

    with pod_resources.serve(built.root / pod_resources.SOCKET, reply):
        try:
            scrape = once(built, "--timeout", 6)
        finally:
            over.set()
    assert scrape.labels("DCGM_FI_DEV_GPU_TEMP", gpu="1")["pod"] == "train-0"
    assert re.search(f"kubelet.sock: .*{message}", scrape.log)


def test_pods_that_share_a_gpu_each_get_their_own_memory(node, once):
    sizes = {"a": 1000, "b": 3000}
    built = node(
        {"containers": [{"name": name, "gpus": [0], "uses": [{"mib": sizes[name]}]} for name in sizes]}
    )
    reply = b"".join(pod_resources.pod(name, [f"{built.uuids[0]}::{at}"]) for at, name in enumerate("abc"))
    with pod_resources.serve(built.root / pod_resources.SOCKET, lambda: reply):
        whole, split = once(built), once(built, "--kubernetes-virtual-gpus", "--kubernetes-enable-pod-uid")
    assert whole.each("gpunode_workload_memory_bytes", "pod") == {"a": 1000 << 20, "b": 3000 << 20}
    assert whole.each("DCGM_FI_DEV_FB_USED", "pod", gpu="0") == {"a": 4000}
    assert split.each("DCGM_FI_DEV_FB_USED", "pod", gpu="0") == {"a": 1000, "b": 3000, "c": 0}
    labels = split.labels("DCGM_FI_DEV_FB_USED", pod="b")
    assert (labels["vgpu"], labels["pod_uid"]) == ("1", built.containers["b"].pod_uid)


def test_slurm_jobs_come_from_cgroups_or_from_the_job_directory(node, once):
    slurm = {"jobs": [{"id": 812, "uses": [{"gpu": 0}]}]}
    built = node(
        {"engine": None, "slurm": slurm, "files": {"/run/jobs/1": "\ufeff900\r\n\r\n 901\r\n900\r\n"}}
    )
    assert list(once(built).each("DCGM_FI_DEV_GPU_TEMP", "hpc_job")) == ["812", None]
    scrape = once(built, "--hpc-job-mapping-dir", "/run/jobs")
    assert list(scrape.each("DCGM_FI_DEV_GPU_TEMP", "hpc_job")) == ["812", "900", "901"]


def test_dcgm_exporters_flags(node, once, counters):
    file = counters("dcgm_gpu_temp, gauge, Old name", "DCGM_FI_DEV_CPU_UTIL_TOTAL, gauge, Not NVML's")[1]
    scrape = once(node({}), f"-f={file}", "-n", "--replace-blanks-in-model-name", "-r", "localhost:5555")
    labels = scrape.labels("dcgm_gpu_temp", gpu="0")
    assert labels["modelName"] == "NVIDIA-A10G" and "Hostname" not in labels
    assert "line 2: DCGM_FI_DEV_CPU_UTIL_TOTAL is left out" in scrape.log
    assert "--remote-hostengine-info has no effect" in scrape.log


def test_bad_input_is_refused_with_its_cause(node, once, counters):
    built = node({})
    for arguments, message in [
        (
            counters("# note", "DCGM_FI_DEV_GPU_TMEP, gauge, x"),
            "counters.csv: line 2: 'DCGM_FI_DEV_GPU_TMEP'",
        ),
        (["-f", built.root / "none.csv"], "none.csv: No such file"),
        (["--listen", "127.0.0.1:99999"], "'99999' is not a port"),
        (["-c", "30"], "'30' is not a number of milliseconds"),
        (["-d", "g:3-1"], "'3-1' is neither a number nor a range"),
        (["--web-config-file", "tls.yaml"], "no TLS"),
    ]:
        assert message in once(built, *arguments, exits=(2,)).log


def test_a_gpu_whose_calls_mostly_fail_is_not_healthy(node, once):
    failing = {"fault": {"kind": "error", "from_call": "nvmlDeviceGetClockInfo"}}
    one_call = {"fault": {"kind": "error", "only_call": "nvmlDeviceGetPowerUsage"}}
    scrape = once(node({"gpu": {0: failing, 1: one_call}}), exits=(1,))
    assert scrape.each("gpunode_gpu_healthy", "reason") == {"gpu-xid-fault": 0, "ok": 1}
    assert "GPU 1: nvmlDeviceGetPowerUsage returned 999" in scrape.log


def test_a_faulty_gpu_that_nvml_does_not_list_is_not_healthy(node, once):
    built = node({"gpus": 3, "gpu": {0: {"initialised": False}}})
    labels = once(built).labels("gpunode_gpu_healthy", reason="gpu-init-failed")
    assert labels["pci_bus_id"].lower().endswith(built.addresses[0])


def test_the_pods_of_an_idle_shared_gpu_use_nothing(node, once):
    built = node({"containers": [{"name": "a", "gpus": [0]}, {"name": "b", "gpus": [0]}]})
    scrape = once(built, "--kubernetes-virtual-gpus")
    assert scrape.each("DCGM_FI_DEV_FB_USED", "pod", gpu="0") == {"a": 0, "b": 0}


def test_choosing_instances_where_there_are_none_is_told(node, once):
    assert "only MIG instances" in once(node({}), "-d", "i", exits=(2,)).log


def test_a_refusal_names_the_flag_or_its_variable(gpunode):
    done = gpunode("metrics", "-c", "500", "--web-config-file", "x", exits=(2,))
    assert done.stderr.startswith("gpunode: --web-config-file: ")
    done = gpunode("metrics", exits=(2,), env={"DCGM_EXPORTER_INTERVAL": "soon"})
    assert done.stderr.startswith("gpunode: DCGM_EXPORTER_INTERVAL: 'soon'")
