"""gpunode check: each fault is caught by its test, and what only resembles one passes."""

import json
import re

import pytest

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
HGX = {"model": "H100", "gpus": 3, "nccl": LIBRARIES, "engine": None}


def flawed(state, **node):
    return HGX | {"gpu": {1: state}} | node


def having(report, status):
    return [
        (result["part"] or result["test"], *(gpu["index"] for gpu in result["gpus"]))
        for result in report["results"]
        if result["status"] == status
    ]


def figures(result):
    return {figure["name"]: figure["value"] for figure in result["figures"]}


def test_a_healthy_node_passes_with_the_modelled_speeds(node, check):
    built = node(HGX)
    report = check(built)
    assert (report["schema"], report["status"], report["busy"]) == ("gpunode.check/1", "passed", False)
    assert (report["node"], report["driver_version"]) == ("worker-0", "550.127.05")
    assert (report["gpu_model"], report["level"]) == ("NVIDIA H100 80GB HBM3", "quick")
    assert [gpu["uuid"] for gpu in report["gpus"]] == built.uuids
    each = [(name, index) for name in ("cuda", "memory", "device", "host") for index in range(3)]
    ring = [("peer", 0, 1), ("peer", 1, 2), ("peer", 2, 0)]
    assert having(report, "passed") == [
        *each,
        *ring,
        *[("compute", at) for at in range(3)],
        ("nccl", 0, 1, 2),
    ]
    measured = {name: value for result in report["results"] for name, value in figures(result).items()}
    assert measured["memory_tested"] > 0.95 * measured["memory_total"]
    modelled = {"memory_peak": 3352, "host_to_device": 53.6, "peer_bandwidth": 378, "compute_rate": 500}
    modelled |= dict.fromkeys(["memory_read", "memory_copy", "driver_copy"], 0.92 * 3352)
    assert {name: measured[name] for name in modelled} == pytest.approx(modelled, rel=0.005)


def test_nccl_figures_are_those_of_nccl_tests(node, check):
    [result] = check(node(HGX), "nccl", "--nccl-sizes", "256K-1Mb")["results"]
    measured = figures(result)
    sweep = [measured[f"busbw_at_{kib * 1024}"] for kib in (256, 512, 1024)]
    assert sweep[0] < sweep[1] < sweep[2] == measured["nccl_busbw"] < 378
    assert measured["nccl_busbw"] == pytest.approx(measured["nccl_algbw"] * 2 * (3 - 1) / 3, rel=1e-3)
    assert measured["nccl_avg_busbw"] == pytest.approx(sum(sweep) / 3, rel=1e-3)


@pytest.mark.parametrize(
    "layout", ["debian", "rhel", "arch", "runfile", "operator", "gke", "talos", "nixos", "wsl2"]
)
def test_the_driver_and_its_compiler_are_loaded_from_any_layout(node, check, layout):
    assert having(check(node({"layout": layout, "gpus": 1}), "cuda"), "passed") == [("cuda", 0)]


@pytest.mark.parametrize(
    ("model", "driver", "kernel"),
    [("P100", "470.256.02", "fma"), ("T4", "470.256.02", "wmma"), ("B200", "580.65.06", "mma")],
)
def test_each_generation_has_a_product_that_is_right_and_verified(node, check, model, driver, kernel):
    wrong = {1: {"cuda": {"wrong_result": f"multiply_{kernel}"}}}
    report = check(node({"model": model, "driver": {"version": driver}, "gpu": wrong}), "compute", exits=1)
    assert (having(report, "passed"), having(report, "failed")) == ([("compute", 0)], [("compute", 1)])
    assert "1 wrong value" in report["reason"]
    assert figures(report["results"][0])["tensor_cores"] == (kernel != "fma")


