"""gpunode controller, with the test in the agents' place. tests/unit/controller has the state machine."""

import json
import threading

import pytest
from gpusim.cluster_objects import BOOT, REPORT, STATE, timestamp
from test_controller_support import EVERYTHING, NODE, site  # noqa: F401
from test_kubectl_plugin import FakeCluster

# ruff: noqa: F811
GPU, CAUSE = "0000:21:00.0", "gpu-memory-ecc-fault"
SHORT_LEASE = "--lease-duration=2"


def fail(here, node=NODE, action="reset", pods=None, age=0, boot=BOOT):
    pods = pods or {here.objects.add_pod(node, f"ml/on-{node}"): f"ml/on-{node}"}
    step = {"boot": boot, "incident": "0", "action": action, "gpus": [GPU]}
    here.objects.report(
        node, {"next": step, "status": "planned", "cause": CAUSE, "unfit": [GPU], "pods": pods}, age
    )


def pass_tests(here, node=NODE):
    here.objects.report(node, {"status": "nothing-to-do", "tested": 1})


def settle(here):
    """Returns once the controller has judged all that has happened so far: it reports a later fault."""
    name = f"marker-{len(here.objects.history)}"
    here.objects.report(name, {"status": "needs-person", "cause": name, "unfit": [GPU]})
    here.until_phase("needs-person", name)


def test_by_default_it_reports_once_and_then_writes_nothing(site):
    here = site()
    fail(here)
    controller = here.start()
    here.until_phase("waiting", says="needs a reset, which the controller is not allowed")
    here.until_idle()
    writes = here.api.writes
    for number in range(120):  # more than one page of them
        here.objects.report(f"healthy-{number}")
    for each in (controller, here.start()):
        scrape = each.until(lambda scrape: scrape.value("gpunode_controller_nodes") == 121)
        assert scrape.labels("gpunode_repair_phase_seconds") == {
            "node": NODE,
            "phase": "waiting",
            "cause": CAUSE,
        }
        assert scrape.value("gpunode_controller_budget") == 12
    assert (here.api.writes, here.objects.evicted, here.is_cordoned()) == (writes, [], False)
    assert here.reasons() == ["Waiting"]


def test_only_the_affected_pods_of_that_node_are_evicted(site):
    here = site()
    names = {"hit": NODE, "done": NODE, "elsewhere": "worker-1"}
    pods = {here.objects.add_pod(node, f"ml/{name}"): f"ml/{name}" for name, node in names.items()}
    here.objects.pods["ml/done"]["status"]["phase"] = "Succeeded"
    here.objects.add_pod(NODE, "ml/neighbour")
    fail(here, pods=pods | {"uid-of-an-earlier-pod": "ml/neighbour"})
    here.start(EVERYTHING)
    here.until_phase("resetting")
    assert here.objects.evicted == ["ml/hit"] and here.is_cordoned()
    pass_tests(here)
    here.until(lambda: here.reasons() == ["Draining", "Resetting", "InService"])
    assert here.reasons("hit") == ["Evicted"] and not here.is_cordoned()
    assert here.objects.nodes[NODE]["metadata"]["labels"] == {}


