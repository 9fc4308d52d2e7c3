"""`gpunode release`: the daemons close the devices on request, and say when they have."""

import json
import signal

from test_agent_support import rig  # noqa: F401
from test_metrics_served import serve  # noqa: F401
from test_metrics_support import wait_for

# ruff: noqa: F811


def release(gpunode, built, *flags, exits=(0,)):
    return json.loads(gpunode("release", "--root", built.root, "-o", "json", *flags, exits=exits).stdout)[
        "daemons"
    ]


def test_every_daemon_has_ended_its_worker_when_the_command_returns(gpunode, rig, serve):
    here = rig().start()
    servers = [here.http, serve(here.built)]
    for server in servers:
        server.until_holding(1)
    here.until_offered(0, 1)
    replies = release(gpunode, here.built)
    assert [server.samplers() for server in servers] == [[], []]
    assert {reply["pid"]: reply["acknowledged"] for reply in replies} == {
        server.process.pid: True for server in servers
    }
    assert here.plugin().healthy() == here.uuids
    release(gpunode, here.built, "--end")
    for server in servers:
        server.until_holding(1)


def test_a_release_ends_by_itself(gpunode, node, serve):
    built = node({})
    server = serve(built)
    server.until_holding(1)
    before = server.samplers()
    release(gpunode, built, "--for", "1")
    wait_for(lambda: server.samplers() not in ([], before))


def test_a_daemon_that_starts_during_a_release_keeps_off(gpunode, node, serve):
    built = node({})
    assert release(gpunode, built) == []
    server = serve(built)
    server.until(lambda scrape: scrape.select("gpunode_driver_up", reason="released"))
    assert server.samplers() == []


def test_a_daemon_that_does_not_answer_is_no_success(gpunode, node, serve):
    built = node({})
    server = serve(built)
    server.until_holding(1)
    server.process.send_signal(signal.SIGSTOP)
    try:
        assert release(gpunode, built, "--timeout", "0.3", exits=(3,)) == [
            {"pid": server.process.pid, "acknowledged": False}
        ]
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_killed_daemon_is_not_waited_for(gpunode, rig):
    here = rig().start()
    wait_for(lambda: list(here.root.glob("run/gpunode/daemon-*.sock")))
    here.kill()
    assert release(gpunode, here.built) == []
    assert not list(here.root.glob("run/gpunode/daemon-*.sock"))


def test_the_longest_release_is_stated(gpunode, node):
    assert "at most 600" in gpunode("release", "--root", node({}).root, "--for", "601", exits=(2,)).stderr
