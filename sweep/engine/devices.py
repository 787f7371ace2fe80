"""Whether the backend can use the GPUs that its worker was given."""

import subprocess
import sys
from importlib.util import find_spec

from sweep.engine.backends.chosen import backend
from sweep.errors import InputError
from sweep.extras import how_to_install
from sweep.spec.schema import Spec
from sweep.wording import counted


def check_gpus(spec: Spec, given: int) -> str | None:
    """A warning if the backend cannot use the `given` GPUs. With `gpus` set, raises InputError."""
    device, name = backend.find_device(), backend.NAME
    usable = (len(device.names) or 1) if device.kind == "GPU" else 0
    if usable >= given:
        return None
    cure = f"Its CUDA libraries or the driver may be missing. {how_to_install(backend.CUDA_EXTRA)}"
    if name != "JAX" and _does_jax_see_a_gpu():
        cure = "JAX can use it: put `backend: jax` in the sweep file."
    if spec.gpus:
        raise InputError(
            f"each worker gets {counted(given, 'GPU')}, but {name} can use {usable or 'none'}. "
            f"Set `gpus: 0` to train on the CPU. {cure}",
            ("gpus",),
        )
    return (
        f"Warning: there is a GPU, but {name} cannot use it, so the model trains on the CPU, on "
        f"every core. `gpus: 0` ends this warning. {cure}"
    )


def _does_jax_see_a_gpu() -> bool:
    if not (find_spec("jax") and find_spec("jax_plugins")):  # where its support for GPUs installs
        return False
    question = [sys.executable, "-c", "import jax; jax.devices('gpu')"]
    return subprocess.run(question, capture_output=True).returncode == 0
