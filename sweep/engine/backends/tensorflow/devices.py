"""The devices that TensorFlow trains on, and whether they are those that the worker was given."""

import tensorflow as tf

from sweep.errors import InputError
from sweep.extras import how_to_install
from sweep.spec.schema import Spec
from sweep.wording import counted


def find_devices() -> tuple[str, tuple[str, ...]]:
    """The kind of device to train on, and their names if this worker has several."""
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return found[0].device_type, tuple(device.name for device in found) if found[1:] else ()


def check_gpus(spec: Spec, given: int) -> str | None:
    """A warning if TensorFlow cannot use the `given` GPUs. With `gpus` set, raises InputError."""
    usable = len(tf.config.list_logical_devices("GPU"))
    if usable >= given:
        return None
    cure = f"Its CUDA libraries or the driver may be missing. {how_to_install('cuda')}"
    if spec.gpus:
        raise InputError(
            f"each worker gets {counted(given, 'GPU')}, but TensorFlow can use {usable or 'none'}. "
            f"Set `gpus: 0` to train on the CPU. {cure}",
            ("gpus",),
        )
    return (
        "Warning: there is a GPU, but TensorFlow cannot use it, so the model trains on the CPU, on "
        f"every core. `gpus: 0` ends this warning. {cure}"
    )
