"""The `model` trainer in a worker: checks the sweep, keeps built networks and trains stacks."""

import json
import math
from contextlib import suppress
from functools import cache, partial
from random import Random
from typing import Any

import keras
import numpy as np

from sweep.data.splits import is_stream
from sweep.engine import options
from sweep.engine.backends.tensorflow import operations as backend
from sweep.engine.backends.tensorflow.batches import Batches, batches_of, is_endless, to_device
from sweep.engine.backends.tensorflow.devices import check_gpus, find_devices
from sweep.engine.builder import Builder
from sweep.engine.cache import CachedNetwork, NetworkCache
from sweep.engine.choice import checked_program
from sweep.engine.classes import Scorer, class_names, class_weights
from sweep.engine.limits import check_whole_batches
from sweep.engine.network import Network
from sweep.engine.pictures import write_pictures
from sweep.engine.preload import data_for
from sweep.engine.program import Program, Variant
from sweep.engine.stack import RECORDED, CannotStack, Feed, Stack, StackedTrial
from sweep.engine.warm_start import WarmStart
from sweep.engine.workload import epochs_per_trial, trials_per_shape
from sweep.errors import InputError, RefusedError
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.spec.drawing import draw_allowed
from sweep.spec.space import Parameter, Params
from sweep.store.files import replacing
from sweep.store.paths import TrialPaths
from sweep.usercode import importing
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer
from sweep.worker.trial import Trial

# Tracing a stack costs about as much as this many small steps, and an epoch's upkeep as that many.
_TRACE_STEPS, _EPOCH_STEPS = 8000, 30
# `stack: 1` promises the same bits after a budget is raised, so its choices cannot depend on one.
_EXACT_EPOCHS = 50


