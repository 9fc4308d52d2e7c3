"""How long allocated GPUs have been idle, in `ps` and in the metrics."""

import json
import re

import pytest
from gpusim import change_node
from test_claims import dra_node
from test_metrics_served import serve  # noqa: F401
from test_metrics_support import PATIENCE_SECONDS, Scrape, wait_for

# ruff: noqa: F811
RECORD = "run/gpunode/idle.json"
SECONDS, GPUS, TOTAL = "gpunode_gpu_idle_seconds", "gpunode_idle_gpus", "gpunode_idle_gpu_seconds_total"
NOTEBOOK = {"name": "notebook", "namespace": "research", "gpus": [1]}


@pytest.fixture
def ps(gpunode):
    return lambda built: json.loads(gpunode("ps", "--root", built.root, "--output", "json").stdout)


def allottees(result):
    return [
        (device["gpu"], device["gpu_instance"], one["pod"] or one["job"])
        for device in result["idle"]
        for one in device["allocated_to"]
    ]


def let_time_pass(built, seconds):
    uptime = float((built.root / "proc/uptime").read_text().split()[0])
    (built.root / "uptime").write_text(f"{uptime + seconds:.2f} 0.00\n")
    (built.root / "uptime").replace(built.root / "proc/uptime")


def until_idle_for(server, seconds):
    return server.until(lambda scrape: scrape.each(SECONDS, "pod") == {"notebook": seconds})


def watch_for(built, serve, seconds):
    """Runs a daemon until it has seen the notebook idle for so long."""
    server = serve(built)
    until_idle_for(server, 0)
    let_time_pass(built, seconds)
    until_idle_for(server, seconds)
    server.process.terminate()
    server.process.wait(PATIENCE_SECONDS)


def test_without_a_daemon_the_time_is_unknown(node, ps, gpunode):
    built = node({"gpus": 4, "containers": [{"gpus": [0, 2, 3], "uses": [{"gpu": 0}]}, NOTEBOOK]})
    result = ps(built)
    assert allottees(result) == [(1, None, "notebook"), (2, None, "train-0"), (3, None, "train-0")]
    assert {device["idle_seconds"] for device in result["idle"]} == {None}
    assert result["idle_totals"] == [
        {"namespace": name, "account": None, "gpus": count, "unwatched_gpus": count, "idle_seconds": None}
        for name, count in (("ml", 2), ("research", 1))
    ]
    text = gpunode("ps", "--root", built.root).stdout
    assert re.search(r"\n1 +unknown +pod research/notebook\n", text)
    assert re.search(r"\nnamespace ml +2 +unknown\n", text)
    scrape = Scrape(gpunode("metrics", "--root", built.root).stdout)
    assert (scrape.each(GPUS, "namespace"), scrape.select(SECONDS)) == ({"ml": 2, "research": 1}, [])
    assert not (built.root / RECORD).exists()


def test_memory_of_no_listed_process_is_use(node, ps):
    assert ps(node({"gpu": {1: {"unlisted_mib": 5000}}, "containers": [NOTEBOOK]}))["idle"] == []


def test_jobs_are_totalled_by_account(node, ps, gpunode):
    physics = {"SLURM_JOB_ACCOUNT": "physics"}
    jobs = [
        {"id": 1, "gpus": [0, 1], "uses": [{"gpu": 0}], "env": physics},
        {"id": 2, "gpus": [2], "env": physics, "sluid": "s5K1KKYAYG5D00"},
        {"id": 3, "gpus": [3]},
        {"id": 4, "gpus": [4], "env": {"SLURM_JOB_ACCOUNT": "\x1b[2J"}},
        {"id": 5, "gpus": [], "env": physics},
    ]
    built = node({"gpus": 6, "slurm": {"jobs": jobs}})
    result = ps(built)
    assert allottees(result) == [(1, None, "1"), (2, None, "2"), (3, None, "3"), (4, None, "4")]
    assert {one["account"]: one["gpus"] for one in result["idle_totals"]} == {
        None: 1,
        "physics": 2,
        "\x1b[2J": 1,
    }
    text = gpunode("ps", "--root", built.root).stdout
    assert re.search(r"\naccount physics +2 +unknown\n", text)
    assert "\x1b" not in text
    assert Scrape(gpunode("metrics", "--root", built.root).stdout).value(GPUS, account="physics") == 2


