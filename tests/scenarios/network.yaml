# The network between nodes. A port's number is in its name: port 3 is mlx5_3.

# Ports
one-port-down:
  node: {gpus: 4, adapters: {port: {3: {state: down}}}, kernel_log: ["mlx5_core <nic3.address>: Port module event: module 0, Cable unplugged"]}
  finds: rdma-port-down
  subjects: [<nic3.address>]
  says: [mlx5_3, "0xa088c20300ad0003", <gpu3.address>, Cable unplugged]
  gpu_states: [fit, fit, fit, fit]
one-of-two-ports-down-after-it-was-up:
  node:
    adapters: {kind: roce, port: {1: {state: down}}}
    kernel_log: [{text: "mlx5_core <nic1.address> ens1: Link up", at: 20}, "mlx5_core <nic1.address> ens1: Link down"]
  finds: rdma-port-down
  says: [up earlier in this boot]
uncabled-second-ports:
  node: {gpus: 4, adapters: {functions: 2, port: {1: &down {state: down}, 3: *down, 5: *down, 7: *down}}}
  resembles: [rdma-port-down]
one-card-is-cabled-on-its-other-port:
  node: {gpus: 4, adapters: {functions: 2, port: {1: *down, 3: *down, 5: *down, 6: *down}}}
  resembles: [rdma-port-down]
no-port-is-cabled:
  node: {adapters: {port: {all: *down}, peermem: false}}
  resembles: [rdma-port-down, gpudirect-unavailable]
every-compute-port-has-lost-its-link:
  node:
    gpus: 4
    adapters: {cards: 6, port: {all: {state: down, counters: {link_downed: 1}}, 4: {state: active}, 5: {state: active}}}
  finds: rdma-port-down
  severity: warning
  subjects: [<nic0.address>, <nic1.address>, <nic2.address>, <nic3.address>]
  says: [link_downed]
second-ports-that-were-once-cabled:
  node: {adapters: {functions: 2, port: {1: &once {state: down, counters: {link_downed: 1}}, 3: *once}}}
  resembles: [rdma-port-down]
one-port-waits-among-active-ones:
  node: {gpus: 4, adapters: {port: {1: {state: init}}}}
  finds: rdma-port-down
  subjects: [<nic1.address>]
  says: [INIT, right switch]
second-network-without-a-subnet-manager:
  node: {adapters: {functions: 2, port: {1: {state: init}, 3: {state: init}}}}
  finds: rdma-no-subnet-manager
  severity: warning
oci-front-end-card-with-a-disabled-port:
  node:
    gpus: 4
    adapters: {kind: roce, cards: 5, functions: 2, port: {8: {default_route: true, gbps: 100}, 9: *down}}
  resembles: [rdma-port-down, rdma-link-slow]
idle-virtual-functions:
  node: {acs: true, model: H100, adapters: {kind: roce, port: {all: {virtual_functions: 3}}}}
  resembles: [rdma-port-down, p2p-blocked-by-acs-iommu]
hgx-b200-bridge-to-the-nvswitches:
  node:
    gpus: 4
    adapters: {cards: 5, beside_gpus: false, port: {4: {manages_nvswitches: true, state: init, gbps: 100}}}
  resembles: [rdma-no-subnet-manager, rdma-link-slow]
spare-card-without-a-cable:
  node: {gpus: 4, virtual_machine: true, adapters: {cards: 5, port: {4: *down}}}
  resembles: [rdma-port-down]
links-train-just-after-the-boot:
  node: {gpus: 4, adapters: {port: {1: *down, 2: {state: init}}}, files: {/proc/uptime: "95.20 700.00\n"}}
  resembles: [rdma-port-down, rdma-no-subnet-manager]
no-subnet-manager:
  node: {adapters: {port: {all: {state: init}}}}
  finds: rdma-no-subnet-manager
  severity: warning

one-link-at-half-rate:
  node: {gpus: 4, adapters: {port: {2: {gbps: 200}}}}
  finds: rdma-link-slow
  says: [mlx5_2, 400 Gb/sec]
