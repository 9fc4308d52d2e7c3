"""The healthy, crowded node that the benchmarks run on."""

GPUS = 8
GPU_PROCESSES = 64
SYSTEM_PROCESSES = 6  # init, gpunode, containerd, the kubelet, the device plugin, the fabric manager


def busy_node(containers: int, processes: int) -> dict[str, object]:
    """Every container is a pod with a time slice of a GPU, so doctor has to examine each one."""
    in_pods = 2 * containers  # a pause process and the workload
    return {
        "model": "H100",
        "gpus": GPUS,
        "containers": [_pod(index) for index in range(containers)],
        "processes": [{"command": "/usr/bin/sleep 1d"}] * (processes - in_pods - SYSTEM_PROCESSES),
    }


def _pod(index: int) -> dict[str, object]:
    gpu = index % GPUS
    return {
        "name": f"job-{index}",
        "gpus": [gpu],
        "device_ids": [f"<gpu{gpu}.uuid>::{index // GPUS}"],
        "env": {"NVIDIA_VISIBLE_DEVICES": f"<gpu{gpu}.uuid>"},
        "uses": [{"gpu": gpu, "utilization": 10}] if index < GPU_PROCESSES else [],
        "log": [f"step {step}: loss 0.41" for step in range(50)],
    }
