"""Importing TensorFlow with the engine's settings, which it reads only as it starts."""

import gc
import os
import platform
import sys

from sweep.extras import require_tensorflow


def import_tensorflow() -> None:
    """Imports TensorFlow, and Keras on top of it, unless something has done so already."""
    if "tensorflow" in sys.modules:
        return
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() == "x86_64":  # TensorFlow leaves it off on AMD's processors
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Modules live for ever, so searching them for garbage only takes time and unshares pages.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import tensorflow  # noqa: F401, I001
        import keras  # noqa: F401
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