azure-front-end-adapter:
  node:
    gpus: 4
    virtual_machine: true
    adapters: {cards: 5, port: {4: {name: mlx5_an0, kind: roce, gbps: 100, has_address: false}}}
  resembles: [rdma-link-slow, rdma-link-layer-mixed, roce-gid-unusable]
slower-storage-card:
  node: {gpus: 4, adapters: {cards: 5, port: {4: {gbps: 200}}}}
  resembles: [rdma-link-slow]
gb200-with-bluefields:
  node:
    gpus: 4
    adapters:
      cards: 6
      beside_gpus: false
      port: {4: {kind: roce, pci_id: 0xa2dc, gbps: 200}, 5: {kind: roce, pci_id: 0xa2dc, state: down}}
  resembles: [rdma-port-down, rdma-link-slow, rdma-nic-missing, rdma-link-layer-mixed]

link-flaps:
  node:
    adapters: roce
    kernel_log:
      - {text: &lost "mlx5_core <nic1.address> ens1: Link down", at: 197000}
      - {text: *lost, at: 198000}
      - {text: *lost, at: 199000}
  finds: rdma-link-flapping
  subjects: [<nic1.address>]
flap-has-settled:
  node:
    adapters: {kind: roce, port: {1: {counters: {link_downed: 40}}}}
    kernel_log: [{text: *lost, at: 190000}, {text: *lost, at: 190100}, {text: *lost, at: 190200}, {text: *lost, at: 199000}]
  resembles: [rdma-link-flapping]
two-losses-that-two-drivers-log:
  node:
    adapters: roce
    kernel_log:
      - {text: *lost, at: 198000}
      - {text: &lost_too "mlx5_core <nic1.address> mlx5_1: Port: 1 Link DOWN", at: 198000}
      - {text: *lost, at: 199000}
      - {text: *lost_too, at: 199000}
  resembles: [rdma-link-flapping]
symbol-errors-rise:
  node:
    boot_id: b1
    adapters: {port: {1: {counters: {symbol_error: 900}}}}
    files:
      /run/gpunode/ports.json: &history >-
        {"schema": "gpunode.ports/1", "boot": "b1", "ports": [{"key": "<nic1.address>/1", "is_compute": true,
        "readings": [{"since_boot": 199400, "counters": {"symbol_error": 300, "link_downed": 0}}]}]}
  finds: rdma-link-errors
  severity: warning
  says: [symbol_error rose by 600 within 10 min]
old-totals:
  node: {adapters: {port: {1: {counters: {symbol_error: 900, port_rcv_errors: 14, excessive_buffer_overrun_errors: 15}}}}}
  resembles: [rdma-link-errors]
errors-of-one-switch-reboot:
  node:
    boot_id: b1
    adapters: {port: {1: {counters: {symbol_error: 900, link_downed: 1}}}}
    files: {/run/gpunode/ports.json: *history}
  resembles: [rdma-link-errors, rdma-link-flapping]
readings-of-another-boot:
  node: {boot_id: b2, adapters: {port: {1: {counters: {symbol_error: 900}}}}, files: {/run/gpunode/ports.json: *history}}
  resembles: [rdma-link-errors]
roce-port-without-an-address:
  node: {gpus: 4, adapters: {kind: roce, port: {0: {has_address: false}}}}
  finds: roce-gid-unusable
  severity: warning
addresses-only-in-pods:
  node: {adapters: {kind: roce, port: {all: {has_address: false}}}}
  resembles: [roce-gid-unusable]

# Adapters
adapter-without-a-driver:
  node: {gpus: 4, adapters: {port: {1: {bound_to: nothing}}}}
  finds: rdma-nic-missing
  subjects: [<nic1.address>]
adapter-left-the-bus:
  node: {gpus: 4, adapters: {port: {1: {on_bus: false}}}}
  finds: rdma-nic-missing
  says: [<gpu1.address>]
  gpu_states: [fit, fit, fit, fit]
adapter-left-the-bus-while-watched:
  node: {boot_id: b1, adapters: {port: {1: {on_bus: false}}}, files: {/run/gpunode/ports.json: *history}}
  finds: rdma-nic-missing
  subjects: [<nic1.address>]
