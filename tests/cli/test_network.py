"""The network over time and for each consumer. tests/scenarios/network.yaml has the single faults."""

import json

import pytest
from gpusim import change_node
from test_slurm import Slurm

FOUR = {"gpus": 4, "adapters": "infiniband"}
ONE_DOWN = {"gpus": 4, "adapters": {"port": {3: {"state": "down"}}}}
HISTORY = "run/gpunode/ports.json"


@pytest.fixture
def doctor(gpunode):
    def run(built, *arguments):
        done = gpunode("doctor", "--root", built.root, *arguments, "-o", "json", exits=(0, 1, 3))
        return json.loads(done.stdout)

    return run


@pytest.fixture
def nics(gpunode):
    return lambda built: json.loads(gpunode("nics", "--root", built.root, "-o", "json").stdout)["ports"]


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def set_port(built, number, **state):
    change_node(built.host, {"adapters": {"port": {number: state}}})


def test_nics_gives_each_port_its_role_rail_and_gpu(node, nics, gpunode):
    ports = {
        1: {"state": "down"},
        3: {"state": "down"},
        4: {"kind": "roce", "default_route": True},
        5: {"kind": "roce"},
    }
    built = node({"adapters": {"cards": 3, "functions": 2, "port": ports}})
    listed = nics(built)
    assert [port["role"] for port in listed] == ["compute", "unused"] * 2 + ["management"] * 2
    assert [port["rail"] for port in listed] == [0, None, 1, None, None, None]
    wanted = {
        "adapter": "mlx5_2",
        "pci_address": "0001:02:00.0",
        "nearest_gpu": built.addresses[1],
        "distance": "PIX",
        "rate_gbps": 400,
        "guid": "0xa088c20300ad0002",
        "firmware": "28.41.1000",
        "partition_key": "0xffff",
    }
    assert wanted.items() <= listed[2].items()
    assert "management (has the default route)" in gpunode("nics", "--root", built.root).stdout


@pytest.mark.parametrize("kind", ["infiniband", "roce", "efa"])
def test_a_guests_adapters_are_dealt_out_among_its_gpus(kind, node, nics):
    built = node({"gpus": 4, "virtual_machine": True, "adapters": kind})
    assert [(port["role"], port["link_layer"], port["nearest_gpu"]) for port in nics(built)] == [
        ("compute", kind, address) for address in built.addresses
    ]


def test_a_node_without_adapters_shows_no_network_and_starts_no_worker(node, nics, gpunode, doctor):
    built = node({})
    done = gpunode("doctor", "--root", built.root, "--debug")
    assert "network" not in done.stdout + done.stderr.replace(str(built.root), "")
    assert (nics(built), doctor(built)["layers"]["network"]) == ([], "not-examined")
    assert "✓ network" in gpunode("doctor", "--root", node(FOUR).root).stdout


def test_damaged_files_are_listed_as_not_checked(node, doctor):
    built = node({**FOUR, "files": {f"/{HISTORY}": '{"ports": [{"readings": 3'}})
    port = built.root / "sys/class/infiniband/mlx5_1/ports/1"
    (port / "state").unlink()
    (port / "rate").write_text("9" * 5000)
    (port / "counters/symbol_error").write_text("N/A (no PMA)\n")
    report = doctor(built)
    assert (ids(report), report["layers"]["network"]) == ([], "unchecked")


def test_adapters_that_cannot_be_read_leave_the_gpus_fit_and_the_node_unknown(node, doctor):
    report = doctor(node({**FOUR, "files": {"/sys/class/infiniband": {"link": "infiniband"}}}))
    assert (report["verdict"], report["health"]["node"]) == ("unknown", "unknown")
    assert {gpu["state"] for gpu in report["health"]["gpus"]} == {"fit"}


def test_a_node_is_not_fit_before_its_links_have_trained(node, doctor):
    report = doctor(node({**ONE_DOWN, "files": {"/proc/uptime": "60.00 0\n"}}))
    assert (ids(report), report["health"]["node"]) == ([], "unknown")


def test_ports_are_judged_without_their_pci_devices(node, doctor):
    files = {}
    for number, (state, rate) in enumerate([("4: ACTIVE", 400)] * 3 + [("4: ACTIVE", 100), ("1: DOWN", 10)]):
        values = {"state": state, "rate": f"{rate} Gb/sec", "link_layer": "InfiniBand"}
        files |= {
            f"/sys/class/infiniband/mlx5_{number}/ports/1/{name}": text for name, text in values.items()
        }
    report = doctor(node({"gpus": 5, "files": files}))
    found = {each["id"]: each["subjects"] for each in report["findings"] if each["severity"] == "error"}
    assert found == {"rdma-port-down": ["mlx5_4"], "rdma-link-slow": ["mlx5_3"]}


