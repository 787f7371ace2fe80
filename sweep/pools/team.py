"""The workers that train one trial together, and how what they say becomes what one worker would.

A team lasts for one attempt, since frameworks read their peers' addresses once in a process.
"""

import math
import time
from collections import deque
from dataclasses import dataclass

from sweep.pools.base import Pool
from sweep.protocol import (
    Amended,
    Assignment,
    Died,
    Ended,
    Ending,
    FromWorker,
    Halt,
    Idle,
    Leave,
    Meeting,
    Met,
    Noted,
    Opened,
    Progress,
    Ready,
    Refused,
    Returned,
    StopOthers,
    Suggested,
    ToWorker,
    Verdict,
)
from sweep.spec.schema import Spec
from sweep.store.paths import log_name

# One rank's death makes the others fail in their collectives, and they may be heard first.
_SETTLING_SECONDS = 2.0
_LINGERING_SECONDS = 5.0  # before a rank that has ended exits, which frees any that wait for it
_PATIENCE_SECONDS = 120.0
_FAULTS: tuple[Ending, ...] = ("crashed", "interrupted", "failed")  # each may cause the later ones
_CURE = "Every rank must call trial.report for the same epochs"
_STALLED = (
    "a rank has waited two minutes for the others, which are slow or wait for it in a collective. "
    f"{_CURE}, and pass it `save` if that has a collective in it."
)


@dataclass
class _Member:
    rank: int
    worker: int
    is_ready: bool = False
    meeting: Meeting | None = None  # at which it waits
    ended: Ended | None = None
    died: Died | None = None
    heard_at: float = math.inf  # when it came to its meeting, or ended
    is_idle: bool = True  # false from its assignment until it says Idle
    is_leaving: bool = False
    has_left: bool = False
    is_gone: bool = False  # its process


