"""`check network` among simulated nodes, whose NCCL runs between the workers over loopback."""

import json
import signal
import socket
import subprocess
import time

import pytest
from conftest import passed_environment
from gpusim import change_node

NCCL = "/usr/lib/x86_64-linux-gnu"
TOKEN = "this-run"
HURRIED = ("--hang-timeout", "3")


class Run:
    """One run's ranks, on a port of its own."""

    def __init__(self, binary, node):
        self.binary, self.node, self.ranks, self.built, self.size = binary, node, [], {}, 0
        self.version = subprocess.check_output([binary, "--version"], text=True).split()[1]
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.port = server.getsockname()[1]

    def start(self, rank, *flags, faults=(), leaf=None, env=None, stdin=subprocess.DEVNULL, **described):
        name = described.pop("name", f"n{rank}")
        network = {"faults": list(faults), "leaf": leaf}
        usual = {"name": name, "model": "H100", "gpus": 2, "adapters": "infiniband", "nccl": NCCL}
        self.built[name] = self.node(usual | {"nccl_network": network} | described)
        variables = {
            "JOB_COMPLETION_INDEX": rank,
            "GPUNODE_NETWORK_SIZE": self.size,
            "GPUNODE_NETWORK_TOKEN": TOKEN,
        }
        variables |= {"GPUNODE_NETWORK_COORDINATOR": f"127.0.0.1:{self.port}", "GPUNODE_NETWORK_NODE": name}
        variables |= ({"GPUNODE_NETWORK_LEAF": leaf} if leaf else {}) | (env or {})
        self.ranks.append(
            subprocess.Popen(
                [
                    self.binary,
                    "check",
                    "network",
                    "--root",
                    self.built[name].root,
                    "--output",
                    "json",
                    *flags,
                ],
                env=passed_environment() | {key: str(value) for key, value in variables.items()},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return self.ranks[-1]

    def of(self, nodes, *flags, **shared):
        self.size = len(nodes)
        for rank, own in enumerate(nodes):
            self.start(rank, *flags, **shared | own)
        report = self.report()
        assert [ended(rank) for rank in self.ranks[1:]] == [(0, "", "")] * (self.size - 1)
        return report

    def report(self):
        code, output, errors = ended(self.ranks[0])
        assert output and not errors, errors
        report = json.loads(output)
        assert code == {"passed": 0, "failed": 1, "unknown": 3}[report["status"]]
        return report

    def connect(self):
        deadline = time.monotonic() + 60
        while True:
            try:
                return socket.create_connection(("127.0.0.1", self.port), timeout=60)
            except ConnectionRefusedError:
                assert time.monotonic() < deadline
                time.sleep(0.02)

    def pose_as(self, rank, **hello):
        """A rank that is admitted with one endpoint, and then does only what the test does."""
        hello = {
            "kind": "hello",
            "version": self.version,
            "node": f"n{rank}",
            "rank": rank,
            "size": self.size,
        } | hello
        offer = {"kind": "offer", "offer": {"endpoints": [{"fabric": "infiniband", "rate": 400}]}}
        with self.connect() as connection:
            stream = connection.makefile("rwb")
        say(stream, hello, offer, {"kind": "ping"})
        return stream


def say(stream, *messages):
    stream.write("".join(json.dumps(message | {"token": TOKEN}) + "\n" for message in messages).encode())
    stream.flush()


def ended(rank):
    output, errors = rank.communicate(timeout=120)
    return rank.returncode, output, errors


def wait_for(kind, messages):
    return next(message for message in map(json.loads, messages) if message["kind"] == kind)


def verdicts(report):
    return [(one["kind"], one["symptom"], one["nodes"], one["rails"]) for one in report["verdicts"]]


def gaps(report):
    return {(*gap["nodes"], *gap["rails"]): gap["reason"] for gap in report["not_covered"]}


def endpoints(report, field):
    return [end[field] for node in report["nodes"] for end in node["endpoints"]]


@pytest.fixture
def run(binary, node):
    made = Run(binary, node)
    yield made
    for rank in made.ranks:
        rank.kill()
        rank.wait()


@pytest.mark.parametrize("fabric, transport", [("infiniband", "IB/GDRDMA"), ("efa", "Libfabric/GDRDMA")])
def test_healthy_nodes_pass_at_the_modelled_speed(run, fabric, transport):
    report = run.of([{}] * 3, adapters=fabric, env={"NCCL_COMM_ID": "127.0.0.1:1"})
    assert (report["schema"], report["status"]) == ("gpunode.check-network/1", "passed")
    assert report["hosts"] == {"passed": "n[0-2]", "failed": "", "not_passed": ""}
    assert [(one["kind"], one["passed"]) for one in report["rounds"]] == [("near", 2), ("far", 2), ("all", 1)]
    assert endpoints(report, "busbw") == pytest.approx([50 * 0.97 * 16 / 17] * 6, rel=0.01)
    assert set(endpoints(report, "transport")) == {transport}


@pytest.mark.parametrize(
    "fault, symptom", [("slow", "slow"), ("dead", "error"), ("corrupt", "wrong"), ("tcp", "tcp")]
)
def test_a_bad_adapter_is_named_and_its_partners_are_cleared(run, fault, symptom):
    report = run.of([{}, {"faults": [{"kind": fault, "adapter": "mlx5_1"}]}, {}])
    assert verdicts(report) == [("adapter", symptom, ["n1"], [1])]
    assert report["verdicts"][0]["adapter"] == "mlx5_1:1"
    assert report["hosts"] == {"passed": "n[0,2]", "failed": "n1", "not_passed": "n1"}


def test_a_link_that_trained_low_is_held_to_its_siblings_rate(run):
    report = run.of([{}, {}, {"adapters": {"port": {0: {"gbps": 200}}}}])
    assert verdicts(report) == [("adapter", "slow", ["n2"], [0])]


@pytest.mark.parametrize(
    "fault, own, verdict",
    [
        ({"leaf": "b"}, {}, ("switch", "error", ["n2", "n3"], [0])),
        ({"leaf": "b", "uplink": True}, {}, ("path", "error", ["n0", "n1", "n2", "n3"], [0])),
        (None, {"peer": "n2"}, ("path", "error", ["n2", "n3"], [0])),
        (None, {"times": [1, 3]}, ("adapter", "error", ["n3"], [0])),
        (None, {"times": [2]}, ("unsettled", "error", ["n1", "n3"], [0])),
        (None, {"least_ranks": 3}, ("group", "error", ["n0", "n1", "n2", "n3"], [0])),
    ],
)
def test_switches_paths_and_intermittent_faults_are_told_apart(run, fault, own, verdict):
    dead = {"faults": [{"kind": "dead"} | (fault or own)]}
    report = run.of(
        [{"leaf": leaf} | (dead if fault or at == 3 else {}) for at, leaf in enumerate("aabb")], gpus=1
    )
    assert verdicts(report) == [verdict]
    assert report["verdicts"][0]["intermittent"] == ("times" in own)
    assert bool(report["hosts"]["failed"]) == (verdict[0] in ("switch", "adapter"))


def test_a_setting_that_forces_tcp_fails_and_blames_no_node(run):
    report = run.of([{}] * 3, gpus=1, env={"NCCL_IB_DISABLE": 1})
    assert verdicts(report) == [("setup", "tcp", ["n0", "n1", "n2"], [0])]
    assert (report["status"], report["hosts"]["failed"]) == ("failed", "")


def test_a_fallback_to_tcp_is_seen_while_it_hangs_the_init(run):
    faults = [{"kind": "tcp"}, {"kind": "hang-in-init"}]
    report = run.of([{}, {"faults": faults}], "--hang-timeout", "1.5", gpus=1)
    assert verdicts(report) == [("pair", "tcp", ["n0", "n1"], [0])]
    assert "n1 reports that NCCL used TCP" in report["verdicts"][0]["evidence"][0]


def test_a_missing_card_leaves_the_other_rails_in_place_and_dead_ones_are_not_tested_over_tcp(run):
    missing, dead = {"port": {1: {"on_bus": False}}}, {"port": {"all": {"state": "down"}}}
    report = run.of([{}, {"adapters": missing}, {"adapters": dead}], gpus=3)
    assert [end["adapter"] for end in report["nodes"][1]["endpoints"]] == ["mlx5_0:1", None, "mlx5_2:1"]
    assert gaps(report).keys() == {("n0", 1), ("n1", 1), ("n2",)}


HALF_DOWN = {"adapters": {"port": {0: {"state": "down"}}}}


@pytest.mark.parametrize("peers, not_passed", [(1, "n[0-1]"), (2, "n2")])
def test_ports_that_a_node_takes_for_unused_keep_their_rails_and_are_missed(run, peers, not_passed):
    report = run.of([{}] * peers + [HALF_DOWN])
    assert (report["status"], report["hosts"]["not_passed"]) == ("unknown", not_passed)
    assert report["reason"].endswith(f"n{peers}: its port is DOWN")
    ends = report["nodes"][peers]["endpoints"]
    assert [(end["rail"], end["adapter"], end["state"]) for end in ends] == [
        (0, "mlx5_0:1", "untested"),
        (1, "mlx5_1:1", "passed"),
    ]


def test_a_rail_that_no_node_has_cabled_is_not_missed(run):
    assert run.of([HALF_DOWN] * 2)["status"] == "passed"


def test_a_node_whose_links_all_trained_low_is_held_to_like_nodes(run):
    report = run.of([{}, {"adapters": {"gbps": 200}}, {}])
    assert verdicts(report) == [("node", "slow", ["n1"], [0, 1])]
    assert [speed > 40 for speed in endpoints(report, "busbw")] == [True, True, False, False, True, True]


def test_nodes_without_rdma_pass_over_tcp_and_say_so(run):
    report = run.of([{}] * 2, adapters=None)
    assert (report["status"], endpoints(report, "transport")) == ("passed", ["Socket"] * 2)
    assert "over TCP" in report["reason"]


def test_what_cannot_be_tested_is_set_aside_and_named(run):
    busy = {"processes": [{"command": "train", "uses": [{"gpu": 1, "mib": 9000}]}]}
    unfit = {"gpu": {0: {"remap_failed": True}}}
    broken = {"gpu": {0: {"cuda": {"kernel_error": 700}}}}
    report = run.of([busy, unfit, broken, {"nccl": None}, {"adapters": {"port": {1: {"state": "init"}}}}])
    reasons = gaps(report)
    assert reasons.keys() == {("n0", 1), ("n1", 0), ("n2", 0), ("n3",), ("n4", 1)}
    for place, word in {
        ("n0", 1): "train",
        ("n1", 0): "unfit",
        ("n2", 0): "700",
        ("n3",): "libnccl",
        ("n4", 1): "INIT",
    }.items():
        assert word in reasons[place]
    assert (report["status"], report["verdicts"], endpoints(report, "state").count("passed")) == (
        "unknown",
        [],
        4,
    )


def test_counters_that_rise_during_the_run_are_reported(run):
    run.size = 2
    run.start(0, gpus=1, adapters={"port": {0: {"counters": {"symbol_error": 5}}}})
    with run.pose_as(1) as messages:
        wait_for("start", messages)
        change_node(run.built["n0"].host, {"adapters": {"port": {0: {"counters": {"symbol_error": 17}}}}})
        say(messages, {"kind": "report", "task": {"round": 1}, "report": {"result": "error"}})
        wait_for("start", messages)
    assert endpoints(run.report(), "counters") == [{"symbol_error": 12}, {}]


def test_one_node_is_never_a_pass(run):
    report = run.of([{}])
    assert (report["status"], report["reason"]) == (
        "unknown",
        "a network test needs two nodes, and this run has one",
    )


def test_strangers_and_misfits_are_turned_away_and_the_rest_is_tested(run):
    run.size = 3
    run.start(0, gpus=1)
    with run.connect() as silent:
        for noise in (b"GET / HTTP/1.1\r\n\r\n", b"x" * 1024, b'{"kind": "hello", "token": "this-ru"}\n'):
            with run.connect() as stranger:
                stranger.sendall(noise)
                assert stranger.recv(100) == b""
        code, _, errors = ended(run.start(1, gpus=1, name="other", env={"GPUNODE_NETWORK_TOKEN": "another"}))
        assert code == 3 and "same token" in errors
        with run.pose_as(2, version="0.0.1") as messages:
            assert "0.0.1" in wait_for("refused", messages)["reason"]
        with run.pose_as(7, size=8) as messages:
            assert "expects 8 ranks" in wait_for("refused", messages)["reason"]
        run.start(1, gpus=1)
        report = run.report()
        assert silent.recv(100) == b""
    assert (report["status"], report["hosts"]["passed"]) == ("unknown", "n[0-1]")
    assert "gpunode 0.0.1" in gaps(report)["n2",]
    assert "ignored 5 connections without this run's token" in report["notes"]


@pytest.mark.parametrize("fate, reason", [("killed", "was closed"), ("hung", "did not answer")])
def test_a_rank_that_is_lost_in_a_test_costs_its_partner_nothing(run, fate, reason):
    run.size = 3
    run.start(0, *HURRIED, gpus=1)
    with run.pose_as(1) as messages:
        wait_for("ping", messages)
        with run.pose_as(1, node="twin") as twin:
            assert wait_for("refused", twin)["reason"] == "rank 1 has joined already"
        run.start(2, *HURRIED, gpus=1)
        wait_for("start", messages)
        if fate == "hung":
            messages.read()
    report = run.report()
    assert (report["status"], report["verdicts"], report["hosts"]["passed"]) == ("unknown", [], "n[0,2]")
    assert reason in gaps(report)["n1",]


def test_the_run_starts_without_an_absent_rank_and_reports_when_it_is_interrupted(run):
    run.size = 4
    coordinator = run.start(0, "--join-timeout", "4", nccl=None)
    with run.pose_as(1) as leader, run.pose_as(2):
        wait_for("start", leader)
        with run.pose_as(3) as late:
            assert "after the tests had begun" in wait_for("refused", late)["reason"]
        coordinator.send_signal(signal.SIGTERM)
        report = run.report()
    assert (report["status"], report["reason"]) == ("unknown", "the run was interrupted")
    assert "after the tests had begun" in gaps(report)["n3",]


def test_the_timeout_ends_a_run_that_waits(run):
    run.size = 2
    run.start(0, "--timeout", "0.5")
    report = run.report()
    assert report["reason"] == "the run reached its --timeout"
    assert any("rank 1" in place and "its log" in reason for place, reason in gaps(report).items())


@pytest.mark.parametrize(
    "fate, words", [("absent", "cannot reach"), ("killed", "was lost"), ("hung", "did not answer")]
)
def test_a_rank_ends_without_its_coordinator(run, fate, words):
    run.size = 2
    if fate == "absent":
        code, output, errors = ended(run.start(1, "--join-timeout", "0.5"))
    else:
        with socket.create_server(("127.0.0.1", run.port)) as server:
            rank = run.start(1, "--hang-timeout", "0.2", "--token-file", "-", stdin=subprocess.PIPE)
            print("from-stdin\r", file=rank.stdin, flush=True)
            with server.accept()[0] as connection, connection.makefile() as messages:
                assert wait_for("ping", messages)["token"] == "from-stdin"
                connection.sendall(b'{"kind": "ping", "token": "from-stdin"}\n')
                if fate == "hung":
                    messages.read()
        code, output, errors = ended(rank)
    assert (code, output) == (3, "") and words in errors


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["network"], "start it with srun"),
        (["memory", "network"], "must follow `check` directly"),
        (["network", "--level", "long"], "--level"),
        (["network", "--token-file", "/nonexistent"], "/nonexistent"),
    ],
)
def test_bad_usage_is_refused(gpunode, arguments, words):
    assert words in gpunode("check", *arguments, exits=(2,)).stderr