FAULTS = {
    "wrong result": ("cuda", {"cuda": {"wrong_result": "write_pattern"}}, [("cuda", 1)], "1 of a kernel's"),
    "no result": ("cuda", {"cuda": {"ignores": "write_pattern"}}, [("cuda", 1)], "differ from the CPU's"),
    "ecc": ("cuda", {"cuda": {"kernel_error": 214}}, [("cuda", 1)], "CUDA_ERROR_ECC_UNCORRECTABLE"),
    "crash": (
        "cuda",
        {"fault": {"kind": "crash", "only_call": "cuLaunchKernel"}},
        [("cuda", 1)],
        "signal 11",
    ),
    "lost": ("cuda", {"fault": {"kind": "error", "code": 15}}, [("cuda", 1)], "returned 15"),
    "no verifier": ("memory", {"cuda": {"ignores": "verify_pattern"}}, [("memory", 1)], "checked 0 values"),
    "slow memory": ("bandwidth", {"cuda": {"memory_speed": 70}}, [("device", 1)], "70% of the node's other"),
    "wrong copy": ("bandwidth", {"cuda": {"wrong_result": "copy_cells"}}, [("device", 1)], "wrong word"),
    "narrow link": ("bandwidth", {"pcie_width": 8}, [("host", 1)], "50% of the node's other"),
    "corrupt link": ("bandwidth", {"cuda": {"corrupts": "host-copy"}}, [("host", 1)], "wrong word"),
    "slow nvlink": (
        "bandwidth",
        {"cuda": {"peer_speed": 50}},
        [("peer", 0, 1), ("peer", 1, 2)],
        "GPU 0 to GPU 1",
    ),
    "corrupt nvlink": ("bandwidth", {"cuda": {"corrupts": "peer-copy"}}, [("peer", 1, 2)], "GPU 1 to GPU 2"),
    "no product": ("compute", {"cuda": {"ignores": "multiply_mma"}}, [("compute", 1)], "wrong values"),
    "slow cores": ("compute", {"cuda": {"compute_speed": 60}}, [("compute", 1)], "60% of the node's other"),
    "hot": ("compute", {"clock_reasons": ["hw-slowdown", "hw-thermal"]}, [("compute", 1)], "because of heat"),
    "brake": ("compute", {"clock_reasons": ["power-brake"]}, [("compute", 1)], "the power brake"),
    "wrong sum": (
        "nccl",
        {"cuda": {"corrupts": "all-reduce"}},
        [("nccl", 0, 1, 2)],
        "left GPU 1 with 1 wrong",
    ),
}


@pytest.mark.parametrize(("test", "state", "failed", "says"), FAULTS.values(), ids=FAULTS)
def test_a_fault_fails_its_gpu_and_no_other(node, check, test, state, failed, says):
    report = check(node(flawed(state)), test, exits=1)
    assert (report["status"], having(report, "failed"), having(report, "unknown")) == ("failed", failed, [])
    assert says in report["reason"]


def test_a_stuck_bit_is_reported_with_its_address(node, check):
    report = check(node(flawed({"cuda": {"stuck_bit": True}})), "cuda", "memory", exits=1)
    assert having(report, "failed") == [("memory", 1)]
    address, found, written, offset = (int(word, 16) for word in re.findall(r"0x\w+", report["reason"]))
    assert address % 8 == 0
    assert found > written and (found ^ written).bit_count() == 1
    assert offset == pytest.approx(0.9 * 2**23, abs=128)


@pytest.mark.parametrize(
    ("state", "part"), [({"cuda": {"memory_speed": 40}}, "device"), ({"pcie_generation": 1}, "host")]
)
def test_a_lone_gpu_is_judged_against_its_own_peak(node, check, state, part):
    report = check(node({"gpus": 1, "gpu": {0: state}}), "bandwidth", exits=1)
    assert having(report, "failed") == [(part, 0)]
    assert "of the peak" in report["reason"]


@pytest.mark.parametrize(
    ("tests", "work", "failed", "not_run"),
    [
        (["cuda", "memory"], "verify_pattern", ("memory", 1), []),
        (["bandwidth", "nccl"], "peer-copy", ("peer", 1, 2), [("peer", 2, 0), ("nccl", 0, 1, 2)]),
        (["nccl"], "all-reduce", ("nccl", 0, 1, 2), []),
    ],
)
def test_a_hang_names_the_gpu_or_the_pair(node, check, tests, work, failed, not_run):
    report = check(node(flawed({"cuda": {"hangs_in": work}})), *tests, "--timeout", 9, exits=1)
    assert (having(report, "failed"), having(report, "unknown")) == ([failed], not_run)
    assert re.search(r"hung: cuStreamSynchronize (on GPU 1 )?did not return", report["reason"])


def test_a_slow_start_that_outlasts_the_timeout_is_no_fault(node, check):
    slow = {"fault": {"kind": "stubborn-hang", "only_call": "cuDevicePrimaryCtxRetain"}}
    report = check(node({"gpus": 1, "gpu": {0: slow}}), "cuda", "memory", "--timeout", 3, exits=3)
    assert having(report, "unknown") == [("cuda", 0), ("memory", 0)]
    assert "the timeout ran out in cuDevicePrimaryCtxRetain" in report["reason"]


