"""The engine's TensorFlow backend."""

from sweep.engine.backends.tensorflow.batches import (
    batches_of,
    first_examples,
    has_one_shape,
    to_device,
)
from sweep.engine.backends.tensorflow.convolutions import as_own_graph
from sweep.engine.backends.tensorflow.layout import Layout
from sweep.engine.backends.tensorflow.loop import Loop
from sweep.engine.backends.tensorflow.operations import *  # noqa: F403
from sweep.engine.backends.tensorflow.plan import Plan
from sweep.engine.backends.tensorflow.replicas import Replicas

NAME, CUDA_EXTRA = "TensorFlow", "cuda"
HAS_LIVE_VARIABLES = True  # Keras's own steps change the model's variables, and can run eagerly
TAKES_ANY_SIZE = True  # one trace serves any widths, and any number of trials
MIXES_STACKS = False  # whether one stack may hold several networks, optimizers and seeds
