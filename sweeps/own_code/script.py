"""A training script that knows nothing of sweeps: softmax regression on digits, in NumPy."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--batch_size", type=int, default=32)
parser.add_argument("--max_epochs", type=int, default=10)
parser.add_argument("--out", type=Path, default=Path(), help="where to keep model.npz")
parser.add_argument("--load", type=Path, help="go on from the model.npz in this folder")
args = parser.parse_args()

x, y = load_digits(return_X_y=True)
x, val_x, y, val_y = x[:1400] / 16, x[1400:] / 16, y[:1400], y[1400:]
weights, start = np.zeros((64, 10)), 0
if args.load:
    saved = np.load(args.load / "model.npz")
    weights, start = saved["weights"], int(saved["epochs"])

for epoch in range(start, args.max_epochs):
    order = np.random.default_rng(epoch).permutation(len(x))
    for rows in np.array_split(order, len(x) // args.batch_size):
        logits = x[rows] @ weights
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[y[rows]]
        weights -= args.lr * x[rows].T @ errors / len(rows)
    accuracy = np.mean((val_x @ weights).argmax(axis=1) == val_y)
    print(f"Epoch {epoch}: val_accuracy={accuracy:.4f}")
    # Written aside and renamed, so that a kill never leaves half a file.
    np.savez(args.out / "next.npz", weights=weights, epochs=epoch + 1)
    (args.out / "next.npz").replace(args.out / "model.npz")
