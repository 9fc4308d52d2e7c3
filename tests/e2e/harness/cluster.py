"""A one-node cluster: etcd, the control plane, a kubelet and containerd. Its network ends at the node."""

import copy
import json

from . import kubelet, needs
from .containerd import SupervisedContainerd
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
    "/etc/cni/net.d/10-e2e.conflist": {
        "cniVersion": "0.4.0",
        "name": "e2e",
        "plugins": [
            {
                "type": "ptp",
                "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "10.96.0.0/24"}]},
            }
        ],
    },
    "/var/lib/kubelet/config.yaml": kubelet.CONFIGURATION
    | {
        "staticPodPath": "",
        "enableServer": True,
        "address": API_ADDRESS,
        "tlsCertFile": CERTIFICATE,
        "tlsPrivateKeyFile": KEY,
        "authentication": {"x509": {"clientCAFile": CERTIFICATE}},
        "nodeStatusUpdateFrequency": "1s",
        "nodeStatusReportFrequency": "5m",
    },
}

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
        "--controllers=daemonset,garbagecollector,nodelifecycle,root-ca-cert-publisher,serviceaccount",
    ],
    "kube-scheduler": [f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"],
    "kubelet": [
        "--config=/var/lib/kubelet/config.yaml",
        f"--kubeconfig={KUBECONFIG}",
        f"--node-ip={API_ADDRESS}",
    ],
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
        node, packages = self.node, needs.cached("cluster/usr", "kubernetes")
        needs.program("curl")
        node.install(
            packages / "bin/etcd", *(needs.cached(f"kubelet/bin/{name}", "kubernetes") for name in PROGRAMS)
        )
        node.shell('mkdir -p /opt/cni; ln -sfn "$1" /opt/cni/bin', packages / "lib/cni")
        node.run("ip", "address", "add", f"{API_ADDRESS}/32", "dev", "lo")
        node.write("/etc/hostname", f"{NODE_NAME}\n")
        kubelet.show_kernel_settings(node)
        for path, document in FILES.items():
            node.write(path, json.dumps(document))
        # One throwaway key is the authority, the servers, the administrator and the signer of tokens.
        node.run(
            *(needs.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
            *("-keyout", KEY, "-out", CERTIFICATE, "-subj", "/O=system:masters/CN=e2e"),
            *("-addext", f"subjectAltName=IP:{API_ADDRESS}"),
        )


class Cluster(ControlPlane):
    def __init__(self, node, *archives):
        super().__init__(node)
        self.containerd = SupervisedContainerd(node)
        for archive in archives:
            node.run("ctr", "--namespace=k8s.io", "images", "import", archive)
        for name in ("kube-controller-manager", "kubelet"):
            self.start(name)
        wait_until(lambda: node.succeeds("kubectl", "get", "serviceaccount/default"), "pods are admitted")
