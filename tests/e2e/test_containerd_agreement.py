"""gpunode and real containerd must agree on which configurations work, and on what those say.

GPUNODE_CONTAINERDS lists further containerd programs to try, separated by colons. GPUNODE_SEEDS=FIRST-LAST
chooses the mutations, and `pytest -s` shows the counts.
"""

import json
import os
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from harness import needs
from harness.containerd_mutations import mutated

CACHED = {"containerd": "containers", "containerd-1.7": "kubernetes", "containerd-2": "containerd"}
OTHERS = [path for path in os.environ.get("GPUNODE_CONTAINERDS", "").split(":") if path]
FIRST, LAST = map(int, os.environ.get("GPUNODE_SEEDS", "1-25").split("-"))

# `config dump` accepts some files that the daemon or its CRI plugin refuses, so the daemon is started too.
TRY = """
rm -rf /run/containerd /var/lib/containerd; cd /
gpunode snapshot --timeout 120 >"$1/snapshot"
containerd config dump >"$1/dump" 2>"$1/log" || exit 0
mkfifo /run/said
containerd --log-level info --root /var/lib/containerd --state /run/containerd >/run/said 2>&1 &
sed '/successfully booted/q' /run/said >"$1/log"
kill -KILL $! 2>/dev/null || true
wait; rm /run/said
"""
CRI_STARTED = re.compile("(?i)start(ing)? cri plugin")
CRI_FAILED = re.compile(r"(?m)^(?=.*failed to load plugin)(?=.*io\.containerd\.(grpc\.v1\.cri|cri\.v1\.))")


def settings_in_force(directory, log):
    """The CRI plugin's. containerd 2 logs them, which shows what its migration did."""
    if logged := re.search(r'starting cri plugin" config=(".*")', log):
        cri = json.loads(json.loads(logged[1]))
        runtimes = cri["containerd"]["runtimes"]
        return cri["containerd"]["defaultRuntimeName"], runtimes, cri["enableCDI"]
    cri = tomllib.loads((directory / "dump").read_text())["plugins"]["io.containerd.grpc.v1.cri"]
    return cri["containerd"]["default_runtime_name"], cri["containerd"]["runtimes"], cri.get("enable_cdi")


def nvidia_handlers(binaries):
    return {name: binary for name, binary in binaries.items() if "nvidia" in Path(str(binary)).name}


def compare(directory):
    """The kind of agreement, or None; and what each side said."""
    log = (directory / "log").read_text(errors="replace")
    engine = json.loads((directory / "snapshot").read_text())["engines"][0]
    config = engine["config"]
    errors = [file["error"] for file in config.get("files", []) if file.get("error")]
    said = errors, [line for line in log.splitlines() if "level=info" not in line][-3:]
    if "successfully booted" not in log or CRI_FAILED.search(log):
        return "refused" if errors else None, said
    if not CRI_STARTED.search(log):
        return None if errors else "accepted", said
    default, runtimes, cdi = settings_in_force(directory, log)
    theirs = nvidia_handlers(
        {name: (one.get("options") or {}).get("BinaryName") for name, one in runtimes.items()}
    )
    # Whether containerd 2 takes the inline tables of TOML 1.1 depends on the library that it was built with.
    if errors and engine["version"].startswith("2") and "inline table" in errors[0]:
        return "stricter", said
    if errors:  # containerd finds this one only when a pod asks for the handler
        untyped = any(
            not (runtimes[name].get("runtime_type") or runtimes[name].get("runtimeType")) for name in theirs
        )
        return "refused" if untyped and "no runtime_type" in errors[0] else None, said
    ours = nvidia_handlers({one["name"]: one.get("binary") for one in config.get("handlers", [])})
    same = (config["default_handler"], ours) == (default, theirs) and cdi in (None, bool(config.get("cdi")))
    return "accepted" if same else None, (config, default, theirs, cdi)


def harm_of_an_edit(node, directory):
    """After `runtime configure` advises a restart, the daemon starts with the handler and all that it had."""
    before = (directory / "log").read_text(errors="replace")
    if not CRI_STARTED.search(before):
        return None
    handlers = set(settings_in_force(directory, before)[1])
    done = node.attempt("gpunode", "runtime", "configure", "--runtime", "containerd", "--set-as-default")
    if "systemctl restart" not in done.stdout:
        return None
    node.shell(TRY, directory)
    after = (directory / "log").read_text(errors="replace")
    if "successfully booted" not in after or CRI_FAILED.search(after):
        return f"refused after the edit: {after[-400:]}"
    default, runtimes, _ = settings_in_force(directory, after)
    return (
        None if default == "nvidia" and handlers <= set(runtimes) else f"edited to {default}, {set(runtimes)}"
    )


@pytest.mark.parametrize("release", [*CACHED, *OTHERS])
def test_gpunode_reads_a_configuration_as_containerd_does(node, tmp_path, release):
    program = needs.cached(release, CACHED[release]) / "usr/bin/containerd" if release in CACHED else release
    node.shell('touch /usr/bin/containerd; mount --bind -o ro "$1" /usr/bin/containerd', program)
    version = node.run("containerd", "--version").split()[2].lstrip("v")
    node.write(
        "/var/lib/dpkg/status", f"Package: containerd\nStatus: install ok installed\nVersion: {version}\n"
    )
    counts, disagreements = Counter(), []
    for seed in range(FIRST, LAST + 1):
        directory = tmp_path / f"seed-{seed}"
        (directory / "etc/conf.d").mkdir(parents=True)
        for name, data in mutated(seed, int(version[0])).items():
            (directory / "etc" / name).write_bytes(data)
        node.shell('rm -rf /etc/containerd; cp -r "$1/etc" /etc/containerd' + TRY, directory)
        agreement, said = compare(directory)
        if agreement == "accepted" and (harm := harm_of_an_edit(node, directory)):
            agreement, said = None, harm
        counts[agreement or "disagreed"] += 1
        if not agreement:
            disagreements.append(f"{directory}: {said}")
    print(f"containerd {version}: {dict(counts)}")
    assert not disagreements, "\n".join(disagreements)
    assert counts["accepted"] and counts["refused"]
