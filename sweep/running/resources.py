"""How many workers this machine can hold, and what each one gets."""

import os
from dataclasses import dataclass
from typing import Any

from sweep.spec.schema import Spec


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int

    def shared_variables(self) -> dict[str, str]:
        """Read when libraries load, so the fork server gets them. The user's own values win."""
        threads = str(self.threads)
        return dict.fromkeys(
            ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads
        )

    def worker_variables(self, index: int) -> dict[str, str]:
        ours = {"TF_NUM_INTRAOP_THREADS": str(self.threads), "TF_NUM_INTEROP_THREADS": "1"}
        return {name: value for name, value in ours.items() if name not in os.environ}


def plan_resources(spec: Spec, client: Any = None) -> Resources:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    workers = spec.workers or min(cores, spec.sets * spec.repeats)
    return Resources(workers, max(cores // workers, 1))
