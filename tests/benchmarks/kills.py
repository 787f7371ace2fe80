"""The soak: python tests/benchmarks/kills.py [KILLS], 1,000 by default."""

import itertools
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path[:1] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "coordinator")]

from soak import assert_same_study, kill_until_finished  # noqa: E402
from support import Project  # noqa: E402


def soak(root, seed):
    sampler, workers = [("random", 2), ("tpe", 1), ("random", 3)][seed % 3]
    keys = {"sampler": sampler, "workers": workers, "seed": seed, "trials": 24, "epochs": 8}
    with closing(Project(root / "whole")) as whole, closing(Project(root / "killed")) as killed:
        for project in (whole, killed):
            project.counter("time.sleep(0.002)", params={"x": {"float": [-3, 3]}}, **keys)
        whole.run()
        kills = kill_until_finished(killed, seed, longest_wait=0.02)
        assert_same_study(killed, whole)
        repeated = len(killed.trained()) - len(whole.trained())
        assert repeated <= kills * workers, "a kill cost more than one epoch a worker"
        return kills, repeated


if __name__ == "__main__":
    wanted, kills, repeated = int(sys.argv[1]) if sys.argv[1:] else 1000, 0, 0
    for seed in itertools.count():
        with tempfile.TemporaryDirectory() as root:
            more_kills, more_repeated = soak(Path(root), seed)
        kills, repeated = kills + more_kills, repeated + more_repeated
        print(f"{seed + 1} studies exact after {kills} kills; {repeated} epochs trained again")
        if kills >= wanted:
            break
