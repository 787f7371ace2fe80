"""One weight, trained as a `function`, or as a script that counts from 0 and saves last."""

import argparse
import json
from pathlib import Path

from faults import begin_epoch, update


def train(trial):
    lr, fault = trial.params["lr"], trial.params.get("fault", "none")
    state = json.loads((trial.checkpoint / "state").read_text()) if trial.checkpoint else [0, 0]
    for epoch in trial.epochs():
        state[:] = update(*state, lr, begin_epoch(fault, epoch))
        trial.report(
            {"val_loss": (state[0] - 1) ** 2},
            save=lambda folder: (folder / "state").write_text(json.dumps(state)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--fault", default="none")
    parser.add_argument("--max_epochs", type=int)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--load", type=Path)
    args = parser.parse_args()
    start, *state = json.loads((args.load / "state").read_text()) if args.load else (0, 0, 0)
    for epoch in range(start, args.max_epochs):
        state = update(*state, args.lr, begin_epoch(args.fault, epoch + 1))
        print(f"epoch {epoch} val_loss={(state[0] - 1) ** 2}")
        (args.out / "state").write_text(json.dumps([epoch + 1, *state]))
