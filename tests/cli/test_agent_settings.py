"""Bad configuration stops gpunode agent at its start, with the key and the cause."""

import json

import pytest
from test_agent_support import rig  # noqa: F401

# ruff: noqa: F811
SLICING = "sharing: {timeSlicing: {resources: [%s]}}"


@pytest.fixture
def refused(gpunode, tmp_path):
    (tmp_path / "proc").mkdir()
    return lambda *arguments: (
        gpunode("agent", "--root", tmp_path, "--listen=127.0.0.1:0", *arguments, exits=(2,)).stderr
    )


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("version: v2", "version: 'v2' is not one of v1"),
        ("flags: {migStrategy: both}", "flags.migStrategy: 'both' is not one of none, single, mixed"),
        ("flags: {migstrategy: none}", "flags.migstrategy: there is no such key"),
        ("flags: [a]", "flags: it must hold keys"),
        ("flags: {plugin: {passDeviceSpecs: 7}}", "flags.plugin.passDeviceSpecs: '7' is not true or false"),
        (
            "flags: {plugin: {deviceListStrategy: [auto, envvar]}}",
            "flags.plugin.deviceListStrategy: auto cannot",
        ),
        ("imex: {channelIDs: [-1]}", "imex.channelIDs: '-1' is not a channel's number"),
        (SLICING % "{name: gpu, replicas: 1}", "sharing.timeSlicing.resources[0].replicas: 1 is not a whole"),
        (SLICING % "{name: gpu, replicas: 99999}", "sharing.timeSlicing.resources[0].replicas: 99999 is not"),
        (
            SLICING % "{name: gpu, replica: 2}",
            "sharing.timeSlicing.resources[0].replica: there is no such key",
        ),
        (
            SLICING % "{name: amd.com/gpu, replicas: 2}",
            "sharing.timeSlicing.resources[0].name: 'amd.com/gpu'",
        ),
        ("kind: ConfigMap\ndata: {}", "it is a ConfigMap"),
        ("flags:\n  a: [", "line 3"),
        ("---\nversion: v1\n---\nflags: {}", "it holds several YAML documents"),
        ("version: v1\n--- # sharing\nflags: {}", "it holds several YAML documents"),
        ("flags: {migStrategy: none, migStrategy: mixed}", "flags.migStrategy: it is given twice"),
    ],
)
def test_a_bad_plugin_configuration(refused, tmp_path, text, error):
    (tmp_path / "config.yaml").write_text(text)
    assert f"{tmp_path}/config.yaml: {error}" in refused("--config-file", tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("flag", "error"),
    [
        ("--mig-strategy=both", "--mig-strategy: 'both' is not one of"),
        ("--gds-enabled=maybe", "--gds-enabled: 'maybe' is not true or false"),
        ("--hook-path=gpunode", "--hook-path: 'gpunode' is not an absolute path"),
        ("--config-file=/no/such.yaml", "/no/such.yaml: No such file"),
    ],
)
def test_a_bad_flag(refused, flag, error):
    assert error in refused(flag)


@pytest.mark.parametrize(
    ("cluster", "user", "error"),
    [
        ({"insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify: gpunode always verifies"),
        ({"server": "http://127.0.0.1:1"}, {}, "server: it must be https://"),
        ({"certificate-authority-data": "?"}, {}, "certificate-authority-data: it is not base64"),
        ({"certificate-authority-data": ""}, {}, "certificate-authority: the cluster has none"),
        ({}, {"exec": {"command": "login"}}, "exec and auth-provider: gpunode runs no other program"),
        ({}, {}, "'Not/a/name' is not the name of a Node"),
    ],
)
def test_a_bad_kubeconfig(refused, tmp_path, cluster, user, error):
    usual = {"server": "https://127.0.0.1:1", "certificate-authority-data": "YQ=="}
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "b", "user": "c"}}],
        "clusters": [{"name": "b", "cluster": usual | cluster}],
        "users": [{"name": "c", "user": user}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    assert error in refused("--kubeconfig", tmp_path / "kubeconfig", "--node-name", "Not/a/name")


def test_a_file_as_people_save_it(rig):
    lines = [
        "\ufeff# shared",
        "version:   v1",
        "flags: {failOnInitError: true, nvidiaDriverRoot: /, gfd: {oneshot: false}, mpsRoot: }",
        "sharing:",
        "  timeSlicing:",
        "    renameByDefault: no",
        "    resources:",
        "    - {name: nvidia.com/gpu, replicas: 3, devices: all}  # each",
    ]
    here = rig().start(config="\r\n".join(lines))
    assert len(here.plugin().healthy()) == 6
    assert "flags.failOnInitError, flags.gfd, sharing.timeSlicing.resources[0].devices" in here.log()
