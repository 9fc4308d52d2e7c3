"""gpunode runtime configure: which file it edits, what it writes there, and what it leaves alone."""

import json
import os
import stat
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

CONTAINERD = "/etc/containerd/config.toml"
DOCKER = "/etc/docker/daemon.json"
K3S = "/var/lib/rancher/k3s/agent/etc/containerd"
BINARY = "/usr/bin/gpunode-runtime"
V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
CRI = f'plugins."{V2}"'
SHIM = "io.containerd.runc.v2"
PLAIN = f"""# ours
version = 2

[{CRI}.containerd]
  default_runtime_name = "runc"  # for now

[{CRI}.containerd.runtimes.runc]
  runtime_type = "{SHIM}"

[{CRI}.containerd.runtimes.runc.options]
  SystemdCgroup = true

[metrics]
  address = ""
"""
HANDLER = {"runtime_type": SHIM, "options": {"SystemdCgroup": True, "BinaryName": BINARY}}


class Root:
    def __init__(self, directory, gpunode):
        self.directory, self._gpunode = directory, gpunode
        self.write("/usr/bin/gpunode", "").chmod(0o755)
        self.path(BINARY).symlink_to("gpunode")

    def path(self, name):
        return self.directory / name.lstrip("/")

    def write(self, name, text):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_bytes(text.encode())
        return self.path(name)

    def read(self, name):
        return self.path(name).read_bytes().decode()

    def runtimes(self, name, table=V2):
        return tomllib.loads(self.read(name).removeprefix("\ufeff"))["plugins"][table]["containerd"]

    def files(self):
        return {p: p.read_bytes() for p in (self.directory / "etc").rglob("*") if p.is_file()}

    def configure(self, *args, runtime="containerd", exits=(0,)):
        command = ("runtime", "configure", "--root", self.directory, "--runtime", runtime)
        return self._gpunode(*command, *args, exits=exits)


@pytest.fixture
def root(tmp_path, gpunode):
    return Root(tmp_path / "root", gpunode)


@pytest.fixture
def simulated(node, gpunode):
    def build(name, **engine):
        description = {"engine": {"name": name, "handler": "none"} | engine}
        return Root(node(description | {"containers": [{"name": "train-0", "gpus": [0]}]}).root, gpunode)

    return build


RUNC = f'runtime_type = "{SHIM}", options = {{ SystemdCgroup = true }}'
SPELLINGS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "bom": "\ufeff" + PLAIN,
    "no-final-newline": PLAIN.split("\n\n[metrics]")[0],
    "single-quotes": PLAIN.replace('"', "'"),
    "spaced-headers": PLAIN.replace(".containerd.runtimes", ' . "containerd" . runtimes'),
    "inline": f"version = 2\n[{CRI}.containerd]\nruntimes = {{ runc = {{ {RUNC} }} }}\n",
    "dotted": f"version = 2\n[{CRI}]\ncontainerd.runtimes.runc = {{ {RUNC} }}\n",
    "look-alike-in-a-string": PLAIN + f'note = """\n[{CRI}.containerd.runtimes.nvidia]\n"""\n',
}


