"""doctor on Python environments. The libraries are compiled here, so their ELF files are real."""

import json
import os
import struct
import subprocess

import pytest
from gpusim.node import SECRET

BARE = {"engine": None, "toolkit": None, "device_plugin": None}
SITE = "/v/lib/python3.12/site-packages"
VENV = {
    "/v/pyvenv.cfg": "home = /usr/bin\nversion = 3.12.3\ninclude-system-site-packages = false\n",
    "/v/bin/python": {"kind": "program"},
}
BLACKWELL = {"model": "RTX5090", "driver": {"version": "580.105.08", "flavour": "open"}}
STUB = {"/cuda/stubs/libcuda.so.1": {"library": "libcuda.so.1"}}


def torch(version="2.5.1+cu124", cuda="12.4", site=SITE, requires=()):
    return {
        f"{site}/torch/version.py": f"__all__ = ['__version__', 'cuda', 'hip']\n"
        f"__version__ = '{version}'\ncuda: Optional[str] = {cuda!r}\n",
        **package("torch", version, site, requires),
    }


def cpu_torch(site=SITE):
    return torch("2.5.1+cpu", None, site)


def package(name, version, site=SITE, requires=()):
    text = f"Name: {name}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
    return {f"{site}/{name.replace('-', '_')}-{version}.dist-info/METADATA": text}


def libraries(*sonames, directory="/usr/lib/x86_64-linux-gnu"):
    return {f"{directory}/{soname}": {"library": soname} for soname in sonames}


