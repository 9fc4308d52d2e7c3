"""gpunode shim over a runtime that prints its arguments. What needs a driver is in tests/e2e."""

import json
import subprocess

import pytest

UNLIMITED = 2**64 - 1
EDITS = {
    "env": ["NVIDIA_VISIBLE_DEVICES=void"],
    "mounts": [{"hostPath": "/bin/true", "containerPath": "/usr/bin/nvidia-smi", "options": ["ro", "bind"]}],
    "hooks": [{"hookName": "createContainer", "path": "/bin/true", "args": ["true"]}],
}
SPEC = {
    "cdiVersion": "0.5.0",
    "kind": "nvidia.com/gpu",
    "devices": [
        {"name": "0", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia0", "hostPath": "/dev/null"}]}}
    ],
    "containerEdits": EDITS,
}
ASKS = "NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=0"
NO_VARIABLE = "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n"


class Shim:
    def __init__(self, binary, directory):
        self.binary, self.directory, self.config = binary, directory, directory / "bundle/config.json"
        for name in ("bundle", "cdi"):
            (directory / name).mkdir()
        (directory / "cdi/nvidia.json").write_text(json.dumps(SPEC))
        (directory / "runc").write_text('#!/bin/sh\necho runc "$@"\n')
        (directory / "runc").chmod(0o755)
        self.configure("")

    def configure(self, text):
        directories = f'[nvidia-container-runtime.modes.cdi]\nspec-dirs = ["{self.directory}/cdi"]\n'
        (self.directory / "config.toml").write_text(text + directories)

    def describe(self, *env, **fields):
        process = {"env": ["PATH=/bin", *env]} | fields.pop("process", {})
        self.config.write_text(json.dumps({"process": process} | fields, indent=1))

    def run(self, *arguments, code=0):
        env = {
            "PATH": str(self.directory),
            "NVIDIA_CTK_CONFIG_FILE_PATH": str(self.directory / "config.toml"),
        }
        done = subprocess.run(
            [self.binary, "shim", *map(str, arguments)],
            env=env,
            cwd=self.directory,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        assert done.stdout.split() == (["runc", *map(str, arguments)] if code == 0 else [])
        return done

    def create(self):
        self.run("create", "--bundle", self.config.parent, "id")
        return json.loads(self.config.read_text())

    def leaves_alone(self, *arguments):
        before = self.config.read_bytes()
        self.run(*(arguments or ("create", "--bundle", self.config.parent, "id")))
        return self.config.read_bytes() == before


@pytest.fixture
def shim(binary, tmp_path):
    return Shim(binary, tmp_path)


@pytest.mark.parametrize("value", [None, "", "void", "0,void"])
def test_container_that_wants_no_gpu_is_untouched_whatever_is_broken(shim, value):
    shim.configure("not = toml = at all\n")
    shim.describe(*([] if value is None else [f"NVIDIA_VISIBLE_DEVICES={value}"]))
    assert shim.leaves_alone()


def test_other_commands_and_unreadable_bundles_go_to_the_runtime(shim):
    shim.describe(ASKS)
    assert shim.leaves_alone("--root", "create", "start", "--bundle", "bundle", "create")
    assert shim.leaves_alone("features")
    shim.config.write_text('{"NVIDIA_VISIBLE_DEVICES')
    assert shim.leaves_alone()


@pytest.mark.parametrize(
    "line",
    ["create -b bundle id", "--debug --log=l create -bundle=bundle id", "--root r run id --bundle bundle"],
)
def test_finds_the_bundle(shim, line):
    shim.describe(ASKS)
    assert not shim.leaves_alone(*line.split())


def test_edits_keep_all_else_and_are_made_once(shim):
    rlimits = [{"type": "RLIMIT_MEMLOCK", "hard": UNLIMITED, "soft": UNLIMITED - 1}]
    deny = {"allow": False, "access": "rwm"}
    shim.describe(
        ASKS,
        process={"rlimits": rlimits, "user": {"uid": 7, "gid": 8}},
        linux={"resources": {"devices": [deny], "memory": {"swap": -1}}},
        mounts=[{"destination": "/proc", "later": UNLIMITED}],
        hooks={"prestart": [{"path": "/usr/bin/nvidia-container-runtime-hook"}, {"path": "/other"}]},
        unknown={"é": [1.5, None]},
    )
    shim.config.chmod(0o600)
    config = shim.create()
    assert (config["process"]["rlimits"], config["unknown"]) == (rlimits, {"é": [1.5, None]})
    assert config["process"]["env"] == ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=void"]
    assert config["mounts"][0] == {"destination": "/proc", "later": UNLIMITED}
    assert config["mounts"][1]["destination"] == "/usr/bin/nvidia-smi"
    null = {"type": "c", "major": 1, "minor": 3}
    assert config["linux"]["devices"] == [
        null | {"path": "/dev/nvidia0", "fileMode": 0o666, "uid": 7, "gid": 8}
    ]
    assert config["linux"]["resources"]["devices"] == [deny, null | {"allow": True, "access": "rwm"}]
    assert config["hooks"]["prestart"] == [{"path": "/other"}]
    assert config["hooks"]["createContainer"][0]["env"]
    assert shim.config.stat().st_mode & 0o777 == 0o600


def test_annotation_asks_too_and_a_second_pass_adds_nothing(shim):
    shim.describe(annotations={"cdi.k8s.io/a": "example.com/nic=1"})
    assert shim.leaves_alone()
    shim.describe(annotations={"cdi.k8s.io/a": "example.com/nic=1,nvidia.com/gpu=0"})
    first = shim.create()
    assert len(first["linux"]["devices"]) == 1
    assert shim.create() == first


def test_site_may_ignore_the_variable_of_unprivileged_containers(shim):
    mount = {"source": "/dev/null", "destination": "/var/run/nvidia-container-devices/cdi/nvidia.com/gpu/0"}
    shim.configure(NO_VARIABLE)
    shim.describe(ASKS, mounts=[mount])
    assert shim.leaves_alone()
    shim.describe(ASKS, process={"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}})
    assert not shim.leaves_alone()
    shim.configure(NO_VARIABLE + "accept-nvidia-visible-devices-as-volume-mounts = true\n")
    shim.describe(mounts=[mount | {"source": "/tmp/own"}])
    assert shim.leaves_alone()
    shim.describe(mounts=[mount])
    assert not shim.leaves_alone()


@pytest.mark.parametrize(
    ("device", "settings", "says"),
    [
        ("nvidia.com/gpu=9", "", "error[cdi-device-name-unknown]"),
        ("management.nvidia.com/gpu=all", "", "error[cdi-spec-missing]"),
        ("nvidia.com/gpu=0", "a = \n", "config.toml: line 1"),
    ],
)
def test_refusal_reaches_the_engines_log(shim, device, settings, says):
    shim.configure(settings)
    shim.describe(f"NVIDIA_VISIBLE_DEVICES={device}")
    before = shim.config.read_bytes()
    done = shim.run("--log", "log.json", "--log-format", "json", "create", "-b", "bundle", "id", code=1)
    logged = json.loads((shim.directory / "log.json").read_text())
    assert (logged["level"], logged["msg"]) == ("error", done.stderr.strip())
    assert says in logged["msg"]
    assert shim.config.read_bytes() == before


def test_never_runs_itself_as_the_runtime(shim):
    (shim.directory / "loop").symlink_to(shim.binary)
    shim.configure('[nvidia-container-runtime]\nruntimes = ["loop"]\n')
    assert "found none: loop" in shim.run("features", code=1).stderr


def test_annotations_count_as_the_toolkits_settings_say(shim):
    shim.describe(annotations={"cdi.k8s.io/x": "nvidia.com/gpu=0"})
    shim.configure('[nvidia-container-runtime]\nmode = "legacy"\n')
    assert shim.leaves_alone()
    shim.configure("")
    with (shim.directory / "config.toml").open("a") as settings:
        settings.write('annotation-prefixes = ["nvidia.cdi.k8s.io/"]\n')
    assert shim.leaves_alone()
    shim.describe(annotations={"nvidia.cdi.k8s.io/x": "nvidia.com/gpu=0"})
    assert not shim.leaves_alone()


def test_a_spec_written_by_hand_is_applied_as_engines_would(shim):
    (shim.directory / "cdi/nvidia.json").unlink()
    (shim.directory / "cdi/nvidia.yaml").write_text("""
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - name: 0
    containerEdits:
      deviceNodes: [{path: /dev/absent, type: c, major: 1, minor: 3, fileMode: 0660}]
      mounts:
        - {hostPath: /bin/true, containerPath: /opt/nvidia/bin/true}
        - {hostPath: /usr, containerPath: /opt/nvidia}
      hooks: [{hookName: createContainer, path: /bin/true, args: [chmod, 755]}]
""")
    shim.describe(ASKS, mounts=[{"destination": "/opt/nvidia/conf"}, {"destination": "/proc"}])
    config = shim.create()
    [device] = config["linux"]["devices"]
    assert (device["major"], device["minor"], device["fileMode"]) == (1, 3, 0o660)
    places = [mount["destination"] for mount in config["mounts"]]
    assert places == ["/proc", "/opt/nvidia", "/opt/nvidia/conf", "/opt/nvidia/bin/true"]
    assert config["hooks"]["createContainer"][0]["args"] == ["chmod", "755"]


def test_edits_that_the_shim_cannot_make_are_refused(shim):
    rdt = SPEC | {"cdiVersion": "0.7.0", "containerEdits": {"intelRdt": {"closID": "a"}}}
    (shim.directory / "cdi/nvidia.json").write_text(json.dumps(rdt))
    shim.describe(ASKS)
    assert "intelRdt" in shim.run("create", "--bundle", "bundle", "id", code=1).stderr


def test_a_hook_that_the_engine_added_without_an_environment_is_replaced(shim):
    shim.describe(ASKS, hooks={"createContainer": [{"path": "/bin/true", "args": ["true"]}]})
    assert [hook["env"] for hook in shim.create()["hooks"]["createContainer"]] == [["LC_ALL=C"]]


def test_swarm_names_the_gpus_in_a_variable_of_the_sites_choice(shim):
    shim.describe("DOCKER_RESOURCE_GPU=nvidia.com/gpu=0")
    assert shim.leaves_alone()
    shim.configure('swarm-resource = "DOCKER_RESOURCE_GPU"\n')
    assert len(shim.create()["linux"]["devices"]) == 1
