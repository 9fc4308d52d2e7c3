"""gpunode under the names of the NVIDIA Container Toolkit's programs."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest

NAMES = [
    "nvidia-cdi-hook",
    "nvidia-container-cli",
    "nvidia-container-runtime",
    "nvidia-container-runtime-hook",
    "nvidia-ctk",
    "nvidia-mig-parted",
]


@pytest.fixture
def call(gpunode, tmp_path):
    gpunode("drop-in", "install", "--dir", tmp_path / "bin")

    def run(name, *arguments, stdin="", code=0):
        command = [tmp_path / "bin" / name, *map(str, arguments)]
        env = os.environ | {"PATH": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    return run


def test_install_and_remove(gpunode, binary, tmp_path):
    assert "would link" in gpunode("drop-in", "install", "--dir", tmp_path, "--dry-run").stdout
    assert os.listdir(tmp_path) == []
    gpunode("drop-in", "install", "--dir", tmp_path)
    assert {path.name: path.resolve() for path in tmp_path.iterdir()} == dict.fromkeys(
        NAMES, binary.resolve()
    )
    assert gpunode("drop-in", "install", "--dir", tmp_path).stdout == "nothing to change\n"
    gpunode("drop-in", "remove", "--dir", tmp_path)
    assert os.listdir(tmp_path) == []


def test_nvidias_own_program_is_never_replaced_or_removed(gpunode, tmp_path):
    (tmp_path / "nvidia-ctk").write_text("theirs")
    assert (
        "nvidia-ctk is another program's"
        in gpunode("drop-in", "install", "--dir", tmp_path, exits=(1,)).stderr
    )
    gpunode("drop-in", "remove", "--dir", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("nvidia-ctk", "theirs")]


def test_nvidia_ctk(call, node):
    root = node({"remove": ["/dev/char", "/dev/nvidiactl"]}).root
    call("nvidia-ctk", "system", "create-device-nodes", "--control-devices", "--root", root)
    call("nvidia-ctk", "system", "create-dev-char-symlinks", "--create-all", "--root", root)
    assert os.readlink(root / "dev/char/195:255") == "../nvidiactl"
    flags = ["--device-name-strategy=type-index", "--device-id", "1", "--ldconfig-path=/sbin/ldconfig"]
    done = call(
        "nvidia-ctk", "--quiet", "cdi", "generate", *flags, f"--output={root}/etc/cdi/n.yaml", "--root", root
    )
    assert "--ldconfig-path has no effect" in done.stderr
    listed = call("nvidia-ctk", "cdi", "list", "--root", root).stdout
    assert listed.split() == ["nvidia.com/gpu=all", "nvidia.com/gpu=gpu1"]


@pytest.mark.parametrize("program", [["nvidia-cdi-hook"], ["nvidia-ctk", "hook"]])
def test_hooks(call, tmp_path, program):
    (tmp_path / "rootfs").mkdir()
    call(*program, "create-symlinks", "--link", "a::/lib/b", stdin=json.dumps({"root": f"{tmp_path}/rootfs"}))
    assert os.readlink(tmp_path / "rootfs/lib/b") == "a"


def test_nvidia_container_runtime(call, tmp_path):
    (tmp_path / "runc").symlink_to("/bin/echo")
    assert call("nvidia-container-runtime", "state", "id").stdout == "state id\n"


def test_nvidia_ctk_configures_docker_by_default(call, tmp_path):
    flags = ["--nvidia-set-as-default", "--cdi.enabled", "--nvidia-runtime-name=gpu", "--config-source=file"]
    call("nvidia-ctk", "runtime", "configure", *flags, "--nvidia-runtime-path=/opt/shim", "--root", tmp_path)
    assert json.loads((tmp_path / "etc/docker/daemon.json").read_text()) == {
        "runtimes": {"gpu": {"path": "/opt/shim"}},
        "default-runtime": "gpu",
        "features": {"cdi": True},
    }


@pytest.mark.parametrize("root", ["node", "./node/", "link"])
def test_links_name_the_nodes_own_path_under_any_spelling_of_the_root(binary, tmp_path, root):
    (directory := tmp_path / "node/opt/tools").mkdir(parents=True)
    (tmp_path / "link").symlink_to("node")
    shutil.copy(binary, directory)
    subprocess.run([directory / binary.name, "drop-in", "install", "--root", root], cwd=tmp_path, check=True)
    assert os.readlink(directory / "nvidia-ctk") == f"/opt/tools/{binary.name}"


@pytest.mark.parametrize(("devices", "says"), [("void", ""), ("nvidia.com/gpu=0", "not CDI names")])
def test_prestart_hook_needs_no_driver_to_pass_or_refuse_these(call, tmp_path, devices, says):
    config = {"process": {"env": [f"NVIDIA_VISIBLE_DEVICES={devices}"]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    state = json.dumps({"bundle": str(tmp_path)})
    assert says in call("nvidia-container-runtime-hook", "prestart", stdin=state, code=bool(says)).stderr


def test_the_toolkits_hook_settings_raise_no_finding_once_gpunode_is_the_hook(gpunode, node):
    root = node({"engine": {"name": "docker", "handler": "none"}, "toolkit": {"no_cgroups": True}}).root
    assert "no-cgroups-misset" in gpunode("doctor", "--root", root, exits=(1,)).stdout
    (root / "usr/bin/gpunode").touch(0o755)
    for name in NAMES:
        (root / "usr/bin" / name).unlink(missing_ok=True)
    gpunode("drop-in", "install", "--root", root)
    assert "no-cgroups-misset" not in gpunode("doctor", "--root", root).stdout


def test_nvidias_own_container_cli_may_stay(gpunode, tmp_path):
    (tmp_path / "nvidia-container-cli").write_text("theirs")
    gpunode("drop-in", "install", "--dir", tmp_path)
    assert (tmp_path / "nvidia-container-cli").read_text() == "theirs" and (
        tmp_path / "nvidia-ctk"
    ).is_symlink()


def test_ctk_config_sets_keys_and_keeps_the_rest(call, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('# ours\n[nvidia-container-runtime]\nmode = "auto"\n')
    keys = [
        "disable-require",
        "nvidia-container-runtime.mode=legacy",
        "nvidia-container-runtime.runtimes=crun:runc",
    ]
    flags = ["config", "--config-file", file, *(f"--set={key}" for key in keys)]
    printed = call("nvidia-ctk", *flags).stdout
    assert "auto" in file.read_text()
    call("nvidia-ctk", *flags, "--in-place")
    assert file.read_text() == printed and "# ours" in printed
    runtime = {"mode": "legacy", "runtimes": ["crun", "runc"]}
    assert tomllib.loads(printed) == {"disable-require": True, "nvidia-container-runtime": runtime}


@pytest.mark.parametrize(
    "words",
    [
        "--user configure --no-cgroups --compute rootfs",
        "configure --no-cgroups /tmp/..",
        "configure /tmp",
        "configure --pid=x /tmp",
        "configure --no-cgroups --device",
        "--frobnicate list",
        "list extra",
        "",
    ],
)
def test_container_cli_refuses_bad_input_in_one_line(binary, tmp_path, words):
    (tmp_path / "nvidia-container-cli").symlink_to(binary)
    done = subprocess.run([tmp_path / "nvidia-container-cli", *words.split()], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("nvidia-container-cli: input error: ")
    assert done.stderr.count("\n") == 1
