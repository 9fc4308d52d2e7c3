"""What `gpunode fleet` finds in the networks of many nodes, and what it makes of `check network`."""

import json

import pytest
from test_fleet import as_lines, fleet, report, states  # noqa: F401

# ruff: noqa: F811
RAILS = range(4)
DOWN = {"state": "DOWN", "rate_gbps": None}
UNUSED = DOWN | {"role": "unused", "rail": None}


def address(rail):
    return f"0001:0{rail}:00.0"


def wired(name, *findings, rails=RAILS, every=None, port=None, clique=None, **inventory):
    usual = {"port": 1, "role": "compute", "link_layer": "infiniband", "state": "ACTIVE", "rate_gbps": 400}
    usual |= {"partition_key": "0xffff", "board": "MT_838", "firmware": "28.41"} | (every or {})
    ports = [
        {"pci_address": address(rail), "rail": rail} | usual | (port or {}).get(rail, {}) for rail in rails
    ]
    cliques = dict(enumerate([clique] if isinstance(clique, str) else clique or []))
    return report(name, *findings, **inventory) | {"network": {"ports": ports, "cliques": cliques}}


def about(name, *rails, severity="error"):
    return {"id": name, "severity": severity, "summary": "as seen", "subjects": list(map(address, rails))}


def cluster(size, *odd):
    named = {one["node"] for one in odd}
    return as_lines(*odd, *(wired(f"n{at}") for at in range(size) if f"n{at}" not in named))


def faults(found):
    return [(fault["id"], fault["severity"], fault["hosts"]) for fault in found["faults"]]


def odd(found):
    return [(one["what"], one["value"], one["usual"], one["hosts"]) for one in found["odd"]]


def test_a_rail_that_is_down_is_one_fault(fleet, gpunode):
    text = cluster(
        32,
        *(wired(f"n{at}", about("rdma-port-down", 2), port={2: DOWN}) for at in range(8)),
        wired("n8", about("rdma-port-down", 1, 2), port={1: DOWN, 2: DOWN}),
        wired("n9", port={2: UNUSED}),
        wired("n20", about("rdma-port-down", 0), port={0: DOWN}),
    )
    found = fleet(stdin=text, exits=(1,))
    assert faults(found) == [("rdma-rail-down", "error", "n[0-9]"), ("rdma-port-down", "error", "n[8,20]")]
    assert [fault["explained_by"] for fault in found["nodes"][0]["faults"]] == ["rdma-rail-down", None]
    assert (
        gpunode("fleet", stdin=text, exits=(1,)).stdout.count("rail 2 (0001:02:00.0) is down on 10 of 32")
        == 1
    )


def test_bad_cables_on_every_rail_blame_no_switch(fleet):
    bad = [wired(f"n{at}", about("rdma-port-down", at % 4), port={at % 4: DOWN}) for at in range(40)]
    assert faults(fleet(stdin=cluster(100, *bad))) == [("rdma-port-down", "error", "n[0-39]")]


def test_a_rail_that_is_slow_on_every_node(fleet):
    slow = [wired(f"n{at}", about("rdma-link-slow", 3), port={3: {"rate_gbps": 100}}) for at in range(4)]
    assert faults(fleet(stdin=as_lines(*slow))) == [("rdma-rail-slow", "error", "n[0-3]")]


@pytest.mark.parametrize(
    ("changes", "fault", "words"),
    [
        ({"every": {"rate_gbps": 200}}, "rdma-link-slow", "4 ports at 200 Gb/s, where like nodes have 400"),
        ({"every": UNUSED}, "rdma-port-down", "4 ports not active"),
        ({"rails": []}, "rdma-nic-missing", "0 of the 4"),
        ({"rails": [1, 3]}, "rdma-nic-missing", "2 of the 4"),
        ({"rails": [0, 1, 3]}, "rdma-nic-missing", "lacks rail 2 (0001:02:00.0)"),
    ],
)
def test_a_node_that_looks_healthy_to_itself(fleet, changes, fault, words):
    text = cluster(8, wired("n3", **changes))
    found = fleet(stdin=text, exits=(0,))
    assert faults(found) == [(fault, "warning", "n3")] and not found["odd"]
    assert words in found["faults"][0]["summaries"][0]["summary"]


