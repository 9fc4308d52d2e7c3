# Every finding id. data/README.md describes the fields; docs/findings.md is generated from this file.
# Layers follow the way a GPU reaches a program. Within a layer, likelier root causes come first.

# hardware

- id: no-gpu
  layer: hardware
  severity: error
  impact: node
  cure: person
  explains: [driver-not-loaded, driver-root-empty, cdi-spec-stale, cdi-spec-missing, cdi-spec-incomplete,
    device-id-stale, slurm-gres-mismatch, plugin-health-stuck, driver-libs-not-injected, gpu-not-requested,
    driver-capability-missing, device-nodes-missing]
  title: No NVIDIA GPU is on the PCI bus
  cause: >-
    The machine has no GPU, a virtual machine was started without one, or the firmware did not find the card.
    On a CPU node whose default runtime is nvidia, every CUDA image then fails to start, because such images
    ask for all GPUs.
  confirm: >-
    `lspci -d 10de:` lists no display or 3D controller. If it lists one, the fault lies in the driver.
  avoid: Installing a driver. It has nothing to drive.
  fix:
    - text: If this machine should have a GPU, check the instance type, the passthrough settings, and the card's seating and power.
      command: "lspci -d 10de:"
    - text: If it is a CPU node, keep nvidia from being its default runtime, or start CUDA images with NVIDIA_VISIBLE_DEVICES=void.

- id: gpu-fell-off-bus
  layer: hardware
  severity: error
  impact: gpu
  cure: reboot
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault, pci-bar-unassigned, gsp-firmware-failure, driver-not-loaded]
  title: A GPU has fallen off the PCI bus
  cause: >-
    The GPU stopped answering over PCI Express, usually because of power, heat, seating or firmware. It stays
    lost until the node restarts, and calls that list all GPUs can fail with it.
  confirm: >-
    The kernel log has Xid 79 or "fallen off the bus", and nvidia-smi fails on the host too. If the host is fine
    and no GPU address is named, a container has only lost its device access.
  avoid: Leaving the node schedulable. Each pod that lands on it fails and is replaced by another.
  fix:
    - text: Drain the node, so that no more work lands on it.
      action: drain
    - text: Reboot it. If the GPU is still missing, power it off and on.
      action: reboot
    - text: If the fault returns, check power cables, seating, cooling and firmware, then have the GPU replaced.

- id: pci-bar-unassigned
  layer: hardware
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch, driver-not-loaded]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault]
  title: The firmware gave a GPU no PCI address space
  cause: >-
    A data-centre GPU needs a 64-bit memory window as large as its memory. The firmware, or the virtual machine's,
    had no room for one, so the driver's probe fails.
  confirm: >-
    The kernel log has an NVRM line such as "BAR1 is 0M @ 0x0". The kernel's own "failed to assign" lines also
    appear on healthy boots.
  avoid: Reinstalling the driver. The window is assigned before any driver loads.
  fix:
    - text: On bare metal, turn on above-4G decoding in the firmware. In a virtual machine, boot with UEFI and enlarge the 64-bit MMIO window.
    - text: If the firmware has no such setting, add pci=realloc to the kernel command line and reboot.

- id: gpu-memory-ecc-fault
  layer: hardware
  severity: error
  impact: gpu
  cure: reset
  clears_by: test
  explains: [plugin-health-stuck, cuda-init-failed, uvm-hmm-init-failure]
  explains_on_same_subject: [gpu-xid-fault, gpu-reset-pending, application-fault]
  title: A GPU's memory has an uncorrectable error
  cause: >-
    ECC found damage that it could not repair, or the GPU could not take the damaged row out of use. Jobs that
    touch that memory are stopped. A reset swaps in a spare row while any are left.
  confirm: >-
    `nvidia-smi -q -d ECC,ROW_REMAPPER` shows volatile uncorrectable errors or a remapping failure. Corrected errors
    and lifetime totals are no fault.
  avoid: Restarting the device plugin. It forgets the fault and offers the GPU again.
  fix:
    - text: Drain the node, then reset the GPU.
      action: reset
    - text: Check the remapped rows. After a remapping failure, have the GPU replaced.
      command: nvidia-smi -q -d ROW_REMAPPER

- id: gpu-xid-fault
  layer: hardware
  severity: error
  impact: gpu
  cure: reset
  clears_by: test
  explains: [plugin-health-stuck, cuda-init-failed, uvm-hmm-init-failure]
  explains_on_same_subject: [driver-hung, application-fault, nvlink-down, nvlink-fabric-degraded]
  title: A GPU reported a hardware or firmware fault
  cause: >-
    The driver logged an Xid that points at the GPU, its links or its firmware rather than at a program.
  confirm: >-
    `sudo dmesg | grep Xid` gives the number and the GPU, and `gpunode explain xid <number>` its meaning. The first
    Xid counts; later ones often follow from it. One from before the last driver load or reset is history.
  fix:
    - text: Drain the node, then reset the GPU. Reboot if the reset fails.
      action: reset
    - text: If the same GPU fails again, collect a report for the vendor.
      command: sudo nvidia-bug-report.sh

- id: gpu-init-failed
  layer: hardware
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch]
  explains_on_same_subject: [driver-hung, application-fault]
  title: The driver could not start a GPU
  cause: >-
    The GPU is on the bus and the module is loaded, but bringing the GPU up failed, so NVML and CUDA leave it out.
    This is what remains once firmware, module flavour and PCI address space are ruled out.
  confirm: >-
    The kernel log has "RmInitAdapter failed!", and `nvidia-smi -L` lists fewer GPUs than `lspci -d 10de:`. Lines
    just before it about GSP, open kernel modules or a BAR name a more exact cause.
  avoid: Reading the three numbers in the message as a cause. The last is a line of the driver's source.
  fix:
    - text: Drain the node, then power it off and on. A warm reboot may leave the GPU as it is.
    - text: If the same GPU fails again, check its power cables and seating, then have it replaced.

- id: nvlink-down
  layer: hardware
  severity: error
  impact: gpu
  cure: reboot
  explains_on_same_subject: [nvlink-fabric-degraded, plugin-health-stuck]
  title: A GPU's NVLinks are down or failing
  cause: >-
    A link to another GPU or to an NVSwitch did not train, or reported a fatal error. Collectives across that
    link fail, hang or slow down.
  confirm: >-
    `nvidia-smi nvlink --status` shows fewer active links than on the sibling GPUs, or the kernel log has an NVLink
    Xid or a fatal SXid. Inactive links on a PCIe card without a bridge, or with MIG on, are normal.
  fix:
    - text: Drain the node and reboot it, so that all GPUs and switches train their links together.
      action: reboot
    - text: If the same link stays down, have the bridge or the baseboard checked.
      command: nvidia-smi nvlink --status

- id: nvlink-fabric-degraded
  layer: hardware
  severity: error
  impact: gpu
  cure: reset
  title: A GPU's NVLink fabric is unhealthy, or has limited capacity
  cause: >-
    The GPU has joined its NVSwitch fabric, and the driver reports a broken route, a wrong configuration or lost
    bandwidth. Traffic to other GPUs fails or slows down. Limited capacity is a warning.
  confirm: >-
    In `nvidia-smi -q`, the Fabric section has a Health Summary of Unhealthy or Limited Capacity, and the lines
    below it say why.
  fix:
    - text: See which part of the fabric's health is at fault.
      command: nvidia-smi -q -i <gpu>
    - text: Drain the node and reset the GPU, so that it joins the fabric again.
      action: reset
    - text: If that does not help, read Fabric Manager's log, and have the switches and their cables checked.

- id: gpu-repair-unfinished
  layer: hardware
  severity: error
  impact: gpu
  cure: test
  explains: [plugin-health-stuck]
  title: A GPU's repair has not ended with a passed test
  cause: >-
    A reset or a reboot removes the signs of a fault, whether or not it cures it. So a GPU that `gpunode repair` has
    begun on stays out of service until it passes its tests.
  confirm: >-
    `gpunode repair --dry-run` shows the next step, and `gpunode history` the earlier ones.
  avoid: Removing /var/lib/gpunode/incidents.json. That returns the GPU untested.
  fix:
    - text: Go on with the repair. It returns the GPU once the tests pass.
      action: test

- id: gpu-reset-pending
  layer: hardware
  severity: warning
  impact: gpu
  cure: reset
  title: A GPU needs a reset to take damaged memory out of use
  cause: >-
    The GPU has marked a memory row or page as bad. The change takes effect at its next reset; until then it
    goes on working.
  confirm: >-
    `nvidia-smi -q -d ROW_REMAPPER,PAGE_RETIREMENT` says that one is pending. Remaps that are complete are no fault.
  fix:
    - text: Reset the GPU when it is idle, or reboot the node.
      action: reset

- id: gpu-fault-recurring
  layer: hardware
  severity: warning
  impact: gpu
  cure: person
  title: A GPU keeps having hardware faults
  cause: >-
    The same GPU had hardware faults in two or more boots or loads of the driver within 14 days. Each reboot or reload
    cleared the fault and left its cause, so it is likely to come back under load.
  confirm: >-
    `sudo journalctl _TRANSPORT=kernel | grep Xid` lists the faults of every boot that the journal keeps.
  avoid: Rebooting again and returning the node to service unchanged.
  fix:
    - text: Check the GPU's power cables, seating and cooling, and the server's firmware. Then test it under load.
      command: sudo gpunode check
    - text: If it fails again, collect a report and have the GPU replaced.
      command: sudo nvidia-bug-report.sh

- id: gpu-thermal-slowdown
  layer: hardware
  severity: warning
  impact: gpu
  cure: person
  title: A GPU is slowing itself down because it is too hot
  cause: >-
    The GPU or its memory has reached its own temperature limit, and the clocks are cut. In a collective job, all
    other GPUs wait for it.
  confirm: >-
    `nvidia-smi -q -d PERFORMANCE,TEMPERATURE` shows a thermal slowdown as active. Low clocks at idle, and a power
    cap under load, are normal.
  fix:
    - text: Check the fans, the airflow and the inlet temperature. One GPU much hotter than its siblings points at its heat sink.
      command: nvidia-smi -q -d TEMPERATURE

- id: gpu-power-brake
  layer: hardware
  severity: warning
  impact: gpu
  cure: person
  title: The server is braking a GPU to save power
  cause: >-
    The board has raised the power brake signal, which cuts the GPU's clocks to a fraction. A failed, unplugged or
    overloaded power supply is the usual reason.
  confirm: >-
    `nvidia-smi -q -d PERFORMANCE` shows "HW Power Brake Slowdown" as active. "SW Power Cap" under load is normal.
  fix:
    - text: Check the power supplies, their feeds and the power policy in the server's management controller.
      command: sudo ipmitool sel elist

- id: pcie-link-degraded
  layer: hardware
  severity: warning
  impact: gpu
  cure: person
  title: The PCI Express link of a GPU or an RDMA adapter is narrower or noisier than it should be
  cause: >-
    The link trained with fewer lanes than both ends support, or keeps resending packets. Copies between host and
    GPU slow down, and the GPU may later fall off the bus.
  confirm: >-
    `sudo lspci -vv -d 10de:` shows a width in LnkSta below that of both the card and its slot. A lower speed at
    idle, and a narrow link in a virtual machine, are normal.
  fix:
    - text: Drain the node and power it off and on. If the link stays degraded, reseat the card and its riser.

