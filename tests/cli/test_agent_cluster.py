"""gpunode agent and the API server: labels, the condition, events, and whom it trusts."""

import base64
import ssl

import pytest
from gpusim.api_server import ApiServer, make_certificate
from test_agent_support import STATE, rig  # noqa: F401

# ruff: noqa: F811


def test_labels_have_gpu_feature_discoverys_names(rig):
    here = rig({"model": "B200", "gpus": 8, "driver": {"version": "570.133.20", "flavour": "open"}})
    (here.root / "sys/class/dmi/id").mkdir(parents=True, exist_ok=True)
    (here.root / "sys/class/dmi/id/product_name").write_text("(Example) Server  8000/" + "x" * 70 + "\n")
    here.api.labels = {"nvidia.com/mig-1g.5gb.count": "7", "nvidia.com/mig.config": "all-disabled"}
    here.start().until(lambda: "nvidia.com/gpu.count" in here.api.labels)
    labels = here.labels()
    assert labels.pop("gfd.timestamp").isdigit()
    assert labels == {
        "cuda.driver-version.full": "570.133.20",
        "cuda.driver-version.major": "570",
        "cuda.driver-version.minor": "133",
        "cuda.driver-version.revision": "20",
        "cuda.driver.major": "570",
        "cuda.driver.minor": "133",
        "cuda.driver.rev": "20",
        "cuda.runtime-version.full": "12.8",
        "cuda.runtime-version.major": "12",
        "cuda.runtime-version.minor": "8",
        "cuda.runtime.major": "12",
        "cuda.runtime.minor": "8",
        "gpu.clique": "00000000-0000-0000-0000-000000000001.7",
        "gpu.compute.major": "10",
        "gpu.compute.minor": "0",
        "gpu.count": "8",
        "gpu.family": "blackwell",
        "gpu.machine": "Example-Server-8000" + "x" * 44,
        "gpu.memory": "183359",
        "gpu.mode": "compute",
        "gpu.present": "true",
        "gpu.product": "NVIDIA-B200",
        "gpu.replicas": "1",
        "gpu.sharing-strategy": "none",
        "mig.capable": "true",
        "mig.config": "all-disabled",
        "mps.capable": "false",
        "vgpu.present": "false",
    }


def test_a_restart_on_an_unchanged_node_writes_nothing(rig):
    here = rig().start()
    here.labels()
    here.stop()
    reads, writes = here.api.reads, here.api.writes
    here.start("--findings-interval", "0.1").until(lambda: here.api.reads > reads)
    here.log_xid(0, 92)
    here.until(here.events)
    assert here.api.writes == writes + 1


def test_news_waits_for_an_api_server_that_is_away(rig):
    here = rig()
    here.api.is_away = True
    here.start().until_offered(0, 1)
    here.log_xid(0, 79)
    here.until_offered(1)
    here.until_logged("status 503: the server is starting")
    here.api.is_away = False
    here.until_condition("True", "GpuFellOffBus")
    here.until(lambda: here.events() == [("worker-0", "GpuFellOffBus")])
    assert here.log().count("status 503") == 1


def test_a_kubeconfig_that_comes_later(rig):
    here = rig()
    here.start(kubeconfig=here.directory / "kubeconfig").until_offered(0, 1)
    here.until_logged("kubeconfig: No such file")
    here.api.kubeconfig()
    assert here.labels()["gpu.count"] == "2"


def test_a_pods_own_fault_is_told_to_it_alone(rig):
    here = rig({"containers": [{"name": "new", "injection": "cdi", "cuda": "13.0"}]}).start()
    here.until(lambda: here.events() == [("new", "CudaTooNew")])
    assert here.api.events[0]["involvedObject"]["namespace"] == "ml"
    assert here.api.condition["status"] == "False"
    here.until_offered(0, 1)


def test_a_node_without_a_gpu_stays_quiet_unless_it_had_one(rig):
    description = {"gpus": 0, "driver": {"loaded": False, "libraries": None}}
    never, robbed = rig(description).start(), rig(description)
    robbed.api.labels = {"nvidia.com/gpu.count": "1"}
    robbed.start().until_condition("True", "NoGpu")
    never.until(lambda: never.api.reads and never.http.get("/readyz")[0] == 200)
    scrape = never.http.until(lambda scrape: scrape.select("gpunode_findings_age_seconds"))
    assert scrape.select("gpunode_driver_up") == scrape.select("gpunode_finding") == []
    never.stop()
    assert (never.api.writes, never.kubelet.plugins) == (0, {})
    assert "error" not in never.log() and not (never.root / STATE).exists()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_certificate_given_as_data(rig, version):
    here = rig()
    here.api.tls.minimum_version = here.api.tls.maximum_version = version
    own = make_certificate(here.directory / "client", signer=here.api.authority)
    user = {
        f"client-{key}-data": base64.b64encode(own.with_suffix(suffix).read_bytes()).decode()
        for key, suffix in (("certificate", ".crt"), ("key", ".key"))
    }
    assert here.start(kubeconfig=here.api.kubeconfig(user=user)).labels()["gpu.count"] == "2"


@pytest.mark.parametrize(
    ("names", "authority", "cause"),
    [
        ("IP:127.0.0.1", "stranger", "not correctly signed by the trusted CA"),
        ("IP:127.0.0.2,DNS:localhost", "authority", "does not match"),
    ],
)
def test_a_server_that_is_not_who_it_should_be_is_told_nothing(rig, names, authority, cause):
    here = rig()
    here.api.close()
    here.api = ApiServer(here.directory, "worker-0", names)
    make_certificate(here.directory / "stranger")
    here.start(kubeconfig=here.api.kubeconfig({"certificate-authority": f"{authority}.crt"}))
    here.until_logged("its certificate was refused")
    assert cause in here.log()
    assert here.api.reads == here.api.writes == 0
    here.until_offered(0, 1)