LOOK_ALIKES = {
    "power cap": ("compute", {"clock_reasons": ["power-cap"], "cuda": {"compute_speed": 88}}, {}),
    "low limit": ("", {"power_limit_watts": 100, "cuda": {"compute_speed": 30, "memory_speed": 45}}, {}),
    "warm": ("compute", {"clock_reasons": ["sw-thermal"]}, {}),
    "narrow slot": ("bandwidth", {"slot_width": 4}, {}),
    "guest's narrow link": ("bandwidth", {"pcie_width": 2}, {"virtual_machine": True}),
    "vgpu": ("", {"vgpu": "licensed", "cuda": {"memory_speed": 25, "compute_speed": 25}}, {}),
    "far pcie peer": ("bandwidth", {"cuda": {"peer_speed": 20}}, {"gpus": 3}),
    "no peer access": ("bandwidth nccl", {}, {"peer_access": False, "nccl": LIBRARIES}),
    "exclusive mode": ("cuda bandwidth", {"compute_mode": "exclusive"}, {}),
    "unified memory": ("bandwidth", {"cuda": {"memory_speed": 30}}, {"gpus": 1, "unified_memory": True}),
}


@pytest.mark.parametrize(("tests", "state", "rest"), LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_what_resembles_a_fault_passes(node, check, tests, state, rest):
    description = {"engine": None, "gpu": {0: state}} | rest
    assert check(node(description), *tests.split())["status"] == "passed"


def test_a_gpu_is_not_compared_with_another_model(node, check):
    built = node({"gpu": {1: {"cuda": {"memory_speed": 60}}}})
    assert having(check(built, "bandwidth", exits=1), "failed") == [("device", 1)]
    library = built.root / LIBRARIES[1:] / "libnvidia-ml.so.550.127.05"
    name = b"\n2 nvmlDeviceGetName=0 NVIDIA "
    library.write_bytes(library.read_bytes().replace(name + b"A10G", name + b"A10M"))
    report = check(built, "bandwidth")
    assert (report["status"], report["gpu_model"]) == ("passed", "NVIDIA A10G, NVIDIA A10M")


@pytest.mark.parametrize(
    ("model", "gpus", "link"), [("H100", 8, "NVSwitch"), ("A100", 4, "4 NVLinks"), ("A100-PCIe", 2, "PCIe")]
)
def test_a_pairs_kind_names_its_link(node, check, model, gpus, link):
    report = check(node({"model": model, "gpus": gpus, "engine": None}), "bandwidth", "--gpus", "0,1")
    assert report["results"][-1]["kind"].endswith(f", {link}")


def test_unified_memory_is_left_mostly_to_the_system(node, check):
    [result] = check(node({"gpus": 1, "unified_memory": True}), "memory")["results"]
    assert 0.2 < figures(result)["memory_tested"] / figures(result)["memory_total"] <= 0.25


def test_each_mig_instance_is_tested_and_compared_with_no_other(node, check):
    split = {"mig": ["3g.40gb", "1g.10gb"], "cuda": {"memory_speed": 12}}
    report = check(node(flawed(split)), "bandwidth", "nccl")
    assert [gpu["uuid"][:4] for gpu in report["gpus"]] == ["GPU-", "MIG-", "MIG-", "GPU-"]
    devices = [("device", index) for index in (0, 1, 1, 2)]
    links = [("host", 0), ("host", 1), ("host", 2), ("peer", 0, 2), ("peer", 2, 0), ("nccl", 0, 2)]
    assert having(report, "passed") == devices + links


def test_one_gpu_has_no_bus_bandwidth_to_fall_short_with(node, check):
    [result] = check(node(HGX | {"gpus": 1}), "nccl", "--min", "nccl_busbw=400")["results"]
    assert (result["status"], figures(result)["nccl_busbw"]) == ("passed", 0)


def test_longer_levels_do_more(node, check):
    report = check(node(HGX), "memory", "bandwidth", "--level", "standard")
    assert figures(report["results"][0])["patterns"] == 48
    assert sum(name == "peer" for name, *_ in having(report, "passed")) == 6


CANNOT_RUN = {
    "no driver": ({"driver": {"loaded": False}}, "module is not loaded"),
    "no libcuda": ({"remove": [f"{LIBRARIES}/libcuda.so*"]}, "libcuda.so.1 was not found"),
    "no compiler": ({"remove": [f"{LIBRARIES}/libnvidia-ptxjit*"]}, "JIT_COMPILER_NOT_FOUND"),
    "no function": ({"driver": {"missing_symbols": ["cuEventCreate"]}}, "has no cuEventCreate"),
    "prohibited": ({"gpu": {1: {"compute_mode": "prohibited"}}}, "GPU 1: cuda: cuDevicePrimaryCtxRetain"),
    "empty mig": (flawed({"mig": []}), "no instance"),
    "kepler": ({"model": "K80", "driver": {"version": "470.256.02"}}, "compute capability 6.0"),
    "no gpu": ({"gpus": 0}, "no GPU"),
}


@pytest.mark.parametrize(("description", "says"), CANNOT_RUN.values(), ids=CANNOT_RUN)
def test_what_cannot_run_is_unknown(node, check, description, says):
    assert says in check(node(description), "cuda", exits=3)["reason"]


def test_a_fabric_that_is_not_ready_fails(node, check):
    built = node(HGX | {"gpus": 8, "driver": {"fabric_manager": False}})
    assert "cuInit returned 802" in check(built, "cuda", "--gpus", 3, exits=1)["reason"]


def test_without_nccl_only_a_default_run_passes(node, check):
    built = node({"gpus": 1, "nccl": "/home/ml/lib", "files": {"/broken.so": "not a library"}})
    report = check(built)
    assert having(report, "skipped") == [("nccl", 0)]
    assert "nccl skipped: libnccl.so.2 was not found" in report["reason"]
    assert check(built, "nccl", exits=3)["status"] == "unknown"
    assert "/broken.so" in check(built, "nccl", "--nccl-library", "/broken.so", exits=3)["reason"]
    assert check(built, "nccl", "--nccl-library", "/home/ml/lib/libnccl.so.2")["status"] == "passed"


@pytest.mark.parametrize(
    "directory",
    ["/usr/local/cuda/lib64", "/usr/local/lib/python3.12/dist-packages/nvidia/nccl/lib", "/srv/hpc"],
)
def test_nccl_is_found_unless_anyone_may_write_to_it(node, check, directory):
    built = node({"nccl": directory, "files": {"/etc/ld.so.conf.d/hpc.conf": "# ours\r\n/srv/hpc\r\n"}})
    assert check(built, "nccl")["status"] == "passed"
    (built.root / directory[1:] / "libnccl.so.2").chmod(0o777)
    assert check(built, "nccl", exits=3)["status"] == "unknown"


def test_the_operators_minimum(node, check):
    built = node(HGX)
    assert check(built, "nccl", "--min", "nccl_busbw=350", "--min", "nccl_avg_busbw=1")["status"] == "passed"
    assert "of the minimum (420)" in check(built, "nccl", "--min", "nccl_busbw=420", exits=1)["reason"]


def test_a_baseline_catches_a_node_that_is_slower_throughout(node, check, tmp_path):
    saved = tmp_path / "baseline.json"
    check(node(HGX), "bandwidth", "--save-baseline", saved)
    text = saved.read_text()
    assert json.loads(text)["schema"] == "gpunode.baseline/1"
    saved.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    slower = node(HGX | {"gpu": {"all": {"cuda": {"memory_speed": 85}}}})
    assert check(slower, "bandwidth", "--baseline", saved, "--tolerance", "20%")["status"] == "passed"
    before = saved.read_bytes()
    report = check(slower, "bandwidth", "--baseline", saved, "--save-baseline", saved, exits=1)
    assert having(report, "failed") == [("device", index) for index in range(3)]
    assert "85% of the baseline" in report["reason"]
    assert saved.read_bytes() == before
    assert "for NVIDIA A10G" in check(node({}), "bandwidth", "--baseline", saved, exits=3)["reason"]


BASELINE = {"schema": "gpunode.baseline/1", "level": "quick", "figures": {"compute_rate": {"L4": 50}}}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"schema":', "line 1"),
        ("[]", "not a baseline"),
        (json.dumps(BASELINE | {"schema": "gpunode.baseline/2"}), "it is a gpunode.baseline/2"),
        (json.dumps(BASELINE | {"level": 3}), "at /level"),
        (json.dumps(BASELINE | {"level": "long"}), "measured at level long"),
        (json.dumps(BASELINE | {"figures": []}), "at /figures"),
        (json.dumps(BASELINE | {"figures": {"speed": {"L4": 1}}}), "'speed' is not one of"),
        (json.dumps(BASELINE | {"figures": {"compute_rate": {"L4": "50"}}}), "at /figures/compute_rate/L4"),
    ],
)
def test_a_bad_baseline_is_refused(gpunode, tmp_path, text, says):
    (tmp_path / "proc").mkdir()
    (tmp_path / "b.json").write_text(text)
    assert says in gpunode("check", "--root", tmp_path, "--baseline", tmp_path / "b.json", exits=(2,)).stderr