def test_firmware_and_partition_keys_are_odd(fleet):
    text = cluster(
        8, wired("n1", port={2: {"firmware": "28.39"}}), wired("n2", every={"partition_key": "0x8001"})
    )
    found = fleet(stdin=text, exits=(0,))
    assert not found["faults"]
    assert odd(found) == [
        ("adapter_firmware", "28.39 + 28.41", "28.41", "n1"),
        ("partition_key", "0x8001", "0xffff", "n2"),
    ]


def test_no_subnet_manager_is_one_fault(fleet):
    waiting = about("rdma-no-subnet-manager", *RAILS, severity="warning")
    nodes = [wired(f"n{at}", waiting, every={"state": "INIT"}) for at in range(4)]
    assert faults(fleet(stdin=as_lines(*nodes))) == [("rdma-fabric-unmanaged", "warning", "n[0-3]")]
    assert faults(fleet(stdin=cluster(8, nodes[0]))) == [("rdma-no-subnet-manager", "warning", "n0")]


def test_one_port_that_waits_on_many_nodes_is_one_fault(fleet):
    nodes = [wired(f"n{at}", about("rdma-port-down", 1), port={1: {"state": "INIT"}}) for at in range(4)]
    assert faults(fleet(stdin=as_lines(*nodes), exits=(1,))) == [("rdma-fabric-unmanaged", "error", "n[0-3]")]


def test_a_split_clique(fleet):
    cliques = ["a.1"] * 8 + ["a.2", ["a.1", "a.3"], "a.4", "a.4", "b.1"]
    found = fleet(stdin=as_lines(*(wired(f"n{at}", clique=one) for at, one in enumerate(cliques))))
    assert faults(found) == [("nvlink-clique-split", "warning", "n[8-9]")]
    assert odd(found) == [("nvlink_clique", "a.4", "1", "n[10-11]")]


def test_nodes_of_other_kinds_raise_nothing(fleet):
    training = {"unchecked": [{"area": "network", "reason": "it has just booted"}]}
    others = [
        wired("board", every={"board": "MT_223", "rate_gbps": 200, "firmware": "20.1"}, rails=[0]),
        wired("model", gpu_model="Tesla T4", rails=[]),
        wired("half", gpu_count=4, rails=[0, 1]),
        wired("spare", rails=range(5), port={4: UNUSED}),
        wired("booting", every=UNUSED) | training,
        report("earlier"),
        *(wired(f"inference{at}", rails=[]) for at in range(8)),
        *(wired(f"tenant{at}", every={"partition_key": "0x8002"}) for at in range(8)),
        *(wired(f"rack{at}", clique=f"uuid{at // 9}.{at // 9}") for at in range(19)),
    ]
    found = fleet(stdin=cluster(16) + as_lines(*others), exits=(0,))
    assert not found["faults"] and [what for what, *_ in odd(found)] == ["gpu_count"]


def test_a_pool_at_a_lower_rate_is_only_odd(fleet):
    found = fleet(stdin=cluster(16, *(wired(f"n{at}", every={"rate_gbps": 200}) for at in range(4))))
    assert not found["faults"] and odd(found) == [("port_rate", "200 Gb/s", "400 Gb/s", "n[0-3]")]


def test_simulated_reports_and_snapshots(fleet, gpunode, node):
    def answer(command, name, **adapters):
        root = node({"name": name, "model": "H100", "gpus": 4, "adapters": adapters or None}).root
        flags = ["--output=json"] if command == "doctor" else []
        return json.loads(gpunode(command, "--root", root, *flags, exits=(0, 1)).stdout)

    good, down = answer("doctor", "n", gbps=400), answer("doctor", "n", port={1: {"state": "down"}})
    reports = [(down if at < 3 else good) | {"node": f"n{at}"} for at in range(9)]
    bare = answer("snapshot", "bare")
    earlier = json.loads(json.dumps(bare).replace('"bare"', '"earlier"'))
    del earlier["network"]
    found = fleet(stdin=as_lines(*reports, answer("snapshot", "slow", gbps=200), bare, earlier))
    assert faults(found) == [
        ("rdma-rail-down", "error", "n[0-2]"),
        ("rdma-link-slow", "warning", "slow"),
        ("rdma-nic-missing", "warning", "bare"),
    ]


