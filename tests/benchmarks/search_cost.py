"""The coordinator's CPU time for one proposal, by the size of the study: search_cost.py"""

import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "search"))
from simulation import Simulation

PROPOSALS = 30


def bowl(params, seed, epoch):
    return {"loss": sum((value - 0.3) ** 2 for value in params.values())}


def milliseconds(earlier, sampler):
    """The mean from one assignment to the next, in a study that goes on from `earlier`."""
    study, moments = Simulation(bowl, **earlier.keys), []
    study.events = list(earlier.events)
    study.on_assignment = lambda _: moments.append(time.process_time())
    study.run(2, sampler=sampler, trials=len(earlier.trials) + PROPOSALS + 1)
    return (moments[-1] - moments[0]) / PROPOSALS * 1000


if __name__ == "__main__":
    print("| Parameters | Trials | `auto` | `tpe` |\n|---|---|---|---|")
    for count in (1, 7):
        space = {f"x{index}": {"float": [0.0, 1.0]} for index in range(count)}
        earlier = Simulation(bowl, sampler="random", params=space)
        for trials in (100, 1000, 3000):
            earlier.run(trials=trials)
            cells = " | ".join(f"{milliseconds(earlier, s):.1f} ms" for s in ("auto", "tpe"))
            print(f"| {count} | {trials:,} | {cells} |", flush=True)
