"""What a sweep file may say. A Spec is plain data, so the journal can store it."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from sweep.errors import InputError, did_you_mean
from sweep.spec.credentials import known_secrets, redact_command
from sweep.spec.domains import Domain, is_number
from sweep.spec.objective import UNSCORED, WORST, Objective, Standing
from sweep.spec.options import Count, Section
from sweep.spec.params import has_alternatives, parse_space, parse_start
from sweep.spec.requirements import Metrics, Requirement, parse_requirements
from sweep.spec.space import Conditions, Parameter, Params, Space
from sweep.spec.values import Value, packed, unpacked

TRAINER_KINDS = ("model", "function", "command")
_LARGEST_CONSTRAINED_GRID = 250_000
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(ms|min|s|m|h|d)\s*"


def parse_duration(value: Any) -> float:
    """The seconds in `value`: a positive number, or text such as "1h30m". Raises ValueError."""
    if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value):
        value = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_DURATION_PART, value))
    if not (is_number(value) and value > 0):
        raise ValueError("expected a time such as 90s, 30m or 2h")
    return value


@lru_cache(maxsize=8)
def _space_of(text: str) -> Space:
    """A study's runs share one Space, so that its constraints are counted once."""
    return parse_space(*json.loads(text, object_hook=unpacked))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _epochs_or_time(value: Any) -> Any:
    if isinstance(value, str):
        parse_duration(value)
    elif not _is_count(value):
        raise ValueError("expected a number of epochs, or a time such as 10m")
    return value


def _width(value: Any) -> Any:
    if value != "auto" and not _is_count(value):
        raise ValueError("expected auto or a whole number from 1")
    return value


def _name_and_options(value: Any) -> Any:
    if isinstance(value, str):
        return {value: {}}
    if not (isinstance(value, dict) and len(value) == 1):
        raise ValueError("expected a name, or {name: {option: value}}")
    return {name: {} if options is None else options for name, options in value.items()}


def _arguments(value: Any) -> Any:
    return [str(v) if is_number(v) else v for v in value] if isinstance(value, list) else value


def _metrics_source(value: Any) -> Any:
    if isinstance(value, str):
        return value
    glob = value.get("file") if isinstance(value, dict) and len(value) == 1 else None
    if not isinstance(glob, str):
        raise ValueError("expected a regular expression, `report`, or {file: GLOB}")
    path = PurePath(glob)
    if not path.parts or path.is_absolute() or ".." in path.parts or "{dir}" in glob:
        raise ValueError("expected a path within the trial's folder, such as '**/metrics.csv'")
    if any("**" in part != "**" for part in path.parts) or path.name == "**":
        raise ValueError("expected ** to stand alone for folders, as in '**/*.csv'")
    return value


Seconds = Annotated[float, BeforeValidator(parse_duration)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Named = Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(_name_and_options)]
Arguments = Annotated[str | list[str], BeforeValidator(_arguments)]


class Checkpoints(Section):
    """The sweep file's `checkpoints`: how often trials save, and which checkpoints are kept."""

    every: Annotated[int | str, BeforeValidator(_epochs_or_time)] = 1
    keep: Count = 2
    keep_every: Seconds | None = None
    top: Count | None = None

    @cached_property
    def every_seconds(self) -> float | None:
        return parse_duration(self.every) if isinstance(self.every, str) else None


class Stop(Section):
    """The sweep file's `stop`: a run ends `after` so many seconds, or at a `target` score."""

    after: Seconds | None = None
    target: float | None = None