def test_reports_name_what_is_missing_and_an_earlier_capture_misses_nothing(fleet, gpunode, node, tmp_path):
    def root(**port):
        adapters = {"cards": 6, "port": {4: {"board": "STORE"}, 5: {"board": "STORE"}}}
        adapters["port"] |= dict.fromkeys(range(4 if "state" in port else 1), port)
        return node({"model": "H100", "gpus": 4, "adapters": adapters}).root

    def doctor(name, *source):
        return json.loads(gpunode("doctor", *source, "--output=json", exits=(0, 1)).stdout) | {"node": name}

    bare = node({"model": "H100", "gpus": 4}).root
    earlier = json.loads(gpunode("snapshot", "--root", bare).stdout)
    del earlier["network"], earlier["port_history"]
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    good, dark = doctor("n", "--root", root()), doctor("dark", "--root", root(state="down"))
    assert dark["layers"]["network"] == "unchecked"
    others = [
        dark,
        doctor("gone", "--root", root(on_bus=False)),
        doctor("bare", "--root", bare),
        doctor("earlier", "--from", tmp_path / "earlier.json"),
    ]
    found = fleet(stdin=as_lines(*(good | {"node": f"n{at}"} for at in range(8)), *others), exits=(1,))
    said = {one["hosts"]: one["summary"] for fault in found["faults"] for one in fault["summaries"]}
    assert said.keys() == {"dark", "gone", "bare"}
    assert good["network"]["ports"][0]["nearest_gpu"] in said["gone"]
    assert "4 ports not active" in said["dark"]


def network_result():
    def node(name, *states):
        ends = [{"rail": rail, "state": state, "busbw": 45.5} for rail, state in enumerate(states)]
        worst = next(
            one for one in ("failed", "suspect", "untested", "passed") if one in (states or ["untested"])
        )
        return {"name": name, "state": worst, "endpoints": ends}

    return {
        "schema": "gpunode.check-network/1",
        "status": "failed",
        "reason": "n2 is slow",
        "verdicts": [
            {"kind": "adapter", "blames": True, "nodes": ["n2"], "rails": [1], "summary": "n2 <b> is slow"},
            {"kind": "path", "blames": False, "nodes": ["n3"], "rails": [0], "summary": "a path hangs"},
        ],
        "not_covered": [
            {"nodes": ["n2"], "rails": [0], "reason": "its GPU is busy"},
            {"nodes": ["rank 3"], "rails": [], "reason": "it did not join"},
        ],
        "nodes": [
            node("n1", "passed", "passed"),
            node("n2", "untested", "failed"),
            node("n3", "suspect", "passed"),
            node("rank 3"),
        ],
    }


@pytest.mark.parametrize("label", ["", "0: ", "n1: "])
def test_the_result_of_check_network(fleet, label):
    lines = ["gpunode: joining"] * bool(label) + json.dumps(network_result(), indent=2).splitlines()
    found = fleet(stdin="".join(f"{label}{line}\n" for line in lines), exits=(1,))
    assert states(found) == {"broken": "n2", "unknown": "rank-3", "degraded": "n3", "healthy": "n1"}
    assert faults(found) == [("network-adapter", "error", "n2"), ("network-path", "warning", "n3")]
    nodes = found["network_checks"][0]["nodes"]
    assert [end["reason"] for end in nodes[1]["endpoints"]] == ["its GPU is busy", "n2 <b> is slow"]
    assert nodes[3]["reason"] == "it did not join"


def test_a_bad_path_is_told_once_and_is_no_pass(gpunode):
    result = network_result()
    result["nodes"] = result["nodes"][2:3]
    text = gpunode("fleet", stdin=as_lines(result), exits=(1, 3)).stdout
    assert "network-path" in text and "could not tell" not in text


def test_a_run_that_was_cut_short_is_no_pass(gpunode):
    result = network_result()
    result |= {"status": "unknown", "reason": "it was interrupted", "nodes": result["nodes"][:1]}
    assert "it was interrupted" in gpunode("fleet", stdin=as_lines(result), exits=(3,)).stdout


@pytest.mark.parametrize(
    "change",
    [
        {"status": "fine"},
        {"nodes": []},
        {"nodes": [{"state": "passed"}]},
        {"nodes": [{"name": "n", "endpoints": [{}]}]},
        {"nodes": [{"name": "n", "endpoints": [{"rail": rail} for rail in range(65)]}]},
    ],
)
def test_a_result_that_cannot_be_read_adds_no_node(fleet, change):
    found = fleet(stdin=as_lines(report("gpu1"), network_result() | change), exits=(3,))
    assert len(found["nodes"]) == 1 and f"at /{next(iter(change))}" in found["skipped_input"][0]["reason"]
