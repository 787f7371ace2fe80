"""Proposes the configuration of each new trial, and none twice."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, tee
from typing import TYPE_CHECKING, Any, NamedTuple

from sweep.errors import InputError, suggest
from sweep.search.means import Repeats
from sweep.search.samplers.suggested import JointSpace
from sweep.spec.domains import canonical
from sweep.spec.names import configuration_key
from sweep.spec.space import Params
from sweep.store.state import State, TrialState
from sweep.wording import counted

if TYPE_CHECKING:
    from sweep.search.samplers.base import Sampler
    from sweep.search.samplers.custom import CustomSampler

BLIND_SAMPLERS = ("grid", "random", "qmc")  # results change nothing that they propose
SAMPLER_NAMES = ("auto", *BLIND_SAMPLERS, "tpe", "cmaes", "gp", "nsga2", "FILE.py:FUNCTION")

Notes = dict[str, Any]
Loader = Callable[[str], Callable[[], Any]]  # from `file.py:make` to that function


class Proposal(NamedTuple):
    """A configuration to try, and what its sampler must remember about it."""

    params: Params
    notes: Notes
    places: dict[str, float] | None = None  # of suggested parameters, if the function has any


class Proposer:
    """Asks the study's sampler, which is loaded only when needed, since Optuna is slow to import.

    `load` imports the function that makes a user's own sampler.
    """

    def __init__(self, state: State, load: Loader) -> None:
        self._state, self._spec, self._load = state, state.run.spec, load
        self._joint = JointSpace(state)
        self._name = self._spec.sampler_name
        self._is_custom = ":" in self._name
        self.is_blind = self._name in BLIND_SAMPLERS
        self._starts = iter(untried_starts(state))
        self._grid = self._spec.space.grid()
        self._loaded: Sampler | CustomSampler | None = None
        self._custom: CustomSampler | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether the sampler has nothing new to propose until a trial ends."""
        return self._custom is not None and self._custom.is_waiting

    @property
    def may_reconsider(self) -> bool:
        """Whether a sampler that had nothing new may have more once it is told another result."""
        is_space_left = len(self._state.roots()) < self._spec.space.size
        return self._custom is not None and not self._custom.study.is_stopped and is_space_left

    def check(self) -> None:
        """Raises InputError for a sampler that cannot work."""
        name, options = self._name, self._spec.sampler[self._name]
        if name not in SAMPLER_NAMES and not self._is_custom:
            raise InputError(f"unknown sampler. {suggest(name, SAMPLER_NAMES)}", ("sampler",))
        if options and (self._is_custom or name in ("auto", "grid", "random")):
            raise InputError(f"{name} takes no options.", ("sampler", name))
        # Importing Optuna would delay the workers' start, so skip it for the plain cases.
        if options or self._is_custom or name in ("cmaes", "gp"):
            self._sampler()

    def propose(self) -> Proposal | None:
        """The next configuration. None is final, unless it `is_waiting` or `may_reconsider`."""
        for pinned in self._starts:
            if proposal := self.propose_with(pinned):
                return proposal
        return self._first_new({}, self._grid)

    def propose_with(self, pinned: Params) -> Proposal | None:
        """A new configuration that has the `pinned` values, if there is one."""
        return self._first_new(pinned, self._spec.space.grid(pinned))

    def why_exhausted(self) -> str:
        """The start of a sentence that tells the user why there are no more proposals."""
        count = len(self._state.roots())
        if self._custom is None or count >= self._spec.space.size:
            return f"The space is exhausted: it has only {counted(count, 'configuration')}"
        did = "ended the search" if self._custom.study.is_stopped else "only repeats itself"
        return f"The sampler {did} after {counted(count, 'configuration')}"

    def observe(self, repeats: Repeats) -> None:
        """Takes note that the configuration whose trials are `repeats` is new or has changed."""
        # A child's score is owed to its ancestors' parameters as well as its own.
        if not self._loaded or self._name == "random" or repeats[0].parent is not None:
            return
        if seen := repeats if self._is_custom else self._joint.seen(repeats):
            self._loaded.observe(seen)

    def catch_up(self) -> None:
        """Passes results on to a user's sampler. Unlike `observe`, this may raise InputError."""
        if self._custom:
            self._custom.catch_up()

    def _sampler(self) -> "Sampler | CustomSampler":
        if self._loaded is None and self._is_custom:
            from sweep.search.samplers.custom import CustomSampler

            self._loaded = self._custom = CustomSampler(self._state, self._load(self._name))
        elif self._loaded is None:
            from sweep.search.samplers.builtin import sampler_of

            earlier = [] if self._name == "random" else self._joint.earlier()
            self._loaded = sampler_of(self._spec)(self._joint.spec, earlier)
        return self._loaded

    def _first_new(self, pinned: Params, grid: Iterator[Params]) -> Proposal | None:
        """The first new draw. If all repeat, only the `grid` can prove that nothing is left."""
        state = self._state
        if state.has_suggestions and self._name != "grid" and not self._is_custom:
            return self._first_joint(pinned)
        draws = () if self._name == "grid" else self._sampler().draws(len(state.trials), pinned)
        # A user's sampler may mean to leave part of the space out.
        rest = grid if self._spec.space.is_finite and not self._is_custom else ()
        for params, notes in chain(draws, ((params, {}) for params in rest)):
            if configuration_key(params, state.run.defaults) not in state.configurations:
                return Proposal(params, notes)
        return None

    def _first_joint(self, pinned: Params) -> Proposal | None:
        """The first new draw, or else a repeat: the function may yet ask for something else."""
        if self._joint.is_outdated:
            self._joint, self._loaded = JointSpace(self._state), None
        draws, again = tee(self._sampler().draws(len(self._state.trials), pinned))
        for drawn, notes in chain((draw for draw in draws if self._joint.is_new(draw[0])), again):
            params, places = self._joint.split(drawn)
            return Proposal(params, notes, places)
        return None


def untried_starts(state: State) -> list[Params]:
    """Each entry of `start_with` that no existing configuration accounts for."""
    tried = [repeats[0].configuration or {} for repeats in state.configurations.values()]
    untried = []
    for start in state.spec.starts:
        index = next((i for i, params in enumerate(tried) if has_values(params, start)), None)
        if index is not None:
            del tried[index]
        else:
            untried.append(start)
    return untried


def trial_with(state: State, values: Params) -> TrialState | None:
    """The first trial that has these `values`, and none that they leave to the sampler."""
    open_names = set(state.spec.space.swept) - values.keys()
    for first, *_ in state.configurations.values():
        params = (first.asked or {}) | (first.configuration or {})
        is_known = first.request or first.epoch or not state.has_suggestions
        is_same = has_values(params, values) and open_names.isdisjoint(params)
        if is_known and is_same and first.parent is None:
            return first
    return None


def has_values(params: Params, values: Mapping[str, Any]) -> bool:
    """Whether a configuration has all of these `values`."""
    return all(k in params and canonical(params[k]) == canonical(v) for k, v in values.items())
