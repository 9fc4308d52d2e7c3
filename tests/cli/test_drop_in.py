"""gpunode under the names of the NVIDIA Container Toolkit's programs."""

import json
import os
import subprocess

import pytest

NAMES = ["nvidia-cdi-hook", "nvidia-container-runtime", "nvidia-container-runtime-hook", "nvidia-ctk"]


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


@pytest.mark.parametrize(("devices", "code"), [("void", 0), ("all", 1)])
def test_prestart_hook_stops_a_container_that_the_shim_did_not_serve(call, tmp_path, devices, code):
    (tmp_path / "config.json").write_text(
        json.dumps({"process": {"env": [f"NVIDIA_VISIBLE_DEVICES={devices}"]}})
    )
    done = call(
        "nvidia-container-runtime-hook", "prestart", stdin=json.dumps({"bundle": str(tmp_path)}), code=code
    )
    assert ("--set-as-default" in done.stderr) == bool(code)