def test_bad_flags_are_refused(node, gpunode):
    root = node({}).root
    for arguments, says in [
        (["memroy"], "no test 'memroy'"),
        (["--gpus", "0,7"], "no GPU is called '7'"),
        (["--gpus", "0,"], "empty name"),
        (["--min", "speed=3"], "'speed' is not one of"),
        (["--min", "nccl_busbw=nan"], "such as nccl_busbw=420"),
        (["cuda", "--min", "nccl_busbw=1"], "needs the test nccl"),
        (["--min", "nccl_busbw=1", "--min", "nccl_busbw=2"], "given twice"),
        (["--nccl-sizes", "8G-1M"], "such as 512M-8G"),
        (["--nccl-sizes", "1M-99999999999999G"], "such as 512M-8G"),
        (["--baseline", "/nowhere", "--tolerance", "100"], "percentage"),
        (["--baseline", "/nowhere"], "/nowhere"),
    ]:
        assert says in gpunode("check", "--root", root, *arguments, exits=(2,)).stderr


def test_a_gpu_that_the_driver_does_not_list_is_no_pass(node, check):
    built = node(flawed({"initialised": False}))
    assert "the bus has 3 GPUs, and the driver lists only 2" in check(built, "cuda", exits=3)["reason"]
    named = check(built, "cuda,memory", "--gpus", "0-1")
    assert having(named, "passed") == [("cuda", 0), ("cuda", 1), ("memory", 0), ("memory", 1)]


