"""Container engines: their daemons and configuration, and the NVIDIA Container Toolkit."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from .description import Engine, Toolkit
from .node import SECRET, Node
from .processes import start_daemon

TASKS = "io.containerd.runtime.v2.task"
MICROK8S = "/var/snap/microk8s"
TOOLKIT_PROGRAMS = [
    "nvidia-container-runtime",
    "nvidia-container-runtime-hook",
    "nvidia-container-cli",
    "nvidia-cdi-hook",
    "nvidia-ctk",
]


@dataclass(frozen=True)
class Product:
    version: str
    package: str | None
    configuration: str
    bundles: str
    daemons: dict[str, str]  # command line: systemd unit
    kubernetes: bool = True


def _rancher(name: str, supervisor: dict[str, str]) -> Product:
    agent = f"/var/lib/rancher/{name}/agent"
    configuration = f"{agent}/etc/containerd/config.toml"
    command = f"containerd -c {configuration} -a /run/k3s/containerd/containerd.sock"
    command += f" --state /run/k3s/containerd --root {agent}/containerd"
    daemons = supervisor | {command: f"{name}-agent"}
    return Product("1.7.23", None, configuration, f"/run/k3s/containerd/{TASKS}/k8s.io", daemons)


KUBELET = {"/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml": "kubelet"}
STORAGE = "/run/containers/storage/overlay-containers"
PRODUCTS = {
    "containerd": Product(
        "1.7.27", "containerd.io", "/etc/containerd/config.toml", f"/run/containerd/{TASKS}/k8s.io",
        {"/usr/bin/containerd": "containerd"} | KUBELET,
    ),
    "k3s": _rancher("k3s", {f"/usr/local/bin/k3s agent --token {SECRET}": "k3s-agent"}),
    "rke2": _rancher("rke2", {"/usr/local/bin/rke2 agent": "rke2-agent", "kubelet": "rke2-agent"}),
    "microk8s": Product(
        "1.6.36", None, f"{MICROK8S}/7449/args/containerd.toml",
        f"{MICROK8S}/common/run/containerd/{TASKS}/k8s.io",
        {
            f"/snap/microk8s/7449/bin/containerd --config {MICROK8S}/7449/args/containerd.toml"
            f" --root {MICROK8S}/common/var/lib/containerd --state {MICROK8S}/common/run/containerd"
            f" --address {MICROK8S}/common/run/containerd.sock": "snap.microk8s.daemon-containerd",
            "/snap/microk8s/7449/kubelite": "snap.microk8s.daemon-kubelite",
        },
    ),
    "crio": Product(
        "1.31.3", "cri-o", "/etc/crio/crio.conf.d/99-nvidia.toml", STORAGE,
        {"/usr/bin/crio": "crio"} | KUBELET,
    ),
    "docker": Product(
        "27.3.1", "docker-ce", "/etc/docker/daemon.json", f"/run/containerd/{TASKS}/moby",
        {
            "/usr/bin/containerd": "containerd",
            "/usr/bin/dockerd -H fd:// --containerd=/run/containerd/containerd.sock": "docker",
        },
        kubernetes=False,
    ),
    "podman": Product("5.2.2", "podman", "/etc/containers/containers.conf", STORAGE, {}, kubernetes=False),
}  # fmt: skip


def handler_binary(node: Node, engine: Engine) -> str:
    return engine.handler_binary or f"{node.layout.toolkit}/nvidia-container-runtime"


def write_engine(node: Node, engine: Engine) -> None:
    product = PRODUCTS[engine.name]
    if product.package:
        node.packages[product.package] = f"{engine.version or product.version}-1"
    for name in ("runc", "crun"):
        node.tree.program(f"/usr/bin/{name}")
    node.tree.program("/usr/bin/podman" if engine.name == "podman" else "/usr/bin/ctr")
    for command, unit in product.daemons.items():
        start_daemon(node, command, unit, engine.started)
    if engine.name == "microk8s":
        node.tree.link(f"{MICROK8S}/current", "7449")
    writers = {"docker": _docker_files, "crio": _crio_files, "podman": _podman_files}
    for path, text in writers.get(engine.name, _containerd_files)(node, engine, product).items():
        node.tree.write(path, text, at=engine.configured)


def write_toolkit(node: Node, toolkit: Toolkit) -> None:
    layout = node.layout
    for name in TOOLKIT_PROGRAMS:
        node.tree.program(f"{layout.toolkit}/{name}")
    by_operator = node.described.layout == "operator"
    if not by_operator:
        node.packages["nvidia-container-toolkit"] = f"{toolkit.version}-1"
    ldconfig = "/sbin/ldconfig.real" if layout.os_id == "ubuntu" else "/sbin/ldconfig"
    top = {
        "accept-nvidia-visible-devices-envvar-when-unprivileged": toolkit.accepts_environment,
        "accept-nvidia-visible-devices-as-volume-mounts": toolkit.accepts_volume_mounts,
    }
    injector = {
        "root": toolkit.root or layout.root or None,
        "ldconfig": toolkit.ldconfig or f"@{layout.root if by_operator else ''}{ldconfig}",
        "load-kmods": True,
        "no-cgroups": toolkit.no_cgroups,
    }
    text = _table("", top) + _table("nvidia-container-cli", injector)
    text += _table("nvidia-container-runtime", {"mode": "auto", "runtimes": ["runc", "crun"]})
    directory = f"{layout.toolkit}/.config" if by_operator else "/etc"
    node.tree.write(f"{directory}/nvidia-container-runtime/config.toml", text)


def _table(name: str, values: Mapping[str, object]) -> str:
    """JSON's strings, booleans and lists are valid TOML."""
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value is not None)
    return f"[{name}]\n{lines}\n" if name else f"{lines}\n"