- id: p2p-blocked-by-acs-iommu
  layer: hardware
  severity: warning
  impact: gpu
  cure: person
  title: PCI access control or the IOMMU is in the way of a GPU's traffic to other GPUs or to adapters
  cause: >-
    Bridges with ACS on send peer traffic through the CPU, where the IOMMU may slow or drop it. Collectives over
    PCI Express then crawl, or hang without an error.
  confirm: >-
    The job runs with NCCL_P2P_DISABLE=1, and `sudo lspci -vvv | grep ACSCtl` shows ReqRedir+. Too little shared
    memory gives an error, not a hang.
  avoid: >-
    Keeping NCCL_P2P_DISABLE=1, which is slow. Turning ACS off on a host of virtual machines, which ends their
    isolation.
  fix:
    - text: On bare metal that hosts no virtual machines, turn off ACS or the IOMMU in the firmware and reboot.

# kernel

- id: secure-boot-rejects-module
  layer: kernel
  severity: error
  impact: node
  cure: person
  explains: [driver-not-loaded]
  title: Secure Boot keeps the NVIDIA module from loading
  cause: >-
    The module is unsigned, or signed with a key that the firmware does not trust, and the kernel enforces
    signatures.
  confirm: >-
    `sudo modprobe nvidia` says "Key was rejected by service", and `mokutil --sb-state` says enabled. The line
    "module verification failed" is harmless, since the module then loads.
  avoid: Turning Secure Boot off as the first step.
  fix:
    - text: Install the distribution's signed modules, or enrol the key that signs yours and confirm it on the console at the next boot.
      command: sudo mokutil --import <public-key-file>

- id: nouveau-loaded
  layer: kernel
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch, driver-not-loaded]
  title: The nouveau or nova driver holds the GPU
  cause: >-
    The kernel's own driver claimed the GPU early in the boot, usually from the initramfs, so NVIDIA's module
    finds no free device.
  confirm: >-
    `lspci -k -d 10de:` shows nouveau or NovaCore as the driver in use.
  avoid: Blacklisting nouveau alone, or without rebuilding the initramfs.
  fix:
    - text: Blacklist the kernel's own drivers.
      command: printf 'blacklist %s\n' nouveau nova nova_core nova_drm | sudo tee /etc/modprobe.d/blacklist-nouveau.conf
    - text: Rebuild the initramfs with this distribution's tool, then reboot.

- id: gpu-bound-to-vfio
  layer: kernel
  severity: error
  impact: gpu
  cure: person
  explains: [driver-not-loaded, driver-root-empty, cdi-spec-stale, cdi-spec-missing, cdi-spec-incomplete,
    device-id-stale, slurm-gres-mismatch, plugin-health-stuck, driver-libs-not-injected, gpu-not-requested,
    driver-capability-missing, device-nodes-missing]
  title: The GPUs are bound to vfio-pci, for virtual machines
  cause: >-
    A GPU that is set aside for passthrough cannot be used by the host's driver or its containers. This is often
    intended, as on a KubeVirt node.
  confirm: >-
    `lspci -k -d 10de:` shows vfio-pci as the driver in use.
  avoid: Unbinding a GPU while a virtual machine is using it.
  fix:
    - text: If passthrough is intended, keep GPU containers and the nvidia runtime off this node.
    - text: If not, stop the virtual machines, remove the vfio-pci ids or override from the boot configuration, and reboot.
      command: grep -rs vfio /proc/cmdline /etc/modprobe.d /etc/driverctl.d

- id: gpu-unsupported-by-driver
  layer: kernel
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch, driver-not-loaded]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault]
  title: This driver branch does not support the GPU
  cause: >-
    The GPU is older or newer than the driver. Kepler ends with branch 470; Maxwell, Pascal and Volta end with 580.
  confirm: >-
    The kernel log says that the GPU is "supported through" a legacy branch, or "not supported by" this release.
    A message that names the GPU System Processor is about the module's flavour instead.
  avoid: Upgrading to the newest driver when the GPU is the older of the two.
  fix:
    - text: Install the branch that the kernel log names, or a newer driver for a GPU that is too new, then reboot.
      command: sudo dmesg | grep NVRM

- id: proprietary-module-required
  layer: kernel
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch, driver-not-loaded]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault, gsp-firmware-failure, gpu-unsupported-by-driver]
  title: The open kernel module cannot drive this GPU
  cause: >-
    The open module relies on the GPU System Processor, which GPUs before Turing lack.
  confirm: >-
    The kernel log says that the GPU "does not include the required GPU System Processor", and `modinfo -F license
    nvidia` prints Dual MIT/GPL.
  avoid: Moving a fleet with older GPUs to the open module all at once.
  fix:
    - text: Install the proprietary kernel module, from branch 580 at the latest, then reboot.

- id: open-module-required
  layer: kernel
  severity: error
  impact: gpu
  cure: person
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch, driver-not-loaded]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault, gsp-firmware-failure, gpu-unsupported-by-driver]
  title: This GPU works only with the open kernel module
  cause: >-
    Blackwell and later GPUs are not supported by the proprietary module. It loads, and then finds no devices.
  confirm: >-
    The kernel log says "requires use of the NVIDIA open kernel modules", and /proc/driver/nvidia/version lacks the
    word Open.
  avoid: Choosing the flavour from a fixed list of PCI ids. New products are missing from it.
  fix:
    - text: Install the open kernel module of the same driver version, then reboot.

- id: selinux-denies-module-load
  layer: kernel
  severity: error
  impact: node
  cure: person
  explains: [driver-not-built-for-kernel, driver-not-loaded, driver-libs-missing, driver-root-empty,
    runtime-not-configured, gpu-component-down]
  title: SELinux does not let the driver's pod load its module
  cause: >-
    The GPU Operator's driver pod builds the module and loads it. In enforcing mode the kernel refuses a module whose
    file has a container's label, and modprobe says "Permission denied".
  confirm: "`sudo ausearch -m avc | grep module_load` shows the denial."
  avoid: Installing the driver's packages on the node. They would compete with the Operator's driver.
  fix:
    - text: Turn on SELinux support in the container runtime (enable_selinux = true for containerd), and restart it.
    - text: Upgrade the driver's image, since newer ones relabel the module. Then delete the driver's pod.

- id: wsl-gpu-unavailable
  layer: kernel
  severity: error
  impact: node
  cure: person
  explains: [no-gpu, driver-not-loaded, driver-libs-missing, device-nodes-missing, cuda-init-failed]
  title: Windows gives WSL no GPU
  cause: >-
    WSL 2 reaches the GPU through /dev/dxg and the libraries that Windows mounts in /usr/lib/wsl/lib. They are missing
    under WSL 1, with a Windows that is too old, or when the Windows driver is missing or was just replaced.
  confirm: "`ls /dev/dxg /usr/lib/wsl/lib/libcuda.so.1` fails, or `nvidia-smi` works in Windows and not in WSL."
  avoid: Installing a Linux driver. WSL cannot use one.
  fix:
    - text: In Windows, install NVIDIA's current driver. Then run `wsl --update` and `wsl --shutdown` there.
    - text: Check in Windows that `wsl --list --verbose` shows version 2 for this distribution.

- id: driver-not-built-for-kernel
  layer: kernel
  severity: error
  impact: node
  cure: person
  explains: [driver-not-loaded]
  title: The NVIDIA module was not built for the running kernel
  cause: >-
    The kernel was upgraded and the module was not rebuilt, because the headers are missing, the build failed or
    the driver was installed without DKMS.
  confirm: >-
    `find /lib/modules -name 'nvidia*.ko*'` shows the module only under a release other than `uname -r`.
  avoid: Running the .run installer without DKMS, or on top of packages.
  fix:
    - text: Install the headers of the running kernel, or the prebuilt module for it. Booting the previous kernel also works.
    - text: Build and load the module.
      command: sudo dkms autoinstall && sudo modprobe nvidia

- id: driver-not-loaded
  layer: kernel
  severity: error
  impact: node
  cure: load-module
  explains: [driver-root-empty, cdi-spec-stale, cdi-spec-missing, cdi-spec-incomplete, device-id-stale,
    slurm-gres-mismatch, plugin-health-stuck, driver-libs-not-injected, gpu-not-requested,
    driver-capability-missing, device-nodes-missing]
  title: The NVIDIA kernel module is not loaded
  cause: >-
    The node has a GPU, but the driver is not installed, was not loaded at boot, or its container is still
    starting.
  confirm: >-
    `lspci -d 10de:` lists a GPU and /proc/driver/nvidia/version is missing. What `sudo modprobe nvidia` prints
    tells a missing module from a rejected one.
  avoid: Installing the whole CUDA toolkit to get a driver.
  fix:
    - text: Load the module. If there is none, install the NVIDIA driver first.
      action: load-module
      with: {module: nvidia}
    - text: If it does not load, read the reason.
      command: sudo dmesg | gpunode explain -

- id: gsp-firmware-failure
  layer: kernel
  severity: error
  impact: gpu
  cure: reboot
  clears_by: test
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch]
  explains_on_same_subject: [gpu-init-failed, driver-hung, gpu-xid-fault, gpu-reset-pending, pcie-link-degraded,
    application-fault]
  title: A GPU's GSP firmware has failed or stopped answering
  cause: >-
    Much of the driver runs on a processor inside the GPU. Its firmware is missing, did not boot, crashed or hung,
    so calls to that GPU stall until they time out.
  confirm: >-
    The kernel log has Xid 119 or 120, or says that the GSP firmware could not be loaded or started. Calls stall
    here; with a GPU that is off the bus they fail at once.
  avoid: Setting NVreg_EnableGpuFirmware=0 with the open module, which cannot work without GSP.
  fix:
    - text: Drain the node, stop whatever holds the GPU, such as monitoring agents, and reboot.
      action: reboot
    - text: If the log says that a gsp_*.bin file is missing, install the firmware of the same driver version.
    - text: If it happens again, move to the newest release of the driver branch.

- id: driver-hung
  layer: kernel
  severity: error
  impact: gpu
  cure: reboot
  clears_by: test
  is_silence: true
  explains: [nvlink-down, fabric-manager-not-running, cuda-init-failed, uvm-hmm-init-failure, device-nodes-missing,
    device-id-stale, plugin-health-stuck, slurm-gres-mismatch]
  title: A call into the driver hung or crashed
  cause: >-
    The driver is stuck waiting for a GPU or for a lock. Every further caller queues behind it, and may become
    unkillable.
  confirm: >-
    `ps -eo pid,stat,wchan:30,comm` shows GPU programs in state D, and the kernel log often has an Xid before the
    first of them. A start of half a minute on a node without persistence is normal, and `gpunode doctor --debug`
    shows how long each call takes.
  avoid: Running nvidia-smi again and again. Each copy hangs too.
  fix:
    - text: Look for the fault that came first.
      command: sudo dmesg | gpunode explain -
    - text: Drain the node and reboot it.
      action: reboot

- id: imex-unavailable
  layer: kernel
  severity: warning
  impact: network
  cure: person
  title: Memory cannot be shared with other nodes over NVLink
  cause: >-
    The driver has switched off fabric memory for the whole node, and asks for the IMEX domain to be recovered.
    Or a job that spans nodes has no IMEX channel, or no daemon. No GPU is at fault, and jobs that stay on this node
    still work.
  confirm: >-
    The kernel log has Xid 154 with the action `Recover IMEX Domain`, or `nvidia-smi -q` shows that recovery action.
  avoid: Resetting a GPU or having it replaced.
  fix:
    - text: See which nodes of the domain have lost each other.
      command: nvidia-imex-ctl -N
    - text: Stop the jobs that span the domain, then restart IMEX on each of its nodes.
      action: restart-unit
      with: {unit: nvidia-imex}

