"""The Helm chart on a real cluster whose node has only a simulated driver, and containerd with CDI off.

One cluster serves the whole file, and each test leaves it as it found it, but for the last.
"""

import json
import time

import pytest
from harness import image, needs
from harness.cluster import API_ADDRESS, CERTIFICATE, KEY, NODE_NAME, Cluster, build_gpunode_image
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

RESOURCE = "nvidia.com/gpu"
NVML_ERROR_DRIVER_NOT_LOADED = 9
SURVEY_SECONDS = 3
ANSWER_TENANTS = "--set=tenantDiagnosis.enabled=true"
QUIET_SECONDS = 3 * SURVEY_SECONDS


class Site:
    def __init__(self, cluster, gpu):
        self.cluster, self.node, self.gpu = cluster, cluster.node, gpu

    def agent(self, *flags):
        """Its pod, once that is ready and has these flags."""

        def ready():
            for pod in self.cluster.get("namespaces/gpunode/pods").get("items", []):
                statuses = pod["status"].get("containerStatuses", [])
                assert "CrashLoopBackOff" not in str(statuses)
                is_ready = any(status["ready"] for status in statuses)
                if is_ready and set(flags) <= set(pod["spec"]["containers"][0]["args"]):
                    return pod
            return None

        return wait_until(ready, "the agent is ready")

    def agent_pid(self):
        return self.node.attempt("pgrep", "--full", "^/usr/bin/gpunode agent").stdout.strip()

    def in_agent(self, *arguments):
        return self.node.attempt(
            "kubectl", "exec", "-n", "gpunode", "daemonset/gpunode", "--", "gpunode", *arguments
        )

    def plugin(self, *arguments, exits=0):
        done = self.node.attempt("kubectl", "gpunode", *arguments)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    def node_object(self):
        return self.cluster.get(f"nodes/{NODE_NAME}")

    def wait_for_allocatable(self, count):
        def allocatable():
            return self.node_object().get("status", {}).get("allocatable", {}).get(RESOURCE)

        wait_until(lambda: allocatable() == str(count), f"{count} GPUs are allocatable")

    def wait_for_condition(self, status):
        def condition():
            conditions = self.node_object()["status"]["conditions"]
            return next(
                (one for one in conditions if (one["type"], one["status"]) == ("GPUProblem", status)), None
            )

        return wait_until(condition, f"GPUProblem is {status}")

    def run_pod(self, name):
        """Returns the PID of its workload. No command of the image sets the loader up: the hook has to."""
        container = {
            "name": "main",
            "image": image.NAME,
            "command": ["train", "/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia1"],
            "resources": {"limits": {RESOURCE: 1}},
        }
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        wait_until(lambda: self.pod_status(name).get("phase") == "Running", f"{name} runs")
        pid = self.node.run("pgrep", "--newest", "--exact", "train")
        wait_until(lambda: self.libcuda_of(pid), "the workload has looked for libcuda")
        return pid

    def pod_status(self, name):
        return self.cluster.get(f"namespaces/default/pods/{name}").get("status", {})

    def libcuda_of(self, pid):
        return self.node.attempt("cat", f"/proc/{pid}/root/tmp/libcuda").stdout.strip()

    def gpus_of(self, pid):
        names = self.node.run("ls", f"/proc/{pid}/root/dev").split()
        return [int(name[6:]) for name in names if name.startswith("nvidia") and name[6:].isdigit()]

    def writes(self):
        return [
            one for one in self.cluster.requests_of_service_accounts() if one["verb"] not in ("get", "watch")
        ]

    def refusals(self):
        requests = self.cluster.requests_of_service_accounts()
        return [one for one in requests if one["responseStatus"]["code"] == 403]


@pytest.fixture(scope="module")
def real_driver():
    directory = needs.cached(f"nvidia-driver{LIBRARY_DIRECTORY}/nvidia/current")
    return directory, (directory / "libnvidia-ml.so.1").resolve().name.removeprefix("libnvidia-ml.so.")


