"""Lightning's private names. tests/frameworks/test_lightning_fit.py fails if one stops working."""

from typing import Any


def set_version(logger: Any, version: str) -> None:
    """Names the folder of a CSVLogger or a TensorBoardLogger, unless it has begun to write."""
    if logger._experiment is None:
        logger._version = version
