"""A real Prometheus scrapes gpunode, and judges the shipped alerts and the dashboard's queries."""

import json
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from harness import needs
from harness.waiting import wait_until

ALERTS = needs.PROJECT / "deploy/prometheus/gpunode-alerts.yaml"
DASHBOARD = needs.PROJECT / "deploy/grafana/gpunode.json"
STYLE_OF_DCGMS_NAMES = re.compile(r"DCGM_\w+ .*(snake_case|_total|abbreviated|should not include type)")


@pytest.fixture
def programs():
    return needs.cached("prometheus") / "usr/bin"


def build(root, description):
    root.with_suffix(".yaml").write_text(description)
    builder = [sys.executable, needs.PROJECT / "sim/build-node", "--libraries", needs.SIMULATOR]
    subprocess.run([*builder, root.with_suffix(".yaml"), root], check=True)
    return root


def fetch(node, url):
    return node.attempt(needs.program("busybox"), "wget", "-qO-", url).stdout


def query(node, expression):
    reply = json.loads(fetch(node, f"http://127.0.0.1:9090/api/v1/query?query={quote(expression)}"))
    return [series["metric"] for series in reply["data"]["result"]]


def empty_panels(node):
    """A query that Prometheus refuses fails the test."""
    return {
        panel["title"]
        for panel in json.loads(DASHBOARD.read_text())["panels"]
        for target in panel["targets"]
        if not query(node, re.sub(r"\$\w+", ".*", target["expr"]))
    }


def test_the_alerts_pass_their_own_tests(programs):
    test = [programs / "promtool", "test", "rules", ALERTS.with_suffix(".test.yaml")]
    done = subprocess.run(test, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_hung_gpu_fires_the_shipped_alert(node, programs, tmp_path):
    healthy = build(
        tmp_path / "healthy",
        "{model: H100, adapters: roce, gpu: {0: {xid_events: [13]}}, processes: [{uses: [{gpu: 0}]}],"
        " containers: [{gpus: [1]}]}",
    )
    hanging = build(tmp_path / "hanging", "{model: H100, gpu: {1: {fault: {kind: hang}}}}")
    exporter = ["metrics", "--listen", "127.0.0.1", "--collect-interval", "500", "--timeout", "3"]
    node.start(
        "gpunode",
        *exporter,
        "--root",
        str(healthy),
        ready=lambda: fetch(node, "http://127.0.0.1:9400/readyz"),
    )

    page = fetch(node, "http://127.0.0.1:9400/metrics")
    lint = node.attempt(programs / "promtool", "check", "metrics", stdin=page)
    assert "DCGM_FI_DEV_GPU_TEMP" in page
    assert [
        line
        for line in lint.stderr.splitlines()
        if "camelCase" not in line and not STYLE_OF_DCGMS_NAMES.match(line)
    ] == []

    target = {"job_name": "gpunode", "static_configs": [{"targets": ["127.0.0.1:9400"]}]}
    periods = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    node.write(
        "/run/prometheus.yml",
        json.dumps({"global": periods, "rule_files": [str(ALERTS)], "scrape_configs": [target]}),
    )
    node.install(programs / "prometheus")
    flags = [
        "--config.file=/run/prometheus.yml",
        "--storage.tsdb.path=/run/tsdb",
        "--web.listen-address=127.0.0.1:9090",
    ]
    node.start("prometheus", *flags, ready=lambda: fetch(node, "http://127.0.0.1:9090/-/ready"))
    wait_until(lambda: len(query(node, "DCGM_FI_DEV_GPU_TEMP")) == 2, "both GPUs are scraped")

    of_faults = {"Findings", "Unhealthy GPUs, and why"}
    wait_until(lambda: empty_panels(node) <= of_faults, "the dashboard shows the healthy node")

    for library in hanging.glob("usr/lib/*/libnvidia-ml.so.*.*"):
        node.run("mv", library, healthy / library.relative_to(hanging))
    firing = 'ALERTS{alertname="GpuNotAnswering", alertstate="firing"}'
    alerts = wait_until(lambda: query(node, firing), "the alert fires")
    assert [(alert["gpu"], alert["reason"]) for alert in alerts] == [("1", "hung")]
    assert [series["gpu"] for series in query(node, "DCGM_FI_DEV_GPU_TEMP")] == ["0"]
    wait_until(lambda: not empty_panels(node) & of_faults, "the dashboard shows the fault")