@pytest.mark.parametrize("state", [{"remap_failed": True}, {"ecc_uncorrected": 1}])
def test_damage_that_ecc_hides_from_the_patterns_fails_memory(node, check, state):
    assert having(check(node(flawed(state)), "memory", exits=1), "failed") == [("memory", 1)]


def test_the_table(node, gpunode):
    built = node({"gpu": {1: {"pcie_width": 8}}})
    lines = gpunode("check", "bandwidth", "--root", built.root, exits=(1,)).stdout.splitlines()
    assert lines[0].startswith("worker-0 · 2 × NVIDIA A10G · driver 550.127.05 · level quick")
    assert " ".join(lines[5].split()) == "bandwidth host GPU 0 passed to GPU 26.8 GB/s, from GPU 26.8 GB/s"
    assert lines[-1].startswith("failed: GPU 1: bandwidth: host_to_device is 13.4 GB/s")


def test_the_textfile_has_each_series_once_and_outlasts_a_busy_node(node, check, tmp_path):
    path = tmp_path / "gpunode.prom"
    built = node(flawed({"pcie_width": 8}))
    check(built, "bandwidth", "nccl", "--textfile", path, exits=1)
    text = path.read_text()
    samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    values = {series: float(value) for series, _, value in samples}
    assert len(values) == len(samples)
    assert (
        values['gpunode_check_status{status="failed"}'],
        values['gpunode_check_status{status="passed"}'],
    ) == (1, 0)
    link = f'test="bandwidth",part="host",gpu="1",UUID="{built.uuids[1]}"'
    assert values[f'gpunode_check_result{{{link},status="failed"}}'] == 1
    speed = values[f'gpunode_check_figure{{{link},figure="host_to_device",unit="GB/s"}}']
    assert speed == pytest.approx(26.8, abs=0.1)
    assert check(node({"gpu": {0: {"unlisted_mib": 900}}}), "--textfile", path)["busy"]
    assert path.read_text() == text
    assert check(built, "cuda", "--textfile", tmp_path / "none/x.prom", exits=3)["status"] == "passed"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["container", "cuda"], "runs alone"),
        (["container", "--gpus", "0"], "--gpus does not apply"),
        (["container", "--root", "/host"], "--root does not apply"),
        (["container", "--image=--privileged"], "is not the name of an image"),
        (["container", "--runtime", "lxc"], "is not one of docker, podman, containerd"),
        (["--image", "ubuntu"], "only to `check container`"),
    ],
)
def test_the_container_test_refuses_what_would_have_no_effect(gpunode, arguments, words):
    assert words in gpunode("check", *arguments, exits=(2,)).stderr
