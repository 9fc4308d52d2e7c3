"""Real munged, slurmctld and slurmd in a node, set up with the files of deploy/slurm."""

import json
import re
import sys
import tempfile
from pathlib import Path

from . import needs
from .gpu import SIMULATED_LIBRARY_DIRECTORY, SimulatedGpu
from .waiting import wait_until

sys.path.insert(0, str(needs.PROJECT / "sim"))

from gpusim import build_node  # noqa: E402

# Neither is what gpunode would assume: the health program has to find both.
NAME = "gpu01"
DIRECTORY = "/opt/cluster"
HOOKS = "/etc/slurm/gpunode"
CLUSTER = f"""
ClusterName=e2e
SlurmctldHost=e2e-node(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmdLogFile=/var/log/slurmstepd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
PropagateResourceLimits=NONE
GresTypes=gpu
RebootProgram={DIRECTORY}/reboot
ResumeTimeout=600
NodeName={NAME} NodeHostname=e2e-node NodeAddr=127.0.0.1 CPUs=2 @GRES@
PartitionName=all Nodes={NAME} Default=YES State=UP
Include {DIRECTORY}/gpunode.conf
"""
INSTALL = f"""
    cp -a --remove-destination "$1"/usr/bin "$1"/usr/sbin "$1"/usr/lib /usr
    for name in slurmctld slurmd slurmstepd; do ln -sf $name-wlm /usr/sbin/$name; done
    # Slurm resolves names only on a machine that has an address besides 127.0.0.1.
    ip address replace 127.0.0.2/8 dev lo
    hostname >/etc/hostname
    rm -rf /etc/munge
    mkdir -p /etc/munge /run/munge /var/lib/munge /run/slurmctld /run/slurmd {DIRECTORY} {HOOKS}
    cp "$2"/prolog "$2"/epilog "$2"/health "$2"/periodic {HOOKS}
    printf 'ConstrainDevices=yes\\nIgnoreSystemd=yes\\n' >{DIRECTORY}/cgroup.conf
    printf '#!/bin/sh\\ntouch /run/reboot-asked\\n' >{DIRECTORY}/reboot
    chmod +x {DIRECTORY}/reboot
    umask 077
    head -c 128 /dev/urandom >/etc/munge/munge.key
"""
# What a reboot does, as far as gpunode can tell. The mount is the test node's own. The lock waits for the
# scans that a real reboot would end.
NEW_BOOT = """
    exec 9</run/gpunode/slurm-node.lock
    flock 9
    cat /proc/sys/kernel/random/uuid >/run/boot_id
    mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
    sed -i '/NVRM: Xid/d' /dev/kmsg
    rm -f /run/gpunode/faults.json
"""


class CrossedGpus(SimulatedGpu):
    """Two GPUs whose minors run against the bus, so Slurm's GPU 0 is NVML's GPU 1."""

    def _build(self, description):
        states = description.get("gpu", {})
        crossed = {index: states.get(index, {}) | {"minor": 1 - index} for index in (0, 1)}
        described = {"driver": {"version": self.driver}} | description | {"gpus": 2, "gpu": crossed}
        return build_node(
            described, Path(tempfile.mkdtemp(dir=self.node.state)) / "root", needs.SIMULATOR
        ).root

    def behave_as(self, description):
        """Each library is replaced in one step, since the health program may be loading it."""
        directory = self._build(description) / SIMULATED_LIBRARY_DIRECTORY
        for library in map(self.library, ("libnvidia-ml", "libcuda")):
            self.node.shell('cp "$1/${2##*/}" "$2.new"; mv "$2.new" "$2"', directory, library)


class Slurm:
    def __init__(self, node):
        self.node, self.gpus = node, CrossedGpus(node)
        self.gpus.install_driver()
        shipped = needs.PROJECT / "deploy/slurm"
        node.shell(INSTALL, needs.cached("slurm"), shipped)
        hurried = (shipped / "slurm.conf").read_text().replace("Interval=300", "Interval=1")
        hurried = hurried.replace(
            "SchedulerParameters=", "SchedulerParameters=batch_sched_delay=0,sched_interval=1,"
        )
        node.write(f"{DIRECTORY}/gpunode.conf", hurried)
        node.run("gpunode", "slurm", "gres", "--timeout", "120", "--output", f"{DIRECTORY}/gres.conf")
        gres = re.search(r"Gres=\S+", node.run("cat", f"{DIRECTORY}/gres.conf"))[0]
        node.write(f"{DIRECTORY}/slurm.conf", CLUSTER.replace("@GRES@", gres))

        node.start("munged", "--foreground", "--force", ready=lambda: node.succeeds("munge", "-n"))
        conf = ("-D", "-f", f"{DIRECTORY}/slurm.conf")
        node.start(
            "slurmctld", *conf, ready=lambda: node.succeeds("bash", "-c", ": </dev/tcp/127.0.0.1/6817")
        )
        self.slurmd = node.start("slurmd", *conf, ready=lambda: self.state() == "idle")

    def add_flags(self, hook, flags=""):
        """Installs the shipped script again, with these flags for gpunode."""
        script = (needs.PROJECT / "deploy/slurm" / hook).read_text().replace("FLAGS=\n", f"FLAGS='{flags}'\n")
        self.node.write(f"{HOOKS}/new", script)
        self.node.shell('chmod +x "$1/new"; mv "$1/new" "$1/$2"', HOOKS, hook)

    def boot_again(self):
        """With -b, slurmd tells slurmctld that the node has rebooted."""
        self.node.stop(self.slurmd)
        self.node.shell(NEW_BOOT)
        self.slurmd = self.node.start(
            "slurmd", "-b", "-D", "-f", f"{DIRECTORY}/slurm.conf", ready=lambda: True
        )

    def repairs(self):
        journal = json.loads(self.node.run("cat", "/var/lib/gpunode/repairs.json"))
        return [(one["action"], one["result"]) for one in journal["entries"]]

    def attempt(self, *command):
        return self.node.attempt("env", f"SLURM_CONF={DIRECTORY}/slurm.conf", *command)

    def run(self, *command):
        return self.node.run("env", f"SLURM_CONF={DIRECTORY}/slurm.conf", *command)

    def state(self):
        return self.run("sinfo", "--noheader", "--format=%T")

    def reason(self):
        return self.run("sinfo", "--noheader", "--format=%E")

    def wait_for(self, state):
        wait_until(lambda: self.state() == state, f"the node is {state} (logs: {self.node.state}/log)")

    def update(self, *settings):
        self.run("scontrol", "update", f"NodeName={NAME}", *settings)

    def health(self):
        """Runs the health program as slurmd does, and returns what it says."""
        return self.node.attempt("env", "-i", f"SLURMD_NODENAME={NAME}", f"{HOOKS}/health").stdout

    def check(self, *arguments):
        return self.node.gpunode("slurm", "check", "--node", NAME, *arguments)

    def submit(self, *options, command):
        return self.run(
            "sbatch", "--parsable", "--chdir=/run", "--output=/dev/null", *options, "--wrap", command
        )

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", number)))
