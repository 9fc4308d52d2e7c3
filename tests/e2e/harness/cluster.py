"""A cluster: etcd, the control plane, a kubelet and containerd. Its network ends at its nodes."""

import copy
import json
import subprocess
import sys

from . import kubelet, needs
from .containerd import SupervisedContainerd
from .node import ENVIRONMENT
from .waiting import wait_until

NODE_NAME = "e2e-node"
# The address of the `kubernetes` Service. The node has it, so pods reach it without kube-proxy.
API_ADDRESS = "10.96.0.1"
KEY, CERTIFICATE = "/etc/kubernetes/cluster.key", "/etc/kubernetes/cluster.crt"
KUBECONFIG = "/run/.kube/config"
AUDIT_LOG = "/var/log/audit.jsonl"
PROGRAMS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "helm"]

FILES = {
    KUBECONFIG: {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "e2e",
        "clusters": [
            {
                "name": "e2e",
                "cluster": {"server": f"https://{API_ADDRESS}", "certificate-authority": CERTIFICATE},
            }
        ],
        "users": [{"name": "e2e", "user": {"client-certificate": CERTIFICATE, "client-key": KEY}}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
    },
    "/etc/kubernetes/audit.json": {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    },
}


def kubelet_files(address, pod_subnet):
    addresses = {"type": "host-local", "subnet": pod_subnet, "routes": [{"dst": "10.96.0.0/24"}]}
    return {
        "/etc/cni/net.d/10-e2e.conflist": {
            "cniVersion": "0.4.0",
            "name": "e2e",
            "plugins": [{"type": "ptp", "ipam": addresses}],
        },
        "/var/lib/kubelet/config.yaml": kubelet.CONFIGURATION
        | {
            "staticPodPath": "",
            "enableServer": True,
            "address": address,
            "tlsCertFile": CERTIFICATE,
            "tlsPrivateKeyFile": KEY,
            "authentication": {"x509": {"clientCAFile": CERTIFICATE}},
            "nodeStatusUpdateFrequency": "1s",
            "nodeStatusReportFrequency": "5m",
        },
    }


def install_kubernetes(node, name, address, pod_subnet):
    packages = needs.cached("cluster/usr", "kubernetes")
    node.install(
        packages / "bin/etcd", *(needs.cached(f"kubelet/bin/{each}", "kubernetes") for each in PROGRAMS)
    )
    node.shell('mkdir -p /opt/cni; ln -sfn "$1" /opt/cni/bin', packages / "lib/cni")
    node.write("/etc/hostname", f"{name}\n")
    node.run("hostname", name)
    kubelet.show_kernel_settings(node)
    for path, document in (FILES | kubelet_files(address, pod_subnet)).items():
        node.write(path, json.dumps(document))


def build_gpunode_image(directory):
    subprocess.run(["strip", "-o", directory / "gpunode", needs.GPUNODE], check=True)
    builder = [sys.executable, needs.PROJECT / "tools/build_image.py"]
    subprocess.run(
        [*builder, "--binary", directory / "gpunode", "--output", directory / "gpunode.tar"], check=True
    )
    return directory / "gpunode.tar"


def start_containerd(node, archives):
    containerd = SupervisedContainerd(node)
    for archive in archives:
        node.run("ctr", "--namespace=k8s.io", "images", "import", archive)
    return containerd


KUBELET_FLAGS = ["--config=/var/lib/kubelet/config.yaml", f"--kubeconfig={KUBECONFIG}"]
DAEMONS = {
    "etcd": [
        "--data-dir=/run/etcd",
        "--listen-client-urls=http://127.0.0.1:2379",
        "--advertise-client-urls=http://127.0.0.1:2379",
        "--listen-peer-urls=http://127.0.0.1:2380",
    ],
    "kube-apiserver": [
        "--etcd-servers=http://127.0.0.1:2379",
        f"--bind-address={API_ADDRESS}",
        f"--advertise-address={API_ADDRESS}",
        "--secure-port=443",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--endpoint-reconciler-type=none",
        "--allow-privileged",
        "--authorization-mode=RBAC",
        f"--tls-cert-file={CERTIFICATE}",
        f"--tls-private-key-file={KEY}",
        f"--client-ca-file={CERTIFICATE}",
        f"--kubelet-client-certificate={CERTIFICATE}",
        f"--kubelet-client-key={KEY}",
        "--kubelet-preferred-address-types=InternalIP",
        f"--service-account-issuer=https://{API_ADDRESS}",
        f"--service-account-key-file={CERTIFICATE}",
        f"--service-account-signing-key-file={KEY}",
        "--audit-policy-file=/etc/kubernetes/audit.json",
        f"--audit-log-path={AUDIT_LOG}",
    ],
    "kube-controller-manager": [
        f"--kubeconfig={KUBECONFIG}",
        "--leader-elect=false",
        "--secure-port=0",
        f"--root-ca-file={CERTIFICATE}",
        "--controllers=daemonset,garbagecollector,job,nodelifecycle,root-ca-cert-publisher,serviceaccount"
        ",deployment,replicaset,disruption",
    ],
    "kube-scheduler": [f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"],
    "kubelet": [*KUBELET_FLAGS, f"--node-ip={API_ADDRESS}"],
}


class ControlPlane:
    """The API server and the scheduler. With no kubelet or controller, Nodes stay as they are written."""

    def __init__(self, node):
        self.node, self._pids = node, {}
        self._install()
        self.start("etcd")
        self.start("kube-apiserver")
        self.wait_for_api()
        self.start("kube-scheduler")

    def start(self, name):
        self._pids[name] = self.node.start(name, *DAEMONS[name], ready=lambda: True)

    def kill(self, name):
        self.node.stop(self._pids.pop(name), "KILL")

    def wait_for_api(self):
        wait_until(lambda: self.fetch(f"https://{API_ADDRESS}/readyz") == "ok", "the API server is ready")

    def fetch(self, url):
        return self.node.attempt("curl", "--silent", "--fail", "--cacert", CERTIFICATE, url).stdout

    def get(self, path):
        """An object of the core API, or {}. Polling with kubectl would starve a small machine."""
        url = f"https://{API_ADDRESS}/api/v1/{path}"
        done = self.node.attempt(
            "curl", "-sf", "--cacert", CERTIFICATE, "--cert", CERTIFICATE, "--key", KEY, url
        )
        return json.loads(done.stdout or "{}")

    def kubectl(self, *arguments, stdin=""):
        return self.node.run("kubectl", *arguments, stdin=stdin)

    def kubeconfig_as(self, user, extra):
        """The path of one with which the administrator acts as `user`."""
        document = copy.deepcopy(FILES[KUBECONFIG])
        document["users"][0]["user"] |= {"as": user, "as-user-extra": extra}
        self.node.write(f"{KUBECONFIG}-as", json.dumps(document))
        return f"{KUBECONFIG}-as"

    def create(self, *objects):
        self.kubectl("create", "--filename=-", "--validate=false", stdin="".join(map(json.dumps, objects)))

    def requests_of_service_accounts(self):
        return [json.loads(line) for line in self.node.run("cat", AUDIT_LOG).splitlines()]

    def _install(self):
        node = self.node
        needs.program("curl")
        node.run("ip", "address", "add", f"{API_ADDRESS}/32", "dev", "lo")
        install_kubernetes(node, NODE_NAME, API_ADDRESS, "10.88.0.0/24")
        # One throwaway key is the authority, the servers, the administrator and the signer of tokens.
        node.run(
            *(needs.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
            *("-keyout", KEY, "-out", CERTIFICATE, "-subj", "/O=system:masters/CN=e2e"),
            *("-addext", f"subjectAltName=IP:{API_ADDRESS}"),
        )


class Cluster(ControlPlane):
    def __init__(self, node, *archives):
        super().__init__(node)
        self._archives = archives
        self.containerd = start_containerd(node, archives)
        for name in ("kube-controller-manager", "kubelet"):
            self.start(name)
        wait_until(lambda: node.succeeds("kubectl", "get", "serviceaccount/default"), "pods are admitted")

    def helm_install(self, *flags, chart=needs.PROJECT / "deploy/helm/gpunode"):
        self.node.run(
            "helm", "upgrade", "--install", "gpunode", chart, "-n", "gpunode", "--create-namespace", *flags
        )

    def join(self, worker, number):
        """Makes another throwaway node a worker, over a link of its own. Returns its name."""
        name, link, pods = f"worker-{number}", f"10.97.{number}", f"10.88.{number}.0/24"
        # Only this process sees the PIDs of both. The link's ends are made inside the nodes.
        pair = [
            "ip",
            "link",
            "add",
            name,
            "type",
            "veth",
            "peer",
            "name",
            "uplink",
            "netns",
            worker.first_pid,
        ]
        subprocess.run(
            ["nsenter", "--target", self.node.first_pid, "--net", *pair], env=ENVIRONMENT, check=True
        )
        connect = 'ip address add "$2/24" dev "$1"; ip link set "$1" up; ip route add "$3" via "$4"'
        self.node.shell(connect, name, f"{link}.1", pods, f"{link}.2")
        worker.shell(connect, "uplink", f"{link}.2", API_ADDRESS, f"{link}.1")
        install_kubernetes(worker, name, f"{link}.2", pods)
        for path in (KEY, CERTIFICATE):
            worker.write(path, self.node.run("cat", path) + "\n")
        start_containerd(worker, self._archives)
        worker.start("kubelet", *KUBELET_FLAGS, f"--node-ip={link}.2", ready=lambda: True)
        return name