- id: uvm-not-loaded
  layer: kernel
  severity: error
  impact: node
  cure: load-module
  clears_by: cuda-start
  explains: [plugin-health-stuck, device-nodes-missing, cdi-spec-stale, cdi-spec-incomplete]
  title: The nvidia_uvm module, which CUDA needs, is not loaded
  cause: >-
    The module is loaded on demand by the first privileged CUDA program. A container cannot load it, so after a
    boot nvidia-smi works and CUDA does not.
  confirm: >-
    `lsmod | grep nvidia_uvm` prints nothing.
  avoid: One privileged run. It hides the fault until the next boot.
  fix:
    - text: Load the module and create its device nodes.
      action: load-module
      with: {module: nvidia_uvm}
    - text: Have that done at every boot, before the container runtime starts. Recreate the containers that started without it.

- id: device-nodes-missing
  layer: kernel
  severity: error
  impact: node
  cure: create-device-nodes
  explains: [cuda-init-failed, uvm-broken-after-suspend, cdi-spec-stale, slurm-gres-mismatch]
  title: NVIDIA device nodes are missing from /dev, or out of date
  cause: >-
    The driver's nodes are made by the first privileged program that uses it, not by the kernel. The major number
    of /dev/nvidia-uvm can also change whenever its module is loaded.
  confirm: >-
    `ls -l /dev/nvidia*` lacks a node, or shows a major number other than the one in /proc/devices. A node that
    exists but gives "Operation not permitted" is a matter of device access.
  avoid: Running mknod with a fixed major number for nvidia-uvm.
  fix:
    - text: Create the nodes.
      action: create-device-nodes
    - text: Have that done at every boot, before the container runtime starts. Recreate the containers that started without the nodes.

- id: uvm-broken-after-suspend
  layer: kernel
  severity: error
  impact: node
  cure: load-module
  clears_by: cuda-start
  title: CUDA stopped working when the machine was suspended
  cause: >-
    The machine slept while nvidia_uvm was in use, and the module did not recover. NVML works; CUDA gives error 999.
  confirm: >-
    `sudo dmesg | grep 'PM: suspend exit'` shows a resume before the failures began. A stale /dev/nvidia-uvm gives
    the same error without one.
  avoid: Restarting only the application.
  fix:
    - text: Stop every program that uses CUDA, then reload the module.
      action: load-module
      with: {module: nvidia_uvm, reloads: true}

- id: uvm-hmm-init-failure
  layer: kernel
  severity: error
  impact: node
  cure: person
  clears_by: cuda-start
  title: CUDA cannot start because heterogeneous memory management fails on this kernel
  cause: >-
    On some kernels the open module's nvidia_uvm cannot reserve addresses for HMM. NVML works, the kernel log is
    clean, and cuInit gives error 3.
  confirm: >-
    Even a new, single process gets error 3, the module is the open one, and
    /sys/module/nvidia_uvm/parameters/uvm_disable_hmm is N. Error 3 in a forked child alone is the program's fault.
  avoid: Booting with nokaslr, which weakens the kernel.
  fix:
    - text: Turn HMM off.
      command: echo 'options nvidia_uvm uvm_disable_hmm=1' | sudo tee /etc/modprobe.d/nvidia-uvm-hmm.conf
    - text: Stop every program that uses CUDA, then reload the module.
      action: load-module
      with: {module: nvidia_uvm, reloads: true}

# driver

- id: wsl-linux-driver-installed
  layer: driver
  severity: error
  impact: node
  cure: person
  explains: [driver-version-mismatch, image-ships-driver-libs, cuda-init-failed]
  title: A Linux driver is installed inside WSL
  cause: >-
    In WSL the driver comes from Windows, in /usr/lib/wsl/lib. A Linux driver's libcuda looks for a kernel module that
    WSL does not have, so a program that loads it finds no GPU. The packages `cuda` and `nvidia-cuda-toolkit` pull it in.
  confirm: "`ldconfig -p | grep libcuda.so.1` lists a copy outside /usr/lib/wsl."
  fix:
    - text: Remove the Linux driver's packages. For the compiler, install only NVIDIA's `cuda-toolkit` package.

- id: driver-version-mismatch
  layer: driver
  severity: error
  impact: node
  cure: reboot
  explains: [fabric-manager-not-running, fabric-manager-version-mismatch, cuda-compat-unusable]
  title: The loaded kernel module and the driver's libraries are different versions
  cause: >-
    The driver was upgraded, often unattended, while the old module stayed loaded. The two must match exactly.
  confirm: >-
    nvidia-smi fails on the host too, and /proc/driver/nvidia/version differs from the suffix of libnvidia-ml.so.
    If the host is fine, the container brings libraries of its own.
  avoid: >-
    Purging and reinstalling the driver. Rebooting while the upgrade is half done, which loads the old module again.
  fix:
    - text: Check that the module on disk has the libraries' version. If it has not, finish the upgrade and rebuild the initramfs.
      command: modinfo -F version nvidia
    - text: Drain the node and reboot it.
      action: reboot
    - text: Hold the driver's packages, so that they change only when you choose.

- id: driver-libs-missing
  layer: driver
  severity: error
  impact: node
  cure: person
  explains: [driver-root-empty, cdi-spec-stale, cdi-spec-missing, cdi-spec-incomplete, device-id-stale,
    slurm-gres-mismatch, plugin-health-stuck, driver-libs-not-injected, gpu-not-requested,
    driver-capability-missing, device-nodes-missing]
  title: The kernel module is loaded, but the driver's libraries are not installed
  cause: >-
    Only the kernel part of the driver is on the node. Without libcuda.so.1 and libnvidia-ml.so.1, there is
    nothing to give to containers.
  confirm: >-
    `ldconfig -p | grep -E 'libcuda.so.1|libnvidia-ml.so.1'` prints nothing on the host, and no driver container
    provides them.
  avoid: Installing the libraries in the image.
  fix:
    - text: Install the driver's user-space packages on the node, in exactly the loaded module's version.
      command: cat /proc/driver/nvidia/version

- id: driver-root-empty
  layer: driver
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [ldconfig-hook-failed, driver-libs-not-injected]
  title: Something looks for the driver in a directory that holds none
  cause: >-
    /run/nvidia/driver is filled only by a driver container. Where the driver is installed on the host, that directory
    is empty or missing, and whatever chroots into it or loads libraries from it fails.
  confirm: >-
    `ls /run/nvidia/driver` shows no usr directory while nvidia-smi works on the host. If a driver container is still
    starting, wait for it.
  avoid: Copying nvidia-smi into the directory. Its loader and libraries are not there, so the error stays the same.
  fix:
    - text: Point whatever names the directory at / instead. In scripts, drop the chroot; in the toolkit's config.toml, set root, and ldconfig to match.
      command: grep -rsn /run/nvidia/driver /etc/nvidia-container-runtime /usr/local/nvidia/toolkit/.config
    - text: With the GPU Operator and a driver on the host, set driver.enabled=false.
    - text: A benchmark that asks whether the GPUs are busy can be replaced by this, which needs no chroot.
      command: sudo gpunode check cuda nccl --if-busy skip

- id: fabric-manager-version-mismatch
  layer: driver
  severity: error
  impact: node
  cure: person
  explains: [fabric-manager-not-running]
  title: Fabric Manager and the driver are different versions
  cause: >-
    Fabric Manager exits unless its version is exactly the driver's. The NVSwitches then stay unconfigured, and
    programs see only CUDA error 802.
  confirm: >-
    `journalctl -u nvidia-fabricmanager` names two versions that do not match.
  avoid: Matching only the branch. Every part of the version counts.
  fix:
    - text: Install the Fabric Manager of exactly the driver's version, and hold both packages.
      command: cat /proc/driver/nvidia/version
    - text: Start it.
      action: restart-unit
      with: {unit: nvidia-fabricmanager}

- id: nvlsm-missing
  layer: driver
  severity: error
  impact: node
  cure: person
  explains: [fabric-manager-not-running]
  title: The NVLink subnet manager is not running
  cause: >-
    From B100 and B200 boards on, Fabric Manager reaches the switches through NVLSM and the ib_umad module. Without
    them the fabric stays "In Progress", and CUDA gives error 802.
  confirm: >-
    The board is Blackwell or later, `pgrep nvlsm` prints nothing, and Fabric Manager logs NV_WARN_NOTHING_TO_DO.
    That warning is harmless on a machine without NVSwitches.
  fix:
    - text: Install NVLSM and the InfiniBand diagnostic tools, then start Fabric Manager, which starts NVLSM.
      command: sudo modprobe ib_umad && sudo systemctl restart nvidia-fabricmanager

- id: fabric-manager-not-running
  layer: driver
  severity: error
  impact: node
  cure: restart-service
  explains: [plugin-health-stuck, cuda-init-failed]
  title: Fabric Manager is not running on a node with NVSwitches
  cause: >-
    GPUs behind NVSwitches refuse CUDA, with error 802, until Fabric Manager has configured the switches.
    nvidia-smi works all the same.
  confirm: >-
    `systemctl status nvidia-fabricmanager` shows it missing or stopped, and its log names neither two versions
    nor NV_WARN_NOTHING_TO_DO.
  avoid: Installing DCGM in its place. Starting it on a machine without NVSwitches.
  fix:
    - text: Install the Fabric Manager of exactly the driver's version, and start it.
      action: enable-units
      with: {units: [nvidia-fabricmanager]}
    - text: If it stops again, read the reason.
      command: journalctl -b -u nvidia-fabricmanager | gpunode explain -

- id: mig-layout-lost
  layer: driver
  severity: error
  impact: gpu
  cure: partition
  explains_on_same_subject: [mig-without-instances]
  title: A GPU no longer has the MIG layout that was applied to it
  cause: >-
    A reboot, a reset or a reload of the driver destroys every MIG instance, and nothing has made them again. Or
    another program has changed them. It is a warning while something can still run on the GPU.
  confirm: >-
    `gpunode mig export` differs from the layout in /var/lib/gpunode/mig.json.
  fix:
    - text: Restore the layout. If the change was meant, apply the new layout with `gpunode mig apply` instead.
      command: sudo gpunode mig restore
    - text: Have it restored at every boot, unless gpunode's agent manages MIG on this node.
      action: enable-units
      with: {units: [gpunode-mig.service]}

- id: mig-without-instances
  layer: driver
  severity: error
  impact: gpu
  cure: partition
  explains: [cuda-init-failed, device-id-stale]
  title: A GPU is in MIG mode and has no instances
  cause: >-
    In MIG mode CUDA runs only on instances. The mode can outlast a reboot, and the instances never do.
  confirm: >-
    nvidia-smi shows MIG as enabled, and `nvidia-smi -L` lists no MIG device under the GPU.
  fix:
    - text: Create instances, now and at every boot. `nvidia-smi mig -lgip` lists the profiles.
      command: sudo nvidia-smi mig -i <gpu> -cgi <profiles> -C
    - text: Or turn MIG off.
      command: sudo nvidia-smi -i <gpu> -mig 0

