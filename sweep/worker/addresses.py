"""Where the ranks of a trial find each other, and the variables that tell their frameworks."""

import json
import os
import random
import socket
from contextlib import suppress

import psutil

from sweep.errors import SweepError
from sweep.protocol import Address

LOOPBACK = "127.0.0.1"
# Below those that the system hands out, which a framework's other connections take.
_PORTS = range(20_000, 30_000)
_reservations: list[socket.socket] = []


def reserve_address(host: str) -> Address:
    """Ports on this machine that no other worker, of any run, takes while this process lives."""
    ip = str(socket.getaddrinfo(host, None)[0][4][0])  # Dask may know its worker by a name
    return Address(ip, _reserve_port(), _reserve_port())


def _reserve_port() -> int:
    # The framework must be free to bind the TCP port, so the UDP port of that number is the lock.
    for port in random.Random().sample(_PORTS, len(_PORTS)):
        lock = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as trial:
            lock.bind((LOOPBACK, port))
            trial.bind(("", port))
            _reservations.append(lock)
            return port
        lock.close()
    raise SweepError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free, and `nodes` needs two.")


def variables(rank: int, addresses: list[Address], servers: int) -> dict[str, str]:
    """The environment of one rank, in a team whose last `servers` ranks are parameter servers."""
    places = [f"[{a.host}]:{a.port}" if ":" in a.host else f"{a.host}:{a.port}" for a in addresses]
    cluster = {"worker": places}
    if servers:
        cluster = {"chief": places[:1], "worker": places[1:-servers], "ps": places[-servers:]}
    tasks = [{"type": job, "index": i} for job in cluster for i in range(len(cluster[job]))]
    return {
        "TF_CONFIG": json.dumps({"cluster": cluster, "task": tasks[rank]}),
        "RANK": str(rank),
        "WORLD_SIZE": str(len(addresses)),
        "MASTER_ADDR": addresses[0].host,
        "MASTER_PORT": str(addresses[0].master_port),
        # A worker sees only its own GPUs, so each is a node of one process, as torchrun would say.
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "NODE_RANK": str(rank),
        "GROUP_RANK": str(rank),
        # Without this, Lightning takes its rank from Slurm, where each job is rank 0.
        "TORCHELASTIC_RUN_ID": str(addresses[0].master_port),
    }


VARIABLES = frozenset(variables(0, [Address(LOOPBACK, 0, 0)], 0))


def introduce(rank: int, addresses: list[Address], servers: int) -> None:
    """Puts `variables` in this process's environment, and points Gloo at the same network."""
    os.environ.update(variables(rank, addresses, servers))
    for interface, own in psutil.net_if_addrs().items():
        if addresses[rank].host in (each.address for each in own):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
