"""Random networks against plain Keras: python tests/benchmarks/random_training.py [SEEDS...].

A seed is a number, or a range such as 0:200, which is the default.
"""

import gc
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

sys.path[:1] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "engine")]

from random_comparison import Comparison  # noqa: E402


def main(seeds):
    outcomes = defaultdict(list)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(seed, Path(folder))
            for route in ("model", "fit"):
                try:
                    reasons = getattr(comparison, f"through_{route}")()
                except Exception as error:
                    print(f"FAILED {route} {comparison.case}\n{error!r:.200}\n{str(error)[-900:]}")
                    reasons = ["FAILED"]
                outcomes[route, outcome := reasons[0] if reasons else "fast"].append(seed)
                print(f"{seed} {route} at {time.process_time():.0f} CPU s: {outcome}", flush=True)
        gc.collect()
        gc.freeze()  # or each seed would search all that the earlier ones left behind
    for (route, outcome), found in sorted(outcomes.items()):
        print(
            f"{route}, {len(found)} of {len(seeds)}: {outcome}", "" if outcome == "fast" else found
        )
    return any(outcome == "FAILED" for _, outcome in outcomes)


def seeds_of(word):
    first, _, end = word.partition(":")
    return range(int(first), int(end or int(first) + 1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    gc.disable()  # but between seeds
    sys.exit(main([seed for word in sys.argv[1:] or ["0:200"] for seed in seeds_of(word)]))
