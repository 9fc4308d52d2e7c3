"""One real slurmctld with a slurmd for each of several simulated nodes, two under each leaf switch."""

import sys

from . import needs
from .slurm import DIRECTORY, INSTALL
from .waiting import wait_until

sys.path.insert(0, str(needs.PROJECT / "sim"))

from gpusim import build_node  # noqa: E402

CONF = f"{DIRECTORY}/slurm.conf"
CLUSTER = """
ClusterName=e2e
SlurmctldHost=e2e-node(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd/%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdLogFile=/var/log/slurmd-%n.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
PropagateResourceLimits=NONE
TopologyPlugin=topology/tree
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# Each slurmd, and so each of its tasks, has a host name of its own and its own node at this path.
ROOT = "/run/simulated-node"
AS_NODE = f'hostname "$1"; mount --bind "$2" {ROOT}; exec slurmd -D -f {CONF} -N "$1"'


class SlurmNodes:
    def __init__(self, node, descriptions):
        self.node, names = node, list(descriptions)
        node.shell(INSTALL, needs.cached("slurm"), needs.PROJECT / "deploy/slurm")
        addresses = {name: f"127.0.0.{11 + at}" for at, name in enumerate(names)}
        node.shell('echo "$1" >>/etc/hosts', "\n".join(f"{addresses[name]} {name}" for name in names))
        lines = [
            f"NodeName={name} NodeAddr={addresses[name]} Port={6821 + at}\n" for at, name in enumerate(names)
        ]
        node.write(CONF, "".join(lines) + CLUSTER)
        leaves = {f"leaf{at // 2 + 1}": names[at : at + 2] for at in range(0, len(names), 2)}
        switches = [f"SwitchName={leaf} Nodes={','.join(members)}\n" for leaf, members in leaves.items()]
        node.write(
            f"{DIRECTORY}/topology.conf", f"{''.join(switches)}SwitchName=spine Switches={','.join(leaves)}\n"
        )

        node.start("munged", "--foreground", "--force", ready=lambda: node.succeeds("munge", "-n"))
        node.start(
            "slurmctld",
            "-D",
            "-f",
            CONF,
            ready=lambda: node.succeeds("bash", "-c", ": </dev/tcp/127.0.0.1/6817"),
        )
        for name, description in descriptions.items():
            root = build_node(description | {"name": name}, node.state / name, needs.SIMULATOR).root
            node.run("mkdir", "-p", ROOT, f"/run/slurmd/{name}")
            node.start(
                "unshare", "--uts", "--mount", "sh", "-ec", AS_NODE, "sh", name, str(root), ready=lambda: True
            )
        wait_until(
            lambda: (
                self.attempt("sinfo", "--noheader", "--format=%D %T").stdout.strip() == f"{len(names)} idle"
            ),
            f"all nodes are idle (logs: {node.state}/log)",
        )

    def attempt(self, *command, stdin=""):
        return self.node.attempt("env", f"SLURM_CONF={CONF}", *command, stdin=stdin)
