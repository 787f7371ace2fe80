"""What goes wrong in the third epoch, whichever kind of trainer calls it."""

import math
import os
import signal
import time
from pathlib import Path

HERE = Path(__file__).parent
MOMENTUM = 0.5


def begin_epoch(fault, epoch):
    """Returns what to multiply the prediction by."""
    marker = HERE / f"{fault}.pid"
    if fault == "hang" or (epoch == 3 and fault in ("crash", "stall") and not marker.exists()):
        marker.write_text(str(os.getpid()))
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600)
    with (HERE / "trained.txt").open("a") as file:
        file.write(f"{fault} {epoch}\n")
    return math.nan if (fault, epoch) == ("nan", 3) else 1.0


def update(weight, velocity, lr, factor=1.0):
    """One step of momentum on (weight - 1) ** 2."""
    velocity = MOMENTUM * velocity - lr * 2 * (weight * factor - 1)
    return weight + velocity, velocity
