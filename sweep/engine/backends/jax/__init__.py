"""The engine's JAX backend. Its names mean what the TensorFlow backend's do."""

from sweep.engine.backends.jax.loop import Loop, batches_of, first_examples, to_device
from sweep.engine.backends.jax.loop import OwnGraph as as_own_graph
from sweep.engine.backends.jax.operations import *  # noqa: F403
from sweep.engine.backends.jax.philox import building
from sweep.engine.backends.jax.plan import Plan

NAME, CUDA_EXTRA = "JAX", "jax-cuda"
HAS_LIVE_VARIABLES = TAKES_ANY_SIZE = False
MIXES_STACKS = True
