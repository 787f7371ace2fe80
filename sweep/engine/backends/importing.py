"""Importing a backend with the engine's settings, which it reads only as it starts."""

import gc
import importlib.util
import os
import platform
import sys
from pathlib import Path

from sweep.extras import BACKENDS, installed_backend
from sweep.spec.schema import Spec

_CACHE_BYTES = 2**30


def import_backend(wanted: str | None, is_exact: bool = False) -> None:
    """Imports the `wanted` backend, or else the default, and Keras on top of it. If Keras is loaded
    already, it keeps the backend that it has. `is_exact` asks a GPU for the same bits each time.
    """
    if "keras" in sys.modules:
        return
    name = os.environ["KERAS_BACKEND"] = installed_backend(wanted)
    for variable, value in _jax_settings(is_exact) if name == "jax" else _tensorflow_settings():
        os.environ.setdefault(variable, value)
    # Modules live for ever, so searching them for garbage only takes time and unshares pages.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module(name)
        importlib.import_module("keras")
        if importlib.util.find_spec("tensorflow"):  # or Keras imports it later, in every worker
            importlib.import_module("tensorflow")
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def import_for_training(spec: Spec) -> None:
    """Imports the backend that the study of `spec` trains on."""
    import_backend(spec.backend, is_exact=spec.stack == 1)


def import_for_reading(spec: Spec) -> None:
    """Imports Keras to load a model of the study of `spec`, which any backend can do. That is the
    one that the user has chosen, or else the study's own if it is installed.
    """
    chosen = os.environ.get("KERAS_BACKEND")
    if chosen in BACKENDS:
        import_backend(chosen)
    elif chosen or spec.model is None:
        importlib.import_module("keras")
    else:
        is_installed = spec.backend and importlib.util.find_spec(spec.backend)
        import_backend(spec.backend if is_installed else None)


def _tensorflow_settings() -> list[tuple[str, str]]:
    # TensorFlow leaves oneDNN off on AMD's processors.
    return [("TF_ENABLE_ONEDNN_OPTS", "1")] if platform.machine() == "x86_64" else []


def _jax_settings(is_exact: bool) -> list[tuple[str, str]]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sweep" / "jax"
    settings = [
        ("JAX_COMPILATION_CACHE_DIR", str(cache)),
        ("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES)),
        ("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1"),
    ]
    if threads := os.environ.get("OMP_NUM_THREADS"):
        settings.append(("PJRT_NPROC", threads))
    return settings + ([("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")] if is_exact else [])