guest-with-one-adapter-too-few:
  node: {gpus: 4, virtual_machine: true, adapters: {cards: 3}}
  finds: rdma-nic-missing
  severity: warning
guest-with-several-adapters-for-each-gpu-and-one-too-few:
  node: {gpus: 4, virtual_machine: true, adapters: {kind: efa, cards: 15}}
  finds: rdma-nic-missing
  severity: warning
adapter-for-a-virtual-machine:
  node: {gpus: 4, adapters: {port: {1: {bound_to: vfio-pci}}}}
  resembles: [rdma-nic-missing]
gpus-share-adapters:
  node: {gpus: 4, adapters: {cards: 2}}
  resembles: [rdma-nic-missing]
a-pod-has-taken-an-adapter:
  node: {gpus: 4, adapters: infiniband, remove: [/sys/class/infiniband/mlx5_1], files: {/sys/module/ib_core/parameters/netns_mode: "N\n"}}
  resembles: [rdma-nic-missing]
container-sees-some-adapters:
  node: {gpus: 4, adapters: {port: {1: {bound_to: nothing}}}, containers: [{rdma: [0]}], inside: train-0}
  resembles: [rdma-nic-missing]
firmware-stopped:
  node:
    adapters: infiniband
    kernel_log: [&stopped "mlx5_core <nic0.address>: poll_health:825:(pid 0): device's health compromised - reached miss count"]
  finds: rdma-nic-firmware-fault
  gpu_states: [fit, fit]
efa-admin-queue-closed:
  node: {adapters: efa, kernel_log: ["efa <nic1.address> <nic1.name>: Admin queue is closed"]}
  finds: rdma-nic-firmware-fault
firmware-recovered-and-harmless-lines:
  node:
    adapters: infiniband
    kernel_log:
      - *stopped
      - "mlx5_core <nic0.address>: mlx5_health_try_recover:367:(pid 9): health recovery succeeded"
      - "mlx5_core <nic1.address>: mlx5_pcie_event:301:(pid 9): Detected insufficient power on the PCIe slot (27W)."
      - "mlx5_core <nic1.address>: mlx5_cmd_out_err:838:(pid 9): ACCESS_REG(0x805) op_mod(0x1) failed"
      - 'audit: name="mlx5_core <nic1.address>: health compromised - reached miss count"'
  resembles: [rdma-nic-firmware-fault]
adapter-on-a-narrow-link:
  node: {adapters: {port: {1: {pcie_width: 8}}}, files: {/etc/gpunode/policy.yaml: "findings: {pcie-link-degraded: unfit}"}}
  finds: pcie-link-degraded
  subjects: [<nic1.address>]
  gpu_states: [fit, fit]
adapter-on-a-slow-link:
  node: {adapters: {port: {1: {pcie_generation: 3}}}}
  finds: pcie-link-degraded
  severity: warning
acs-between-gpus-and-adapters:
  node: {acs: true, model: H100, adapters: infiniband}
  finds: p2p-blocked-by-acs-iommu
  severity: warning
  subjects: [<nic0.address>, <nic1.address>]
peermem-is-refused:
  node:
    adapters: {peermem: false}
    kernel_log: ["nvidia_peermem: disagrees about version of symbol ib_register_peer_memory_client"]
  finds: gpudirect-unavailable
  severity: warning
  says: [ib_register_peer_memory_client]
dma-buf-in-place-of-peermem:
  node: {adapters: {peermem: false}, driver: {flavour: open}, kernel: 6.8.0-49-generic}
  resembles: [gpudirect-unavailable]
efa-without-peermem:
  node: {adapters: {kind: efa, peermem: false}}
  resembles: [gpudirect-unavailable]
slurm-node-without-libibverbs:
  node: {engine: null, toolkit: null, device_plugin: null, slurm: {}, adapters: {libraries: false}}
  finds: rdma-userspace-missing
  severity: warning
