"""The `model` trainer in a worker: checks the sweep, keeps built networks and trains stacks."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import keras
import numpy as np

from sweep.engine import options
from sweep.engine.backends.chosen import backend
from sweep.engine.batches import is_endless
from sweep.engine.builder import Builder
from sweep.engine.cache import CachedNetwork, NetworkCache
from sweep.engine.choice import CannotStack, Chooser
from sweep.engine.classes import Scorer, class_names, class_weights
from sweep.engine.devices import check_gpus
from sweep.engine.limits import check_whole_batches
from sweep.engine.network import Network
from sweep.engine.pictures import write_pictures
from sweep.engine.plan import WIDEST
from sweep.engine.preload import data_for
from sweep.engine.sorting import Sorter
from sweep.engine.stack import RECORDED, Stack, StackedTrial
from sweep.engine.warm_start import WarmStart
from sweep.engine.workload import Workload
from sweep.errors import InputError, RefusedError, is_out_of_memory
from sweep.spec.drawing import draw_allowed
from sweep.spec.space import Parameter, Params
from sweep.store.files import DiskFullError, replacing
from sweep.store.paths import TrialPaths
from sweep.usercode import importing
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer
from sweep.worker.trial import Trial


class ModelTrainer(Trainer):
    """Trains the `model` of the study in `setup`. Making one refuses a sweep that cannot train."""

    def __init__(self, setup: Setup, fold: int = 0) -> None:
        self._spec = spec = setup.spec
        assert spec.model is not None
        reference = importing.qualified(spec.model, "build")
        self._builder = Builder(importing.load(reference, setup.base, ("model",)))
        options.check_names(spec, self._builder.own, self._builder.takes_any)
        options.check(spec, self._builder.own)
        self.gpu_warning, self._sorter = check_gpus(spec, setup.gpus), Sorter(spec.stack)
        self.data = data = data_for(setup, fold)
        self.mixes_stacks, self.notes = self._sorter.mixes, data.notes
        train, validation = map(backend.to_device, (data.train, data.validation))
        self._chooser = Chooser(Workload(spec), train, validation, self._class_weights)
        source = spec.init_from
        self._warm_start = WarmStart(source, setup.base, setup.paths) if source else None
        self._networks = NetworkCache(partial(self._builder.build, data), self._network)
        self._scorer = Scorer(data)
        self._balanced = cache(partial(class_weights, "balanced", data))
        self._check()
        if not spec.folds:
            self.save_preparation(setup.paths.preparation)

    def save_preparation(self, path: Path) -> None:
        """Writes what was learned from a table's training rows or from images, if anything."""
        if preparation := self.data.info.get("preparation"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as aside:
                aside.write_text(json.dumps(preparation))

    def width(self, params: Params) -> int:
        if self.mixes_stacks:  # then `train` sorts the trials into stacks
            return WIDEST["GPU"] if self._spec.stack == "auto" else self._spec.stack
        swept_in_build = self._builder.own & self._spec.space.varying
        if self._spec.stack == 1 or swept_in_build & options.MAY_DIFFER_IN_STACK:
            return 1
        settings = self._builder.settings(params)
        steps = self._chooser.batches(settings, 0).steps or math.inf
        if self._spec.stack == "auto" and not self._chooser.workload.repays_stacking(steps):
            return 1
        with suppress(Exception):  # training it alone will report the fault
            return self._sorter.width(self._cached(params, self._spec.seed), settings["batch_size"])
        return 1

    def train(self, trials: list[Trial]) -> None:
        if self._warm_start and self._warm_start.pin():
            self._networks.clear()  # another worker may have pinned other weights
        faults: list[Exception] = []
        for stack in self._sorter.stacks(self._built(trials, faults)):
            with _noting(faults):
                for stacked in stack:
                    if checkpoint := stacked.trial.checkpoint:
                        stacked.restore(checkpoint)
                    elif self._warm_start:
                        origin = self._warm_start.origin
                        stacked.trial.log(f"Starting from the weights of {origin}.")
                self._train_stack(stack)
                self._draw(stack)
        if faults:
            raise faults[0]

    def _built(self, trials: list[Trial], faults: list[Exception]) -> Iterator[StackedTrial]:
        """Each of `trials` with its network, built when it is needed. Failures add to `faults`."""
        for trial in trials:
            if self.mixes_stacks and trial.stopping and not trial.has_outcome:
                continue  # the run is ending, and hundreds of networks may be still to build
            with _noting(faults):
                cached = self._cached(trial.params, trial.seed)
                yield StackedTrial(trial, cached, self._settings(trial.params, cached.network))

    def _train_stack(self, stack: list[StackedTrial]) -> None:
        """Trains `stack`, in narrower ones if it proves to be wrong or too large."""
        cached, width = stack[0].cached, len(stack)
        try:
            route_for = partial(self._chooser.route, stack)
            Stack(stack, route_for, self._scorer, self._spec.objectives).train()
        except CannotStack:
            width = 1
        except Exception as error:
            if width == 1 or not is_out_of_memory(error):
                raise
            width = math.ceil(width / 2)
            cached.family.widths_that_fit[stack[0].settings["batch_size"]] = width
            cached.family.programs.clear()  # or the wide one would be chosen again
            stack[0].trial.log(f"sweep: memory ran out, so stacks are now {width} trials wide.")
        else:
            return
        finally:
            if not cached.findings.can_stack:
                # What trained outside the state must not reach the next trial.
                cached.network.assign(cached.network.initial)
            if any(verdict.path == "eager" for verdict in cached.findings.verdicts.values()):
                self._networks.clear()
        for start in range(0, len(stack), width):
            self._train_stack(stack[start : start + width])

    def _draw(self, stack: list[StackedTrial]) -> None:
        for stacked in stack:
            if hasattr((network := stacked.cached.network).model, "pictures"):
                with network.set_to(stacked.arrays) as model:
                    pictures = model.pictures(model, self.data)
                write_pictures(pictures, TrialPaths(stacked.trial.dir).pictures)

    def _network(self, model: keras.Model, sibling: Network | None) -> Network:
        def start(model: keras.Model) -> None:
            if self._warm_start:
                self._warm_start.apply(model, pin=False)

        if sibling:
            return sibling.sibling(model, start)
        return Network(model, self.data, self._spec.ranked_names, start)

    def _cached(self, params: Params, seed: int) -> CachedNetwork:
        return self._networks.get(self._builder.arguments(params), seed)

    def _settings(self, params: Params, network: Network) -> dict[str, Any]:
        if size := network.stateful_batch_size:
            check_whole_batches(self.data, size, params.get("batch_size", size))
        return self._builder.settings(params, network)

    def _class_weights(self, settings: dict[str, Any]) -> np.ndarray:
        if (setting := settings["class_weight"]) is None:
            return np.zeros(0, np.float32)
        return self._balanced() if setting == "balanced" else class_weights(setting, self.data)

    def _check(self) -> None:
        """Refuses a sweep that can train nothing. A fault in some trials fails only those."""
        problems, space = [], self._spec.space
        for index in (0, -1, 1, 2):
            params = space.configuration(partial(_extreme, index))
            if not space.allows(params):
                params = draw_allowed(space, Random(index), {}) or params
            try:
                return self._check_configuration(params)
            except RefusedError:
                raise
            except InputError as error:
                problems.append(InputError(str(error), error.key or ("model",)))
            except Exception as error:
                cause = importing.describe_error(error)
                problems.append(InputError(f"cannot build the network: {cause}", ("model",)))
        raise problems[0]

    def _check_configuration(self, params: Params) -> None:
        spec, network = self._spec, self._cached(params, self._spec.seed).network
        if not network.trainable:
            raise InputError("the network has no weights to train.")
        if "l2" in set(spec.space.swept) - self._builder.own and not network.kernels:
            raise InputError("the network has no kernel for this to act on.", ("params", "l2"))
        measures = network.measures
        reported = [*measures.names, *(f"val_{name}" for name in measures.validation_names)]
        reported += [*RECORDED, *(["grad_norm"] if "clip_norm" in spec.params else [])]
        if error := spec.unreported_objective(reported):
            raise error
        if is_endless(self.data.validation):
            raise InputError("validation never ends. Remove its .repeat().", ("data",))
        steps = self._settings(params, network)["steps_per_epoch"]
        if is_endless(self.data.train) and not steps:
            raise InputError("train never ends. Add the parameter steps_per_epoch.", ("data",))
        weighted = spec.space.parameters.get("class_weight")
        for setting in options.extremes(weighted) if weighted else ():
            self._class_weights(self._builder.settings({"class_weight": setting}))
        for metric, (head, name) in measures.scores.items():
            if name == "f1" and (positive := self._scorer.positive_class(head.name)) is not None:
                label = class_names(self.data, head.name)[positive]
                self.notes = (*self.notes, f"val_{metric} is the F1 of {label!r}, the rarer class.")


@contextmanager
def _noting(faults: list[Exception]) -> Iterator[None]:
    """Lets an assignment's other stacks train, after a fault that may be one stack's own."""
    try:
        yield
    except (RefusedError, DiskFullError, OSError):
        raise
    except Exception as error:
        faults.append(error)


def _extreme(index: int, parameter: Parameter) -> Any:
    values = options.extremes(parameter)
    return values[index % len(values)]