def test_each_mig_instance_is_idle_by_itself(node, ps, gpunode, serve):
    description = {"model": "H100", "gpu": {0: {"mig": ["3g.40gb", "2g.20gb", "1g.10gb"]}}}
    listed = json.loads(gpunode("snapshot", "--root", node(description).root).stdout)
    busy, of_pod, of_job = listed["driver"]["gpus"][0]["mig_instances"]
    pods = [
        {"device_ids": [busy["uuid"]], "uses": [{"mig": 0}]},
        {"name": "notebook", "device_ids": [of_pod["uuid"]]},
    ]
    # Slurm's index 1 is an instance here, and not the second GPU.
    job = {"gpus": [], "env": {"SLURM_JOB_GPUS": "1", "CUDA_VISIBLE_DEVICES": of_job["uuid"]}}
    built = node(description | {"containers": pods, "slurm": {"jobs": [job]}})
    assert allottees(ps(built)) == [
        (0, of_pod["gpu_instance"], "notebook"),
        (0, of_job["gpu_instance"], "812"),
    ]
    scrape = serve(built).until(lambda scrape: len(scrape.select(SECONDS)) == 2)
    assert scrape.labels(SECONDS, hpc_job="812")["GPU_I_PROFILE"] == "1g.10gb"


def test_the_time_survives_a_restart_and_ends_with_use(node, ps, gpunode, serve):
    built = node({"containers": [NOTEBOOK]})
    watch_for(built, serve, 180)
    let_time_pass(built, 60)
    assert ps(built)["idle_totals"][0]["idle_seconds"] == 180
    assert re.search(r"\n1 +3 min +pod research/notebook\n", gpunode("ps", "--root", built.root).stdout)

    server = serve(built)
    assert until_idle_for(server, 240).labels(SECONDS, gpu="1")["namespace"] == "research"
    server.until(lambda scrape: scrape.value(TOTAL, namespace="research") > 0)

    change_node(built.host, {"gpu": {1: {"unlisted_mib": 5000}}})
    server.until(lambda scrape: scrape.value(GPUS, namespace="research") == 0 and not scrape.select(SECONDS))
    wait_for(lambda: not json.loads((built.root / RECORD).read_text())["spells"])
    change_node(built.host, {"gpu": {1: {"unlisted_mib": 0}}})
    until_idle_for(server, 0)


def test_a_record_that_proves_nothing_is_not_believed(node, ps, serve):
    built = node({"containers": [NOTEBOOK]})
    watch_for(built, serve, 180)
    record = (built.root / RECORD).read_text()
    of_another_boot = json.dumps(json.loads(record) | {"boot": "an earlier one"})
    for text in (of_another_boot, record.replace("notebook", "another"), record[:-9]):
        (built.root / RECORD).write_text(text)
        assert ps(built)["idle"][0]["idle_seconds"] is None, text

    (built.root / RECORD).write_text(record)
    let_time_pass(built, 301)
    assert ps(built)["idle"][0]["idle_seconds"] is None
    until_idle_for(serve(built), 0)


def test_a_daemon_that_cannot_write_still_counts(node, ps, serve):
    built = node({"containers": [NOTEBOOK]})
    (built.root / RECORD).mkdir(parents=True)
    watch_for(built, serve, 180)
    assert ps(built)["idle"][0]["idle_seconds"] is None


def test_a_claim_is_an_allocation(node, ps, serve):
    halves = {"model": "H100", "gpu": {0: {"mig": ["3g.40gb", "3g.40gb"]}}}
    built = node(dra_node("nvidia", NOTEBOOK, {"name": "half", "claim": {"mig": 1}}) | halves)
    assert allottees(ps(built)) == [(0, 2, "half"), (1, None, "notebook")]
    serve(built).until(lambda scrape: scrape.each(SECONDS, "pod") == {"half": 0, "notebook": 0})
