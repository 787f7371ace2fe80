"""A fast hyperparameter sweep manager that never loses work.

Names load on first use, so that `import sweep` costs nothing and never brings in TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep import keras as keras
    from sweep import lightgbm as lightgbm
    from sweep import lightning as lightning
    from sweep import transformers as transformers
    from sweep import xgboost as xgboost
    from sweep.api import confirm as confirm
    from sweep.api import run as run
    from sweep.data.loading import Data as Data
    from sweep.data.tables.preparation import Preparation as Preparation
    from sweep.errors import InputError as InputError
    from sweep.errors import SweepError as SweepError
    from sweep.reporting import report as report
    from sweep.results.study import Study as Study
    from sweep.results.study import load as load
    from sweep.worker.trial import Trial as Trial

__version__ = "0.2.0"

_HELPERS = ("keras", "lightgbm", "lightning", "transformers", "xgboost")
_HOMES = {
    "Data": "data.loading",
    "InputError": "errors",
    "Preparation": "data.tables.preparation",
    "Study": "results.study",
    "SweepError": "errors",
    "Trial": "worker.trial",
    "confirm": "api",
    "load": "results.study",
    "report": "reporting",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name in (*_HELPERS, "trainers"):
        return importlib.import_module(f"sweep.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sweep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_HELPERS]
