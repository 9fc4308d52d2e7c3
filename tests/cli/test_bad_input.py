"""Damaged and hostile files give an error or an unchecked entry, and never a crash or a hang."""

import json
import os
import stat
from pathlib import Path

import pytest

SNAPSHOT = (Path(__file__).parent / "data/spark.snapshot.json").read_text()
BAD_SNAPSHOTS = {
    "empty": ("", "empty"),
    "truncated": (SNAPSHOT[:2000], "line "),
    "deep": ("[" * 100_000, "nested"),
    "report": ('{"schema": "gpunode.report/1"}', "`gpunode snapshot` writes one"),
    "newer": ('{"schema": "gpunode.snapshot/2"}', "a newer gpunode"),
    "no-sections": ('{"schema": "gpunode.snapshot/1"}', "/system"),
    "wrong-type": (json.dumps(json.loads(SNAPSHOT) | {"pci": {"gpus": 4}}), "/pci/gpus: expected a list"),
}
FIFO = {"kind": "fifo"}
CONFIGS = {
    "containerd": "/etc/containerd/config.toml",
    "crio": "/etc/crio/crio.conf.d/99-nvidia.toml",
    "docker": "/etc/docker/daemon.json",
}


@pytest.fixture
def doctor(gpunode):
    def run(built, exits=(0, 1, 3)):
        return json.loads(gpunode("doctor", "--root", built.root, "--output", "json", exits=exits).stdout)

    return run


def assert_only_unchecked(report, reason):
    assert [finding["id"] for finding in report["findings"] if finding["severity"] != "info"] == []
    assert any(reason in gap["reason"] for gap in report["unchecked"]), report["unchecked"]


@pytest.mark.parametrize("name", BAD_SNAPSHOTS)
def test_a_bad_snapshot_is_refused_with_its_cause(gpunode, name):
    text, cause = BAD_SNAPSHOTS[name]
    done = gpunode("doctor", "--from", "-", stdin=text, exits=(2,))
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("engine", CONFIGS)
def test_a_malformed_configuration_is_the_finding(node, doctor, engine):
    edited = {"text": '{"password": "hunter2', "at": 199_000}  # after the daemon started
    report = doctor(node({"engine": {"name": engine}, "files": {CONFIGS[engine]: edited}}))
    assert report["findings"][0]["id"] == "runtime-config-invalid"
    assert "line 1" in json.dumps(report["findings"][0])
    assert "hunter2" not in json.dumps(report)


@pytest.mark.parametrize(
    "path",
    [
        CONFIGS["containerd"],
        "/etc/nvidia-container-runtime/config.toml",
        "/etc/cdi/nvidia.yaml",
        "/etc/slurm/gres.conf",
        "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
        "/dev/kmsg",
    ],
)
def test_a_fifo_on_the_node_is_unchecked(node, doctor, path):
    assert_only_unchecked(doctor(node({"slurm": {}, "files": {path: FIFO}})), path)


def test_noise_in_the_kernel_log_hides_no_later_event(node, doctor):
    noise = "NVRM: Xid (\udcff\0" + "x" * 300_000
    xid = "4,9,199000000000,-;NVRM: Xid (PCI:<gpu0.slot>): 79, GPU has fallen off the bus."
    report = doctor(node({"files": {"/dev/kmsg": f"{noise}\n{xid}"}}))
    assert report["findings"][0]["id"] == "gpu-fell-off-bus"


@pytest.mark.parametrize("kind", [stat.S_IFREG, stat.S_IFIFO, stat.S_IFCHR], ids=["empty", "fifo", "device"])
def test_a_containers_bad_loader_cache_is_unchecked(node, doctor, kind):
    built = node({"containers": [{}]})
    cache = built.containers["train-0"].root / "etc/ld.so.cache"
    cache.unlink()
    os.mknod(cache, kind | 0o600, os.makedev(1, 5))
    assert_only_unchecked(doctor(built), "/etc/ld.so.cache")


def test_a_truncated_library_in_a_container_is_reported(node, doctor):
    container = {"env": {"LD_LIBRARY_PATH": "/app"}, "files": {"/app/libcuda.so.1": "\x7fELF\x02"}}
    assert "cut short" in json.dumps(doctor(node({"containers": [container]})))


@pytest.mark.parametrize("target", ["/stubs/libcuda.so", "../" * 12 + "stubs/libcuda.so"], ids=["/", ".."])
def test_a_link_does_not_lead_out_of_a_container(node, gpunode, target):
    container = {"env": {"LD_LIBRARY_PATH": "/app"}, "files": {"/app/libcuda.so.1": {"link": target}}}
    built = node({"containers": [container], "files": {"/stubs/libcuda.so": {"library": "libcuda.so.1"}}})
    snapshot = gpunode("snapshot", "--root", built.root).stdout
    assert '"found_by": "ld.so.cache"' in snapshot
    assert "/app/libcuda.so.1" not in snapshot