- id: vgpu-unlicensed
  layer: driver
  severity: error
  impact: gpu
  cure: person
  explains: [cuda-init-failed]
  title: The virtual GPU has no licence
  cause: >-
    An unlicensed vGPU slows down after about 20 minutes, and CUDA may call it busy or unavailable while it is idle.
  confirm: >-
    `nvidia-smi -q | grep 'License Status'` says Unlicensed.
  avoid: Restarting containers. The licence belongs to the virtual machine.
  fix:
    - text: Check the token in /etc/nvidia/ClientConfigToken, the clock and the route to the licence server, then restart the licence daemon.
      action: restart-unit
      with: {unit: nvidia-gridd}

- id: cuda-init-failed
  layer: driver
  severity: error
  impact: node
  cure: person
  clears_by: cuda-start
  explains: [plugin-health-stuck]
  title: NVML works, but CUDA does not start
  cause: >-
    The driver answers management calls, yet cuInit fails, and none of the usual reasons (nvidia_uvm, the fabric,
    MIG, a wrong libcuda) explains it.
  confirm: >-
    nvidia-smi works, and a new process that only calls cuInit fails on the host as well. `gpunode explain cuda
    <code>` gives the meaning of its result.
  fix:
    - text: Look for a fault in the kernel log.
      command: sudo dmesg | gpunode explain -
    - text: Stop every program that uses CUDA and reload nvidia_uvm. If that does not help, drain the node and reboot it.
      action: load-module
      with: {module: nvidia_uvm, reloads: true}

- id: known-bad-combination
  layer: driver
  severity: warning
  impact: node
  cure: person
  title: These versions are known to fail together
  cause: >-
    Public reports tie this driver or toolkit version to failures with this GPU, kernel or companion program.
  confirm: >-
    `gpunode doctor` names the combination, its symptom and the report.
  avoid: Changing the system around the faulty version, such as booting back to cgroup v1.
  fix:
    - text: Move the named component to a version without the fault.

- id: mps-daemon-down
  layer: driver
  severity: warning
  impact: gpu
  stops: device-plugin
  cure: restart-service
  explains_on_same_subject: [exclusive-mode-left-over, plugin-health-stuck]
  title: A GPU is to be shared through MPS, and its daemon does not run
  cause: >-
    The device plugin's configuration or a claim asks for MPS. Either `gpunode mps` does not run on the node, or the
    control daemon that it starts has failed. Until the daemon runs, the GPU's shares are not offered.
  confirm: >-
    The daemon's status.json under /run/gpunode/mps says why, and its log is beside it.
  fix:
    - text: Run `gpunode mps` on the node, through the chart's mps.enabled or as a service.
      action: enable-units
      with: {units: [gpunode-mps.service]}

- id: exclusive-mode-left-over
  layer: driver
  severity: warning
  impact: gpu
  cure: person
  explains_on_same_subject: [compute-mode-exclusive]
  title: MPS has left a GPU in exclusive mode
  cause: >-
    `gpunode mps` makes a GPU exclusive for its daemon, and restores the mode when it ends. It was killed before it
    could. A second process on the GPU now gets CUDA error 46, busy or unavailable.
  confirm: >-
    `nvidia-smi -q -d COMPUTE` shows Exclusive_Process, and `gpunode mps` does not run.
  fix:
    - text: Restore the mode. Starting `gpunode mps` again does that too.
      command: sudo gpunode mps --stop

- id: compute-mode-exclusive
  layer: driver
  severity: info
  impact: gpu
  cure: person
  title: A GPU admits only one process, or none
  cause: >-
    In the Exclusive_Process compute mode a second process gets CUDA error 46, busy or unavailable. In the
    Prohibited mode every process does. MPS sets the first on purpose.
  confirm: >-
    `nvidia-smi -q -d COMPUTE,PIDS` shows the mode and the process that holds the GPU.
  avoid: Forcing exclusive mode on a time-sliced GPU.
  fix:
    - text: To share the GPU, use MPS or go back to the default mode.
      command: sudo nvidia-smi -i <gpu> -c DEFAULT

# runtime

- id: runtime-config-invalid
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The container runtime's configuration is invalid
  cause: >-
    A file does not parse, repeats a table, has a drop-in of a newer version than the main file, or names a default
    handler that it does not define. The daemon then fails at its next start, or runs without its CRI plugin.
  confirm: >-
    The daemon's log names the file or the key. `containerd config dump` and `dockerd --validate` read the
    configuration without a restart.
  avoid: Replacing the file with a default or a dump, which loses or pins the node's other settings.
  fix:
    - text: Correct the named file, check it, and only then restart the daemon.

- id: engine-cannot-see-host-driver
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The container engine is cut off from the host's driver
  cause: >-
    Docker Desktop on Linux runs containers in a virtual machine, and the Docker snap in a confinement. Neither
    sees the host's libraries as the toolkit expects.
  confirm: >-
    `docker context ls` marks desktop-linux, or `snap list docker` finds one. The same command often works under sudo.
  avoid: Removing /var/lib/docker, which deletes every image and volume.
  fix:
    - text: Use the Docker Engine that is installed on the host.
      command: docker context use default

- id: runtime-binary-missing
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The NVIDIA runtime or hook program is missing
  cause: >-
    The configuration, or `docker run --gpus`, needs a program of the NVIDIA Container Toolkit that is not installed
    or not on the daemon's PATH.
  confirm: >-
    `command -v nvidia-container-runtime nvidia-container-runtime-hook nvidia-container-cli` misses one, or the path
    in the configuration does not exist. If all are there, the daemon started before they were installed.
  avoid: Deleting all of daemon.json. Following recipes for the retired nvidia-docker2.
  fix:
    - text: Have the handler run gpunode, or remove the stale entry from the configuration.
      action: configure-runtime
    - text: Restart the container runtime.
      action: restart-unit

- id: runtime-config-wrong-file
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: configure-runtime
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The nvidia handler is in a file that the runtime does not read
  cause: >-
    k3s, RKE2, MicroK8s and rootless Docker keep their configuration elsewhere, and containerd reads a drop-in only
    if the main file imports it.
  confirm: >-
    The error survives a restart, and `ps -o args= -C containerd,dockerd` or the imports line names other files than
    the edited one.
  avoid: Editing /etc/containerd on k3s, RKE2 or MicroK8s.
  fix:
    - text: Put the handler in the file that the running daemon reads, or in the template that it is generated from, and restart the daemon.
    - text: With the GPU Operator, set the toolkit's CONTAINERD_CONFIG and CONTAINERD_SOCKET to that daemon's paths.

- id: runtime-config-overwritten
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: configure-runtime
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The runtime's NVIDIA settings were overwritten
  cause: >-
    k3s, RKE2 and MicroK8s write containerd's configuration anew at each start. On containerd 1.x, an imported
    file also replaces the whole CRI section.
  confirm: >-
    The edit is gone after a restart, or `containerd config dump` lacks settings that one of the files has.
  avoid: A config.toml.tmpl that holds only the handler. The network settings are then lost.
  fix:
    - text: On k3s and RKE2, put nvidia-container-runtime on the service's PATH, and set default-runtime in its config.yaml if it is to be the default.
    - text: On containerd 1.x, keep all CRI settings in one file. Then restart the service.

- id: runtime-not-configured
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: configure-runtime
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The container runtime has no nvidia handler
  cause: >-
    Nothing tells the runtime to add the driver and the devices to a container. Containers that name the handler
    fail to start, and others start without a GPU.
  confirm: >-
    The file that the daemon reads has no nvidia handler, and CDI is not in use. If the handler is there, the daemon
    needs a restart or reads another file.
  avoid: Creating only a RuntimeClass. It names a handler and does not define one.
  fix:
    - text: Add the handler, for containerd, crio or docker.
      action: configure-runtime
    - text: Restart the runtime.
      action: restart-unit
    - text: Recreate the GPU containers. Pods need runtimeClassName nvidia, unless the handler is the default.

- id: runtime-restart-needed
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: restart-runtime
  explains: [driver-libs-not-injected, container-predates-runtime, plugin-health-stuck]
  title: The container runtime has not been restarted since it was configured
  cause: >-
    The daemon reads its handlers, and looks for NVIDIA's hook, when it starts. The configuration or the toolkit is
    newer than the running process.
  confirm: >-
    The file has the handler, while `docker info` or `crictl info` does not list it.
  avoid: Reinstalling the runtime.
  fix:
    - text: Restart the runtime. Docker stops its containers unless live-restore is on.
      action: restart-unit

- id: container-predates-runtime
  layer: runtime
  severity: error
  impact: workload
  explains_on_same_subject: [driver-libs-not-injected]
  title: The pod was created before the nvidia runtime was set up
  cause: >-
    A pod keeps the runtime of its sandbox however often its containers restart. One that was created before nvidia
    became the default never gets the driver.
  confirm: >-
    The pod is older than the runtime's last restart, and a new pod of the same kind works. If new pods fail too,
    the driver is not being injected at all.
  fix:
    - text: Delete the pod, so that its controller creates a new one.
      command: kubectl -n <namespace> delete pod <pod>
      is_remote: true

- id: runtime-lacks-cdi-support
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: configure-runtime
  explains_on_same_subject: [driver-libs-not-injected]
  title: GPUs are requested through CDI, which this runtime lacks or has turned off
  cause: >-
    containerd before 1.7 and Podman before 4.1 have no CDI. It is off by default in containerd 1.7 and in Docker 25
    to 28.1. The request then fails, or is ignored.
  confirm: >-
    Check the runtime's version, and enable_cdi or features.cdi in its configuration. A runtime that says
    "unresolvable CDI devices" does support CDI.
  fix:
    - text: Turn CDI on, or upgrade a runtime that has none.
      action: configure-runtime
      with: {edit: enable-cdi}
    - text: Restart the runtime, and recreate the GPU containers.
      action: restart-unit

- id: cdi-spec-invalid
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: write-cdi-spec
  explains: [cdi-spec-missing, cdi-device-name-unknown]
  title: A CDI spec is invalid, or conflicts with another
  cause: >-
    A runtime drops a whole spec that does not parse or validate. It also drops a device that two files in one
    directory both define.
  confirm: >-
    `nvidia-ctk --debug cdi list` reports errors, or two files in /etc/cdi or /var/run/cdi have the same kind.
  fix:
    - text: Remove the duplicate, or write the damaged spec again.
      action: write-cdi-spec

- id: cdi-spec-too-new
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: write-cdi-spec
  explains: [cdi-spec-missing, cdi-device-name-unknown]
  title: The CDI spec is too new for the container runtime
  cause: >-
    A runtime ignores a spec with a version or a field that it does not know, such as additionalGids on Podman 4.9.
    It then says only that the devices are unresolvable.
  confirm: >-
    `gpunode cdi list` shows the device, and the spec's cdiVersion is above what the runtime reads. 0.7.0 needs
    Podman 5.1, Docker 26.1, containerd 1.7.16 or CRI-O 1.30.
  avoid: Generating the spec again with the same tool and options.
  fix:
    - text: Upgrade the runtime, or write the spec without the newer fields.
      action: write-cdi-spec

- id: cdi-spec-dir-not-searched
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [cdi-spec-missing, cdi-device-name-unknown]
  title: The CDI spec is in a directory that the runtime does not search
  cause: >-
    Runtimes read /etc/cdi and /var/run/cdi unless told otherwise, and rootless engines may see neither.
  confirm: >-
    The spec exists, outside the directories that cdi_spec_dirs or `docker info` lists.
  avoid: Keeping a second copy of the spec. It goes stale at the next driver upgrade.
  fix:
    - text: Add the directory to the runtime's cdi_spec_dirs (cdi-spec-dirs in Docker), then restart the runtime.

