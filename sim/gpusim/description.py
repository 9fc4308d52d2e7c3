"""Everything that a node's YAML file can say. The defaults describe a healthy Kubernetes worker.

Times are seconds since boot, and the node has been up for UPTIME seconds.
"""

from dataclasses import dataclass, field
from typing import Literal

UPTIME = 200_000
BEFORE_BOOT = -7 * 86_400
RECENTLY = UPTIME - 300

Environment = dict[str, str | None]  # null unsets a default
ClockReason = Literal["idle", "power-cap", "hw-slowdown", "sw-thermal", "hw-thermal", "power-brake"]


@dataclass
class File:
    """One entry of `files`. A bare string is short for `text`."""

    text: str = ""
    link: str | None = None
    library: str | None = None  # an ELF shared object with this SONAME
    glibc: str | None = None  # the version of glibc's symbols that the library needs or defines
    device: str | None = None  # a character device, "MAJOR:MINOR"
    kind: Literal["file", "directory", "program", "fifo"] = "file"
    mode: int = 0o644
    at: int = BEFORE_BOOT


Files = dict[str, str | File]


@dataclass
class LogLine:
    text: str
    at: int = RECENTLY


@dataclass
class Fault:
    kind: Literal["hang", "stubborn-hang", "crash", "delay", "error"]  # stubborn-hang ignores SIGTERM
    code: int = 999  # for `error`
    milliseconds: int = 100  # for `delay`
    from_call: str | None = None  # this function and all that are called after it
    only_call: str | list[str] | None = None


Faults = Fault | list[Fault] | None  # delays add up; of the others, the first that applies counts


@dataclass
class UnderLoad:
    """How a GPU behaves when CUDA uses it. Speeds are percentages of a healthy one's."""

    memory_speed: int = 100
    host_speed: int = 100
    peer_speed: int = 100
    compute_speed: int = 100
    power: int = 99  # what it draws, as a percentage of its limit
    stuck_bit: bool = False  # one bit near the end of its memory always reads 1
    wrong_result: str | None = None  # this kernel leaves one bit wrong
    corrupts: Literal["host-copy", "peer-copy", "all-reduce"] | None = None
    hangs_in: str | None = None  # a kernel's name, or one of the above
    ignores: str | None = None  # this kernel is accepted and never runs
    kernel_error: int = 0  # the first kernel makes the context fail with this code


@dataclass
class GpuState:
    # These replace what the node's model says.
    name: str | None = None
    pci_id: int | None = None
    capability: str | None = None  # "9.0"
    mib: int | None = None
    watts: int | None = None
    nvlinks: int | None = None  # up to 36
    max_pcie_generation: int | None = None
    max_pcie_width: int = 16
    ecc: bool = True  # false: it has no ECC, or it is off

    uuid: str | None = None
    address: str | None = None  # 0000:1a:00.0
    minor: int | None = None
    bound_to: Literal["nvidia", "nouveau", "vfio-pci", "nothing"] = "nvidia"
    initialised: bool = True  # false: on the bus and bound, but NVML does not list it
    on_bus: bool = True  # false: its PCI configuration reads as all ones
    bar_assigned: bool = True
    pcie_width: int = 16
    slot_width: int = 16
    pcie_generation: int | None = None
    celsius: int = 38
    clock_reasons: list[ClockReason] | int | None = None  # a number is NVML's mask
    ecc_corrected: int = 0
    ecc_uncorrected: int = 0
    ecc_uncorrected_lifetime: int = 0
    remapped_rows: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    retirement_pending: bool = False
    sram_threshold_exceeded: bool = False
    recovery_action: Literal["none", "reset", "reboot"] | int = "none"  # before driver 565, only 1 and 4 show
    fabric_health: Literal["healthy", "unhealthy", "limited-capacity"] | None = None
    nvlinks_down: list[int] = field(default_factory=list)
    pcie_replays: int = 0
    nvlink_replays: int = 0
    compute_mode: Literal["default", "prohibited", "exclusive"] = "default"
    persistence: bool = True
    vgpu: Literal["licensed", "unlicensed"] | None = None
    mig: list[str] | None = None  # profiles such as 3g.40gb; [] is MIG on with no instance
    mig_uuids: list[str] = field(default_factory=list)  # of the first instances, in place of made-up ones
    mig_mode_needs_reboot: bool = False  # as on an Ampere GPU that is passed through to a VM
    xid_events: list[int] = field(default_factory=list)  # NVML gives these to each new listener
    unlisted_mib: int = 0  # in use by no process that NVML lists
    fault: Faults = None
    reset: Literal["works", "cures-nothing", "fails", "hangs", "in-use", "unsupported"] = "works"
    power_limit_watts: int | None = None
    cuda: UnderLoad = field(default_factory=UnderLoad)


