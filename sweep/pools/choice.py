"""Choosing where a run's workers live."""

from collections.abc import Callable
from typing import Any

from sweep.errors import InputError
from sweep.pools.base import Pool
from sweep.pools.cluster_options import check_client, cluster_kind
from sweep.pools.local.pool import LocalPool
from sweep.pools.resources import Resources, plan_locally
from sweep.pools.teams import TeamPool
from sweep.spec.schema import Spec
from sweep.worker.setup import Setup


def plan_resources(spec: Spec, client: Any = None) -> Resources:
    """Checks where a run is to train, and plans its workers. `client` is a Dask client, or None.

    For a cluster this is only a first guess, since each of its machines gets its own plan.
    """
    if spec.gpus and spec.gpus > 1 and not float(spec.gpus).is_integer():
        cause = f"a worker gets whole GPUs or a share of one, not {spec.gpus:g}"
        raise InputError(f"{cause}. Try 2 or 0.5.", ("gpus",))
    if client is not None:
        check_client(client)
    elif spec.cluster is None:
        return plan_locally(spec)
    elif cluster_kind(spec.cluster) == "slurm":
        from sweep.pools.slurm.jobs import plan_jobs

        return Resources(plan_jobs(spec).workers, 1)
    return Resources(spec.workers or spec.nodes, 1)


def plan_alone(spec: Spec) -> Resources:
    """Plans one worker on this machine, whatever the sweep file says."""
    return plan_resources(spec.model_copy(update={"cluster": None, "workers": 1, "nodes": 1}))


def open_pool(
    setup: Setup, resources: Resources, trials: int, client: Any, say: Callable[[str], None]
) -> Pool:
    """Starts the workers, but no more than the `trials` that are left can use.

    `resources` comes from `plan_resources`, and `say` shows the user a line.
    """
    nodes = setup.spec.nodes
    pool = _open_workers(setup, resources, trials * nodes, client, say)
    return TeamPool(pool, setup.spec, say) if nodes > 1 else pool


def _open_workers(
    setup: Setup, resources: Resources, most: int, client: Any, say: Callable[[str], None]
) -> Pool:
    if client is None and setup.spec.cluster is None:
        return LocalPool(setup, resources, most)
    if client is None and cluster_kind(setup.spec.cluster) == "slurm":
        from sweep.pools.slurm.pool import SlurmPool

        return SlurmPool(setup, most, say)
    from sweep.pools.dask.pool import ClusterPool, Limits

    return ClusterPool(setup, Limits(most, setup.spec.workers), say, client)
