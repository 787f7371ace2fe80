"""What can only be seen in a new process: several devices."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import sys
from engine_support import Worker, assert_close
import keras, tensorflow as tf
from sweep.engine import trainer

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
find_devices = trainer.find_devices
print("devices", len(find_devices()[1]))
cases = {
    # 70 examples: slices of 11 and 12, and then one example, which cannot be split.
    "noisy": ("classes", {"batch_size": 23, "l2": 0.01, "clip_norm": 1.0, "lr": 0.01}),
    "two_heads": ("named", {"batch_size": 16, "stated": True, "optimizer": "sgd", "lr": 0.05}),
}
for network, (labels, params) in cases.items():
    workers = []
    for name, trainer.find_devices in (("split", find_devices), ("whole", lambda: ("CPU", ()))):
        data = {"name": "nets.py:load", "labels": labels}
        workers.append(Worker(f"{sys.argv[1]}/{network}-{name}", f"nets.py:{network}", data))
        workers[-1].train(2, trial=params)
    assert_close(*(worker.weights("trial") for worker in workers))
    assert_close(*({**w.history["trial"][-1], "examples_per_second": 0} for w in workers))
    print("matches", network)
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    command = [sys.executable, "-c", SCRIPT, tmp_path_factory.mktemp("devices")]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines())


def test_batches_split_over_devices_match_one_device(printed):
    assert {"devices 2", "matches noisy", "matches two_heads"} <= printed