- id: cdi-spec-missing
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: write-cdi-spec
  explains_on_same_subject: [driver-libs-not-injected]
  title: No CDI spec describes the GPUs
  cause: >-
    A container asks for a CDI device, and no spec of that kind exists. None was generated, the generator failed, or
    the spec was in /var/run/cdi, which a reboot empties.
  confirm: >-
    `gpunode cdi list` finds no devices. If it finds them, the runtime cannot read the spec or does not search
    its directory.
  avoid: Making systemd count the generator's failure as success.
  fix:
    - text: Generate the spec.
      action: write-cdi-spec
      with: {path: /var/run/cdi/nvidia.yaml}
    - text: Have it generated at every boot. If that service is already on, its log says why it failed.
      action: enable-units
      with: {units: [gpunode-cdi.path, gpunode-cdi.service]}

- id: cdi-spec-stale
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: write-cdi-spec
  title: The CDI spec no longer matches the node
  cause: >-
    A spec lists files by version, and may pin device numbers. After an upgrade or a reboot a file is gone, so
    containers fail to start, or a number has changed, so CUDA fails while nvidia-smi works.
  confirm: >-
    A hostPath in the spec does not exist, or a major number differs from /proc/devices. This can happen while the
    driver's version stays the same.
  avoid: Linking the old file name to the new file.
  fix:
    - text: Generate the spec again, then recreate the containers that failed.
      action: write-cdi-spec
    - text: Have it generated at every boot and driver upgrade, and keep no other copy.
      action: enable-units
      with: {units: [gpunode-cdi.path, gpunode-cdi.service]}

- id: cdi-device-name-unknown
  layer: runtime
  severity: error
  impact: workload
  explains_on_same_subject: [driver-libs-not-injected]
  title: The CDI spec has no device of the requested name
  cause: >-
    The kind exists and the name does not. Specs name GPUs by index or by UUID, a GPU in MIG mode appears only as its
    instances, and management.nvidia.com/gpu has only "all".
  confirm: >-
    `gpunode cdi list` shows the kind, without that name.
  fix:
    - text: Request one of the listed names. If the GPUs have changed, generate the spec again.
      command: gpunode cdi list

- id: cdi-spec-incomplete
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: write-cdi-spec
  title: The CDI spec leaves out part of the driver
  cause: >-
    The generator missed a directory of libraries, or ran before /dev/nvidia-uvm existed. Containers start, and then
    CUDA fails or graphics fall back to software.
  confirm: >-
    A driver library or device node is on the host and not in the spec.
  fix:
    - text: Create the device nodes.
      action: create-device-nodes
      with: {nodes: uvm}
    - text: Generate the spec again, and recreate the containers.
      action: write-cdi-spec

- id: no-cgroups-misset
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [device-access-revoked]
  title: no-cgroups is set, so containers get device nodes that they may not open
  cause: >-
    With no-cgroups = true the hook does not grant the devices. That suits rootless engines; under a rootful one,
    NVML fails with "Unknown Error" from the start.
  confirm: >-
    `grep no-cgroups /etc/nvidia-container-runtime/config.toml` says true, and the GPU never worked in the container.
    If it worked at first, its access was revoked.
  avoid: Running the container with --privileged.
  fix:
    - text: Turn the setting off, or request the GPUs through CDI. Then recreate the containers.
      command: sudo nvidia-ctk config --in-place --set nvidia-container-cli.no-cgroups=false

- id: rootless-cgroup-denied
  layer: runtime
  severity: error
  impact: workload
  title: The NVIDIA hook may not change device rules in a rootless container
  cause: >-
    The legacy hook edits the container's device cgroup, which needs root.
  confirm: >-
    The engine is rootless, and the error names bpf_prog_query or devices.allow.
  avoid: Setting no-cgroups = true for the whole system, which breaks rootful containers.
  fix:
    - text: Request the GPUs through CDI, with --device nvidia.com/gpu=all. It needs a spec.
      action: write-cdi-spec
      with: {path: /var/run/cdi/nvidia.yaml}
    - text: Or set no-cgroups = true in that user's own copy of config.toml, under $XDG_CONFIG_HOME/nvidia-container-runtime.

- id: ldconfig-hook-failed
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  title: The NVIDIA hook cannot run ldconfig
  cause: >-
    The hook runs the host's ldconfig to register the injected libraries. The configured path does not exist on this
    host, or names a wrapper script.
  confirm: >-
    The container fails to start with "ldcache error", and the ldconfig setting in the toolkit's config.toml is not
    the real program, which is /sbin/ldconfig.real where that exists.
  avoid: Dropping the @ from the path, which runs the image's own ldconfig as root.
  fix:
    - text: Set the path of the host's real ldconfig.
      command: sudo nvidia-ctk config --in-place --set nvidia-container-cli.ldconfig=@<path>

- id: bpf-hardening-breaks-hook
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains: [gpu-component-down]
  title: A hardened BPF JIT keeps NVIDIA's hook from editing the device filter
  cause: >-
    On cgroup v2, nvidia-container-cli reads the container's BPF device filter, adds the GPUs and loads it again. With
    net.core.bpf_jit_harden=2 the kernel hands back a blinded program, which it then refuses to load.
  confirm: "`sysctl net.core.bpf_jit_harden` prints 2, and containers fail with \"failed to add device rules\"."
  fix:
    - text: Ask for GPUs through CDI, where the runtime writes the filter itself.
    - text: Or harden only the programs of unprivileged users, now and at boot.
      command: echo net.core.bpf_jit_harden=1 | sudo tee /etc/sysctl.d/99-bpf-jit.conf && sudo sysctl --system

- id: host-mount-collides
  layer: runtime
  severity: error
  impact: workload
  title: A host directory mounted in the container is in the way of the driver's files
  cause: >-
    The container mounts the host's /run or /var/run, so the hook finds a live socket where it wants to create a
    mount point.
  confirm: >-
    The error names the socket of nvidia-persistenced or Fabric Manager, and the container has such a mount. "File
    exists" about a library means that the image ships driver files.
  avoid: Turning persistence off.
  fix:
    - text: Mount only the subdirectory or socket that the container needs, or mount the directory at another path.

- id: device-list-strategy-mismatch
  layer: runtime
  severity: error
  impact: node
  stops: containers
  cure: person
  explains_on_same_subject: [driver-libs-not-injected]
  title: The device plugin passes GPUs in a way that the toolkit ignores
  cause: >-
    The plugin names a pod's GPUs by variable, by mounts or through CDI. The toolkit is set not to accept that way,
    so the pod starts without them.
  confirm: >-
    Compare the plugin's DEVICE_LIST_STRATEGY with the two accept-nvidia-visible-devices settings in the toolkit's
    config.toml. Privileged pods often work while others do not.
  fix:
    - text: Make them agree. volume-mounts needs accept-nvidia-visible-devices-as-volume-mounts; envvar needs accept-nvidia-visible-devices-envvar-when-unprivileged.
    - text: Recreate the GPU pods.

- id: device-id-stale
  layer: runtime
  severity: error
  impact: workload
  explains_on_same_subject: [driver-libs-not-injected]
  title: The container asks for a GPU that this node does not have
  cause: >-
    The kubelet replays a pod's first allocation at every restart. After a GPU was replaced, MIG was laid out anew
    or a virtual machine moved, that UUID is gone. A mistyped index gives the same error.
  confirm: >-
    The id in the error is missing from `nvidia-smi -L`, and the number of GPUs is right. If it has dropped, a GPU
    is lost.
  avoid: Restarting the container, which asks for the same id again.
  fix:
    - text: Recreate the pod, or the container with an id that exists.
      command: kubectl -n <namespace> delete pod <pod>
      is_remote: true

- id: dra-driver-missing
  layer: runtime
  severity: error
  impact: node
  stops: device-plugin
  cure: person
  explains: [claim-not-prepared]
  title: No DRA driver serves the kubelet
  cause: >-
    The node has claims for gpu.nvidia.com, or was set to serve them, and that driver does not run. New pods with a
    claim stay in ContainerCreating, and old ones in Terminating. It is a warning while the node has no claim.
  confirm: >-
    The pod's events say that the driver is not registered, and `kubectl get resourceslices` lists none for the node.
  avoid: Deleting the pods by force, which leaves their claims prepared on the node.
  fix:
    - text: Find the node's pod of gpunode's agent or of NVIDIA's DRA driver, and read why it does not run.
      command: kubectl get pods --all-namespaces --field-selector spec.nodeName=<node>
      is_remote: true
    - text: If the driver was uninstalled, install it again until the pods with claims have ended.

- id: claim-spec-lost
  layer: runtime
  severity: error
  impact: workload
  explains_on_same_subject: [driver-libs-not-injected]
  title: The CDI spec of a prepared claim is gone
  cause: >-
    The kubelet has a claim prepared once, and not again when a container restarts. If the spec is removed after
    that, the container fails with "unresolvable CDI devices". It is a warning while the container still runs.
  confirm: >-
    `gpunode cdi list` does not show the device that the kubelet's dra_manager_state has for the claim.
  avoid: Running `cdi generate`, whose spec does not define a claim's devices.
  fix:
    - text: End every pod that shares the claim. The kubelet has it prepared again only after the last has gone.

- id: claim-not-prepared
  layer: runtime
  severity: error
  impact: workload
  title: The DRA driver has not prepared a pod's claim
  cause: >-
    The kubelet asked the driver for the claim's devices, and got an error or no answer. The claim's parameters may
    be wrong, its GPU may be unfit, or another claim may still hold it. The pod stays in ContainerCreating.
  confirm: >-
    The pod has an event FailedPrepareDynamicResources.
  fix:
    - text: Read the driver's answer in the pod's events.
      command: kubectl -n <namespace> get events --field-selector reason=FailedPrepareDynamicResources
      is_remote: true

- id: gpu-offered-twice
  layer: runtime
  severity: warning
  impact: node
  stops: containers
  cure: person
  title: A device plugin and a DRA driver both offer a GPU
  cause: >-
    Kubernetes does not know that the two mean the same device. A pod with a claim and a pod with a limit of
    nvidia.com/gpu can each get it, and then compete for its memory.
  confirm: >-
    The node has nvidia.com/gpu allocatable, and `kubectl get resourceslices` lists gpu.nvidia.com for it too.
  fix:
    - text: Run only one of them on this node. For ComputeDomains alone, install NVIDIA's DRA driver with resources.gpus.enabled=false.

- id: handler-open-to-all-pods
  layer: runtime
  severity: warning
  impact: workload
  title: A pod that asks for no GPU can get all of them
  cause: >-
    The nvidia handler gives a container the GPUs that NVIDIA_VISIBLE_DEVICES names, whatever Kubernetes allocated.
    Any pod can set that variable, and every CUDA image sets it to all. It is reported where the GPUs are handed out
    by something that can do without the variable, so not under the defaults of NVIDIA's device plugin.
  confirm: >-
    `nvidia-smi -L` lists GPUs in a pod from a CUDA image that has no GPU limit and runs under that handler.
  fix:
    - text: Close the handler. With the chart, set prepare.closeHandler=true instead. Unprivileged monitoring pods that rely on the variable lose their GPUs.
      command: sudo gpunode prepare --handler closed

