"""How many Slurm jobs are wanted as work runs out and comes back."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from sweep.pools.dask.demand import Demand
from sweep.pools.slurm.fleet import Fleet
from sweep.protocol import Assignment, Idle, Ready


def test_jobs_are_released_at_a_barrier_and_wanted_again_after_it(tmp_path):
    def assign(number):
        demand.note(0, Mock(Assignment, members=[SimpleNamespace(number=number)]))

    def wanted():
        asyncio.run(fleet._resize(0))
        return fleet._wanted

    demand = Demand(trials=8)
    plan = SimpleNamespace(each=1, log_directory=None, key_directory=None)
    fleet = Fleet(
        Mock(**{"paths.root": tmp_path}),
        plan,
        tmp_path,
        Mock(demand=demand, release=lambda _: {"idle"}),
    )
    fleet._jobs = {name: AsyncMock() for name in ("busy", "idle", "queued")}
    fleet._wanted = fleet._most = 3
    fleet._addresses = lambda: {"busy": "busy", "idle": "idle"}
    assign(0)
    demand.note(1, Mock(Ready))
    assert (wanted(), list(fleet._jobs)) == (1, ["busy"])
    demand.forget(1)
    assert wanted() == 1
    demand.note(0, Mock(Idle))
    assign(1)
    assert wanted() == 3
