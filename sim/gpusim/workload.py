"""One container being built: its identity, and what it is given."""

from dataclasses import dataclass

from .description import Container, Environment
from .node import SECRET, Gpu, Node, stable_id, stable_uuid


@dataclass
class Workload:
    described: Container
    id: str
    sandbox_id: str
    pod_uid: str
    gpus: list[Gpu]  # the GPUs that injection brings in
    device_ids: list[str]
    injection: str
    env: Environment
    root: str = ""
    pid: int | None = None

    @property
    def uses_nvidia_handler(self) -> bool:
        return self.described.handler == "nvidia" if self.described.handler else self.injection == "hook"

    @property
    def pod_started(self) -> int:
        described = self.described
        return described.started - 3 if described.pod_started is None else described.pod_started


def plan(node: Node, container: Container, default_injection: str) -> Workload:
    pod = f"{container.namespace}/{container.name}"
    gpus = [node.gpu(index) for index in container.gpus]
    ids = [gpu.uuid for gpu in gpus] if container.device_ids is None else container.device_ids
    ids = [node.expand(each) for each in ids]
    injection = container.injection or (
        "cdi" if container.cdi_devices or container.claim else default_injection
    )
    env = _image_environment(container.cuda)
    if container.claim:
        ids = []
        env |= {"NVIDIA_VISIBLE_DEVICES": "void"} if injection == "cdi" else {}
    elif ids and injection != "mount":
        env["NVIDIA_VISIBLE_DEVICES"] = "void" if injection == "cdi" else ",".join(ids)
    # A CUDA image asks for every GPU, and the hook injects them even if none was allocated.
    visible = (env | container.env).get("NVIDIA_VISIBLE_DEVICES")
    if not gpus and visible == "all" and injection == "hook":
        gpus = node.listed_gpus
    elif not gpus and container.injection is None:
        injection = "none"
    identity = stable_id(f"{pod}/{container.container}"), stable_id(pod), stable_uuid(f"uid {pod}")
    return Workload(container, *identity, gpus, ids, injection, env)


def _image_environment(cuda: str | None) -> Environment:
    env: Environment = {"HF_TOKEN": SECRET}
    if cuda:
        env |= {
            "CUDA_VERSION": f"{cuda}.0",
            "NVIDIA_REQUIRE_CUDA": f"cuda>={cuda}",
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
            "LD_LIBRARY_PATH": "/usr/local/nvidia/lib:/usr/local/nvidia/lib64",
        }
    return env