class Spec(Section):
    """The checked contents of a sweep file, with a field for each of its keys."""

    other_names = {"pruner": "scheduler", "num_samples": "trials", "n_jobs": "workers"}

    model: str | None = None
    function: str | None = None
    command: Arguments | None = None
    metrics: Annotated[str | dict[str, str], BeforeValidator(_metrics_source)] | None = None
    config: str | None = None
    resume_args: Arguments | None = None
    preload: Names = []
    watch: Names = []
    ignore_changes: Names = []
    data: str | dict[str, JsonValue] | None = None
    backend: Literal["tensorflow", "jax"] | None = None
    init_from: str | dict[str, JsonValue] | None = None
    maximize: Names = []
    minimize: Names = []
    trust_direction: bool = False
    score: Literal["best", "last"] = "best"
    trials: Count | None = None
    epochs: Count | None = None
    params: dict[str, Value] = {}
    constraints: Names = []
    require: Names = []
    start_with: list[dict[str, Value]] = []
    sampler: Named = {"auto": {}}
    scheduler: Named | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    repeats: Count = 1
    folds: Annotated[int, Field(ge=2)] | None = None
    workers: Count | None = None
    nodes: Count = 1
    parameter_servers: Annotated[int, Field(ge=0)] = 0
    stack: Annotated[int | Literal["auto"], BeforeValidator(_width)] = "auto"
    gpus: Annotated[float, Field(ge=0)] | None = None
    cluster: dict[str, JsonValue] | None = None
    timeout: Seconds | None = None
    retries: Annotated[int, Field(ge=0)] = 1
    stop: Stop = Stop()
    checkpoints: Checkpoints = Checkpoints()
    tensorboard: bool = False
    dir: str | None = None
    _minimizes_first: bool = False

    @cached_property
    def kind(self) -> str:
        return next(kind for kind in TRAINER_KINDS if getattr(self, kind) is not None)

    @cached_property
    def space(self) -> Space:
        return _space_of(json.dumps(packed([self.params, self.constraints])))

    @cached_property
    def starts(self) -> list[Params]:
        return [
            parse_start(entry, self.space, ("start_with", index))
            for index, entry in enumerate(self.start_with)
        ]

    @cached_property
    def objectives(self) -> list[Objective]:
        return [Objective(metric, 1) for metric in self.maximize] + [
            Objective(metric, -1) for metric in self.minimize
        ]

    @property
    def as_written(self) -> list[Objective]:
        """The objectives in the file's order, in which a function may return their values."""
        return sorted(self.objectives, key=lambda each: each.sign * self._minimizes_first)

    @cached_property
    def objective_names(self) -> list[str]:
        return [objective.metric for objective in self.objectives]

    @cached_property
    def objective(self) -> Objective:
        """The first objective, which picks each trial's scored epoch."""
        return self.objectives[0]

    @cached_property
    def requirements(self) -> list[Requirement]:
        return parse_requirements(self.require)

    @cached_property
    def required_names(self) -> list[str]:
        """The metrics that `require` names."""
        return sorted({name for each in self.requirements for name in each.holds.names})

    @cached_property
    def ranked_names(self) -> list[str]:
        """Every metric that ranking needs: the objectives, then those that `require` names."""
        return list(dict.fromkeys([*self.objective_names, *self.required_names]))

    def shortfall(self, metrics: Metrics) -> float:
        """How far `metrics` are from meeting `require`: 0 if they do, infinite if one is absent."""
        return sum(max(each.margin(metrics), 0.0) for each in self.requirements)

    def standing(self, metrics: Metrics) -> Standing:
        """The key that ranks the `metrics` of an epoch, a trial or a configuration."""
        merit = self.objective.merit(metrics.get(self.objective.metric))
        if merit == WORST:
            return UNSCORED
        return -self.shortfall(metrics) if self.require else 0.0, merit

    @cached_property
    def sampler_name(self) -> str:
        return next(iter(self.sampler))

    @property
    def names_sampler(self) -> bool:
        """Whether the file chooses a sampler. If not, a study that began with `tpe` keeps that."""
        return "sampler" in self.model_fields_set

    @cached_property
    def scheduler_name(self) -> str | None:
        return next(iter(self.scheduler)) if self.scheduler else None

    @cached_property
    def seeds(self) -> range:
        """The seeds that each configuration trains with."""
        return range(self.seed, self.seed + self.repeats)

    @cached_property
    def seeds_and_folds(self) -> list[tuple[int, int | None]]:
        """The seed and the fold of each of a configuration's trials."""
        return list(product(self.seeds, range(self.folds) if self.folds else [None]))

    @cached_property
    def trials_each(self) -> int:
        """How many trials each configuration has."""
        return self.repeats * (self.folds or 1)

    @cached_property
    def configurations(self) -> int:
        """How many configurations the study will hold."""
        size = self.space.exact_size if self.sampler_name == "grid" else self.space.size
        return int(min(self.trials or size, size))

    @cached_property
    def most_configurations(self) -> int:
        """As `configurations`, if a function turns out to suggest parameters of its own."""
        may_suggest = self.function is not None and self.sampler_name != "grid"
        return (may_suggest and self.trials) or self.configurations

    def with_suggested(
        self, domains: Mapping[str, Domain], when: Mapping[str, Conditions] | None = None
    ) -> Self:
        """A copy whose space also has those of these parameters that the file does not declare."""
        names = (name for name in domains if name not in self.params)
        more = {n: Parameter(n, domains[n], (when or {}).get(n, {})) for n in names}
        if not more:
            return self
        wider, space = self.model_copy(), self.space
        space = replace(space, parameters=space.parameters | more, order=(*space.order, *more))
        vars(wider).update(space=space, configurations=self.most_configurations)
        return wider

    def for_journal(self) -> dict[str, Any]:
        """The keys as plain data, without where the study runs and without any credentials."""
        stored = self.model_dump(exclude={"dir", "cluster"})
        for key in ("command", "resume_args"):
            if words := stored[key]:
                stored[key] = redact_command(words)
        return stored

    @classmethod
    def from_journal(cls, stored: dict[str, Any], is_format_1: bool) -> Self:
        """Reads what `for_journal` gave. In format 1 a list of mappings was always a choice."""
        params = stored.get("params", {}) if is_format_1 else {}
        choices = {
            name: {"choice": each} for name, each in params.items() if has_alternatives(each)
        }
        return cls.model_validate(stored | {"params": params | choices} if choices else stored)

    def secrets(self) -> list[str]:
        """The credentials that a program of this study can see, for `redact` to look for."""
        return known_secrets([self.command or [], self.resume_args or []])

    def unreported_objective(self, reported: Collection[str]) -> InputError | None:
        """The error for the first objective that is not among the trainer's metrics."""
        for objective in (o for o in self.objectives if o.metric not in reported):
            cure = did_you_mean(objective.metric, reported) or "Name one of those, or report it."
            return InputError(
                f"the trainer never reports {objective.metric}. "
                f"It reports {', '.join(reported) or 'nothing'}. {cure}",
                (objective.direction,),
            )
        return self.unreported_requirement(reported)

    def unreported_requirement(self, reported: Collection[str]) -> InputError | None:
        """The error for the first metric that `require` names and the trainer does not report."""
        for name in (name for name in self.required_names if name not in reported):
            cure = did_you_mean(name, reported) or "Name one of those, or report it."
            if name in self.params:
                cure = "Conditions on parameters go under `constraints`."
            elif any(name in other and not other.isidentifier() for other in reported):
                cure += " Put backticks round a name that Python could not have, and quote it all."
            return InputError(
                f"the trainer never reports {name}. "
                f"It reports {', '.join(reported) or 'nothing'}. {cure}",
                ("require",),
            )
        return None

    @model_validator(mode="wrap")
    @classmethod
    def _note_order(cls, keys: Any, validate: Any) -> Self:
        spec = validate(keys)
        if isinstance(keys, Mapping):
            directions = [key for key in keys if key in ("maximize", "minimize")]
            spec._minimizes_first = directions[:1] == ["minimize"]
        return spec

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_trainer()
        self._check_nodes()
        self._check_search()
        return self

    def _check_trainer(self) -> None:
        kinds = [kind for kind in TRAINER_KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise InputError(
                "give exactly one of model, function and command, such as `model: logreg`.",
                tuple(kinds[1:2]),
            )
        owners = {
            "data": ("model",),
            "init_from": ("model",),
            "backend": ("model",),
            "metrics": ("command",),
            "config": ("command",),
            "resume_args": ("command",),
            "preload": ("command", "function"),
        }
        for key, owner in owners.items():
            if getattr(self, key) and self.kind not in owner:
                raise InputError(f"only a {' or '.join(owner)} takes this key. Remove it.", (key,))
        if self.model is not None and self.data is None:
            raise InputError("a model needs data. Add `data: digits`, say.", ("model",))
        for key in ("model", "scheduler"):
            if getattr(self, key) is not None and self.epochs is None:
                raise InputError(f"a {key} needs a budget. Add `epochs: 10`, say.", (key,))

    def _check_nodes(self) -> None:
        if self.nodes > 1 and self.model is not None:
            raise InputError(
                "a model trains on one worker. Split its batches across that worker's GPUs with "
                "`gpus: 2`, or train it in a `function`.",
                ("nodes",),
            )
        if self.parameter_servers and self.nodes < (least := self.parameter_servers + 2):
            cause = "these count among the nodes, with a chief and at least one more to train"
            raise InputError(f"{cause}. Use `nodes: {least}`.", ("parameter_servers",))
        if self.workers and self.workers < self.nodes:
            cause = f"a trial needs {self.nodes} workers at once, but `workers` is {self.workers}"
            raise InputError(f"{cause}. Raise that, or lower this.", ("nodes",))

    def _check_search(self) -> None:
        metrics = self.objective_names
        if not metrics:
            raise InputError("name the metric to optimize, such as `minimize: val_loss`.", ())
        if len(set(metrics)) < len(metrics):
            raise InputError("a metric is an objective twice. Remove one.", ("minimize",))
        self.starts, self.requirements  # noqa: B018 (parsing is the check)
        if self.sampler_name == "grid":
            for case in self.space.parents_first:
                if case.domain.size == float("inf"):
                    raise InputError(
                        "a grid cannot list a continuous range. Add a step, or list the values.",
                        ("params", case.name),
                    )
            if (listed := self.space.constrained.unconstrained_size) > _LARGEST_CONSTRAINED_GRID:
                raise InputError(
                    f"a grid would have to try these on {listed:,} combinations, and tries at most "
                    f"{_LARGEST_CONSTRAINED_GRID:,}. Derive a parameter with `expr`, or use "
                    "another sampler.",
                    ("constraints",),
                )
        elif self.trials is None:
            raise InputError("say how many trials to run, such as `trials: 50`.", ())
        self.space  # noqa: B018