@dataclass
class Port:
    """One PCI function of an RDMA adapter, with its one port. Null leaves what the node's `adapters` say."""

    state: Literal["active", "down", "init"] = "active"
    kind: Literal["infiniband", "roce", "efa"] | None = None
    gbps: int | None = None
    name: str | None = None  # mlx5_0
    board: str = "MT_0000000838"
    pci_id: int | None = None
    firmware: str = "28.41.1000"
    partition_key: int = 0xFFFF
    counters: dict[str, int] = field(default_factory=dict)  # by their names in sysfs
    has_address: bool = True  # RoCE: its interface has an IPv4 address, and so a routable GID
    default_route: bool = False
    manages_nvswitches: bool = False
    virtual_functions: int = 0  # which are down
    bound_to: Literal["driver", "vfio-pci", "nothing"] = "driver"
    on_bus: bool = True
    pcie_width: int = 16
    pcie_generation: int = 5


@dataclass
class Adapters:
    """A card beside each GPU. `adapters: roce` is short for `adapters: {kind: roce}`."""

    kind: Literal["infiniband", "roce", "efa"] = "infiniband"
    gbps: int = 400
    cards: int | None = None  # those beyond the GPUs' count have a root port of their own
    functions: int = 1  # of each card
    beside_gpus: bool = True  # false: no card shares a switch with a GPU, as on Grace
    port: dict[int | Literal["all"], Port] = field(default_factory=dict)  # counted over all functions
    peermem: bool = True
    libraries: bool = True  # on the node, and in each image that has `rdma`


@dataclass
class Driver:
    version: str = "550.127.05"
    flavour: Literal["proprietary", "open"] = "proprietary"
    loaded: bool = True
    loaded_at: int = 11
    uvm: bool = True
    libraries: str | None = "same"  # their version; null for none
    module_on_disk: str | None = "same"  # its version, by default the libraries'; null for none
    built_for: str | None = None  # a kernel release other than the running one
    parameters: dict[str, int] = field(default_factory=dict)  # /proc/driver/nvidia/params
    fabric: bool | None = None  # whether the GPUs are on a switched board; by default, eight SXM modules are
    fabric_manager: bool = True  # whether it runs, on a node with NVSwitches
    fabric_ready: bool | None = None  # by default, when the fabric manager runs
    # cuInit's wait before it returns 802, from Hopper on; a real driver waits 30,000.
    fabric_wait_milliseconds: int = 1000
    fabric_registration_milliseconds: int = 0  # "in progress" after nvmlInit; cuInit waits as long
    start_milliseconds: int = 0  # of nvmlInit and of cuInit, while a GPU lacks persistence mode
    exit_milliseconds: int = 0  # of the last nvmlShutdown, and of ending on SIGTERM
    cuda_init: int | None = None  # cuInit's result; by default it follows from the rest
    missing_symbols: list[str] = field(default_factory=list)  # beyond those that its branch lacks
    fault: Faults = None


@dataclass
class Engine:
    name: Literal["containerd", "k3s", "rke2", "microk8s", "crio", "docker", "podman"] = "containerd"
    version: str | None = None
    handler: Literal["default", "optional", "none"] = "default"
    handler_binary: str | None = None
    drop_in: bool = False  # containerd: the handler is in an imported file
    cdi: bool | None = None  # null leaves the engine's default
    cdi_directories: list[str] | None = None
    started: int = 40
    configured: int = BEFORE_BOOT


@dataclass
class Toolkit:
    version: str = "1.17.8"
    root: str | None = None
    ldconfig: str | None = None
    no_cgroups: bool = False
    accepts_environment: bool = True
    accepts_volume_mounts: bool = False


@dataclass
class DevicePlugin:
    env: Environment = field(default_factory=dict)
    unhealthy: list[int] = field(default_factory=list)  # GPUs that it withholds from the kubelet
    started: int = 90


@dataclass
class CdiSpec:
    path: str = "/etc/cdi/nvidia.yaml"
    kind: str = "nvidia.com/gpu"
    version: str = "0.5.0"
    driver: str | None = None  # the driver version that it was generated for
    uvm_major: int | None = None  # null leaves device numbers out
    omit: list[str] = field(default_factory=list)  # mounts and devices whose path holds one of these
    additional_gids: bool = False
    hook_env: bool = True


@dataclass
class Use:
    """A process's share of a GPU."""

    gpu: int = 0
    mib: int | None = 1024  # null: the driver does not say
    kind: Literal["compute", "graphics", "mps"] = "compute"
    mig: int | None = None  # an index into the GPU's `mig`
    utilization: int = 90