libraries-only-in-images:
  node: {adapters: {libraries: false}}
  resembles: [rdma-userspace-missing]

# Jobs
pod-without-the-devices:
  node: {adapters: infiniband, containers: [{env: &two_nodes {WORLD_SIZE: "4", LOCAL_WORLD_SIZE: "2"}}]}
  finds: rdma-not-in-container
  severity: warning
  says: [falls back to TCP]
crashed-container-without-the-devices:
  node: {adapters: roce, engine: {name: docker}, containers: [{state: crash-looping, env: {NCCL_IB_HCA: mlx5}}]}
  finds: rdma-not-in-container
  severity: warning
crashed-container-with-the-devices:
  node: {adapters: roce, engine: {name: docker}, containers: [{state: crash-looping, rdma: true, env: {NCCL_IB_HCA: mlx5}}]}
  resembles: [rdma-not-in-container]
crashed-container-with-a-wrong-list:
  node: {adapters: roce, engine: {name: docker}, containers: [{state: crash-looping, rdma: true, env: {NCCL_IB_HCA: rocep1s0}}]}
  finds: nccl-hca-wrong
  severity: warning
pod-that-stays-on-one-node:
  node: {adapters: infiniband, containers: [{env: {PET_NNODES: "1", NCCL_IB_HCA: mlx5}}]}
  args: [--pod, train-0]
  resembles: [rdma-not-in-container]
pod-with-all-that-it-needs:
  node: {adapters: infiniband, containers: [{rdma: true, env: {<<: *two_nodes, NCCL_IB_HCA: "^=mlx5_1:1"}}]}
  args: [--pod, train-0]
  resembles: [rdma-not-in-container, rdma-userspace-missing, nccl-hca-wrong, gpu-nic-far, imex-unavailable]