def compile_library(path, source="", *options, soname=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{soname or path.name}", "-o", path]
    command += ["-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def fatbin(*codes):
    images = b""
    for code in codes:
        kind, number = code.split("_")
        flags = 0x100000 * number.endswith("a")
        header = struct.pack("<HHIQ12xIQQ", 1 + (kind == "sm"), 257, 64, 8, int(number.rstrip("a")), 0, flags)
        images += header.ljust(64 + 8, b"\0")
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(images)) + images


def with_kernels(data):
    return f'__attribute__((section(".nv_fatbin"))) const char code[] = {{{",".join(map(str, data))}}};'


def alarms(report):
    return [finding["id"] for finding in report["findings"] if finding["severity"] != "info"]


def commands(report):
    return [step["command"] for step in report["findings"][0]["fix"] if step["command"]]


def gaps(report):
    return [gap["reason"] for gap in report["unchecked"] if gap["area"] == "python"]


@pytest.fixture
def doctor(gpunode):
    def run(built, *arguments):
        arguments = arguments or ("--python", "/v")
        done = gpunode("doctor", "--root", built.root, *arguments, "-o", "json", exits=(0, 1, 3))
        return json.loads(done.stdout)

    return run


@pytest.fixture
def judge(node, doctor):
    return lambda files, *arguments, **more: doctor(node({**BARE, "files": files, **more}), *arguments)


@pytest.mark.parametrize("path", ["/v", "/v/", "/v/bin", "/v/bin/python", "/v/../v/bin/python"])
def test_an_environment_is_named_by_its_directory_or_its_interpreter(judge, path):
    report = judge(VENV | cpu_torch(), "--python", path)
    assert (alarms(report), report["verdict"]) == (["framework-cpu-only"], "broken")
    assert report["health"]["node"] == "fit"


@pytest.mark.parametrize("path", ["/absent", "/etc", "/etc/os-release"])
def test_a_path_without_python_is_a_usage_error(node, gpunode, path):
    done = gpunode("doctor", "--root", node(BARE).root, "--python", path, exits=(2,))
    assert f"--python {path}: no Python" in done.stderr


SYSTEM = "/usr/lib/python3/dist-packages"
USER = "/home/ann/.local/lib/python3.12/site-packages"
WITH_SYSTEM = {
    "/v/pyvenv.cfg": "\ufeffhome=/usr/bin\r\nversion = 3.12.3\r\ninclude-system-site-packages = True\r\n"
}


@pytest.mark.parametrize(
    ("files", "variables", "found"),
    [
        (cpu_torch(SYSTEM), {}, None),
        (WITH_SYSTEM | cpu_torch(SYSTEM), {}, SYSTEM),
        (WITH_SYSTEM | cpu_torch(SYSTEM) | torch(), {}, None),
        (WITH_SYSTEM | cpu_torch(USER) | torch(site=SYSTEM), {"HOME": "/home/ann"}, USER),
        (WITH_SYSTEM | cpu_torch(USER), {"HOME": "/home/ann", "PYTHONNOUSERSITE": "1"}, None),
        (cpu_torch("/extra") | torch(), {"PYTHONPATH": "/extra"}, "/extra"),
        (cpu_torch("/src") | {f"{SITE}/easy-install.pth": "# a\nimport os\n/src\n"}, {}, "/src"),
        (cpu_torch("/v/lib/python3.11/site-packages"), {}, None),
    ],
)
def test_packages_are_searched_in_the_order_of_sys_path(judge, files, variables, found):
    process = {"pid": 5000, "command": "python train.py", "env": {"PATH": "/v/bin", **variables}}
    report = judge(VENV | files, "--pid", "5000", processes=[process])
    sources = [each["source"] for finding in report["findings"] for each in finding["evidence"]]
    assert sources == ([f"{found}/torch"] if found else [])


def test_a_pyenv_shim_stands_for_the_selected_version(judge):
    files = {"/p/shims/python": "#!/bin/sh\n", "/p/version": "3.12\n"}
    for version in ("3.12.1", "3.12.10", "3.9.1"):
        files[f"/p/versions/{version}/bin/python"] = {"kind": "program"}
    report = judge(
        files | cpu_torch("/p/versions/3.12.10/lib/python3.12/site-packages"), "--python", "/p/shims/python"
    )
    assert report["findings"][0]["subjects"] == ["/p/versions/3.12.10/bin/python"]


CONDA = {
    "/v/bin/python": {"link": "python3.12"},
    "/v/bin/python3.12": {"kind": "program"},
    "/v/conda-meta/history": f"# cmd: /opt/bin/mamba install -c https://{SECRET}@host/x pytorch\n",
    "/v/conda-meta/pytorch-2.5.1-py3.12_cpu_0.json": "{}",
    "/v/conda-meta/cpuonly-2.0-0.json": "{}",
}
INDEX = "--index-url https://download.pytorch.org/whl/cu126"


@pytest.mark.parametrize(
    ("files", "advised"),
    [
        (
            VENV | cpu_torch() | package("torchvision", "0.20.1"),
            [
                "/v/bin/python -m pip uninstall --yes torch torchvision",
                f"/v/bin/python -m pip install --upgrade torch torchvision {INDEX}",
            ],
        ),
        (
            VENV | cpu_torch() | {"/v/pyvenv.cfg": "uv = 0.5.1\nversion_info = 3.12\n"},
            [
                "uv pip uninstall --python /v/bin/python torch",
                f"uv pip install --upgrade --python /v/bin/python torch {INDEX}",
            ],
        ),
        (
            CONDA | torch("2.5.1", None),
            [
                "mamba remove --force --prefix /v cpuonly",
                "mamba install --channel conda-forge --prefix /v 'pytorch=*=cuda*' cuda-version=12",
            ],
        ),
    ],
)
def test_the_command_is_for_the_environments_own_installer(judge, files, advised):
    assert commands(judge(files)) == advised


@pytest.mark.parametrize(
    ("model", "driver", "index"),
    [("H100", "580.105.08", "cu130"), ("RTX5090", "570.133.07", "cu128"), ("A6000", "470.256.02", "cu118")],
)
def test_the_advised_build_suits_the_driver_and_the_gpu(judge, model, driver, index):
    report = judge(VENV | cpu_torch(), model=model, driver={"version": driver})
    assert commands(report)[-1].endswith(index)


def tensorflow(version, **info):
    text = f"build_info = collections.OrderedDict({list(info.items())!r})\n"
    return package("tensorflow", version) | {f"{SITE}/tensorflow/python/platform/build_info.py": text}


CUDA_12 = libraries("libcudart.so.12", "libcublas.so.12", "libcudnn.so.9", "libnvrtc.so.12")
JAX = package("jaxlib", "0.5.3")
TENSORFLOW = tensorflow(
    "2.18.0",
    cuda_compute_capabilities=["sm_80", "compute_90"],
    cuda_version="12.5.1",
    cudnn_version="9",
    is_cuda_build=True,
)
BOTH_RUNTIMES = package("onnxruntime", "1.20.1") | package("onnxruntime-gpu", "1.20.1")
BUILT_AS = f"{SITE}/onnxruntime/capi/build_and_package_info.py"


@pytest.mark.parametrize(
    ("files", "cause", "advised"),
    [
        (JAX, "framework-cpu-only", "'jax[cuda12]'"),
        (JAX | package("jax-cuda12-plugin", "0.5.3") | CUDA_12, None, None),
        (JAX | package("jax-cuda12-plugin", "0.4.35") | CUDA_12, "framework-cpu-only", "'jax[cuda12]'"),
        (JAX | package("jax-cuda13-plugin", "0.5.3"), "cuda-too-new", "'jax[cuda12]'"),
        (package("jaxlib", "0.4.23+cuda12.cudnn89") | CUDA_12, "cuda-library-mismatch", "cudnn-cu12==8"),
        (tensorflow("2.18.0", is_cuda_build=False), "framework-cpu-only", "'tensorflow[and-cuda]'"),
        (TENSORFLOW, "cuda-library-mismatch", "[and-cuda]==2.18.0"),
        (TENSORFLOW | CUDA_12, None, None),
        (package("cupy-cuda13x", "13.6.0"), "cuda-too-new", "cupy-cuda12x"),
        (package("cupy-cuda12x", "13.6.0") | CUDA_12, None, None),
        (
            package("cupy-cuda12x", "13.6.0")
            | libraries("libnvrtc.so.12", directory="/usr/local/cuda-12.4/lib64"),
            "cuda-library-mismatch",
            "LD_LIBRARY_PATH=/usr/local/cuda-12.4/lib64",
        ),
        (package("onnxruntime", "1.20.1"), "framework-cpu-only", "onnxruntime-gpu"),
        (
            BOTH_RUNTIMES | torch() | {BUILT_AS: "package_name = 'onnxruntime'\n"},
            "framework-cpu-only",
            "-gpu",
        ),
        (BOTH_RUNTIMES | CUDA_12 | {BUILT_AS: "package_name = 'onnxruntime-gpu'\n"}, None, None),
        # These came along with the framework that is in use.
        (torch() | package("onnxruntime", "1.20.1") | JAX | TENSORFLOW, None, None),
    ],
)
def test_each_framework(judge, files, cause, advised):
    report = judge(VENV | files)
    assert alarms(report) == [cause] * bool(cause)
    assert not cause or advised in commands(report)[-1]


def test_a_process_is_judged_by_the_frameworks_that_it_has_imported(judge):
    maps = {"/proc/5000/maps": f"7f00-7f01 r-xp 00000000 08:02 12 {SITE}/jaxlib/xla_extension.so\n"}
    process = {"pid": 5000, "command": "/v/bin/python"}
    report = judge(VENV | torch() | JAX | maps, "--pid", "5000", processes=[process])
    assert alarms(report) == ["framework-cpu-only"]
    assert "JAX" in report["findings"][0]["summary"]


def test_a_process_that_uses_a_gpu_is_not_judged_by_what_it_has_not_imported(judge):
    maps = {"/proc/5000/maps": "7f00-7f01 r-xp 00000000 08:02 12 /v/bin/python\n"}
    process = {"pid": 5000, "command": "/v/bin/python", "uses": [{}]}
    assert alarms(judge(VENV | torch("2.9.0", "13.0") | maps, "--pid", "5000", processes=[process])) == []


def test_a_program_that_is_not_python_is_not_judged_by_the_python_on_its_path(judge):
    process = {"pid": 5000, "command": "ffmpeg", "env": {"PATH": "/v/bin"}}
    assert judge(VENV | cpu_torch(), "--pid", "5000", processes=[process])["findings"] == []


USUAL = ("sm_80", "sm_90")


@pytest.mark.parametrize(
    ("fatbins", "cuda", "cause"),
    [
        ([USUAL] * 3, "12.4", "gpu-arch-not-in-binary"),
        ([(*USUAL, "sm_120")] * 3, "12.4", None),
        ([(*USUAL, "compute_90")] * 3, "12.4", None),
        ([(*USUAL, "compute_90a")] * 3, "12.4", "gpu-arch-not-in-binary"),
        ([(*USUAL, "compute_90")] * 3, "13.2", "cuda-too-new"),
        ([("sm_120",), USUAL, USUAL], "12.8", "gpu-arch-not-in-binary"),
    ],
)
def test_the_architectures_are_read_from_the_library(node, doctor, fatbins, cuda, cause):
    built = node({**BARE, **BLACKWELL, "files": VENV | torch("2.7.0", cuda)})
    code = with_kernels(b"".join(fatbin(*each) for each in fatbins))
    compile_library(built.root / f".{SITE}/torch/lib/libtorch_cuda.so", code)
    assert alarms(doctor(built)) == [cause] * bool(cause)


def test_a_build_that_does_not_show_its_architectures_is_not_checked(node, doctor):
    built = node({**BARE, **BLACKWELL, "files": VENV | torch("2.5.0a0+872d972", "12.6")})
    whole = fatbin(*USUAL)
    for damaged in (whole[:20], whole[:8] + b"\xff" * 8 + whole[16:], whole[:20] + bytes(12) + whole[32:]):
        compile_library(built.root / f".{SITE}/torch/lib/libtorch_cuda.so", with_kernels(damaged))
        report = doctor(built)
        assert alarms(report) == []
        assert "which GPUs" in gaps(report)[0]


def build_wheels(root, tag):
    """PyTorch, which calls NCCL, with its own NCCL in a wheel and an older one in /old."""
    site = root / f".{SITE}"
    compile_library(root / "old/libnccl.so.2", "void ncclAllReduce(void) {}")
    own = compile_library(
        site / "nvidia/nccl/lib/libnccl.so.2", "void ncclAllReduce(void) {} void ncclCommSplit(void) {}"
    )
    options = [own, f"-Wl,{tag},-rpath,$ORIGIN/../../nvidia/nccl/lib"]
    source = "void ncclCommSplit(void); void f(void) { ncclCommSplit(); }"
    return compile_library(site / "torch/lib/libtorch_cuda.so", source, *options)


@pytest.mark.parametrize("tag", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("variables", [{}, {"LD_LIBRARY_PATH": "/old"}, {"LD_PRELOAD": "/old/libnccl.so.2"}])
def test_a_library_is_shadowed_exactly_when_the_real_loader_fails(node, doctor, tag, variables):
    process = {"pid": 5000, "command": "/v/bin/python", "env": variables}
    built = node({**BARE, "files": VENV | torch(), "processes": [process]})
    library = build_wheels(built.root, tag)
    real = subprocess.run(
        ["/usr/bin/python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library],
        env={name: f"{built.root}{value}" for name, value in variables.items()},
        capture_output=True,
        check=False,
    )
    assert (real.returncode != 0) == ("LD_PRELOAD" in variables or (bool(variables) and "enable" in tag))
    report = doctor(built, "--pid", "5000")
    assert alarms(report) == ["cuda-library-mismatch"] * (real.returncode != 0)
    assert real.returncode == 0 or "lacks ncclCommSplit" in json.dumps(report)


@pytest.mark.parametrize(("version", "is_shadowed"), [("2.5.1", True), ("2.6.0", False)])
def test_pytorch_preloads_nvjitlink_from_2_6_on(judge, version, is_shadowed):
    files = VENV | torch(version, requires=["nvidia-nvjitlink-cu12==12.4.127; platform_system == 'Linux'"])
    files |= libraries("libnvJitLink.so.12", directory=f"{SITE}/nvidia/nvjitlink/lib")
    files |= libraries("libnvJitLink.so.12.1.55", directory="/old")
    files["/old/libnvJitLink.so.12"] = {"link": "libnvJitLink.so.12.1.55"}
    process = {"pid": 5000, "command": "/v/bin/python", "env": {"LD_LIBRARY_PATH": "/old"}}
    assert (
        alarms(judge(files, "--pid", "5000", processes=[process])) == ["cuda-library-mismatch"] * is_shadowed
    )


def test_a_missing_wheel_is_installed_in_the_version_that_is_asked_for(judge):
    report = judge(VENV | torch(requires=["nvidia-cudnn-cu12 (==9.1.0.70) ; platform_system == 'Linux'"]))
    assert commands(report)[0].endswith(" nvidia-cudnn-cu12==9.1.0.70")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("", "empty"),
        ("-1", "negative"),
        ("2", "it has 2 GPUs"),
        ('"0,1"', "quotes"),
        ("all", "neither"),
        ("GPU-0123", "UUID"),
        ("0,0", "repeats"),
        ("1", None),
        ("1, 0", None),
        ("0,1,2,3", None),
        ("<gpu1.uuid>", None),
    ],
)
def test_cuda_visible_devices(judge, value, reason):
    report = judge({}, "--pid", "5000", processes=[{"pid": 5000, "env": {"CUDA_VISIBLE_DEVICES": value}}])
    assert alarms(report) == ["cuda-visible-devices-wrong"] * bool(reason)
    assert not reason or reason in report["findings"][0]["evidence"][0]["observed"]


@pytest.mark.parametrize(("count", "cause"), [(3000, "stub-library-shadows-driver"), (5000, None)])
def test_a_long_library_path_is_searched_to_its_end_or_not_checked(node, doctor, count, cause):
    path = "".join(f"/opt/{number}:" for number in range(count)) + "/cuda/stubs"
    report = doctor(
        node({"containers": [{"env": {"LD_LIBRARY_PATH": path}, "files": STUB}]}), "--pod", "train-0"
    )
    assert alarms(report) == [cause] * bool(cause)
    assert cause or (report["verdict"], "too long" in json.dumps(report["unchecked"])) == ("unknown", True)


def test_unreadable_files_are_not_checked_and_never_block(judge):
    report = judge(VENV | {f"{SITE}/torch/version.py": {"kind": "fifo"}})
    assert (alarms(report), gaps(report)) == ([], [f"{SITE}/torch/version.py: not a regular file"])
    assert "no PyTorch" in gaps(judge(VENV))[0]


def test_a_snapshot_gives_the_same_report_and_holds_no_secret(node, doctor, gpunode):
    files = CONDA | torch("2.5.1", None, requires=[f"nvidia-x @ https://{SECRET}@host/x.whl"])
    files[f"{SITE}/jaxlib/version.py"] = f"_version = '{SECRET}'\n"
    built = node({**BARE, "files": files})
    snapshot = gpunode("snapshot", "--root", built.root, "--python", "/v").stdout
    assert SECRET not in snapshot
    replayed = gpunode("doctor", "--from", "-", "-o", "json", stdin=snapshot, exits=(1,))
    assert json.loads(replayed.stdout) == doctor(built)


@pytest.fixture
def as_caller(node, gpunode):
    """The report for a simulated node, with what gpunode reads of a real caller. `files` are under <root>."""

    def run(files, **variables):
        built = node({**BARE, "files": files})
        variables = {name: value.replace("<root>", str(built.root)) for name, value in variables.items()}
        own = gpunode("snapshot", env={"TOKEN": SECRET, **variables}).stdout
        assert SECRET not in own
        snapshot = json.loads(gpunode("snapshot", "--root", built.root, env=variables).stdout)
        assert snapshot["workloads"] is None, "under --root, the caller is not judged"
        snapshot["workloads"] = json.loads(own)["workloads"]
        done = gpunode("doctor", "--from", "-", "-o", "json", stdin=json.dumps(snapshot), exits=(0, 1))
        return json.loads(done.stdout)

    return run


@pytest.mark.skipif("FAKEROOTKEY" in os.environ, reason="fakeroot needs LD_LIBRARY_PATH for itself")
def test_a_stub_on_the_callers_library_path(as_caller):
    report = as_caller(STUB, LD_LIBRARY_PATH="<root>/cuda/stubs")
    assert (alarms(report), report["health"]["node"]) == (["stub-library-shadows-driver"], "fit")


def test_the_callers_own_python_never_makes_the_node_broken(as_caller):
    active = as_caller(VENV | cpu_torch(), PATH="<root>/v/bin", VIRTUAL_ENV="<root>/v")
    assert (alarms(active), active["verdict"]) == (["framework-cpu-only"], "degraded")
    incidental = as_caller(VENV | cpu_torch(), PATH="<root>/v/bin")
    assert ([each["id"] for each in incidental["findings"]], incidental["verdict"]) == (
        alarms(active),
        "healthy",
    )
    assert alarms(as_caller({}, CUDA_VISIBLE_DEVICES="7")) == ["cuda-visible-devices-wrong"]


@pytest.mark.parametrize(("needed", "cause"), [("2.71", "image-glibc-too-old"), ("2.9", None)])
def test_a_mounted_library_is_compared_with_the_images_glibc(node, doctor, tmp_path, needed, cause):
    def glibc(path, version):
        (script := tmp_path / "versions").write_text(f"GLIBC_{version} {{ global: f; }};")
        return compile_library(path, "void f(void) {}", f"-Wl,--version-script,{script}")

    mounts = {"/.singularity.d/libs/libGLX.so.0": "/usr/lib/libGLX.so.0"}
    built = node({"containers": [{"host_mounts": mounts}]})
    image = (built.root / "proc" / built.expand("<train-0.pid>") / "root").resolve()
    glibc(image / "usr/lib/x86_64-linux-gnu/libc.so.6", "2.70")  # new enough for the simulated driver
    source = "void f(void); void g(void) { f(); }"
    compile_library(image / ".singularity.d/libs/libGLX.so.0", source, glibc(tmp_path / "libc.so.6", needed))
    assert alarms(doctor(built, "--pod", "train-0")) == [cause] * bool(cause)