class ModelTrainer(Trainer):
    """Trains the `model` of the study in `setup`. Making one refuses a sweep that cannot train."""

    def __init__(self, setup: Setup) -> None:
        self._spec = spec = setup.spec
        assert spec.model is not None
        backend.logger().setLevel("ERROR")
        reference = importing.qualified(spec.model, "build")
        self._builder = Builder(importing.load(reference, setup.base, ("model",)))
        options.check_names(spec, self._builder.own, self._builder.takes_any)
        options.check(spec, self._builder.own)
        self.gpu_warning = check_gpus(spec, setup.gpus)
        self._device, self._devices = find_devices()
        self._data = data_for(setup)
        self.notes = self._data.notes
        self._train, self._validation = map(to_device, (self._data.train, self._data.validation))
        source = spec.init_from
        self._warm_start = WarmStart(source, setup.base, setup.paths) if source else None
        self._networks, self._scorer = NetworkCache(self._network), Scorer(self._data)
        self._balanced = cache(partial(class_weights, "balanced", self._data))
        self._trials_per_shape = trials_per_shape(spec)
        self._check()
        if preparation := self._data.info.get("preparation"):
            setup.paths.root.mkdir(parents=True, exist_ok=True)
            with replacing(setup.paths.preparation) as aside:
                aside.write_text(json.dumps(preparation))

    def width(self, params: Params) -> int:
        stack, settings = self._spec.stack, self._settings(params)
        swept_in_build = self._builder.own & self._spec.space.varying
        if stack == 1 or self._devices or swept_in_build & options.MAY_DIFFER_IN_STACK:
            return 1
        if stack == "auto" and not self._repays_tracing(settings):
            return 1
        with suppress(Exception):  # training it alone will report the fault
            cached = self._cached(params, self._spec.seed)
            if cached.plan.can_stack and cached.findings.can_stack:
                best = cached.plan.width(settings["batch_size"], self._device)
                return best if stack == "auto" else stack
        return 1

    def train(self, trials: list[Trial]) -> None:
        if self._warm_start and self._warm_start.pin():
            self._networks.clear()  # another worker may have pinned other weights
        cached = self._cached(trials[0].params, trials[0].seed)
        network = cached.network
        stack = [self._stacked(trial, network) for trial in trials]
        try:
            self._train_stack(cached, stack)
        except CannotStack:
            for stacked in stack:
                self._train_stack(cached, [stacked])
        finally:
            if not cached.findings.can_stack:
                # What trained outside the state must not reach the next trial.
                network.assign(network.initial)
            if any(verdict.path == "eager" for verdict in cached.findings.verdicts.values()):
                self._networks.clear()
        for stacked in stack if hasattr(network.model, "pictures") else ():
            with network.set_to(stacked.arrays) as model:
                pictures = model.pictures(model, self._data)
            write_pictures(pictures, TrialPaths(stacked.trial.dir).pictures)

    def _train_stack(self, cached: CachedNetwork, stack: list[StackedTrial]) -> None:
        settings = stack[0].settings
        # A stateful layer carries each row's state on to the same row of the next batch.
        seed = None if cached.network.stateful_batch_size else stack[0].trial.seed
        batches = self._batches(settings, seed)
        feed = Feed(batches, self._validation, self._class_weights(settings), self._scorer)
        program_for = partial(self._program, cached, feed)
        objectives = self._spec.objectives
        Stack(stack, cached.network, cached.architecture, program_for, feed, objectives).train()

    def _network(self, arguments: Params, seed: int) -> Network:
        model, wanted = self._builder.build(self._data, arguments, seed), self._spec.objective_names
        if self._warm_start:
            return Network(model, self._data, wanted, partial(self._warm_start.apply, pin=False))
        return Network(model, self._data, wanted)

    def _cached(self, params: Params, seed: int) -> CachedNetwork:
        return self._networks.get(self._builder.arguments(params), seed)

    def _settings(self, params: Params, network: Network | None = None) -> dict[str, Any]:
        settings = options.settings_of(params, self._builder.own)
        if network and (size := network.stateful_batch_size):
            check_whole_batches(self._data, size, params.get("batch_size", size))
            settings["batch_size"] = size
        return settings

    def _batches(self, settings: dict[str, Any], seed: int | None) -> Batches:
        return batches_of(self._train, settings["batch_size"], seed, settings["steps_per_epoch"])

    def _class_weights(self, settings: dict[str, Any]) -> np.ndarray:
        if (setting := settings["class_weight"]) is None:
            return np.zeros(0, np.float32)
        return self._balanced() if setting == "balanced" else class_weights(setting, self._data)

    def _stacked(self, trial: Trial, network: Network) -> StackedTrial:
        stacked = StackedTrial(trial, self._settings(trial.params, network))
        if trial.checkpoint:
            stacked.restore(trial.checkpoint, network)
        elif self._warm_start:
            trial.log(f"Starting from the weights of {self._warm_start.origin}.")
        return stacked

    def _program(
        self, cached: CachedNetwork, feed: Feed, stack: list[StackedTrial]
    ) -> tuple[Program, Batches]:
        """Chooses how the trials in `stack` run: the program, and the validation batches."""
        plan, settings, width = cached.plan, stack[0].settings, len(stack)
        is_simple = not (is_stream(self._train) or self._devices)
        is_one_cpu = self._device == "CPU" and not self._devices
        is_at_hand = is_simple and self._device in keras.tree.flatten(self._train)[0].device
        size, steps = settings["batch_size"], feed.batches.steps or 1
        xla = is_at_hand and plan.wants_xla(size, steps * self._epochs_on_one_program(), width)
        variant = Variant(
            optimizer=settings["optimizer"],
            momentum=any(stacked.settings["momentum"] for stacked in stack),
            l2=any(stacked.settings["l2"] for stacked in stack),
            clip=any(stacked.settings["clip_norm"] for stacked in stack),
            classes=len(feed.class_weights),
            stacked=width > 1,
            width=width if xla and width > 1 else None,
            xla=xla,
            inline=is_simple and is_one_cpu and plan.is_dense,
            own_graph=is_one_cpu and plan.has_max_pooling,
            devices=self._devices,
        )
        epochs = max((self._spec.epochs or 1) - stack[0].trial.epoch, 1)
        return checked_program(cached, variant, plan.spare_width(size, steps * epochs), feed, stack)

    def _repays_tracing(self, settings: dict[str, Any]) -> bool:
        """Whether the study has enough trials of each shape for a stack's extra trace."""
        steps = self._batches(settings, 0).steps or math.inf
        epochs = self._trials_per_shape * epochs_per_trial(self._spec)
        if scheduler_of(self._spec).shortens_trials:
            epochs /= 2  # the later rungs' stacks are too narrow to save much
        return epochs * (steps + _EPOCH_STEPS) >= _TRACE_STEPS

    def _epochs_on_one_program(self) -> float:
        """How many epochs a worker can expect to train on one compiled program."""
        if self._spec.stack == 1:
            return _EXACT_EPOCHS
        return max(self._trials_per_shape / 2, 1) * epochs_per_trial(self._spec)

    def _check(self) -> None:
        """Refuses a sweep that can train nothing. A fault in some trials fails only those."""
        problems = []
        for index in (0, -1, 1, 2):
            space = self._spec.space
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
        if is_endless(self._validation):
            raise InputError("validation never ends. Remove its .repeat().", ("data",))
        if is_endless(self._train) and not self._settings(params)["steps_per_epoch"]:
            raise InputError("train never ends. Add the parameter steps_per_epoch.", ("data",))
        self._settings(params, network)
        weighted = spec.space.parameters.get("class_weight")
        for setting in options.extremes(weighted) if weighted else ():
            self._class_weights(self._settings({"class_weight": setting}))
        for metric, (head, name) in measures.scores.items():
            if name == "f1" and (positive := self._scorer.positive_class(head.name)) is not None:
                label = class_names(self._data, head.name)[positive]
                self.notes = (*self.notes, f"val_{metric} is the F1 of {label!r}, the rarer class.")


def _extreme(index: int, parameter: Parameter) -> Any:
    values = options.extremes(parameter)
    return values[index % len(values)]
