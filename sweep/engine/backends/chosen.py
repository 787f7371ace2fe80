"""The backend that Keras runs on in this process. Importing this module imports Keras.

`backend` trains, and is None where the engine has none. `native` serves every Keras backend.
"""

from typing import TYPE_CHECKING

import keras

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from sweep.engine.backends import tensorflow as backend
    from sweep.engine.backends.tensorflow import native
else:
    from sweep.engine.backends import portable as native

    if keras.backend.backend() == "jax":
        from sweep.engine.backends import jax as backend
    else:
        backend = None

__all__ = ["backend", "native"]