def test_a_reboot_takes_a_full_drain_that_ends(site):
    here = site()
    tolerant = {"spec": {"tolerations": [{"operator": "Exists"}]}}
    for name, more in {
        "web": {},
        "tolerant": tolerant,
        "came-back": tolerant | {"metadata": {"creationTimestamp": timestamp(-600)}},
        "daemon": {"metadata": {"ownerReferences": [{"kind": "DaemonSet"}]}},
        "static": {"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}},
        "unkillable": {"metadata": {"deletionTimestamp": timestamp(600)}},
    }.items():
        here.objects.add_pod(NODE, f"ml/{name}", more)
    fail(here, action="reboot")
    here.start(EVERYTHING)
    here.until_phase("rebooting")
    assert here.objects.evicted == [f"ml/on-{NODE}", "ml/tolerant", "ml/web"]


def test_a_budget_is_named_and_an_uncordon_cancels(site):
    here = site()
    fail(here, action="reboot")
    here.objects.budgets[f"ml/on-{NODE}"] = "training"
    here.start(EVERYTHING, "--drain-timeout=1")
    here.until_phase("draining", says=f"overdue, and is not forced: ml/on-{NODE} must leave")
    assert "The disruption budget training needs 1" in here.state()["reason"]
    here.cordon(False)
    here.until_phase("cancelled")
    here.objects.budgets.clear()
    settle(here)
    assert (here.objects.evicted, here.is_cordoned(), here.state()["phase"]) == ([], False, "cancelled")


def test_a_cordon_that_comes_just_before_ours_is_never_lifted(site):
    here = site()
    fail(here)

    def cordon_first(method, path, body):
        if (method, path) == ("PATCH", f"/api/v1/nodes/{NODE}") and not here.is_cordoned():
            here.cordon(True)

    here.api.intercept = cordon_first
    here.start(EVERYTHING)
    here.until_phase("resetting")
    pass_tests(here)
    here.until_phase("in-service")
    assert here.is_cordoned()


def test_it_stands_back_and_ignores_what_is_stale_or_damaged(site):
    here = site()
    others = {
        "opted-out": {"metadata": {"labels": {"gpunode/no-repair": ""}}},
        "upgrade": {"metadata": {"labels": {"nvidia.com/gpu-driver-upgrade-state": "drain-required"}}},
        "mig": {"metadata": {"labels": {"nvidia.com/mig.config.state": "pending"}}},
        "nvsentinel": {"metadata": {"labels": {"dgxc.nvidia.com/nvsentinel-state": "draining"}}},
        "kured": {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "now"}}},
        "medik8s": {"spec": {"taints": [{"key": "medik8s.io/remediation"}]}},
        "not-ready": {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
        "damaged-report": {"metadata": {"annotations": {REPORT: '{"unfit": ['}}},
        "damaged-state": {"metadata": {"annotations": {STATE: '{"schema": "gpunode.repair-state/2"}'}}},
    }
    for name, patch in others.items():
        fail(here, name)
        here.objects.change_node(name, patch)
    fail(here, "silent", age=2000)
    fail(here, "rebooted", boot="earlier")
    fail(here)
    finished = {
        "nvidia.com/gpu-driver-upgrade-state": "upgrade-done",
        "nvidia.com/mig.config.state": "success",
    }
    here.objects.change_node(NODE, {"metadata": {"labels": finished}})
    for number in range(40):  # so that the breaker stays closed
        here.objects.report(f"healthy-{number}")
    here.start(EVERYTHING, "--budget=100%")
    here.until_phase("resetting")
    assert [name for name in here.objects.nodes if here.is_cordoned(name)] == [NODE]
    assert here.objects.evicted == [f"ml/on-{NODE}"]
    assert "standing back: the GPU Operator is upgrading" in here.state("upgrade")["reason"]


def test_two_controllers_keep_one_budget_and_a_deleted_node_frees_it(site):
    here = site()
    controllers = [here.start(EVERYTHING), here.start(EVERYTHING)]
    for each in controllers:
        each.until(lambda scrape: scrape.value("gpunode_controller_up"))
    fail(here)
    here.until_phase("resetting")
    fail(here, "worker-1")
    here.until_phase("waiting", "worker-1", says="budget")
    here.objects.delete_node(NODE)
    here.until_phase("resetting", "worker-1")
    here.until_idle()
    assert (here.reasons(), here.reasons("worker-1")) == (
        ["Draining", "Resetting"],
        ["Waiting", "Draining", "Resetting"],
    )


def test_it_is_killed_after_each_write_before_it_hears_the_answer(site):
    here = site()
    fail(here)

    def write_and_kill(method, path, body):
        if (method == "PATCH" and "/nodes/" in path) or path.endswith("/eviction"):
            reply = here.objects.answer(method, path, {}, body)
            here.processes[-1].kill()
            return reply
        return None

    here.api.intercept = write_and_kill
    for step in [("draining", 0), ("draining", 1), ("resetting", 1), ("in-service", 1)]:
        if step[0] == "in-service":
            pass_tests(here)
        here.until(here.start(EVERYTHING, SHORT_LEASE).process.poll)
        assert (here.state()["phase"], len(here.objects.evicted)) == step
    assert not here.is_cordoned()


