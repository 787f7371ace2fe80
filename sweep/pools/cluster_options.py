"""The sweep file's `cluster` key, and a caller's client, checked without connecting to anything."""

import importlib.util
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from sweep.errors import InputError
from sweep.extras import how_to_install
from sweep.spec.options import Section, parse_options

_PACKAGES = {"dask": ("distributed",), "slurm": ("distributed", "cryptography")}


def _check_port(address: str) -> str:
    if not 0 < int(address.rpartition(":")[2]) < 2**16:
        raise ValueError("no such port")
    return address


class _Cluster(Section):
    dask: Annotated[str, Field(pattern=r"^(\w+://)?[^\s/]+:\d+$"), AfterValidator(_check_port)] = (
        Field("", description="the scheduler's address, such as tcp://host:8786")
    )
    slurm: dict[str, Any] = Field({}, description="a mapping, such as {cores: 8, memory: 32GB}")

    @model_validator(mode="after")
    def _name_one_kind(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give one of `dask: tcp://host:8786` and `slurm: {cores: 8, ...}`")
        return self


def cluster_kind(cluster: object) -> str:
    """Checks the value of `cluster`, and returns "dask" or "slurm". Raises InputError."""
    (kind,) = parse_options(_Cluster, cluster, ("cluster",)).model_fields_set
    for package in _PACKAGES[kind]:
        if importlib.util.find_spec(package) is None:
            cure = how_to_install(kind)
            raise InputError(f"this needs the package {package}. {cure}", ("cluster", kind))
    return kind


def check_client(client: object) -> None:
    """Raises InputError unless `client` is a Dask client that a run can use."""
    from distributed import Client

    if not isinstance(client, Client):
        raise InputError(
            f"client must be a dask.distributed.Client, got {client!r:.80}. Try Client(cluster)."
        )
    if client.asynchronous or client.status != "running":
        raise InputError("client must be connected, and not asynchronous. Make a new Client.")
