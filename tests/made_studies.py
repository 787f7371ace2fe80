"""Studies written straight into a journal, for sizes and shapes that would take long to train."""

import math
import random
import struct
import time
import zlib
from contextlib import closing

import sweep
from sweep.spec.domains import Range
from sweep.spec.schema import Spec
from sweep.store.journal import Journal

HOSTILE = "<img src=x onerror=window.hit=1></script><b>[red]x[/red]\x1b[2J\x1b]0;t\x07$a$"


def begin(journal, **keys):
    defaults = {"function": "train.py:train", "minimize": "loss", "epochs": 1, "sampler": "grid"}
    if "trials" in keys:
        defaults["sampler"] = "random"
    spec = Spec.model_validate({k: v for k, v in (defaults | keys).items() if v is not None})
    facts = {"time": time.time() - 60, "base": ".", "defaults": {}, "sources": {}, "revision": 0}
    journal.record({"event": "run", "owner": None, "spec": spec.model_dump(mode="json"), **facts})
    return spec


def draw(space, rng):
    def choose(parameter):
        domain = parameter.domain
        if not isinstance(domain, Range):
            return rng.choice(list(domain.values()))
        if domain.log:
            return domain.nearest(domain.low * (domain.high / domain.low) ** rng.random())
        return domain.nearest(rng.uniform(domain.low, domain.high))

    return space.configuration(choose)


def add_trial(journal, params, loss, seed=0):
    """`loss(params, epoch, seed)` gives a number or metrics. It may raise, or give NaN."""
    state = journal.state
    number, ending = len(state.trials), {"status": "complete"}
    journal.record(
        {"event": "trial", "trial": number, "name": f"t{number}", "params": params, "seed": seed}
    )
    journal.record({"event": "start", "trial": number, "attempt": 1, "epoch": 0})
    for epoch in range(1, state.spec.epochs + 1):
        try:
            value = loss(params, epoch, seed)
        except ValueError as error:
            ending = {"status": "failed", "error": f"ValueError: {error}"}
            break
        metrics = value if isinstance(value, dict) else {"loss": value}
        journal.record(
            {"event": "epoch", "trial": number, "epoch": epoch, "seconds": 0.1, "metrics": metrics}
        )
        if any(map(math.isnan, metrics.values())):
            ending = {"status": "diverged"}
            break
    journal.record(
        {"event": "end", "trial": number, "time": state.run.time + number / 1000, **ending}
    )


def make_study(folder, loss, draws=0, **keys):
    """A finished study: the whole grid, or `trials` random points. No `loss` leaves it empty."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Journal(folder / "journal.jsonl")) as journal:
        spec, rng = begin(journal, **keys), random.Random(draws)
        points = spec.space.grid()
        if spec.trials:
            points = (draw(spec.space, rng) for _ in range(spec.trials))
        for params in points if loss else ():
            for seed in range(spec.repeats):
                add_trial(journal, params, loss, seed)
        journal.flush()
    return sweep.load(folder)


def png(width=3, height=2):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    rows = zlib.compress((b"\0" + bytes(range(0, 40 * width, 40))) * height)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
