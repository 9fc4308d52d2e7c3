"""What real containerd makes of the files that `runtime configure` writes, and writes that go wrong.

GPUNODE_CONTAINERDS lists further containerd programs to try, separated by colons.
"""

import os
import resource
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest
from harness import needs

V2, V3 = 'plugins."io.containerd.grpc.v1.cri"', 'plugins."io.containerd.cri.v1.runtime"'
BINARY = "/usr/bin/gpunode-runtime"
OTHERS = [path for path in os.environ.get("GPUNODE_CONTAINERDS", "").split(":") if path]
DROP_IN = '[{0}.cni]\nbin_dir = "/opt/ours"\n'


def runc(table):
    handler = f"{table}.containerd.runtimes.runc"
    return f'[{handler}]\nruntime_type = "io.containerd.runc.v2"\n[{handler}.options]\nSystemdCgroup = true\n'


# The major versions that read it, the root file, and an imported one.
FILES = {
    "version-1": ("1", runc("plugins.cri"), ""),
    "version-2": ("12", "version = 2\n" + runc(V2), ""),
    "version-3": ("2", "version = 3\n" + runc(V3), ""),
    "inline": ("12", f"version = 2\n[{V2}.containerd]\nruntimes = {{ runc = {{ runtime_type = "
               '"io.containerd.runc.v2", options = { SystemdCgroup = true } } }\n', ""),
    "no-version": ("12", "oom_score = 0\n", ""),
    "empty": ("12", "", ""),
    "import-2": ("12", "version = 2\nIMPORTS\n" + runc(V2), "version = 2\n" + DROP_IN.format(V2) + runc(V2)),
    "import-3": ("2", "version = 3\nIMPORTS\n" + runc(V3), "version = 3\n" + DROP_IN.format(V3)),
}  # fmt: skip


def version_of(program):
    line = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout
    return line.split()[2].lstrip("v")


# Each containerd with the forms that it reads. Debian 12's, in the cache, is a 1.x.
MAJORS = {"cached": "1"} | {program: version_of(program)[0] for program in OTHERS}
CASES = [(program, name) for program, major in MAJORS.items() for name in FILES if major in FILES[name][0]]


def configure(root, config):
    command = [needs.GPUNODE, "runtime", "configure", "--runtime", "containerd", "--set-as-default"]
    return [*command, "--binary", BINARY, "--root", root, "--config", config]


def in_force(program, config):
    dump = subprocess.run([program, "--config", config, "config", "dump"], capture_output=True, check=True)
    plugins = tomllib.loads(dump.stdout.decode())["plugins"]
    return plugins.get("io.containerd.cri.v1.runtime") or plugins["io.containerd.grpc.v1.cri"]


@pytest.mark.parametrize(("containerd", "name"), CASES)
def test_containerd_takes_the_handler_and_loses_nothing(containerd, tmp_path, name):
    program = needs.cached("containerd/usr/bin/containerd") if containerd == "cached" else containerd
    version, (_, text, imported) = version_of(program), FILES[name]
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    package = f"Package: containerd\nStatus: install ok installed\nVersion: {version}\n"
    (tmp_path / "var/lib/dpkg/status").write_text(package)
    # The directory has one path for gpunode, under the root, and for containerd.
    (tmp_path / tmp_path.relative_to("/")).parent.mkdir(parents=True)
    (tmp_path / tmp_path.relative_to("/")).symlink_to("/")
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/10-cni.toml").write_text(imported)
    config = tmp_path / "config.toml"
    config.write_text(text.replace("IMPORTS", f'imports = ["{tmp_path}/conf.d/*.toml"]'))
    before = in_force(program, config)

    subprocess.run(configure(tmp_path, config), check=True)

    after = in_force(program, config)
    runtimes = after["containerd"]["runtimes"]
    assert after["containerd"]["default_runtime_name"] == "nvidia"
    assert runtimes["nvidia"]["options"]["BinaryName"] == BINARY
    assert runtimes["nvidia"]["runtime_type"] == runtimes["runc"]["runtime_type"]
    assert runtimes["nvidia"]["options"].get("SystemdCgroup", False) == ("SystemdCgroup" in text)
    assert after["cni"] == before["cni"]


LARGE = "version = 2\n" + runc(V2) + "# padding\n" * 3000


# Room for no backup, for half of it, and for the backup but not for the new file.
@pytest.mark.parametrize("kibibytes", [36, 72, 108])
def test_a_full_disk_leaves_the_old_file(tmp_path, kibibytes):
    needs.namespaces()
    (tmp_path / "config.toml").write_text(LARGE)
    (disk := tmp_path / "disk").mkdir()
    script = f"""mount -t tmpfs -o size={kibibytes}k none disk && cp config.toml disk && ! "$@" &&
                 cmp config.toml disk/config.toml && ls -A disk"""
    command = [
        needs.program("unshare"),
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *configure(disk, "/config.toml"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "No space left on device" in done.stderr
    assert done.stdout == "config.toml\n"


def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file(tmp_path):
    def die_past_the_old_size():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(LARGE), len(LARGE)))

    (config := tmp_path / "config.toml").write_text(LARGE)
    command = configure(tmp_path, Path("/config.toml"))
    killed = subprocess.run(command, preexec_fn=die_past_the_old_size, capture_output=True)
    assert killed.returncode == -signal.SIGXFSZ
    assert config.read_text() == LARGE
    subprocess.run(command, check=True)
    assert BINARY in config.read_text()
    assert not list(tmp_path.rglob(".gpunode-new"))