@pytest.fixture(scope="module")
def site(tmp_path_factory, archive, real_driver):
    state = tmp_path_factory.mktemp("cluster")
    with booted_node(state) as node:
        # With this version, the simulated module also fits NVIDIA's real libraries.
        gpu = SimulatedGpu(node, driver=real_driver[1], count=2)
        gpu.install_driver()
        node.shell('rm /usr/local/bin/gpunode; ln -s "$1" /usr/local/bin/kubectl-gpunode', needs.GPUNODE)
        site = Site(Cluster(node, archive, build_gpunode_image(state)), gpu)
        site.first_containerd = site.cluster.containerd.pid
        site.cluster.helm_install(
            f"--set=prepare.engine=restart,extraArgs={{--findings-interval={SURVEY_SECONDS},--tenant-interval=1}}",
            ANSWER_TENANTS,
        )
        yield site


@pytest.fixture(scope="module")
def workload(site):
    """The PID of a pod that stays throughout, and that NVML lists on its GPU."""
    site.wait_for_allocatable(2)
    pid = site.run_pod("train")
    site.uses = {"processes": [{"pid": int(pid), "uses": [{"gpu": site.gpus_of(pid)[0], "mib": 4096}]}]}
    site.gpu.answer_as(site.uses)
    return pid


@pytest.fixture(scope="module")
def as_tenant(site):
    """The flags of a user with the rules of the built-in role `edit`, in the namespace `default` alone."""
    for role in ("system:aggregate-to-edit", "system:aggregate-to-view"):
        site.cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--user=tenant")
    site.node.run("cp", site.cluster.kubeconfig_as("tenant", {}), "/run/tenant.json")
    return ["--kubeconfig=/run/tenant.json", "--timeout=200"]


def assert_undisturbed(site, workload):
    assert site.node.run("cat", f"/proc/{workload}/comm") == "train"
    status = site.pod_status("train")
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)


def test_the_chart_sets_the_node_up(site):
    agent = site.agent()
    assert "containerd is back" in site.cluster.kubectl(
        "logs", "-n", "gpunode", agent["metadata"]["name"], "prepare"
    )
    assert site.cluster.containerd.pid != site.first_containerd
    site.wait_for_allocatable(2)
    site.wait_for_condition("False")
    wait_until(lambda: site.node_object()["metadata"]["labels"].get("nvidia.com/gpu.count"), "it has labels")
    labels = site.node_object()["metadata"]["labels"]
    assert (labels["nvidia.com/gpu.count"], labels["nvidia.com/gpu.product"]) == ("2", "NVIDIA-A10G")
    assert labels["nvidia.com/cuda.driver-version.full"] == site.gpu.driver


def test_an_agent_may_label_only_its_own_node(site):
    def attempt(own_node, *command):
        claims = {"authentication.kubernetes.io/node-name": [own_node]}
        as_agent = site.cluster.kubeconfig_as("system:serviceaccount:gpunode:gpunode", claims)
        return site.node.attempt("kubectl", f"--kubeconfig={as_agent}", *command, "--dry-run=server")

    label = ("label", "node", NODE_NAME, "nvidia.com/gpu.count=9", "--overwrite")
    assert attempt(NODE_NAME, *label).returncode == 0
    assert "only its own node" in attempt("another", *label).stderr
    for key in ("node-restriction.kubernetes.io/pool", "nvidia.com/mig.config", "gpunode/mode"):
        assert "that are its own" in attempt(NODE_NAME, "label", "node", NODE_NAME, f"{key}=x").stderr
    ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    # kubectl would first read the status, which an agent may not.
    status = site.node.run(
        *(
            "curl",
            "--silent",
            "--cacert",
            CERTIFICATE,
            "--cert",
            CERTIFICATE,
            "--key",
            KEY,
            "--request",
            "PATCH",
        ),
        *("--header", "Impersonate-User: system:serviceaccount:gpunode:gpunode"),
        *("--header", f"Impersonate-Extra-authentication.kubernetes.io%2Fnode-name: {NODE_NAME}"),
        *("--header", "Content-Type: application/strategic-merge-patch+json", "--data", ready),
        f"https://{API_ADDRESS}/api/v1/nodes/{NODE_NAME}/status?dryRun=All",
    )
    assert "only the condition GPUProblem" in status
    assert (
        "spec"
        in attempt(NODE_NAME, "patch", "node", NODE_NAME, '-p={"spec": {"unschedulable": true}}').stderr
    )


def test_a_pod_gets_one_gpu_and_the_driver(site, workload):
    assert site.libcuda_of(workload) == site.gpu.library("libcuda")
    assert len(site.gpus_of(workload)) == 1