def test_a_hook_drains_for_a_flap_and_resumes_once_it_has_settled(node, binary, doctor, tmp_path):
    built = node({**FOUR, "engine": None, "toolkit": None, "device_plugin": None, "slurm": {}})
    slurm = Slurm(binary, lambda _: built.root, tmp_path)
    slurm.gres = "gpu:4"
    assert ids(doctor(built)) == [] and not (built.root / HISTORY).exists()
    slurm.run("health")
    set_port(built, 2, counters={"link_downed": 3})
    slurm.run("health", exits=1)
    assert "rdma-link-flapping" in slurm.reason
    (built.root / "proc/uptime").write_text("203700.00 0\n")
    slurm.run("health")
    assert slurm.state == "IDLE"


def test_ports_that_all_go_down_or_slow_while_watched_are_faults(node, gpunode, doctor):
    built = node(FOUR)
    gpunode("validate", "driver", "--root", built.root)
    set_port(built, "all", gbps=200)
    assert ids(doctor(built)) == ["rdma-link-slow"]
    set_port(built, "all", state="down")
    assert [(each["id"], len(each["subjects"])) for each in doctor(built)["findings"]] == [
        ("rdma-port-down", 4)
    ]


def test_a_counter_that_was_reset_starts_anew(node, gpunode, doctor):
    built = node({"adapters": {"port": {0: {"counters": {"symbol_error": 5000}}}}})
    for value, found in [(10, []), (50, []), (400, ["rdma-link-errors"])]:
        gpunode("validate", "driver", "--root", built.root)
        set_port(built, 0, counters={"symbol_error": value})
        assert ids(doctor(built)) == found


def test_a_network_fault_holds_back_no_pod(node, gpunode, doctor):
    built = node(ONE_DOWN)
    assert doctor(built)["health"]["node"] == "unfit"
    gpunode("validate", "runtime", "--root", built.root)


@pytest.mark.parametrize(
    ("env", "transport", "ports"),
    [
        ({}, "rdma", ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1"]),
        ({"NCCL_IB_HCA": "^mlx5_1"}, "rdma", ["mlx5_0:1", "mlx5_2:1"]),
        ({"NCCL_IB_HCA": "mlx5_0:2,mlx5_2:1:0,mlx5_3"}, "rdma", ["mlx5_2:1"]),
        ({"NCCL_IB_HCA": "=mlx5"}, "tcp", []),
        ({"NCCL_IB_DISABLE": "1", "NCCL_NET": "IB"}, "none", []),
        ({"NCCL_NET": "FasTrak"}, "plugin", []),
    ],
)
def test_the_ports_that_nccl_takes(env, transport, ports, node, doctor):
    built = node({**ONE_DOWN, "containers": [{"rdma": True, "env": env}]})
    [job] = doctor(built, "--pod", "train-0")["network"]["jobs"]
    assert (job["subject"], job["transport"], job["ports"]) == ("ml/train-0", transport, ports)


def test_the_text_says_when_a_pod_falls_back_to_tcp(node, gpunode):
    built = node({**FOUR, "containers": [{}]})
    assert "NCCL falls back to TCP" in gpunode("doctor", "--root", built.root, "--pod", "train-0").stdout


def test_ports_are_metrics(node, gpunode):
    ports = {1: {"counters": {"symbol_error": 7}}, 3: {"state": "down"}}
    page = gpunode(
        "metrics", "--root", node({"gpus": 4, "adapters": {"port": ports}}).root, exits=(0, 1)
    ).stdout

    def values(metric, *labels):
        lines = [line for line in page.splitlines() if line.startswith(metric + "{")]
        return [int(line.split()[-1]) for line in lines if all(label in line for label in labels)]

    assert values("gpunode_rdma_port_active", 'role="compute"') == [1, 1, 1, 0]
    assert values("gpunode_rdma_port_rate_bytes_per_second") == [50_000_000_000] * 3
    assert values("gpunode_rdma_port_errors_total", 'counter="symbol_error"') == [0, 7, 0]
    assert values("gpunode_rdma_port_info", 'state="DOWN"', 'rail="3"') == [1]
    assert values("gpunode_gpu_healthy") == [1] * 4
