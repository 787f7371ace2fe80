"""Balances a pole on a cart, with a policy and a value network trained by PPO.

Training samples its actions. `greedy_return` comes from separate episodes that always take the
likeliest action, from starts that are the same for every trial and epoch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sweep import InputError, Trial
from sweep.extras import refuse_without_tensorflow

KEY = ("function",)
refuse_without_tensorflow("`policy`", "copy it and rewrite its `update`", KEY)

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

from sweep.keras import restore, save  # noqa: E402

REVISION = 1
DEFAULTS: dict[str, Any] = {"lr": 0.01, "units": 32, "discount": 0.98, "entropy": 0.01, "clip": 0.2}
EPISODES, HORIZON = 32, 200
UPDATES = 12  # on each epoch's episodes


def train(trial: Trial) -> None:
    """Trains one trial, whose parameters are those in `DEFAULTS`."""
    if (backend := keras.backend.backend()) != "tensorflow":
        cure = "Set KERAS_BACKEND=tensorflow."
        raise InputError(f"`policy` needs TensorFlow, but Keras is on {backend}. {cure}", KEY)
    for name in trial.params.keys() - DEFAULTS.keys():
        raise InputError(f"policy takes only {', '.join(DEFAULTS)}.", key=("params", name))
    params = DEFAULTS | trial.params
    model = networks(params["units"])
    model.compile(keras.optimizers.Adam(params["lr"]))
    model.optimizer.build(model.trainable_weights)
    if trial.checkpoint:
        restore(model, trial.checkpoint)
        model.optimizer.learning_rate = params["lr"]  # PBT may have changed it
    act = tf.function(lambda states: model(states)["policy"], autograph=False)
    act = act.get_concrete_function(tf.TensorSpec((EPISODES, 4)))
    improve = tf.function(partial(update, model, params), autograph=False).get_concrete_function(
        tf.TensorSpec((None, 4)), tf.TensorSpec((None,), tf.int64), tf.TensorSpec((None,))
    )
    for epoch in trial.epochs():
        random = np.random.default_rng([trial.seed, epoch])
        states, actions, alive = play(act, random, explore=True)
        # Each step earns 1 - discount, so that values lie from 0 to 1. The horizon is not a fall.
        to_come = np.where(alive[-1], np.inf, np.cumsum(alive[::-1], axis=0)[::-1])
        returns = (1 - params["discount"] ** to_come).astype(np.float32)
        losses = improve(states[alive], actions[alive], returns[alive])
        greedy = play(act, np.random.default_rng(0), explore=False)[2]
        metrics = {"return": alive.sum() / EPISODES, "greedy_return": greedy.sum() / EPISODES}
        trial.report(metrics | losses, save=partial(save, model))


def networks(units: int) -> keras.Model:
    """The policy and value networks, each with `units` hidden units. They share only an input."""
    state, outputs = keras.Input((4,)), {}
    for name, width in (("policy", 2), ("value", 1)):
        hidden = keras.layers.Dense(units, "tanh", name=f"{name}_hidden")(state)
        outputs[name] = keras.layers.Dense(width, kernel_initializer="zeros", name=name)(hidden)
    return keras.Model(state, outputs)


def update(
    model: keras.Model, params: dict, states: tf.Tensor, actions: tf.Tensor, returns: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Improves `model` with PPO on one epoch's moves, and returns the last update's losses."""
    before = model(states)
    surprise = partial(tf.nn.sparse_softmax_cross_entropy_with_logits, actions)
    surprise_before, advantages = surprise(before["policy"]), returns - before["value"][:, 0]
    advantages = (advantages - tf.reduce_mean(advantages)) / (tf.math.reduce_std(advantages) + 1e-3)

    def step(_: dict[str, tf.Tensor]) -> list[dict[str, tf.Tensor]]:
        with tf.GradientTape() as tape:
            now = model(states)
            ratio = tf.exp(surprise_before - surprise(now["policy"]))
            clipped = tf.clip_by_value(ratio, 1 - params["clip"], 1 + params["clip"])
            policy_loss = -tf.reduce_mean(tf.minimum(ratio * advantages, clipped * advantages))
            value_loss = tf.reduce_mean((now["value"][:, 0] - returns) ** 2)
            logs = tf.nn.log_softmax(now["policy"])
            entropy = -tf.reduce_mean(tf.reduce_sum(tf.exp(logs) * logs, axis=1))
            loss = policy_loss + value_loss - params["entropy"] * entropy
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights))
        return [{"policy_loss": policy_loss, "value_loss": value_loss}]

    losses = [{"policy_loss": 0.0, "value_loss": 0.0}]
    return tf.while_loop(lambda _: True, step, losses, maximum_iterations=UPDATES)[0]


def play(
    act: Callable[[tf.Tensor], tf.Tensor], random: np.random.Generator, explore: bool
) -> tuple[np.ndarray, ...]:
    """Plays episodes side by side, and returns their states, actions and which poles still stand.

    `act` gives the actions' logits. Actions are drawn if `explore`, or else are the likeliest.
    """
    state = random.uniform(-0.05, 0.05, (EPISODES, 4)).astype(np.float32)
    alive = np.ones(EPISODES, bool)
    steps: list[tuple[np.ndarray, ...]] = []
    while alive.any() and len(steps) < HORIZON:
        logits = np.asarray(act(tf.constant(state)))
        action = (logits + explore * random.gumbel(size=logits.shape)).argmax(axis=1)
        steps.append((state, action, alive))
        state = np.where(alive[:, None], push(state, action), state)
        alive = alive & (abs(state[:, 0]) < 2.4) & (abs(state[:, 2]) < np.radians(12))
    steps += [(state, action, alive)] * (len(steps) < HORIZON)  # all fell: say so in the last row
    return tuple(map(np.array, zip(*steps, strict=True)))


def push(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """The state 20 ms on, of a 1 kg cart under a 0.1 kg pole of 1 m that 10 N push either way."""
    _, speed, angle, spin = state.T
    sin, cos = np.sin(angle), np.cos(angle)
    shove = (20 * action - 10 + 0.05 * spin**2 * sin) / 1.1
    swing = (9.8 * sin - cos * shove) / (2 / 3 - cos**2 / 22)
    change = np.stack([speed, shove - swing * cos / 22, spin, swing], axis=1)
    return (state + 0.02 * change).astype(np.float32)