- id: inotify-exhausted
  layer: runtime
  severity: error
  impact: node
  stops: device-plugin
  cure: person
  explains: [plugin-health-stuck]
  title: The node has run out of inotify instances
  cause: >-
    The device plugin watches the kubelet's socket through inotify. Root's allowance, 128 by default, is shared by
    most pods on the node.
  confirm: >-
    `sudo find /proc/*/fd -lname anon_inode:inotify | wc -l` is near `sysctl fs.inotify.max_user_instances`.
  avoid: Raising ulimit -n. The message is the same, but the limit is another.
  fix:
    - text: Raise the limit, now and at boot.
      command: echo fs.inotify.max_user_instances=8192 | sudo tee /etc/sysctl.d/90-inotify.conf && sudo sysctl --system

- id: plugin-health-stuck
  layer: runtime
  severity: error
  impact: node
  stops: device-plugin
  cure: restart-service
  title: The device plugin still withholds a GPU that works
  cause: >-
    NVIDIA's plugin marks a GPU unhealthy on nearly any Xid and never takes that back, even after a reset.
  confirm: >-
    `kubectl describe node` shows fewer nvidia.com/gpu allocatable than in capacity, while `gpunode doctor` finds no
    fault in the GPU.
  avoid: Setting DP_DISABLE_HEALTHCHECKS=all, which also hides real faults.
  fix:
    - text: Make sure that the GPU is sound, then restart the plugin on that node.
      command: kubectl -n <namespace> delete pod <device-plugin-pod>
      is_remote: true

- id: pod-admitted-before-plugin
  layer: runtime
  severity: error
  impact: workload
  title: The kubelet rejected GPU pods before the device plugin had registered
  cause: >-
    After a reboot the kubelet admits its pods at once. Those that need a GPU fail for good, with
    UnexpectedAdmissionError, if the plugin is not back yet.
  confirm: >-
    The failures date from just after the boot, and new GPU pods start. If they fail too, the plugin is down or
    withholds GPUs.
  fix:
    - text: Delete the failed pods. Run GPU pods under a controller, which replaces them, and drain a node before rebooting it.
      command: kubectl -n <namespace> delete pod <pod>
      is_remote: true

- id: slurm-gres-mismatch
  layer: runtime
  severity: error
  impact: node
  stops: slurm-registration
  cure: person
  title: Slurm finds other GPUs than its configuration promises
  cause: >-
    slurmd reports fewer GPUs than the node's Gres line, so the node is drained. Slurm was built without NVML,
    started before the device nodes existed, or gres.conf names other files or types.
  confirm: >-
    `sudo slurmd -G` lists fewer GPUs than `nvidia-smi -L`. If nvidia-smi is short of one too, a GPU is lost.
  avoid: Lowering the count, or resuming the node, before the cause is known.
  fix:
    - text: Put the lines that this prints into gres.conf. They need no NVML in Slurm.
      command: gpunode slurm gres
    - text: Check the result, then restart slurmd.
      command: sudo slurmd -G
    - text: Resume the node once the count is right.
      command: sudo scontrol update NodeName=<node> State=RESUME

- id: gpu-component-down
  layer: runtime
  severity: error
  impact: node
  stops: device-plugin
  cure: person
  title: A part of the GPU stack is down
  cause: >-
    A device plugin, DRA driver, driver pod, toolkit pod or slurmd should run on this node and does not. No other
    finding says why, so its own log is the next thing to read.
  confirm: Its pod is not Running, or its service is not active.
  fix:
    - text: Read the end of its log.

- id: cdi-hook-inherits-env
  layer: runtime
  severity: info
  impact: node
  stops: containers
  cure: write-cdi-spec
  title: A hook in a CDI spec can inherit the container's environment
  cause: >-
    runc up to 1.2 gives a hook without an env list the container's variables. An image can then have its own
    library loaded into a program that runs as root on the host (CVE-2025-23266).
  confirm: >-
    An entry under hooks in the spec has no env.
  fix:
    - text: Generate the spec again, and upgrade the NVIDIA Container Toolkit to 1.17.8 or later if it rewrites the spec.
      action: write-cdi-spec

# network

- id: rdma-nic-firmware-fault
  layer: network
  severity: error
  impact: network
  cure: reboot
  explains_on_same_subject: [rdma-nic-missing, rdma-port-down, rdma-link-flapping, rdma-link-errors]
  title: The firmware of an RDMA adapter has stopped answering
  cause: >-
    The adapter's driver gave up on a command, or its health check failed. Transfers through that adapter hang or
    fail, though its port can still read as active.
  confirm: >-
    `sudo dmesg | grep -E 'mlx5_core|efa'` shows a failed health check or a command that timed out, and no recovery
    after it. Lines about ACCESS_REG or the slot's power are harmless.
  fix:
    - text: Drain the node and reboot it.
      action: reboot
    - text: If it happens again, update the adapter's firmware, then have the adapter replaced.

- id: rdma-nic-missing
  layer: network
  severity: error
  impact: network
  cure: person
  explains: [nccl-hca-wrong]
  title: An RDMA adapter is missing
  cause: >-
    The adapter has left the PCI bus, or is on it and has no RDMA device because its driver did not start. NCCL
    goes on with the other adapters, so the whole job slows down without an error.
  confirm: >-
    `gpunode nics` lists fewer ports than on a like node. An adapter that is bound to vfio-pci, or that a pod has
    taken into its own namespace, is not missing.
  fix:
    - text: See whether the adapter is on the bus, and whether its driver (mlx5_ib or efa) is loaded.
      command: lspci -k -d ::0207; lspci -k -d ::0200
    - text: If it is not on the bus, drain the node and power it off and on. If it stays away, reseat or replace it.

- id: rdma-link-flapping
  layer: network
  severity: error
  impact: network
  cure: person
  explains_on_same_subject: [rdma-port-down, rdma-link-errors, rdma-no-subnet-manager]
  title: An RDMA link keeps going down
  cause: >-
    The link was lost three times or more within an hour. Each loss can end a job with a timeout. Dirty or failing
    optics are the usual cause.
  confirm: >-
    The port's link_downed counter rises, or the kernel log repeats `Link down` for it. An old total, or one loss
    on every port at once, is no flap. The finding ends by itself once the hour has fewer than three.
  fix:
    - text: Clean and reseat the cable and its transceivers at both ends. If the link still flaps, replace them.

- id: rdma-port-down
  layer: network
  severity: error
  impact: network
  cure: person
  explains: [nccl-hca-wrong]
  title: An RDMA port that carries GPU traffic is down
  cause: >-
    The port has no link, or stays in INIT while the others are active. A running job fails with a timeout. A new
    one skips the port without a warning, and runs at the pace of this node.
  confirm: >-
    `gpunode nics` shows a compute port as DOWN while the same port of the other cards is up. Second ports that are
    down on every card, and management ports, are normal.
  fix:
    - text: Reseat the cable at both ends, and check that the switch's port is enabled.
    - text: If the port stays down, replace the cable or its transceivers, then the adapter.

- id: rdma-link-slow
  layer: network
  severity: error
  impact: network
  cure: person
  title: An RDMA link runs below the rate of its siblings
  cause: >-
    The link trained with fewer lanes or at a lower speed than the node's other links. A collective runs at the
    pace of its slowest link.
  confirm: >-
    `gpunode nics` shows a lower rate on one compute port than on the others with the same board. Storage and
    management ports often have a rate of their own.
  fix:
    - text: Reseat the cable, and compare the speed and the split of the switch's port with its neighbours'.
    - text: If the link trains low again, replace the cable.

- id: rdma-userspace-missing
  layer: network
  severity: error
  impact: network
  cure: person
  title: There are RDMA adapters, and the libraries that use them are missing
  cause: >-
    NCCL needs libibverbs and the adapter's provider, such as libmlx5. On EFA it needs libfabric and aws-ofi-nccl
    too. Without them it falls back to TCP, and says so only with NCCL_DEBUG=INFO.
  confirm: >-
    `ibv_devinfo`, run where the job runs, is missing or finds no device, while /sys/class/infiniband has some. A
    job that stays on one node needs none of this.
  fix:
    - text: Install rdma-core's libibverbs and providers where the job runs, which for a container is its image.
    - text: On EFA, also install libfabric and aws-ofi-nccl, and put the plugin on the loader's path.

- id: rdma-peer-unreachable
  layer: network
  severity: error
  impact: network
  cure: person
  title: An RDMA peer does not answer
  cause: >-
    The local port is active, and its packets to a peer were never acknowledged. At the start of a job, there is
    no route between the two ports. Later, a link has failed or the peer has died. Either end may be at fault.
  confirm: >-
    The message names the peer's address and the local adapter. Read the peer's log first: if its process ended
    earlier, the network is not the cause.
  avoid: Raising NCCL_IB_TIMEOUT before the ports have been looked at. It only delays the error of a dead link.
  fix:
    - text: Look at the ports of both nodes.
      command: sudo gpunode doctor
    - text: If both are healthy, test the paths between the job's nodes.
      command: srun --nodelist=<nodes> --ntasks-per-node=1 gpunode check network
      is_remote: true

- id: nvlink-multicast-broken
  layer: network
  severity: error
  impact: network
  cure: reboot
  title: NVLink multicast (NVLS) does not work, though CUDA does
  cause: >-
    Fabric Manager cannot set up multicast among the GPUs, usually because it was restarted without a reset of
    the GPUs. NCCL then fails as it starts, while programs on one GPU run.
  confirm: >-
    /var/log/fabricmanager.log says that it failed to find a GPU's handle in the multicast team, and the job runs
    with NCCL_NVLS_ENABLE=0.
  avoid: Keeping NCCL_NVLS_ENABLE=0, which hides the fault and slows collectives.
  fix:
    - text: Drain the node and reboot it. Stopping Fabric Manager, resetting all GPUs and starting it again also works.
      action: reboot

- id: rdma-no-subnet-manager
  layer: network
  severity: warning
  impact: network
  cure: person
  explains: [nccl-hca-wrong]
  title: An InfiniBand port has a link, and no subnet manager has configured it
  cause: >-
    A port stays in the state INIT until the subnet manager gives it an address, and NCCL skips it until then. If
    every node shows this, it is one fault of the fabric.
  confirm: >-
    `ibstat` shows Initializing with LinkUp, minutes after the boot, and `sudo sminfo` finds no manager.
  avoid: Starting a subnet manager on every node.
  fix:
    - text: Start the fabric's subnet manager, on a switch, in UFM or as opensm on one host.
    - text: If it runs, check that this port's switch is joined to the rest of the fabric.

- id: rdma-link-errors
  layer: network
  severity: warning
  impact: network
  cure: person
  title: An RDMA link's physical errors are rising
  cause: >-
    The link corrupts data, which is then sent again. That slows jobs, and often comes before a flap.
  confirm: >-
    symbol_error, port_rcv_errors or link_error_recovery rises between two readings. A total that stands still
    proves nothing, and port_xmit_wait only shows congestion.
  fix:
    - text: Clean and reseat the cable and its transceivers at both ends. If the errors go on, replace them.

