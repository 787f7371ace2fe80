"""`check`: everything that a run would verify before it trains, with nothing left behind."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from sweep.coordinator.edits import as_continued
from sweep.coordinator.run import create_setup, rehearse
from sweep.errors import InputError, SweepError
from sweep.pools.choice import plan_alone, plan_resources
from sweep.pools.local.pool import LocalPool
from sweep.protocol import Died, FromWorker, GpuUnusable, Noted, Refused
from sweep.spec.drawing import allowed_share
from sweep.spec.file import SweepFile, located
from sweep.spec.schema import Spec
from sweep.spec.space import Space, describe_conditions
from sweep.store.files import log_tail
from sweep.store.journal import JournalReader
from sweep.store.owner import check_owner
from sweep.store.paths import StudyPaths, display_path
from sweep.trainers import trainer_module
from sweep.usercode.description import Description
from sweep.wording import counted

_EXAMPLES = 4


def check_sweep(file: SweepFile) -> list[str]:
    """Raises InputError, or returns the lines that describe the sweep."""
    with located(file.document):
        check_owner(file)
        spec = as_continued(JournalReader(StudyPaths(file.study).journal).catch_up(), file.spec)
        description = trainer_module(spec).describe(file)
        examples = rehearse(file, description, _EXAMPLES).trials[:_EXAMPLES]
        workers = plan_resources(spec).workers
        # Only the engine can tell whether a network fits its data.
        table = _try_trainer(file, description) if spec.kind == "model" else []
    return [
        f"{spec.kind}: {spec.for_journal()[spec.kind]}, to {', '.join(map(str, spec.objectives))}"
        + (f", requiring {' and '.join(spec.require)}" if spec.require else ""),
        f"{counted(spec.configurations * spec.trials_each, 'trial')} by {spec.sampler_name}"
        + (f", of {counted(spec.epochs, 'epoch')}" if spec.epochs else "")
        + (f", under {spec.scheduler_name}" if spec.scheduler else "")
        + (
            f", on a {next(iter(spec.cluster))} cluster"
            if spec.cluster
            else f", on {counted(workers, 'worker')}"
        )
        + (f", {spec.nodes} to a trial" if spec.nodes > 1 else ""),
        *_if_suggesting(spec),
        *table,
        *_describe_space(spec.space),
        f"Folders, in {display_path(StudyPaths(file.study).trials)}:",
        *(f"  {trial.name}" for trial in examples),
        "The sweep file is valid.",
    ]


def _if_suggesting(spec: Spec) -> Iterator[str]:
    if spec.most_configurations > spec.configurations:
        trials = counted(spec.most_configurations * spec.trials_each, "trial")
        yield f"That becomes {trials} if the function suggests parameters, as in Optuna."


def _describe_space(space: Space) -> Iterator[str]:
    share, is_exact = allowed_share(space) if space.constraints else (1, True)
    if not space.is_finite:
        yield "Space (continuous):"
    else:
        size = space.exact_size if is_exact else float(f"{share * space.unconstrained_size:.2g}")
        yield f"Space ({'' if is_exact else 'about '}{counted(int(size), 'configuration')}):"
    width = max(map(len, space.order), default=0)
    for name in space.order:
        if derived := space.derived.get(name):
            rows = [(f"= {derived.expression.text}", derived.when)]
        else:
            rows = [(str(case.domain), case.when) for case in space.parameters[name].cases]
        for values, when in rows:
            yield f"  {name:{width}}  {values}" + f"  (when {describe_conditions(when)})" * bool(
                when
            )
    if space.constraints:
        percent = f"{100 * share:.3g}%" if is_exact else f"about {float(f'{100 * share:.2g}'):g}%"
        yield f"Constraints, which allow {percent} of the space:"
        yield from (f"  {constraint.text}" for constraint in space.constraints)


def _try_trainer(file: SweepFile, description: Description) -> list[str]:
    """Returns any notes and warning, and what became of the columns if the data is a table."""
    resources = plan_alone(file.spec)
    with tempfile.TemporaryDirectory(prefix="sweep-check-") as folder:
        setup = create_setup(replace(file, study=Path(folder)), description)
        with closing(LocalPool(setup, resources, 1)) as pool:
            messages: list[FromWorker] = []
            while all(isinstance(message, Noted) for message in messages):
                messages += [message for _, message in pool.poll(1)]
        first = messages[0]
        notes, message = (first.notes, messages[1]) if isinstance(first, Noted) else ((), first)
        warnings = [f"Note: {note}" for note in notes]
        warnings += [message.warning] if isinstance(message, GpuUnusable) else []
        if isinstance(message, Refused):
            raise InputError(message.message, message.key)
        if isinstance(message, Died):
            log = log_tail(setup.paths.workers_log)
            raise SweepError(f"A worker {message.cause} while loading the trainer:\n\n{log}")
        if not setup.paths.preparation.exists():
            return warnings
        from sweep.data.tables.preparation import Preparation

        return Preparation.load(setup.paths.root).summary() + warnings
