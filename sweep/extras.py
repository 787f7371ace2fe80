"""The optional dependencies, and the command that installs each into this very environment."""

import shlex
import sys
from importlib.util import find_spec

from sweep.errors import InputError

# What each of pyproject.toml's extras installs. Messages name these and not the extra, since
# `pip install sweep-manager[dask]` looks for sweep itself on PyPI.
EXTRAS = {
    "cuda": ("tensorflow[and-cuda]",),
    "dashboard": ("optuna-dashboard",),
    "dask": ("dask[distributed]<2027",),
    "gp": ("torch",),
    "jax": ("jax",),
    "jax-cuda": ("jax[cuda12]",),
    "slurm": ("dask[distributed]<2027", "cryptography"),
}
BACKENDS = ("tensorflow", "jax")  # the engine's, with the default first


def install_command(*requirements: str) -> str:
    """The shell command that installs `requirements` for the Python that is running."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])


def refuse_without_tensorflow(what: str, otherwise: str, key: tuple[str, ...]) -> None:
    """Raises InputError if TensorFlow is missing: `what` needs it, and `otherwise` is a way out."""
    if find_spec("tensorflow") is None:
        cure = f"Install it with `{install_command('tensorflow<2.23')}`, or {otherwise}."
        raise InputError(f"{what} needs TensorFlow, which is not installed. {cure}", key)


def how_to_install(extra: str) -> str:
    """The sentence that ends a message about a missing extra."""
    return f"Install the `{extra}` extra with: {install_command(*EXTRAS[extra])}"


def installed_backend(wanted: str | None) -> str:
    """The `wanted` backend, or else TensorFlow unless only JAX is there. It raises InputError, with
    the cure, if that one is not installed.
    """
    for name in [wanted] if wanted else BACKENDS:
        if find_spec(name):
            return name
    if wanted == "jax":
        raise InputError(f"JAX is not installed. {how_to_install('jax')}", ("backend",))
    raise InputError(
        "a Keras model needs TensorFlow, which is not installed. It has builds for Linux and "
        f"for Macs with Apple silicon. Install it with: {install_command('tensorflow<2.23')}\n"
        f"Elsewhere use `backend: jax`. {how_to_install('jax')}",
        ("model",),
    )