image-without-the-efa-plugin:
  node: {adapters: efa, containers: [{rdma: true, env: *two_nodes, remove: [/usr/lib/*/libnccl-net.so]}]}
  finds: rdma-userspace-missing
  says: [libnccl-net.so]
list-of-another-kind-of-node:
  node: {adapters: infiniband, containers: [{rdma: true, files: {/etc/nccl.conf: "# Azure\nNCCL_IB_HCA=mlx5_ib\n"}}]}
  args: [--pod, train-0]
  finds: nccl-hca-wrong
  severity: warning
  says: [/etc/nccl.conf, "=mlx5_0:1,mlx5_1:1"]
the-environment-outweighs-the-file:
  node: {adapters: infiniband, containers: [{rdma: true, env: {NCCL_IB_HCA: mlx5}, files: {/etc/nccl.conf: "NCCL_IB_HCA=mlx5_ib\n"}}]}
  resembles: [nccl-hca-wrong]
prefix-takes-the-management-port:
  node:
    adapters: &with_front_end {cards: 3, port: {2: {name: mlx5_10, kind: roce, default_route: true}}}
    containers: [{rdma: true, env: {NCCL_IB_HCA: "mlx5_0,mlx5_1"}}]
  finds: nccl-hca-wrong
  severity: warning
  explains: [rdma-link-layer-mixed]
  says: [mlx5_10]
rdma-is-turned-off:
  node: {adapters: infiniband, containers: [{rdma: true, env: {<<: *two_nodes, NCCL_IB_DISABLE: "1"}}]}
  finds: nccl-hca-wrong
  severity: warning
job-takes-both-link-layers:
  node: {adapters: *with_front_end, containers: [{rdma: true, env: *two_nodes}]}
  finds: rdma-link-layer-mixed
  severity: warning
one-card-in-the-wrong-mode:
  node: {gpus: 4, adapters: {port: {2: {kind: roce}}}}
  finds: rdma-link-layer-mixed
  severity: warning
exact-list-leaves-the-front-end-out:
  node: {adapters: *with_front_end, containers: [{rdma: true, env: {<<: *two_nodes, NCCL_IB_HCA: "=mlx5_0,mlx5_1"}}]}
  resembles: [rdma-link-layer-mixed, nccl-hca-wrong]
link-local-gid-is-forced:
  node: {adapters: roce, containers: [{rdma: true, env: {NCCL_IB_GID_INDEX: "1"}}]}
  finds: roce-gid-unusable
  severity: warning
  says: [set it to 3]
routable-gid-is-forced:
  node: {adapters: roce, containers: [{rdma: true, env: {NCCL_IB_GID_INDEX: "3"}}]}
  resembles: [roce-gid-unusable]
pod-has-the-adapter-of-another-gpu:
  node: {adapters: infiniband, containers: [{gpus: [0], rdma: [1], env: *two_nodes}]}
  finds: gpu-nic-far
  severity: warning
no-adapter-is-nearer-than-another:
  node: {adapters: {beside_gpus: false}, containers: [{gpus: [0], rdma: [1], env: *two_nodes}]}
  resembles: [gpu-nic-far]
interface-of-another-kind-of-node:
  node:
    containers: [{env: {NCCL_SOCKET_IFNAME: ens5}}]
    files: &interfaces {/proc/<train-0.pid>/net/route: "Iface\tDestination\nbond0\t00000000\nbr-05ab815fa14e\t000013AC\n"}
  finds: nccl-interface-wrong
  severity: warning
  says: [=bond0]
tcp-over-dockers-bridges:
  node: {containers: [{env: *two_nodes}], files: *interfaces}
  finds: nccl-interface-wrong
  severity: warning
  says: [br-05ab815fa14e]
the-bond-is-named:
  node: {containers: [{env: {<<: *two_nodes, NCCL_SOCKET_IFNAME: bond}}], files: *interfaces}
  resembles: [nccl-interface-wrong]

# NVLink between nodes, and the NVSwitches
job-across-a-clique-without-a-channel:
  node: &clique {model: B200, gpus: 2, driver: {version: 580.95.05, flavour: open, fabric: true}, containers: [{env: *two_nodes}]}
  finds: imex-unavailable
  severity: warning
job-across-a-clique-without-the-daemon:
  node: &with_channel
    <<: *clique
    containers: [{env: *two_nodes, files: {/dev/nvidia-caps-imex-channels/channel0: {device: "234:0"}}}]
  finds: imex-unavailable
  severity: warning
  says: [no such process]
job-across-a-clique-with-imex:
  node: {<<: *with_channel, processes: [{command: /usr/bin/nvidia-imex}]}
  resembles: [imex-unavailable]
multicast-fails:
  node:
    files:
      /var/log/fabricmanager.log: "[Feb 27 2100 15:10:02] [ERROR] [tid 18] failed to find the GPU handle 71 in the multicast team request setup 64.\n"
  finds: nvlink-multicast-broken
  gpu_states: [fit, fit]
multicast-failed-before-a-restart-or-the-boot:
  node:
    files:
      /var/log/fabricmanager.log: |
        [Feb 27 2100 15:10:02] [ERROR] [tid 18] failed to find the GPU handle 71 in the multicast team request setup 64.
        Fabric Manager Log initializing at: 2/27/2100 15:20:00.100
        [Feb 27 2020 15:10:02] [ERROR] [tid 18] failed to find the GPU handle 71 in the multicast team request setup 64.
        [Feb 27 2100 15:30:02] [ERROR] [tid 18] detected NVSwitch non-fatal error 12028 on fid 0 on NVSwitch pci bus id 00000000:86:00.0
  resembles: [nvlink-multicast-broken, gpu-xid-fault]
fatal-switch-error-in-fabric-managers-log:
  node:
    files:
      /var/log/fabricmanager.log: "[Feb 27 2100 15:10:02] [ERROR] [tid 18] detected NVSwitch fatal error 20034 on fid 0 on NVSwitch pci bus id 00000000:86:00.0 physical id 3 port 33\n"
  finds: gpu-xid-fault
  subjects: ["0000:86:00.0"]
unhealthy-route-on-a-driver-without-a-summary:
  node: {model: H100, gpus: 8, driver: {version: 570.86.15}, gpu: {2: {fabric_health: unhealthy}}}
  finds: nvlink-fabric-degraded
  says: [a route is unhealthy]