@pytest.mark.parametrize("original", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_is_edited_once_and_restored(root, original):
    root.write(CONTAINERD, original).chmod(0o640)
    before = root.files()
    assert f"+++ {CONTAINERD}" in root.configure("--set-as-default", "--dry-run").stdout
    assert root.files() == before

    root.configure("--set-as-default")
    assert root.runtimes(CONTAINERD)["runtimes"]["nvidia"] == HANDLER
    assert root.runtimes(CONTAINERD)["default_runtime_name"] == "nvidia"
    assert stat.S_IMODE(root.path(CONTAINERD).stat().st_mode) == 0o640
    edited, text = root.files(), root.read(CONTAINERD)
    assert text.count("#") == original.count("#")
    assert text.count("\r\n") == (text.count("\n") if "\r" in original else 0)

    assert "already" in root.configure("--set-as-default").stdout
    assert root.files() == edited
    root.configure("--undo")
    assert root.files() == before


def test_the_diff_is_one_that_patch_applies(root, tmp_path):
    root.write(CONTAINERD, PLAIN)
    report = json.loads(root.configure("--set-as-default", "-o", "json").stdout)
    (copy := tmp_path / "copy").write_text(PLAIN)
    subprocess.run(["patch", "--quiet", copy], input=report["files"][0]["diff"], text=True, check=True)
    assert copy.read_text() == root.read(CONTAINERD)


def test_a_new_file_keeps_runc_and_is_removed_by_undo(root):
    root.configure()
    assert set(root.runtimes(CONTAINERD)["runtimes"]) == {"runc", "nvidia"}
    root.configure("--set-as-default")
    assert f"Removed {CONTAINERD}" in root.configure("--undo").stdout
    assert root.files() == {}


def test_version_4_has_the_table_of_version_3(root):
    root.write(CONTAINERD, PLAIN.replace("version = 2", "version = 4").replace(V2, V3))
    root.configure("--set-as-default")
    assert root.runtimes(CONTAINERD, V3)["runtimes"]["nvidia"] == HANDLER
    assert root.runtimes(CONTAINERD, V3)["default_runtime_name"] == "nvidia"
    assert "version = 4" in root.read(CONTAINERD) and V2 not in root.read(CONTAINERD)


@pytest.mark.parametrize(("name", "says"), [("k3s", "--runtime containerd"), ("podman", "cdi generate")])
def test_another_name_for_a_runtime_is_told_the_way(root, name, says):
    assert says in root.configure(runtime=name, exits=(2,)).stderr


@pytest.mark.parametrize("name", ["containerd", "k3s"])
def test_a_second_run_repeats_the_restart_while_it_is_due(simulated, name):
    root = simulated(name)
    first, second = (json.loads(root.configure("-o", "json").stdout) for _ in range(2))
    assert not second["changed"] and second["next"] == first["next"]
    os.utime(root.path(first["files"][0]["path"]), (1, 1))
    assert json.loads(root.configure("-o", "json").stdout)["next"] == []


def test_undo_keeps_later_edits(root):
    def later(text):
        return text.replace('address = ""', 'address = ":1338"') + "# later\n"

    root.write(CONTAINERD, PLAIN)
    root.configure("--set-as-default")
    root.write(CONTAINERD, later(root.read(CONTAINERD)))
    root.configure("--undo")
    assert root.read(CONTAINERD) == later(PLAIN)


@pytest.mark.parametrize("kept", [None, 0, 100])
def test_undo_refuses_a_backup_that_was_removed_or_cut_short(root, kept):
    root.write(CONTAINERD, PLAIN)
    root.configure()
    configured = root.read(CONTAINERD)
    [backup] = root.path("/etc/containerd").glob(".*/*.before")
    if kept is None:
        backup.unlink()
    else:
        os.truncate(backup, kept)
    assert "backup is damaged" in root.configure("--undo", exits=(2,)).stderr
    assert root.read(CONTAINERD) == configured


def test_undo_refuses_to_leave_half_a_handler(root):
    root.write(CONTAINERD, PLAIN)
    root.configure()
    edited = root.read(CONTAINERD).replace("BinaryName", 'Root = "/run/x"\n  BinaryName')
    root.write(CONTAINERD, edited)
    assert "nvidia.options.Root" in root.configure("--undo", exits=(2,)).stderr
    assert root.read(CONTAINERD) == edited


@pytest.mark.parametrize(
    ("runtime", "name", "text", "cause"),
    [
        ("containerd", CONTAINERD, "version = 2\n[plugins\n", "line 2"),
        ("containerd", CONTAINERD, "version = 9\n", "version = 9"),
        ("containerd", CONTAINERD, "version = 2\nplugins = 1\n", "plugins must be a table"),
        ("docker", DOCKER, '{"debug": true,\n}', "line 2"),
        ("docker", DOCKER, '{"runtimes": []}', "runtimes must be a table"),
        ("crio", "/etc/crio/crio.conf.d/10-old.bak", "[crio", "line 1"),
        ("containerd", f"{K3S}/config.toml.tmpl", "\n{{ if .X }}\n", "line 2"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(root, runtime, name, text, cause):
    root.write(name, text)
    before = root.files()
    error = root.configure(runtime=runtime, exits=(2,)).stderr
    assert name in error
    assert cause in error
    assert (root.files(), root.read(name)) == (before, text)


def test_a_link_is_followed_inside_the_root(root, tmp_path):
    (outside := tmp_path / "config.toml").write_text(PLAIN)
    root.write(str(outside), PLAIN)
    root.path("/etc/containerd").mkdir(parents=True)
    root.path(CONTAINERD).symlink_to(outside)
    root.configure()
    assert outside.read_text() == PLAIN
    assert root.path(CONTAINERD).is_symlink()
    assert "nvidia" in root.runtimes(str(outside))["runtimes"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root gives files away")
def test_the_owner_is_kept(root):
    os.chown(root.write(CONTAINERD, PLAIN), 1234, 5678)
    root.configure()
    assert (root.path(CONTAINERD).stat().st_uid, root.path(CONTAINERD).stat().st_gid) == (1234, 5678)


def test_runs_at_once_lose_nothing(root):
    root.write(CONTAINERD, PLAIN)
    names = [f"gpu-{n}" for n in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: root.configure("--name", name), names))
    assert set(root.runtimes(CONTAINERD)["runtimes"]) == {"runc", *names}
    root.configure("--undo")
    assert root.read(CONTAINERD) == PLAIN


def test_a_missing_link_is_made(root):
    root.path(BINARY).unlink()
    root.configure()
    assert str(root.path(BINARY).readlink()) == "gpunode"


def test_docker_keeps_its_layout_and_hides_credentials(root):
    root.write(DOCKER, '{\n\t"features": {"buildkit": true},\n\t"https-proxy": "http://me:hunter2@proxy"\n}')
    assert "hunter2" not in root.configure("--enable-cdi", runtime="docker").stdout
    assert root.read(DOCKER) == (
        '{\n\t"features": {"buildkit": true, "cdi": true},\n\t"https-proxy": "http://me:hunter2@proxy",\n'
        f'\t"runtimes": {{\n\t\t"nvidia": {{\n\t\t\t"path": "{BINARY}"\n\t\t}}\n\t}}\n}}'
    )


def test_docker_undo_survives_reformatting(root):
    root.write(DOCKER, '{"debug": true}')
    root.configure("--set-as-default", runtime="docker")
    root.write(DOCKER, json.dumps(json.loads(root.read(DOCKER)) | {"mtu": 1400}, indent=3, sort_keys=True))
    root.configure("--undo", runtime="docker")
    assert json.loads(root.read(DOCKER)) == {"debug": True, "mtu": 1400}


def test_crio_gets_a_drop_in_and_a_later_default_is_changed(root):
    directory = "/etc/crio/crio.conf.d"
    root.write(f"{directory}/10-crio.conf", '[crio.runtime.runtimes.crun]\nmonitor_path = "/opt/conmon"\n')
    root.write(f"{directory}/zz.conf", '[crio.runtime]\ndefault_runtime = "crun"\n')
    before = root.files()
    root.configure("--set-as-default", runtime="crio")
    assert tomllib.loads(root.read(f"{directory}/99-nvidia.toml"))["crio"]["runtime"]["runtimes"] == {
        "nvidia": {"runtime_path": BINARY, "runtime_type": "oci", "monitor_path": "/opt/conmon"}
    }
    assert root.read(f"{directory}/zz.conf") == '[crio.runtime]\ndefault_runtime = "nvidia"\n'
    assert len(list(root.path(directory).iterdir())) == 3
    root.configure("--undo", runtime="crio")
    assert root.files() == before


def test_it_says_what_to_restart_and_recreate(simulated):
    report = json.loads(simulated("containerd").configure("--set-as-default", "-o", "json").stdout)
    restart, recreate = (step["command"] for step in report["next"])
    assert restart == "sudo systemctl restart containerd"
    assert recreate.endswith("delete pod train-0")


def test_on_containerd_1_the_last_import_is_edited(simulated):
    root = simulated("containerd", drop_in=True)
    before = root.read(CONTAINERD)
    root.configure()
    assert root.read(CONTAINERD) == before
    assert root.runtimes("/etc/containerd/conf.d/99-nvidia.toml")["runtimes"]["nvidia"] == HANDLER


def test_k3s_gets_a_template_that_extends_its_own(simulated):
    root = simulated("k3s")
    rendered = root.read(f"{K3S}/config.toml")
    assert "systemctl restart k3s-agent" in root.configure("--set-as-default").stdout
    template = root.read(f"{K3S}/config.toml.tmpl")
    assert template.startswith('{{ template "base" . }}\n\n{{ if not (index .ExtraRuntimes "nvidia")')
    assert "SystemdCgroup = {{ .SystemdCgroup }}" in template
    assert "already" in root.configure("--set-as-default").stdout
    assert root.read(f"{K3S}/config.toml") == rendered

    root.write(f"{K3S}/config.toml.tmpl", template + "# later\n")
    root.configure("--undo")
    assert root.read(f"{K3S}/config.toml.tmpl") == '{{ template "base" . }}\n# later\n'


def test_k3s_gets_a_drop_in_where_it_imports_them(simulated):
    root = simulated("k3s", version="2.1.4")
    rendered = f'imports = ["{K3S}/config-v3.toml.d/*.toml"]\n' + root.read(f"{K3S}/config.toml")
    root.write(f"{K3S}/config.toml", rendered)
    root.configure("--set-as-default")
    assert root.read(f"{K3S}/config.toml") == rendered
    assert root.runtimes(f"{K3S}/config-v3.toml.d/99-nvidia.toml", V3) == {
        "default_runtime_name": "nvidia",
        "runtimes": {"nvidia": HANDLER},
    }


def test_microk8s_gets_its_template_edited(simulated):
    root = simulated("microk8s")
    name = "/var/snap/microk8s/7449/args/containerd-template.toml"
    root.write(name, PLAIN.replace(SHIM, "${RUNTIME_TYPE}") + "grpc_histogram = ${HISTOGRAM}\n")
    root.configure()
    assert 'runtimes.nvidia]\n  runtime_type = "${RUNTIME_TYPE}"\n' in root.read(name)