def _containerd_files(node: Node, engine: Engine, product: Product) -> dict[str, str]:
    deep_merge = not (engine.version or product.version).startswith("1.")
    cri = 'plugins."io.containerd.cri.v1.runtime"' if deep_merge else 'plugins."io.containerd.grpc.v1.cri"'
    version: dict[str, object] = {"version": 3 if deep_merge else 2}

    def handler(name: str, binary: str | None) -> str:
        options = {"BinaryName": binary, "SystemdCgroup": node.described.cgroup_driver == "systemd"}
        table = f"{cri}.containerd.runtimes.{name}"
        return _table(table, {"runtime_type": "io.containerd.runc.v2"}) + _table(f"{table}.options", options)

    def default(name: str) -> str:
        return _table(f"{cri}.containerd", {"default_runtime_name": name})

    base = _table(cri, {"enable_cdi": engine.cdi, "cdi_spec_dirs": engine.cdi_directories})
    base += _table(f"{cri}.cni", {"bin_dir": "/opt/cni/bin"}) + handler("runc", None)
    registry = 'plugins."io.containerd.cri.v1.images"' if deep_merge else cri
    base += _table(f'{registry}.registry.configs."registry.example".auth', {"password": SECRET})
    nvidia = default("nvidia" if engine.handler == "default" else "runc")
    if engine.handler != "none":
        nvidia += handler("nvidia", handler_binary(node, engine))
    if engine.drop_in:
        directory = f"{posixpath.dirname(product.configuration)}/conf.d"
        return {
            product.configuration: _table("", version | {"imports": [f"{directory}/*.toml"]})
            + base
            + default("runc"),
            # Before 2.0 an import replaces the plugin's whole table, so the drop-in repeats it.
            f"{directory}/99-nvidia.toml": _table("", version) + ("" if deep_merge else base) + nvidia,
        }
    files = {product.configuration: _table("", version) + base + nvidia}
    if engine.name == "microk8s":
        files[product.configuration.replace(".toml", "-template.toml")] = files[product.configuration]
    return files


def _crio_files(node: Node, engine: Engine, product: Product) -> dict[str, str]:
    runtime = {
        "default_runtime": "crun",
        "cgroup_manager": node.described.cgroup_driver,
        "cdi_spec_dirs": engine.cdi_directories,
    }
    stock = _table("crio.runtime", runtime)
    stock += _table("crio.runtime.runtimes.crun", {"runtime_path": "/usr/bin/crun"})
    files = {"/etc/crio/crio.conf.d/10-crio.conf": stock}
    if engine.handler != "none":
        text = _table("crio.runtime", {"default_runtime": "nvidia"}) if engine.handler == "default" else ""
        nvidia = {"runtime_path": handler_binary(node, engine), "runtime_type": "oci"}
        files[product.configuration] = text + _table("crio.runtime.runtimes.nvidia", nvidia)
    return files


def _docker_files(node: Node, engine: Engine, product: Product) -> dict[str, str]:
    settings: dict[str, object] = {"exec-opts": [f"native.cgroupdriver={node.described.cgroup_driver}"]}
    if engine.handler != "none":
        settings["runtimes"] = {"nvidia": {"path": handler_binary(node, engine), "args": []}}
    if engine.handler == "default":
        settings["default-runtime"] = "nvidia"
    if engine.cdi is not None:
        settings["features"] = {"cdi": engine.cdi}
    if engine.cdi_directories:
        settings["cdi-spec-dirs"] = engine.cdi_directories
    return {
        product.configuration: json.dumps(settings, indent=2),
        "/etc/containerd/config.toml": 'disabled_plugins = ["cri"]\n',
    }


def _podman_files(node: Node, engine: Engine, product: Product) -> dict[str, str]:
    settings = {"cgroup_manager": node.described.cgroup_driver, "cdi_spec_dirs": engine.cdi_directories}
    return {product.configuration: _table("engine", settings)}
