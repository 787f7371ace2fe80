"""The sweep file's `cluster` key, checked without connecting to anything."""

import importlib.util
import re
from typing import Any

from sweep.errors import InputError, suggest
from sweep.extras import how_to_install
from sweep.spec.schema import Spec

_PACKAGES = {"dask": ("distributed",), "slurm": ("distributed", "dask_jobqueue", "cryptography")}
_ADDRESS = re.compile(r"(\w+://)?[^\s/]+:(?P<port>\d{1,5})")


def planned_workers(spec: Spec, client: Any) -> int:
    """How many workers to plan for until the cluster has said. Raises InputError."""
    if client is not None:
        _check_client(client)
    elif _kind(spec.cluster or {}) == "slurm":
        from sweep.pools.slurm.jobs import plan_jobs

        return plan_jobs(spec).workers
    return spec.workers or 1


def _kind(cluster: dict[str, Any]) -> str:
    if len(cluster) != 1:
        raise InputError(
            "give one of `dask: tcp://host:8786` and `slurm: {cores: 8, memory: 32GB}`.",
            ("cluster",),
        )
    ((kind, value),) = cluster.items()
    if kind not in _PACKAGES:
        raise InputError(f"unknown kind of cluster. {suggest(kind, _PACKAGES)}", ("cluster", kind))
    for package in _PACKAGES[kind]:
        if importlib.util.find_spec(package) is None:
            raise InputError(
                f"this needs the package {package}. {how_to_install(kind)}",
                ("cluster", kind),
            )
    address = _ADDRESS.fullmatch(str(value))
    if kind == "dask" and not (address and 0 < int(address["port"]) < 2**16):
        raise InputError(
            f"expected the scheduler's address, such as tcp://host:8786, got {value!r:.80}.",
            ("cluster", kind),
        )
    return kind


def _check_client(client: Any) -> None:
    from distributed import Client

    if not isinstance(client, Client):
        raise InputError(
            f"client must be a dask.distributed.Client, got {client!r:.80}. Try Client(cluster)."
        )
    if client.asynchronous or client.status != "running":
        raise InputError("client must be connected, and not asynchronous. Make a new Client.")