def test_the_pod_is_in_the_metrics(site, workload):
    url = f"http://{site.agent()['status']['podIP']}:9400/metrics"

    def lines_of_pod():
        lines = site.cluster.fetch(url).splitlines()
        return [line for line in lines if line.startswith("DCGM_FI_DEV_FB_USED") and 'pod="train"' in line]

    (line,) = wait_until(lines_of_pod, "the metrics name the pod")
    assert site.gpu.uuids[site.gpus_of(workload)[0]] in line


def test_looking_at_the_node_writes_nothing_to_the_api(site, workload):
    writes, quiet_until = site.writes(), time.monotonic() + QUIET_SECONDS
    assert writes, "the audit log shows the agent's first writes"

    def plugin(*arguments):
        text = site.cluster.kubectl("gpunode", *arguments, "-o", "json", "--timeout=200")
        print(text)  # shown if the test fails
        return json.loads(text)

    (process,) = plugin("ps")["nodes"][0]["ps"]["processes"]
    assert (process["pid"], process["pod"]["name"], process["container"]["name"]) == (
        int(workload),
        "train",
        "main",
    )
    assert plugin("doctor", "train")["verdict"] == "healthy"
    assert plugin("doctor", NODE_NAME)["verdict"] == "healthy"
    assert plugin("fleet")["verdict"] == "healthy"
    for part, says in {"runtime": "through CDI", "cuda": "CUDA starts", "plugin": f"2 × {RESOURCE}"}.items():
        assert (
            says in site.in_agent("validate", part, "--root=/host", "--no-ready-file", "--timeout=120").stdout
        )
    time.sleep(max(0, quiet_until - time.monotonic()))
    assert site.writes() == writes


def test_files_and_tests_through_kubectl(site, workload):
    site.plugin("snapshot", "--pod=train", "/run/train.json", "--timeout=200")
    assert json.loads(site.node.run("cat", "/run/train.json"))["target"]["pod"] == "default/train"
    idle = str(1 - site.gpus_of(workload)[0])
    site.plugin("check", NODE_NAME, "cuda", "--gpus", idle, "--report=/run/page.html", "--timeout=200")
    assert "</html>" in site.node.run("cat", "/run/page.html")


def test_a_printed_fix_works_as_pasted(site, workload):
    """The agent's pod cannot write to /etc, and the node has no gpunode on its PATH."""
    spec = "/etc/cdi/nvidia.yaml"

    def make_stale():
        site.node.run("sed", "-i", f"s/{site.gpu.driver}/470.1.1/g", spec)

    site.plugin("exec", NODE_NAME, "--", "gpunode", "cdi", "generate", f"--output={spec}")
    make_stale()
    report = site.plugin("doctor", NODE_NAME, "--timeout=200", exits=1)
    assert "error[cdi-spec-stale]" in report and "sudo" not in report
    (fix,) = (line.strip() for line in report.splitlines() if "cdi generate" in line)
    wait_until(
        lambda: fix in str(site.node_object()["status"]["conditions"]), "the condition has the same fix"
    )
    site.node.shell(fix)
    assert site.gpu.driver in site.node.run("cat", spec)
    make_stale()
    site.plugin("doctor", NODE_NAME, "--fix", "--yes", "--timeout=200")
    script = f"[ -e {spec} ] && rm {spec} && hostname && [ -e {spec} ]"
    assert site.plugin("exec", NODE_NAME, "--", "sh", "-c", script, exits=1) == f"{NODE_NAME}\n"
    site.wait_for_condition("False")
    site.wait_for_allocatable(2)


def test_a_tenant_gets_its_own_pods_diagnosis_without_exec(site, workload, as_tenant):
    assert "Forbidden" in site.node.attempt("kubectl", "gpunode", "ps", *as_tenant).stderr
    answer = json.loads(site.plugin("doctor", "--pod=train", "-o", "json", *as_tenant))
    assert (answer["schema"], answer["verdict"]) == ("gpunode.pod-diagnosis/1", "healthy")
    assert answer["gpus"] == [{"address": site.gpu.addresses[site.gpus_of(workload)[0]], "state": "fit"}]
    assert "labels" not in site.cluster.get("namespaces/default/pods/train")["metadata"]


