"""cdi generate, the hooks and a whole container start, beside NVIDIA's toolkit on the same simulated driver.

It makes mounts, so beside_toolkit() runs this file again in namespaces of its own.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpusim import build_node
from gpusim.elf import shared_object
from measure import Command, CommandFailed, peak_megabytes

Json = dict[str, Any]
Row = tuple[str, float, str, float | None]  # name, value, unit and budget
LIBRARIES = "usr/lib/x86_64-linux-gnu"
IMAGE_LIBRARIES = 300
SEARCH_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def run(command: Command) -> str:
    done = subprocess.run(command, env=SEARCH_PATH, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command[:4])} exited {done.returncode}: {done.stderr[-500:]}")
    return done.stdout


def milliseconds(command: Command, stdin: Path | None = None) -> float:
    files: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, str(stdin or os.devnull), os.O_RDONLY, 0)]
    with tempfile.TemporaryFile("w+") as errors:
        files += [
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(command[0], command, SEARCH_PATH, file_actions=files), 0)
        elapsed = time.perf_counter() - start
        if status != 0:
            errors.seek(0)
            sys.exit(
                f"{' '.join(command[:4])} exited {os.waitstatus_to_exitcode(status)}: {errors.read()[-500:]}"
            )
    return elapsed * 1000


def processor_milliseconds(command: Command) -> float:
    """CPU time of the command and its workers. Unlike wall time, it changes little on a busy machine."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    milliseconds(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def build_image(root: Path) -> None:
    """An image with glibc, as many libraries as a framework's image has, and an ld.so.cache."""
    for directory in (LIBRARIES, "usr/bin", "usr/lib64", "etc/ld.so.conf.d", "proc", "dev"):
        (root / directory).mkdir(parents=True)
    for name in ("lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copy("/bin/true", root / "usr/bin")
    shutil.copy(f"/{LIBRARIES}/libc.so.6", root / LIBRARIES)
    shutil.copy("/lib64/ld-linux-x86-64.so.2", root / "usr/lib64")
    for number in range(IMAGE_LIBRARIES):
        (root / LIBRARIES / f"libpart{number}.so.1.0").write_bytes(shared_object(f"libpart{number}.so.1"))
    (root / "etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")
    (root / "etc/ld.so.conf.d/system.conf").write_text(f"/{LIBRARIES}\n")
    run(["ldconfig", "-r", str(root)])


class Bundle:
    """One container, on a fresh overlay of the image for each run."""

    def __init__(
        self, directory: Path, image: Path, spec: Json | None, source_root: str, env: Sequence[str] = ()
    ) -> None:
        self.directory, self.image, self.env = directory, image, env
        directory.mkdir()
        edits = spec["containerEdits"] if spec else {}
        gpus = spec["devices"][-1]["containerEdits"]["deviceNodes"] if spec else []
        self.hooks: list[Json] = edits.get("hooks", [])
        self.mounts = [(source_root + m["hostPath"], m["containerPath"]) for m in edits.get("mounts", [])]
        nodes = [
            (node, os.stat(source_root + node.get("hostPath", node["path"])).st_rdev)
            for node in gpus + edits.get("deviceNodes", [])
        ]
        devices = [
            {"path": node["path"], "type": "c", "major": os.major(n), "minor": os.minor(n)}
            for node, n in nodes
        ]
        self.config = json.dumps(self._config(devices))
        state = {
            "ociVersion": "1.0.2",
            "id": "bench",
            "status": "creating",
            "pid": 1,
            "bundle": str(directory),
        }
        (directory / "state.json").write_text(json.dumps(state))

    def _config(self, devices: list[Json]) -> Json:
        mounts: list[Json] = [
            # A fresh /proc would lack the simulated /proc/driver, which both programs' hooks edit.
            {"destination": "/proc", "type": "bind", "source": "/proc", "options": ["rbind", "rprivate"]},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        ]
        mounts += [
            {"destination": place, "source": file, "options": ["ro", "rbind"]} for file, place in self.mounts
        ]
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {"args": ["/usr/bin/true"], "cwd": "/", "env": ["PATH=/usr/bin", *self.env]},
            "mounts": mounts,
            "hooks": {"createContainer": self.hooks},
            "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}], "devices": devices},
        }

    @contextmanager
    def _fresh_root(self) -> Iterator[Path]:
        root, upper, work = (self.directory / name for name in ("rootfs", "upper", "work"))
        for directory in (root, upper, work):
            directory.mkdir()
        (self.directory / "config.json").write_text(self.config)  # a handler edits it
        options = f"lowerdir={self.image},upperdir={upper},workdir={work}"
        run(["mount", "-t", "overlay", "-o", options, "overlay", str(root)])
        yield root
        run(["umount", "--lazy", str(root)])
        for directory in (root, upper, work):
            shutil.rmtree(directory)

    def time_hooks(self) -> float:
        with self._fresh_root() as root:
            for source, place in self.mounts:
                (root / place[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, root / place[1:])
            commands = [[hook["path"], *hook["args"][1:]] for hook in self.hooks]
            total = sum(milliseconds(command, self.directory / "state.json") for command in commands)
            if b"libcuda.so.1" not in (root / "etc/ld.so.cache").read_bytes():
                sys.exit(f"{commands[0][0]} left libcuda out of the cache")
            return total

    def time_start(self, runc: str) -> float:
        state = str(self.directory / "state")
        with self._fresh_root():
            return milliseconds(
                [runc, "--root", state, "run", "--bundle", str(self.directory), f"bench-{os.getpid()}"]
            )

    def time_creation(self, handler: str, *, gets_gpu: bool) -> float:
        """As an engine calls its handler. The edits, the mounts and the hooks all fall in this step."""
        command = [handler, "--root", str(self.directory / "state")]
        with self._fresh_root() as root:
            elapsed = milliseconds([*command, "create", "--bundle", str(self.directory), "bench"])
            run([*command, "delete", "--force", "bench"])
            if (b"libcuda.so.1" in (root / "etc/ld.so.cache").read_bytes()) != gets_gpu:
                sys.exit(f"{handler} {'left libcuda out of' if gets_gpu else 'put libcuda in'} the cache")
            return elapsed


def medians(rounds: list[list[float]]) -> list[float]:
    """The first round warms the caches."""
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def main(gpunode: str, libraries: str, toolkit: str, scratch_name: str, runs: str) -> None:
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        sys.exit("this needs a mount namespace of its own: use bench/run")
    scratch, rounds = Path(scratch_name), range(int(runs) + 1)
    run(["mount", "-t", "tmpfs", "tmpfs", scratch_name])
    root = str(build_node({"model": "H100", "gpus": 8}, scratch / "node", Path(libraries)).root)
    build_image(scratch / "image")
    ours = [gpunode, "cdi", "generate", "--root", root]
    theirs = [f"{toolkit}/nvidia-ctk", "cdi", "generate", "--mode=nvml", f"--driver-root={root}"]
    theirs.append(f"--nvidia-cdi-hook-path={toolkit}/nvidia-cdi-hook")
    our_spec, their_spec = (json.loads(run([*command, "--format=json"])) for command in (ours, theirs))
    bundles = [
        Bundle(scratch / "gpunode", scratch / "image", our_spec, root),
        Bundle(scratch / "toolkit", scratch / "image", their_spec, ""),
        Bundle(scratch / "plain", scratch / "image", None, ""),
    ]
    runc = shutil.which("runc", path=SEARCH_PATH["PATH"]) or sys.exit("runc is not installed")
    figures = {
        "generate": medians([[milliseconds(ours), milliseconds(theirs)] for _ in rounds]),
        "processor": medians([[processor_milliseconds(one) for one in (ours, theirs)] for _ in rounds]),
        "memory": [peak_megabytes(ours), peak_megabytes(theirs)],
        "hooks": medians([[bundle.time_hooks() for bundle in bundles[:2]] for _ in rounds]),
        "start": medians([[bundle.time_start(runc) for bundle in bundles] for _ in rounds]),
    }
    print(json.dumps(figures))


def find_toolkit(benchmark: str) -> Path | None:
    """GPUNODE_TOOLKIT names a directory with nvidia-ctk, nvidia-cdi-hook and nvidia-container-runtime."""
    if toolkit := os.environ.get("GPUNODE_TOOLKIT"):
        return Path(toolkit).absolute()
    print(f"{benchmark}: skipped, GPUNODE_TOOLKIT names no directory with NVIDIA's programs")
    return None


def beside_toolkit(gpunode: str, libraries: Path, scratch: Path, runs: int) -> list[Row]:
    toolkit = find_toolkit("cdi")
    if toolkit is None:
        return []
    arguments = [gpunode, libraries.absolute(), toolkit, scratch, runs]
    command = ["unshare", "--mount", "--net", sys.executable, __file__, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise CommandFailed(done.stderr.strip())
    figures = json.loads(done.stdout)
    return [
        *compared("cdi generate, 8 GPUs", figures["generate"], "ms", 1 / 5),
        *compared("cdi generate, processor time", figures["processor"], "ms", None),
        *compared("cdi generate, peak memory", figures["memory"], "MB", 1 / 3),
        *compared("hooks of one container", figures["hooks"], "ms", 1 / 5),
        *compared("runc run, 8 GPUs", figures["start"][:2], "ms", None),
        ("runc run, no GPU", figures["start"][2], "ms", None),
    ]


def compared(name: str, values: list[float], unit: str, budget: float | None) -> list[Row]:
    ours, theirs = values
    return [
        (name, ours, unit, None),
        ("  with NVIDIA's toolkit", theirs, unit, None),
        ("  gpunode against the toolkit", ours / theirs, "x", budget),
    ]


if __name__ == "__main__":
    main(*sys.argv[1:])
