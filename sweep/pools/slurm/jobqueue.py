"""dask-jobqueue, imported without its side effect.

Its import makes Ctrl-C exit with status 0, and fails outside the main thread for that reason.
"""

import importlib
from unittest import mock

importlib.import_module("distributed")  # first, so that the patch touches nothing else
with mock.patch("signal.signal"):
    from dask_jobqueue.core import Job
    from dask_jobqueue.slurm import SLURMJob

__all__ = ["Job", "SLURMJob"]
