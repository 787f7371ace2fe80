"""The Pool for `nodes`: it shows the coordinator each team of another pool's workers as one worker.

A team forms only when all of its workers are free, and only then can it be given a trial. So no
trial ever holds a part of what it needs.
"""

import ipaddress
import itertools
from collections.abc import Callable

from sweep.errors import SweepError
from sweep.pools.base import Demand, Messages, Pool, Workload
from sweep.pools.team import Team
from sweep.protocol import Address, Died, FromWorker, Introduction, Joining, ToWorker
from sweep.spec.schema import Spec
from sweep.store.state import TrialState
from sweep.wording import counted
from sweep.worker.addresses import LOOPBACK


class TeamPool:
    """Makes teams of the workers of `pool`, as `spec` asks. `say` shows the user a line."""

    def __init__(self, pool: Pool, spec: Spec, say: Callable[[str], None]) -> None:
        self._pool, self._spec, self._say = pool, spec, say
        self._free: dict[int, Address] = {}
        self._teams: dict[int, Team] = {}
        self._team_of: dict[int, int] = {}  # by worker
        self._numbers = itertools.count()
        self._has_said_too_few = False

    @property
    def size(self) -> int:
        return self._pool.size // self._spec.nodes

    def poll(self, timeout: float, workload: Workload) -> Messages:
        self._workload, messages = workload, []
        for worker, message in self._pool.poll(timeout, self):
            messages += self._hear(worker, message)
        self._form_teams()
        for number, team in list(self._teams.items()):
            team.review()
            said, team.said = team.said, []
            messages += [(number, message) for message in said]
            if said and isinstance(said[-1], Died):
                self.replace(number)
        return messages

    def send(self, worker: int, message: ToWorker) -> None:
        if worker in self._teams:
            self._teams[worker].send(message)

    def replace(self, worker: int) -> None:
        if team := self._teams.pop(worker, None):
            team.close()

    def lag(self, worker: int) -> float:
        return max(map(self._pool.lag, self._present(worker)), default=0.0)

    def machines_of(self, worker: int) -> set[object]:
        return set().union(*map(self._pool.machines_of, self._present(worker)))

    def close(self) -> None:
        self._pool.close()

    def demand(self) -> Demand:
        """Workload.demand, in workers. One that waits for a team is idle only if no trial waits."""
        idle, busy, waiting = self._workload.demand()
        workers = {worker for team in idle for worker in self._present(team)}
        workers.update(() if waiting else self._free)
        return Demand(frozenset(workers), busy * self._spec.nodes, waiting * self._spec.nodes)

    def trials_of(self, worker: int) -> list[TrialState]:
        """Workload.trials_of."""
        return self._workload.trials_of(self._team_of.get(worker, -1))

    def _present(self, team: int) -> list[int]:
        return self._teams[team].present if team in self._teams else []

    def _hear(self, worker: int, message: FromWorker) -> Messages:
        if isinstance(message, Joining):
            self._free[worker] = message.address
        elif worker not in self._team_of:  # it could not start, or died as it waited
            self._free.pop(worker, None)
            return [(next(self._numbers), message)]
        elif worker in self._present(number := self._team_of[worker]):
            self._teams[number].hear(worker, message)
        return []

    def _form_teams(self) -> None:
        nodes = self._spec.nodes
        while len(self._free) >= nodes:
            workers = sorted(self._free, key=lambda worker: self._free[worker].host)[:nodes]
            addresses = _reachable([self._free.pop(worker) for worker in workers])
            number = next(self._numbers)
            self._teams[number] = Team(self._pool, workers, self._spec)
            for rank, worker in enumerate(workers):
                self._team_of[worker] = number
                self._pool.send(worker, Introduction(rank, addresses))
        is_short = 0 < self._pool.size < nodes
        if is_short and not self._has_said_too_few:
            have = counted(self._pool.size, "worker")
            self._say(f"Waiting for more to join: the cluster has {have}, and `nodes` is {nodes}.")
        self._has_said_too_few = is_short


def _reachable(addresses: list[Address]) -> list[Address]:
    """The addresses by which these workers can reach each other: loopback, on one machine."""
    hosts = {each.host for each in addresses}
    local = {host for host in hosts if ipaddress.ip_address(host).is_loopback}
    if len(hosts) == 1 or local == hosts:
        return [each._replace(host=LOOPBACK) for each in addresses]
    if local:
        raise SweepError(
            f"A Dask worker listens on {min(local)}, where the one at {min(hosts - local)} cannot "
            "reach it, and `nodes` needs that. Start it with --host or --interface."
        )
    return addresses