class Team:
    """These `workers` of `pool`, by rank. With parameter servers, only the chief ends by itself.

    Attributes:
        said: What the team has to say to the coordinator, as one worker.
    """

    def __init__(self, pool: Pool, workers: list[int], spec: Spec) -> None:
        self._pool, self._workers, self._spec = pool, workers, spec
        self._has_servers = bool(spec.parameter_servers)
        self._members = [_Member(rank, worker) for rank, worker in enumerate(workers)]
        self._chief = self._members[0]
        self.said: list[FromWorker] = []
        self._askers: deque[_Member] = deque()  # who wait for a Verdict, in order
        self._suggested: set[str] = set()
        self._result: list[FromWorker] | None = None  # what the chief said after it returned
        self._trial: int | None = None  # while it trains one
        self._trouble_at = math.inf
        self._has_chief_failed = self._is_stopping = self._is_dismissed = False

    @property
    def present(self) -> list[int]:
        """The workers that have not died or been ended."""
        return [each.worker for each in self._members if not each.is_gone]

    def send(self, message: ToWorker) -> None:
        """Takes the coordinator's message."""
        match message:
            case Assignment():
                self._trial = message.trials[0].number
                for member in self._members:
                    member.is_idle = False
                self._tell(self._members, message)
            case Verdict():
                self._tell([self._askers.popleft()], message)
            case Leave():
                self._is_dismissed = True
                self._let_leave(self._members)
            case _:
                self._tell([self._chief], message)

    def hear(self, worker: int, message: FromWorker) -> None:
        """Takes a member's message."""
        member = self._members[self._workers.index(worker)]
        match message:
            case Ready():
                member.is_ready = True
                self.said += [message] * all(each.is_ready for each in self._members)
            case Meeting():
                member.meeting, member.heard_at = message, time.monotonic()
            case Ended():
                member.ended, member.heard_at = message, time.monotonic()
                is_final = member is self._chief and self._is_final(message)
                if (is_final or message.status in _FAULTS) and not self._is_stopping:
                    self._note_trouble()
            case Died() if member.is_leaving:
                member.is_gone = True
            case Died():
                member.died, member.is_gone = message, True
                self._note_trouble()
            case Idle():
                member.has_left, member.is_idle = member.is_idle, True  # the second answers Leave
            case StopOthers(has_failed=True):
                self._has_chief_failed = True
                self._note_trouble()
            case StopOthers():
                self._stop_others()
            case Returned():
                self._result = []
            case Suggested(name=name):
                self.said += [message] * (name not in self._suggested)
                self._suggested.add(name)
            case Opened():
                self._ask(member, message)
            case Refused() if member.rank and not member.is_ready:
                self.said.append(message._replace(message=f"rank {member.rank}: {message.message}"))
            case Refused() | Noted():
                self.said.append(message)
            case _ if member.rank:
                pass
            case Progress() if message.waiting or message.wants_receipt:
                self._ask(member, message)
            case Progress() | Amended() if self._result is not None:
                self._result.append(message)  # which counts only if every rank ends well
            case _:
                self.said.append(message)

    def review(self) -> None:
        """Acts on what has been heard, and on the time that has passed."""
        if self._is_dismissed:
            if all(each.has_left or each.is_gone for each in self._members):
                self.said.append(Idle(leaked=False))
        elif self._trial is None:
            self.said += [each.died for each in self._members if each.died][:1]
        elif self._trouble_at < math.inf:
            self._review_trouble()
        elif self._chief.ended and (self._has_servers or all(map(self._is_done, self._members))):
            self._conclude(self._outcome())
        elif not self._is_stopping:
            self._review_meeting()
            self._review_lingerers()

    def close(self) -> None:
        """Ends every member."""
        self._end(self._members)

    def _is_final(self, end: Ended) -> bool:
        """Whether the others do not matter, now that the chief has come to this `end`."""
        # A report that stops a function skips its last collectives, so the others fail in them.
        is_cut_short = self._spec.kind == "function" and self._result is None
        is_awaited = not self._has_servers and end.status not in _FAULTS
        return end.status in ("pruned", "diverged") or (is_cut_short and is_awaited)

    def _is_done(self, member: _Member) -> bool:
        return bool(member.ended or (self._is_stopping and member.meeting))

    def _review_meeting(self) -> None:
        meetings = [each.meeting for each in self._members if each.meeting]
        if not meetings:
            return
        # Each thing that ranks are doing, with the first that is.
        doings = {each.meeting.doing: each.rank for each in self._members[::-1] if each.meeting}
        doings |= [("had ended", each.rank) for each in self._members[::-1] if each.ended]
        if len(doings) > 1 and self._trial is not None:
            apart = ", but ".join(sorted(f"rank {rank} {doing}" for doing, rank in doings.items()))
            self._conclude(Ended(self._trial, "failed", error=f"{apart}. {_CURE}"))
        elif len(meetings) == len(self._members):
            met = Met([each.value for each in meetings], meetings[0].news)
            for member in self._members:
                member.meeting, member.heard_at = None, math.inf
            self._tell(self._members, met)
        elif time.monotonic() - min(each.heard_at for each in self._members) > _PATIENCE_SECONDS:
            self.said.append(Noted((_STALLED,)))

    def _review_lingerers(self) -> None:
        for member in self._members if not self._has_servers else ():
            waited = time.monotonic() - member.heard_at if member.ended else 0
            if member.has_left or waited > 2 * _LINGERING_SECONDS:
                self._end([member])
            elif waited > _LINGERING_SECONDS:
                self._let_leave([member])

    def _note_trouble(self) -> None:
        self._trouble_at = min(self._trouble_at, time.monotonic())

    def _review_trouble(self) -> None:
        """Waits to know what became of every rank, so that the blame falls on the first cause."""
        waited = time.monotonic() - self._trouble_at
        for member in self._members:
            is_known = member.ended or member.died or (self._has_chief_failed and not member.rank)
            # A machine that has been silent since may have been lost.
            if not is_known and waited - self._pool.lag(member.worker) < _SETTLING_SECONDS:
                return
        has_crashed = any(
            m.died or (m.ended and m.ended.status == "crashed") for m in self._members
        )
        if self._has_chief_failed and not (has_crashed or self._is_stopping):
            self._stop_others()
        else:
            self._conclude(self._outcome())

    def _stop_others(self) -> None:
        """From now on the chief's outcome is the trial's, since the others fail for want of it."""
        if self._has_chief_failed or self._trouble_at == math.inf:
            self._is_stopping, self._trouble_at = True, math.inf
            self._tell(self._members[1:], Halt())
            self._tell([self._chief], Met([], []))

    def _outcome(self) -> Ended | Died:
        own = self._chief.ended
        if own and self._is_final(own):
            return own
        if dead := [(each.rank, each.died) for each in self._members if each.died]:
            rank, died = min(dead, key=lambda each: each[1].is_crash)
            return died._replace(cause=f"of rank {rank} {died.cause}")
        ends = {each.rank: each.ended for each in self._members if each.ended}
        if own and self._is_stopping and not own.error:
            return own
        for status in _FAULTS:
            found = {rank: end for rank, end in sorted(ends.items()) if end.status == status}
            if found and not (self._is_stopping and status == "interrupted"):
                first = next(iter(found.values()))
                return (own or first._replace(saved=0))._replace(
                    status=status,
                    early=False,
                    error=self._describe(found | ends),
                    out_of_memory=any(end.out_of_memory for end in ends.values()),
                )
        assert own
        return own

    def _describe(self, ends: dict[int, Ended]) -> str | None:
        """Each different error of these ranks, once."""
        errors: dict[str, str] = {}
        for rank, end in ends.items():
            if end.error:
                log = f" (see {log_name(rank)})" if rank else ""
                errors.setdefault(end.error, f"rank {rank}: {end.error}{log}")
        left = [
            f"rank {each.rank} ended before the others"
            for each in self._members
            if each.is_leaving or (self._spec.epochs and each.ended and each.ended.early)
        ]
        return "; ".join([*left[:1], *errors.values()]) or None

    def _conclude(self, outcome: Ended | Died) -> None:
        self._trial = None
        self._end([each for each in self._members if not each.ended])
        if isinstance(outcome, Died):
            self.said.append(outcome)
            return
        for member in self._members:
            member.died = None
        self.said += (self._result or []) if outcome is self._chief.ended else []
        self.said += [outcome, Idle(leaked=True)]

    def _ask(self, member: _Member, message: FromWorker) -> None:
        self._askers.append(member)
        self.said.append(message)

    def _tell(self, members: list[_Member], message: ToWorker) -> None:
        for member in members:
            if not member.is_gone:
                self._pool.send(member.worker, message)

    def _let_leave(self, members: list[_Member]) -> None:
        self._tell([each for each in members if not each.is_leaving], Leave())
        for member in members:
            member.is_leaving = True

    def _end(self, members: list[_Member]) -> None:
        for member in members:
            if not member.is_gone:
                member.is_gone = True
                self._pool.replace(member.worker)