@dataclass
class Process:
    command: str = "python3 train.py"
    pid: int | None = None
    uid: int = 0
    groups: list[int] = field(default_factory=list)
    started: int = UPTIME - 5400
    env: Environment = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)
    holds: list[str] = field(default_factory=list)  # targets of further descriptors
    inotify_instances: int = 0
    memlock_kib: int | None = None
    selinux_label: str | None = None
    unit: str | None = None  # the systemd unit of a process on the host
    cgroup: str | None = None  # in place of the path that it would have
    exited: bool = False  # NVML still lists it, but /proc does not


@dataclass
class DraDriver:
    name: Literal["nvidia", "gpunode"] = "nvidia"
    runs: bool = True


@dataclass
class Claim:
    """The pod has its `gpus` through a claim of the node's `dra_driver`, and not from the device plugin."""

    prepared: bool = True  # until it is, the pod has no sandbox and no logs
    has_spec: bool = True
    admin: bool = False
    mig: int | None = None  # the instance of each GPU


@dataclass
class Container(Process):
    """A pod with one container, a Docker or Podman container, or an Enroot job's image."""

    name: str = "train-0"
    namespace: str = "ml"
    container: str = "main"
    state: Literal["running", "crash-looping", "never-started"] = "running"
    pod_started: int | None = None
    gpus: list[int] = field(default_factory=lambda: [0])
    device_ids: list[str] | None = None  # what the kubelet allocated, in place of the UUIDs of `gpus`
    cdi_devices: list[str] = field(default_factory=list)
    claim: Claim | None = None
    injection: Literal["hook", "cdi", "mount", "none"] | None = None  # by default, what the node does
    handler: Literal["nvidia", "runc"] | None = None  # by default nvidia, if the hook injected
    ldcache_updated: bool = True
    devices_allowed: bool = True  # by its cgroup
    cuda: str | None = "12.2"  # the image's CUDA release; null for a plain image
    shm_mib: int = 8192
    rdma: bool | list[int] = False  # the devices of all ports, or of these
    host_mounts: dict[str, str] = field(default_factory=dict)  # path in the container: path on the host
    log: list[str] = field(default_factory=list)
    workers: list[Process] = field(default_factory=list)
    files: Files = field(default_factory=dict)  # in the image
    remove: list[str] = field(default_factory=list)  # after injection


@dataclass
class Job(Process):
    id: int = 812
    step: str = "0"
    sluid: str | None = None  # names the job's cgroup from Slurm 26.05
    gpus: list[int] = field(default_factory=lambda: [0])
    enroot: Container | None = None


@dataclass
class Slurm:
    configured_gpus: int | None = None
    gres_conf: str | None = None
    jobs: list[Job] = field(default_factory=list)


@dataclass
class NcclFault:
    """docs/check-network.md says when each applies."""

    kind: Literal["slow", "dead", "corrupt", "hang", "hang-in-init", "tcp"]
    percent: int = 30  # of the speed, for `slow`
    adapter: str | None = None
    peer: str | None = None
    leaf: str | None = None
    uplink: bool = False
    times: list[int] = field(default_factory=list)
    least_ranks: int = 2


@dataclass
class NcclNetwork:
    leaf: str | None = None
    faults: list[NcclFault] = field(default_factory=list)


@dataclass
class Description:
    name: str = "worker-0"
    layout: str = "ubuntu"
    kernel: str | None = None
    boot_id: str | None = None  # change it to simulate a reboot
    capture: str | None = None  # a snapshot, `nvidia-smi -q` or a bug report to take the GPUs from
    model: str = "A10G"
    gpus: int = 2
    gpu: dict[int | Literal["all"], GpuState] = field(default_factory=dict)  # an index replaces `all`
    virtual_machine: bool = False
    unified_memory: bool = False  # the GPUs have no memory of their own, as on Jetson and DGX Spark
    peer_access: bool = True
    nccl: str | None = None  # the directory of libnccl.so.2
    nccl_network: NcclNetwork = field(default_factory=NcclNetwork)
    adapters: Adapters | Literal["infiniband", "roce", "efa"] | None = None
    acs: bool = False
    iommu: Literal["none", "passthrough", "translated"] = "none"
    secure_boot: bool = False
    selinux: Literal["absent", "permissive", "enforcing"] = "absent"
    container_use_devices: bool = False
    cgroup_version: Literal[1, 2] = 2
    cgroup_driver: Literal["systemd", "cgroupfs"] = "systemd"
    driver: Driver = field(default_factory=Driver)
    engine: Engine | None = field(default_factory=Engine)
    toolkit: Toolkit | None = field(default_factory=Toolkit)
    device_plugin: DevicePlugin | None = field(default_factory=DevicePlugin)
    dra_driver: DraDriver | None = None
    cdi: list[CdiSpec] = field(default_factory=list)
    slurm: Slurm | None = None
    containers: list[Container] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    kernel_log: list[str | LogLine] = field(default_factory=list)
    files: Files = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)  # glob patterns
    inside: str | None = None  # a container's name: build what gpunode would see in there