- id: rdma-not-in-container
  layer: network
  severity: warning
  impact: workload
  title: The node has RDMA adapters, and the container cannot open them
  cause: >-
    The container lacks the devices in /dev/infiniband, or its cgroup forbids them. NCCL falls back to TCP without
    a warning, or fails if it was told to use InfiniBand.
  confirm: >-
    `ls /dev/infiniband` in the container shows no uverbs device, and with NCCL_DEBUG=INFO the job logs
    `Using network Socket`. A job that stays on one node needs none.
  fix:
    - text: Give it the devices. Docker and Podman take --device=/dev/infiniband, and Enroot MELLANOX_VISIBLE_DEVICES=all. A pod requests the cluster's RDMA or EFA resource.
    - text: Let it lock memory, with --ulimit memlock=-1 or the capability IPC_LOCK.

- id: nccl-hca-wrong
  layer: network
  severity: warning
  impact: workload
  explains_on_same_subject: [rdma-link-layer-mixed, gpu-nic-far]
  title: NCCL's settings choose the wrong RDMA ports, or none
  cause: >-
    NCCL_IB_HCA matches no active port or takes management ports, or NCCL_IB_DISABLE turns RDMA off. Adapters'
    names differ between kinds of node, and without a leading = each name is a prefix. With no port left, NCCL
    falls back to TCP without a warning.
  confirm: >-
    Compare the settings, also those in /etc/nccl.conf and ~/.nccl.conf, with the compute ports in `gpunode nics`.
  fix:
    - text: Name exactly the compute ports, and leave NCCL_IB_DISABLE and NCCL_NET unset.
      command: export NCCL_IB_HCA=<ports>

- id: rdma-link-layer-mixed
  layer: network
  severity: warning
  impact: workload
  title: NCCL would use InfiniBand and RoCE ports together
  cause: >-
    NCCL takes every active port unless it is told otherwise. An InfiniBand port cannot talk to a RoCE port, so a
    job fails when two ranks choose differently.
  confirm: >-
    With NCCL_DEBUG=INFO, the line `NET/IB : Using` lists ports with both /IB and /RoCE.
  fix:
    - text: Name the ports of one kind only.
      command: export NCCL_IB_HCA=<ports>

- id: roce-gid-unusable
  layer: network
  severity: warning
  impact: network
  cure: person
  title: A RoCE port has no routable address, or NCCL is told to use another
  cause: >-
    RoCE v2 sends from a GID that is made of the interface's IP address. A link-local or v1 GID crosses no router,
    so connections time out. The index of the right one moves when addresses change.
  confirm: >-
    `show_gids` lists no v2 entry with an IP address for the port, or not at the index in NCCL_IB_GID_INDEX. Where
    only pods get addresses, the node itself has none.
  fix:
    - text: Give the port's interface its IP address.
    - text: Unset NCCL_IB_GID_INDEX, since NCCL chooses for itself from 2.21 on. For an older one, use the index of the v2 entry.

- id: nccl-interface-wrong
  layer: network
  severity: warning
  impact: workload
  title: NCCL has no interface that reaches the other nodes
  cause: >-
    NCCL's ranks find each other over TCP, even with RDMA. NCCL_SOCKET_IFNAME matches no interface that has an
    address, or NCCL takes a container bridge or the loopback, which no other node can reach.
  confirm: >-
    With NCCL_DEBUG=INFO, the lines `Bootstrap` and `NET/Socket : Using` name the interfaces. Compare them with
    `ip -brief address` where the job runs.
  fix:
    - text: Name the interface that reaches the other nodes.
      command: export NCCL_SOCKET_IFNAME=<interface>

- id: gpudirect-unavailable
  layer: network
  severity: warning
  impact: network
  cure: person
  title: RDMA adapters cannot reach GPU memory directly
  cause: >-
    GPUDirect RDMA needs DMA-BUF, which takes the open kernel module and Linux 5.12, or else the module
    nvidia_peermem. With neither, NCCL copies through host memory and does not warn.
  confirm: >-
    With NCCL_DEBUG=INFO, no channel is `via NET/IB/0/GDRDMA`. With the open module, a missing nvidia_peermem is
    no fault.
  fix:
    - text: Load nvidia_peermem, and have it loaded at each boot. If it is refused, reinstall the GPU driver after the RDMA drivers, so that it is built against them.
      command: sudo modprobe nvidia_peermem
    - text: Or change to the open kernel module, which needs no further one.

- id: gpu-nic-far
  layer: network
  severity: warning
  impact: workload
  title: A job's RDMA adapters are far from its GPUs
  cause: >-
    The job was given, or chose, adapters that share no PCIe switch with its GPUs, though the node has some that
    do. Its traffic then crosses the CPU, and NCCL turns GPUDirect off.
  confirm: >-
    `gpunode nics` shows each port's nearest GPU. On Grace, and in a virtual machine that hides the switches, no
    adapter is nearer than another.
  fix:
    - text: Allocate each GPU together with the adapter beside it, or give the job all compute ports.

# container

- id: gpu-not-requested
  layer: container
  severity: error
  impact: workload
  title: The container did not ask for a GPU
  cause: >-
    The driver and the devices are added only on request. Without one, even a CUDA image has no nvidia-smi and no
    libcuda.so.1.
  confirm: >-
    The container has no --gpus or --device option, no nvidia.com/gpu limit and no NVIDIA_VISIBLE_DEVICES, or an
    empty CUDA_VISIBLE_DEVICES hides its GPUs. Enroot needs NVIDIA_VISIBLE_DEVICES even in a job with --gpus.
  avoid: Putting NVIDIA_VISIBLE_DEVICES=all into images for shared nodes.
  fix:
    - text: Create the container again with a request. Docker takes --gpus all, Podman --device nvidia.com/gpu=all, Kubernetes a limit of nvidia.com/gpu, and Slurm --gpus.

- id: claim-not-used
  layer: container
  severity: error
  impact: workload
  title: A pod holds a claim that its containers do not use
  cause: >-
    A claim under the pod's resourceClaims reserves the GPU. Only a container that names it too is given that GPU.
  confirm: >-
    The container has no entry under resources.claims. If it has one, the runtime ignores CDI devices, as
    containerd before 1.7 does.
  fix:
    - text: Name the claim in the container's resources.claims.

- id: driver-libs-not-injected
  layer: container
  severity: error
  impact: workload
  title: The container asked for a GPU but was not given the driver
  cause: >-
    It was started by plain runc, so nothing added libcuda.so.1, nvidia-smi or the devices. CUDA reports a missing
    driver as an insufficient one, which looks like a version mismatch and is none.
  confirm: >-
    In the container, `ls /dev/nvidia*` and `ldconfig -p | grep libcuda.so.1` find nothing, while nvidia-smi works
    on the node.
  avoid: >-
    Installing the driver in the image, or rebuilding it for another CUDA version. Taking a working `ctr run --gpus`
    as proof, since that bypasses the settings that pods use.
  fix:
    - text: Give the pod runtimeClassName nvidia, or make that handler the default and restart the runtime.
      action: configure-runtime
      with: {edit: set-as-default}
    - text: Recreate the pod or container. A restart is not enough.

- id: device-access-revoked
  layer: container
  severity: error
  impact: node
  stops: containers
  cure: person
  title: A running container has lost access to its GPUs
  cause: >-
    The legacy hook grants devices without the runtime's knowledge. When systemd reloads, or the container's limits
    are updated, the device rules are written anew without them.
  confirm: >-
    The GPU worked in this container at first and still works on the host, and opening /dev/nvidiactl in it gives
    "Operation not permitted".
  avoid: >-
    Switching the cgroup version, since both are affected. Using the cgroupfs driver under a kubelet that uses systemd.
  fix:
    - text: Recreate the pod or container.
    - text: Create the links that systemd needs to keep device rules, now and at every boot.
      action: create-links
    - text: Request GPUs through CDI, or set PASS_DEVICE_SPECS=true on the device plugin, so that the runtime knows of the devices.

- id: ldcache-not-updated
  layer: container
  severity: error
  impact: workload
  title: The driver's libraries are in the container, but the loader does not find them
  cause: >-
    They are mounted in a directory that is neither in the loader's cache nor in LD_LIBRARY_PATH. On GKE that is
    /usr/local/nvidia/lib64, which an image loses by overwriting the variable.
  confirm: >-
    In the container, `find / -name 'libcuda.so*' 2>/dev/null` finds the driver's library and `ldconfig -p` does not
    list it.
  avoid: Installing libnvidia-ml-dev or another driver package in the image.
  fix:
    - text: Add the directory to the container's LD_LIBRARY_PATH, or refresh the cache before the program starts.
      command: ldconfig <directory>

- id: driver-capability-missing
  layer: container
  severity: error
  impact: workload
  title: The container was given only part of the driver
  cause: >-
    The legacy hook mounts only what NVIDIA_DRIVER_CAPABILITIES names. CUDA needs compute, nvidia-smi needs utility,
    encoding and decoding need video, and OpenGL, Vulkan and OptiX need graphics.
  confirm: >-
    The library is on the host and not in the container, and the variable lacks its capability.
  avoid: >-
    Exporting the variable in a running container. Believing ffmpeg's line about a minimum driver, which it prints
    for a missing library too.
  fix:
    - text: Create the container again with the capabilities it needs, such as NVIDIA_DRIVER_CAPABILITIES=compute,utility,video.

- id: selinux-denies-device
  layer: container
  severity: error
  impact: workload
  title: SELinux keeps the container from opening the GPU
  cause: >-
    The policy denies containers the host's device nodes unless a boolean allows them. NVML reports insufficient
    permissions.
  confirm: >-
    `getenforce` says Enforcing, `getsebool container_use_devices` says off, and `sudo ausearch -m avc` names an
    nvidia device.
  avoid: Running the container with --privileged.
  fix:
    - text: Let containers use the devices that they are given.
      command: sudo setsebool -P container_use_devices on

- id: device-permissions
  layer: container
  severity: error
  impact: workload
  title: The process's user may not open the GPU's device nodes
  cause: >-
    The nodes belong to a group, often video, and are closed to others. The process is not in that group.
  confirm: >-
    `ls -ln /dev/nvidia*` shows mode 0660 and a group that `id` does not list.
  avoid: Opening the nodes to everybody with chmod 666.
  fix:
    - text: Give the process that group, by number. Docker takes --group-add, rootless Podman --group-add keep-groups, and Kubernetes supplementalGroups.
      command: stat -c %g /dev/nvidiactl

- id: management-privilege-missing
  layer: container
  severity: error
  impact: workload
  title: The container lacks a privilege that profiling or MIG management needs
  cause: >-
    Ordinary GPU calls work. Performance counters need CAP_SYS_ADMIN, and looking across MIG instances needs the
    monitor capability.
  confirm: >-
    `nvidia-smi -L` works in the container and only those calls are refused. If every call is, look at SELinux and
    the nodes' modes.
  avoid: Making the container fully privileged.
  fix:
    - text: Add the SYS_ADMIN capability to that container. For MIG, also set NVIDIA_MIG_MONITOR_DEVICES=all.

- id: gpu-used-without-allocation
  layer: container
  severity: warning
  impact: workload
  title: A pod has GPUs that Kubernetes did not allocate to it
  cause: >-
    CUDA images set NVIDIA_VISIBLE_DEVICES=all. Where nvidia is the default runtime, a pod with no GPU limit gets
    every GPU, and competes with the pods that were allocated them.
  confirm: >-
    The pod has no nvidia.com/gpu limit, and `nvidia-smi -L` in it lists GPUs. Monitoring agents do this on purpose.
  fix:
    - text: Give the pod an nvidia.com/gpu limit, or set NVIDIA_VISIBLE_DEVICES=void in it.
    - text: To rule it out on the node, move the device plugin to CDI or volume-mounts, then turn off accept-nvidia-visible-devices-envvar-when-unprivileged.

