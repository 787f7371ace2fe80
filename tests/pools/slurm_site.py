"""Slurm and munge on one Host: one node of four cores and two pretend GPUs."""

import os
import shutil
import socket
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from hosts import Host
from support import require, wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


@contextmanager
def slurm_host(logs):
    programs = ("munged", "slurmctld", "slurmd", "sbatch")
    require(all(map(shutil.which, programs)), "slurm-wlm and munge")
    # Not under pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, closing(Host(logs)) as host:
        root, node = Path(folder), socket.gethostname().partition(".")[0]
        root.chmod(0o755)
        (root / "slurm.conf").write_text(CONFIGURATION.format(root=root, node=node))
        (root / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(64))
        host.environment["SLURM_CONF"] = str(root / "slurm.conf")
        # Slurm resolves no IPv4 address on a host whose only one is 127.0.0.1.
        host.call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        host.start("munged", "--foreground", f"--socket={root}/munge.socket", *files)
        wait_until((root / "munge.socket").exists, 10)
        host.start("slurmctld", "-D")
        host.start("slurmd", "-D", "-N", node)
        wait_until(lambda: "idle" in host.call("sinfo", "--noheader"), 30)
        try:
            yield host
        finally:
            host.call("scancel", "--user=root")
            wait_until(lambda: not jobs(host), 30)


def jobs(host):
    """Each job's state, by id."""
    return dict(map(str.split, host.call("squeue", "--noheader", "--format=%A %T").splitlines()))