def test_an_api_server_that_hangs_or_goes_away_only_delays_it(site):
    here = site()
    fail(here)
    hung, mended = threading.Event(), threading.Event()

    def hang_once(method, path, body):
        if path == "/api/v1/pods" and not hung.is_set():
            hung.set()
            mended.wait()

    here.api.intercept = hang_once
    controller = here.start(EVERYTHING, SHORT_LEASE)
    try:
        here.until_phase("resetting")
    finally:
        mended.set()
    assert hung.is_set()
    here.api.is_away = True
    here.until(lambda: controller.get("/readyz")[0] == 503)
    pass_tests(here)
    assert controller.get("/healthz")[0] == 200 and here.is_cordoned()
    here.api.is_away = False
    here.until_phase("in-service")


def test_a_watch_that_is_too_old_leads_to_a_new_list(site):
    here = site()
    here.objects.oldest_watchable = here.objects.version + 1
    here.start()
    here.until(lambda: "too old resource version" in here.log())
    fail(here)
    here.until_phase("waiting")


def repairs(here, directory, *flags):
    """Through a stand-in for kubectl, which prints the cells that the real one would."""
    cluster = FakeCluster(directory, here.binary)
    for name, node in here.objects.nodes.items():
        cells = (node["metadata"]["annotations"], here.objects.condition_of(name))
        cluster.append("nodes", name, *(json.dumps(cell) if cell else "" for cell in cells), BOOT)
    lease = here.objects.lease | {"metadata": here.objects.lease["metadata"] | {"namespace": "default"}}
    cluster.append("leases", json.dumps({"items": [lease]}))
    return cluster.run("repairs", *flags, exits=1)


def test_one_cause_on_every_node_opens_the_breaker_until_a_person_closes_it(site, tmp_path):
    here = site()
    nodes = [f"worker-{number}" for number in range(4)]
    for node in nodes:
        fail(here, node)
    controller = here.start(EVERYTHING)
    for node in nodes:
        here.until_phase("waiting", node, says="the breaker is open")
    controller.until(lambda scrape: scrape.value("gpunode_controller_breaker_open"))
    shown = repairs(here, tmp_path / "kubectl")
    assert f"{CAUSE} appeared on 4 of 4 GPU nodes" in shown.stdout
    assert "kubectl -n default annotate lease gpunode gpunode/breaker-\n" in shown.stdout
    assert (
        shown.stdout.splitlines()[-1].split()[:2] == ["worker-3", "waiting"]
        and "ml/on-worker-3" in shown.stdout
    )
    assert here.objects.evicted == []

    here.objects.change_lease({"metadata": {"annotations": {"gpunode/breaker": None}}})
    here.until(lambda: sorted(here.state(node)["phase"] for node in nodes) == ["resetting"] + ["waiting"] * 3)
    assert len(here.objects.evicted) == 1


def test_a_silent_agents_all_clear_becomes_unknown_once(site, tmp_path):
    here = site()
    here.objects.report(NODE, age=3600)
    here.objects.report("alive", age=-3600)
    fail(here, "faulty", age=3600)
    controller = here.start("--agent-timeout=4")
    here.until(lambda: here.api.condition.get("reason") == "AgentSilent")
    here.until_idle()
    statuses = [here.objects.condition_of(name)["status"] for name in (NODE, "alive", "faulty")]
    assert statuses == ["Unknown", "False", "True"]
    assert here.api.calls.count(("PATCH", f"/api/v1/nodes/{NODE}/status")) == 1
    controller.until(
        lambda scrape: set(scrape.each("gpunode_agent_silent_seconds", "node")) == {NODE, "faulty"}
    )
    rows = json.loads(repairs(here, tmp_path / "kubectl", "-o", "json").stdout)["nodes"]
    assert [(row["node"], row["phase"], row["agent_silent"]) for row in rows] == [
        (NODE, "unknown", True),
        ("faulty", "reported", True),
    ]


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--allow=drain"], "'drain' is not evict"),
        (["--budget=0"], "--budget"),
        (["--budget=120%"], "--budget"),
        (["--drain-timeout=30m"], "whole number of seconds"),
        (["--kubeconfig=/missing"], "/missing"),
        ([], "--kubeconfig"),
    ],
)
def test_bad_settings_are_refused(gpunode, flags, says):
    assert says in gpunode("controller", *flags, exits=(2,)).stderr
