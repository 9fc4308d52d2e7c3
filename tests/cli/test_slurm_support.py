"""A Slurm cluster for the CLI tests, behind the stand-in data/scontrol. tests/e2e has the real one."""

import contextlib
import fcntl
import json
import subprocess
from pathlib import Path

from conftest import passed_environment

BEFORE_BOOT, AFTER_BOOT = 1, 2**40
SLURM_NODE = {"engine": None, "device_plugin": None, "toolkit": None, "slurm": {}}


def slurm_node(state="IDLE", reason="", since=AFTER_BOOT, gres="gpu:a10g:2(S:0)"):
    return {"state": state, "reason": reason, "since": since, "gres": gres}


def kept_by_slurm(key):
    def get(self):
        with self.cluster() as cluster:
            return cluster["nodes"][self.name][key]

    def put(self, value):
        with self.cluster() as cluster:
            cluster["nodes"][self.name][key] = value

    return property(get, put)


class Slurm:
    """One node's view. Nodes that share a directory are one cluster. `now` is None for the real time."""

    state, reason, since, gres = map(kept_by_slurm, ("state", "reason", "since", "gres"))

    def __init__(self, binary, root_of, directory, name="n1", now=AFTER_BOOT):
        self.binary, self.root_of, self.directory, self.name = binary, root_of, directory, name
        if not (directory / "scontrol").exists():
            (directory / "scontrol").symlink_to(Path(__file__).parent / "data/scontrol")
            empty = {"nodes": {}, "calls": [], "now": now, "away": False, "mishap": None}
            (directory / "cluster.json").write_text(json.dumps(empty))
        with self.cluster() as cluster:
            cluster["nodes"][name] = slurm_node()

    @contextlib.contextmanager
    def cluster(self):
        with (self.directory / "cluster.json").open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            cluster = json.load(file)
            yield cluster
            file.seek(0)
            file.truncate()
            json.dump(cluster, file)

    def set(self, **keys):
        with self.cluster() as cluster:
            cluster.update(keys)

    def calls(self, verb=""):
        with self.cluster() as cluster:
            return [call for call in cluster["calls"] if call.startswith(verb)]

    def start(self, *words, on=None, **variables):
        flags = ["--root", self.root_of(on or {}), "--scontrol", self.directory / "scontrol", "-o", "json"]
        return subprocess.Popen(
            [self.binary, "slurm", *words, *flags],
            env=variables | passed_environment() | {"SLURMD_NODENAME": self.name},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words, exits=0, **more):
        process = self.start(*words, **more)
        output, errors = process.communicate()
        assert process.returncode == exits, output[:1000] + errors
        return json.loads(output)

    def for_job(self, *words, gpus, job="7", **more):
        return self.run(*words, SLURM_JOB_ID=job, SLURM_JOB_GPUS=gpus, **more)
