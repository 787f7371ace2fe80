"""The state of a TensorFlow step that is not the model's: its noise, and variables elsewhere."""

from functools import partial

import numpy as np
import tensorflow as tf

from sweep.integrations.keras.reporter import Reporter
from sweep.internals.tensorflow import written_variables
from sweep.worker.trial import Trial


def reseed(trial: Trial) -> None:
    """For a resume: tf.random's state cannot be saved, and the old seed would repeat its noise."""
    entropy = np.random.default_rng([trial.seed, trial.epoch, trial.step])
    tf.random.set_seed(int(entropy.integers(2**31)))


def watch_graph(reporter: Reporter) -> None:
    """Call it within a step. If that is being traced, `reporter` will save all that it changes."""
    if not tf.executing_eagerly():
        reporter.written = partial(written_variables, tf.compat.v1.get_default_graph())
