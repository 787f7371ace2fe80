"""A worker's talk with the other ranks of its trial, which passes through the coordinator."""

from typing import Any

from sweep.protocol import Introduction, Joining, Link, Meeting, Met, StopOthers, ToWorker, Verdict
from sweep.worker.addresses import introduce, reserve_address
from sweep.worker.channel import Channel
from sweep.worker.observer import Observer
from sweep.worker.setup import Setup


def join_team(setup: Setup, link: Link) -> int:
    """Waits to be placed in a team, and gives this worker's rank in it."""
    link.send(Joining(reserve_address(setup.host)))
    introduction = link.recv()
    assert isinstance(introduction, Introduction)
    introduce(*introduction, setup.spec.parameter_servers)
    return introduction.rank


class TeamChannel(Channel):
    """The Channel of one rank. In each method, `doing` ends a sentence such as "rank 1 ...".

    Attributes:
        in_step: Whether every rank reports. They then heed Halt and Stop together, at a meeting.
    """

    def __init__(self, link: Link, observer: Observer, setup: Setup) -> None:
        super().__init__(link, observer)
        self.rank = setup.rank
        self._news: list[ToWorker] = []  # which only the chief has heard
        self.in_step = setup.spec.kind == "function" and not setup.spec.parameter_servers

    def gather(self, doing: str, value: Any) -> list[Any]:
        """Waits until every rank is `doing` the same, and gives the `value` of each, by rank."""
        self.confirm_files()
        self.halted  # noqa: B018 (which reads any news)
        self.send(Meeting(doing, value, self._news))
        self._news = []
        met = self._answer(Met)
        for message in met.news:
            super()._heed(message)
        return met.values

    def agree(self, doing: str, value: Any = None) -> Any:
        """The chief's `value`. Only ranks that are in step wait for each other."""
        return self.gather(doing, value)[0] if self.in_step else value

    def verdict(self) -> Verdict:
        return self.agree("waited for the scheduler", None if self.rank else super().verdict())

    def stop_others(self, has_failed: bool) -> None:
        """For the chief of a command: see `StopOthers`."""
        self.send(StopOthers(has_failed))
        self._answer(Met)

    def _heed(self, message: ToWorker) -> None:
        if self.in_step:
            self._news.append(message)
        else:
            super()._heed(message)