- id: gpu-process-orphaned
  layer: container
  severity: warning
  impact: gpu
  cure: person
  title: A process still holds a GPU after its job or pod has ended
  cause: >-
    The process escaped its job, as through ssh, a container engine or a daemon under proctrack/linuxproc, or the
    runtime lost track of it. The scheduler takes the GPU for free, and the next job finds its memory in use.
  confirm: >-
    `gpunode ps` marks the process, and `squeue -j JOB` or `kubectl get pods -A` no longer lists its owner.
  avoid: A reset of the GPU fails while the process holds it.
  fix:
    - text: End the process.
      command: sudo kill <pid>
    - text: Under Slurm, set ProctrackType=proctrack/cgroup and PrologFlags=Contain, and adopt ssh logins with pam_slurm_adopt.

- id: pid-namespace-hides-processes
  layer: container
  severity: info
  impact: workload
  title: The container cannot see the processes that use the GPU
  cause: >-
    The driver knows processes by their ids on the host. In a private PID namespace nvidia-smi shows memory in use
    and no owner. Nothing is broken.
  confirm: >-
    nvidia-smi on the node lists the processes.
  avoid: Giving workloads the host's PID namespace.
  fix:
    - text: Look from the node.
      command: sudo gpunode ps

# workload

- id: stub-library-shadows-driver
  layer: workload
  severity: error
  impact: workload
  title: The program loads a stub in place of the driver's library
  cause: >-
    The CUDA toolkit's stubs directory holds libraries that are for linking only. It is on the run-time search path,
    so CUDA gives error 34.
  confirm: >-
    `LD_DEBUG=libs <program> 2>&1 | grep -E 'libcuda|libnvidia-ml'` ends in a stubs directory, or a copy from one.
  avoid: Linking the stub as libcuda.so.1.
  fix:
    - text: Take the stubs directory out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, and delete links to it. For builds, name it in LIBRARY_PATH.

- id: image-ships-driver-libs
  layer: workload
  severity: error
  impact: workload
  title: The image contains driver files of its own
  cause: >-
    A driver package was installed in the image, or the image was committed from a GPU container. Its files collide
    with the injected ones, or are loaded in their place and do not match the kernel module.
  confirm: >-
    nvidia-smi works on the host, and the image, run without a GPU, has libcuda.so.1 or libnvidia-ml.so.1 outside
    its compat and stubs directories.
  avoid: Relinking the files by hand to one host's version.
  fix:
    - text: Rebuild the image without driver packages and files. It needs only the CUDA runtime libraries.

- id: cuda-compat-unusable
  layer: workload
  severity: error
  impact: workload
  title: The program loads a forward-compatibility libcuda that cannot work here
  cause: >-
    The image's compat directory comes before the host's library. It fails with error 803 when it is older than the
    host's driver, and with 804 on GPUs without forward compatibility, such as GeForce.
  confirm: >-
    nvidia-smi works on the host, and `ldconfig -p | grep libcuda.so.1` or LD_LIBRARY_PATH in the container leads to
    a compat directory.
  avoid: Always listing the compat directory in ld.so.conf.
  fix:
    - text: Take the compat directory out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, or out of the image.
    - text: If the image's CUDA is then too new for the driver, upgrade the driver.

- id: image-glibc-too-old
  layer: workload
  severity: error
  impact: workload
  title: A library from the node needs a newer glibc than the image has
  cause: >-
    Libraries that are mounted from the node were built for the node's glibc. In an older image the loader refuses them
    with "version `GLIBC_2.34' not found". Apptainer's --nv often brings the node's libGL in this way.
  confirm: The file that the message names is mounted from the node, as under /.singularity.d/libs.
  fix:
    - text: Build the image on a distribution that is at least as new as the node's.
    - text: Or leave the graphics libraries out. For Apptainer, use --nvccli, or remove them from nvliblist.conf.

- id: framework-cpu-only
  layer: workload
  severity: error
  impact: workload
  title: The framework was built without CUDA
  cause: >-
    This build of PyTorch, JAX, TensorFlow or ONNX Runtime has no GPU code, or its GPU plugin is not installed. It runs
    on the processor whatever the node offers.
  confirm: "`gpunode doctor --python PATH` names the build. PyTorch's `torch.version.cuda` is None."
  avoid: Reinstalling the driver or the CUDA toolkit. This build uses neither.
  fix:
    - text: Find the command that installs a build for this driver.
      command: gpunode doctor --python <environment>

- id: cuda-too-new
  layer: workload
  severity: error
  impact: workload
  title: The program needs a newer CUDA than the driver supports
  cause: >-
    A driver runs any older CUDA, and most programs built with a newer one of the same major version. CUDA 11 needs
    driver 450, CUDA 12 needs 525 and CUDA 13 needs 580. PTX needs a driver as new as its compiler.
  confirm: >-
    nvidia-smi works where the program runs, and shows a CUDA version below the program's. If it does not work
    there, the driver is missing, not old.
  avoid: >-
    Setting NVIDIA_DISABLE_REQUIRE, which only postpones the failure. Installing a CUDA toolkit on the host.
  fix:
    - text: Upgrade the node's driver, or use an image or package built for a CUDA version that it supports.

- id: gpu-arch-not-in-binary
  layer: workload
  severity: error
  impact: workload
  title: The program has no code for this GPU's architecture
  cause: >-
    It was compiled for other compute capabilities, and holds no PTX that this GPU can use. CUDA starts, and the
    first kernel fails.
  confirm: >-
    `nvidia-smi --query-gpu=compute_cap --format=csv` gives a capability that `cuobjdump --list-elf <file>` or
    torch.cuda.get_arch_list() lacks.
  avoid: Changing the driver.
  fix:
    - text: Use a build for this GPU, or rebuild with its capability in CMAKE_CUDA_ARCHITECTURES or TORCH_CUDA_ARCH_LIST.

- id: cuda-library-mismatch
  layer: workload
  severity: error
  impact: workload
  title: A CUDA library is missing, or does not fit the framework
  cause: >-
    A framework needs cuDNN, cuBLAS, nvJitLink and NCCL in the versions that it was built for. One is not installed, or
    LD_LIBRARY_PATH makes the loader pick an older copy first.
  confirm: "`gpunode doctor --python PATH` names the library, and the copy that the loader picks."
  avoid: Reinstalling the driver. These libraries are not part of it.
  fix:
    - text: Run the program without LD_LIBRARY_PATH. If it then works, take the CUDA directories out of that variable.
    - text: Otherwise find the library, and the command that installs it.
      command: gpunode doctor --python <environment>

- id: dcgm-field-unsupported
  layer: workload
  severity: error
  impact: workload
  title: DCGM is asked for a metric that this GPU lacks
  cause: >-
    The exporter's counter file names a field, usually one of DCGM_FI_PROF, that this GPU or this DCGM version does
    not have.
  confirm: >-
    `dcgmi profile --list` does not show the field. An error about permissions or a non-root user is a missing
    privilege instead.
  fix:
    - text: Remove the field from the counter file for nodes with this GPU, and restart the exporter.

- id: cuda-visible-devices-wrong
  layer: workload
  severity: warning
  impact: workload
  title: CUDA_VISIBLE_DEVICES hides every GPU
  cause: >-
    Inside a container, CUDA numbers the container's own GPUs from 0, whatever their numbers on the node. An index
    taken from the node then names nothing, and CUDA sees no GPU at all. An empty value, -1, quotes or an unknown UUID
    do the same anywhere.
  confirm: nvidia-smi lists a GPU in the container, CUDA finds none, and it does once the variable is unset.
  fix:
    - text: Unset CUDA_VISIBLE_DEVICES in the container, or count from 0. The runtime has already chosen its GPUs.

- id: several-mig-instances-visible
  layer: workload
  severity: warning
  impact: workload
  title: One process is given more MIG instances than CUDA can use
  cause: >-
    Before driver 570, a CUDA process uses only the first MIG instance that it sees. The others stay idle, and code
    that counts GPUs through NVML fails when it selects one of them.
  confirm: "`nvidia-smi -L` lists several MIG devices, and CUDA counts one."
  fix:
    - text: Start one process for each instance, with that instance's UUID in CUDA_VISIBLE_DEVICES. Or ask for one larger instance.

- id: host-out-of-memory
  layer: workload
  severity: error
  impact: workload
  title: The job was killed for its use of the node's memory
  cause: >-
    The kernel or Slurm killed a process that passed its limit on ordinary memory. The GPU is not at fault. In a job of
    several ranks, the others then wait for it and end with NCCL timeouts.
  confirm: "`sudo dmesg | grep -i oom`, `sacct -j JOB -o State,MaxRSS`, or a pod's last state, OOMKilled."
  avoid: Raising NCCL's timeout, or draining the node.
  fix:
    - text: Ask for more memory (--mem in Slurm, limits.memory in a pod), or use fewer data loader workers.

- id: shm-too-small
  layer: workload
  severity: warning
  impact: workload
  title: /dev/shm is too small for NCCL or data loaders
  cause: >-
    Containers get 64 MiB of shared memory by default. NCCL's buffers and PyTorch's loader workers need far more.
  confirm: >-
    `df -h /dev/shm` in the container shows 64M. A large one that is full holds stale files.
  avoid: Setting NCCL_SHM_DISABLE=1, which falls back to a slower path.
  fix:
    - text: Create the container with more, such as --shm-size=8g. In Kubernetes, mount an emptyDir with medium Memory at /dev/shm.

- id: memlock-too-low
  layer: workload
  severity: warning
  impact: workload
  title: The limit on locked memory is too low for RDMA
  cause: >-
    InfiniBand and RoCE pin the memory that they transfer. A job inherits its limit from the daemon that started it.
  confirm: >-
    `ulimit -l` inside the job is not unlimited, and the job lacks CAP_IPC_LOCK. The same error with no limit has
    another cause.
  avoid: Editing limits.conf without checking inside the job. Daemons do not read it.
  fix:
    - text: Raise the limit where the job is launched. Docker takes --ulimit memlock=-1, pods the IPC_LOCK capability, and the units of slurmd and containerd LimitMEMLOCK=infinity.

- id: gpu-out-of-memory
  layer: workload
  severity: info
  impact: workload
  title: The program ran out of GPU memory
  cause: >-
    It asked for more than was free. Its model or batch is too large, or another process holds the memory.
  confirm: >-
    nvidia-smi on the node shows who holds the memory. A failure on an empty GPU, for a small request, points at the
    GPU or the driver instead.
  fix:
    - text: See who holds the memory.
      command: sudo gpunode ps
    - text: If it is the program itself, lower its batch size or precision, or spread it over more GPUs.

- id: application-fault
  layer: workload
  severity: info
  impact: workload
  title: A program's own GPU code failed
  cause: >-
    A kernel used a bad address or instruction, failed an assertion, or the program misused CUDA. The driver stops
    that process's work; the GPU and other jobs are unharmed.
  confirm: >-
    The failure follows the program to other GPUs. Suspect the hardware only if unrelated programs fail on the same
    GPU.
  avoid: Draining the node or replacing the GPU on this evidence alone.
  fix:
    - text: Restart the job. To find the faulty kernel, run it with CUDA_LAUNCH_BLOCKING=1 or under the sanitizer.
      command: compute-sanitizer <program>