def test_a_faulty_gpu_is_withdrawn_with_its_reason_and_returned(site, workload, as_tenant):
    (index,) = site.gpus_of(workload)
    site.gpu.log(
        f"NVRM: Xid (PCI:{site.gpu.addresses[index][:-2]}): 79, name=rival, GPU has fallen off the bus."
    )
    site.wait_for_allocatable(1)
    assert site.wait_for_condition("True")["reason"] == "GpuFellOffBus"
    for target in (f"node/{NODE_NAME}", "pod/train"):
        wait_until(
            lambda target=target: (
                "GpuFellOffBus" in site.cluster.kubectl("describe", target).partition("Events:")[2]
            ),
            f"{target} has the Event",
        )
    done = site.node.attempt("kubectl", "gpunode", "doctor", "train", "--timeout=200")
    assert done.returncode == 1 and "error[gpu-fell-off-bus]" in done.stdout and "rival" in done.stdout
    answer = site.plugin("doctor", "train", *as_tenant, exits=1)
    assert "error[gpu-fell-off-bus]" in answer and "rival" not in answer
    assert "rival" not in site.cluster.kubectl("describe", "pod/train")

    site.gpu.log(f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {site.gpu.driver}")
    site.wait_for_allocatable(2)
    site.wait_for_condition("False")
    assert not site.refusals()
    assert_undisturbed(site, workload)


def test_restarts_disturb_no_pod(site, workload):
    cluster, agent = site.cluster, site.agent_pid()

    def wait_for_plugin():
        site.node.run(
            "/opt/gpunode/bin/gpunode", "validate", "plugin", "--wait", "--interval=0.2", "--timeout=200"
        )

    cluster.kill("kubelet")
    cluster.start("kubelet")
    wait_for_plugin()
    cluster.containerd.restart()

    # What happens while the API server is away is told to it afterwards.
    cluster.kill("kube-apiserver")
    (busy,) = site.gpus_of(workload)
    site.gpu.answer_as(site.uses | {"gpu": {busy: {"ecc_uncorrected": 1}}})
    cluster.start("kube-apiserver")
    cluster.wait_for_api()
    assert site.wait_for_condition("True")["reason"] == "GpuMemoryEccFault"
    assert site.agent_pid() == agent

    site.node.stop(agent, "KILL")
    wait_until(site.agent_pid, "the agent is back")
    wait_for_plugin()
    site.wait_for_allocatable(1)
    site.gpu.answer_as(site.uses)
    site.gpu.log(f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {site.gpu.driver}")
    site.wait_for_allocatable(2)
    assert site.gpus_of(site.run_pod("second")) == [1 - busy]
    assert_undisturbed(site, workload)


def test_the_image_loads_nvidias_own_libraries_from_the_node(site, real_driver):
    """They come in a mount that is younger than the pod, as a driver container's do."""
    root = "/run/late-driver"
    script = 'mkdir "$1"; mount -t tmpfs tmpfs "$1"; mkdir -p "$1$2"; cp -a "$3"/lib*.so.* "$1$2"'
    site.node.shell(script, root, LIBRARY_DIRECTORY, real_driver[0])
    done = site.in_agent("snapshot", "--root=/host", f"--driver-root={root}", "--timeout=120")
    fault = json.loads(done.stdout)["driver"]["fault"]
    assert (fault["kind"], fault["call"], fault["code"]) == (
        "error",
        "nvmlInit_v2",
        NVML_ERROR_DRIVER_NOT_LOADED,
    )


def test_watching_offers_nothing_and_still_reports(site, workload):
    refusals = site.refusals()  # an API server that starts refuses all for a moment
    site.cluster.helm_install("--set=watchOnly=true", ANSWER_TENANTS)
    site.agent("--watch-only")
    assert site.node.succeeds("kubectl", "get", "networkpolicy/gpunode", "-n", "gpunode"), "it stays safe"
    site.wait_for_allocatable(0)
    site.gpu.log(f"NVRM: Xid (PCI:{site.gpu.addresses[0][:-2]}): 79, GPU has fallen off the bus.")
    assert site.wait_for_condition("True")["reason"] == "GpuFellOffBus"
    assert "no device plugin" in site.in_agent("validate", "plugin", "--root=/host", "--no-ready-file").stdout
    assert site.refusals() == refusals
    assert_undisturbed(site, workload)
