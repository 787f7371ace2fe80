"""Lightning's private names. tests/frameworks/test_lightning_fit.py fails if one stops working."""

from typing import Any


def forks_ranks(strategy: Any) -> bool:
    """Whether a DDPStrategy trains in copies of this process, as ddp_spawn and ddp_fork do."""
    return strategy._start_method != "popen"


def set_version(logger: Any, version: str) -> None:
    """Names the folder of a CSVLogger or a TensorBoardLogger, unless it has begun to write."""
    if logger._experiment is None:
        logger._version = version
