"""One trial on two devices, which only a new process can be given."""

import json
import subprocess
import sys

import pytest
from engine_support import HERE, Worker, assert_close, keras, only_tensorflow

pytestmark = only_tensorflow

SCRIPT = """
import json, sys
from engine_support import Worker
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
results = {}
for network, (labels, params) in json.loads(sys.argv[2]).items():
    data = {"name": "nets.py:load", "labels": labels}
    worker = Worker(f"{sys.argv[1]}/{network}", f"nets.py:{network}", data, may_be_slow=True)
    weights = {name: array.tolist() for name, array in worker.train(2, trial=params).items()}
    results[network] = weights, worker.history["trial"][-1], worker.log("trial")
print(json.dumps(results))
"""
CASES = {
    # 70 examples: slices of 11 and 12, and then one example, which cannot be split.
    "noisy": ("classes", {"batch_size": 23, "l2": 0.01, "clip_norm": 1.0, "lr": 0.01}),
    "two_heads": ("named", {"batch_size": 16, "stated": True, "optimizer": "sgd", "lr": 0.05}),
    "of_plain_layers": ("classes", {"batch_size": 16, "optimizer": "sgd", "lr": 0.05}),
    "counting_rows": ("classes", {"batch_size": 70}),
}


@pytest.fixture(scope="module")
def on_two_devices(tmp_path_factory):
    """The weights, the last metrics and the log of each case."""
    command = [sys.executable, "-c", SCRIPT, tmp_path_factory.mktemp("devices"), json.dumps(CASES)]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_layer_that_would_see_only_a_slice_gets_the_whole_batch(on_two_devices):
    weights, _, log = on_two_devices["counting_rows"]
    assert "the fast path and Keras differ in counter/rows" in log
    assert weights["counter/rows"] == 70


def sums_activity_penalties():
    layer = keras.layers.ActivityRegularization(l1=1.0)
    layer(keras.ops.ones((2, 1)))
    return float(layer.losses[0]) == 2


@pytest.mark.parametrize("network", ["of_plain_layers", "noisy", "two_heads"])
def test_two_devices_give_the_result_of_one(on_two_devices, tmp_path, network):
    (labels, params), (weights, metrics, log) = CASES[network], on_two_devices[network]
    # Where Keras sums an activity penalty over the batch, slices would each have less of it.
    assert bool(log) == (network != "of_plain_layers" and sums_activity_penalties())
    worker = Worker(tmp_path, f"nets.py:{network}", {"name": "nets.py:load", "labels": labels})
    assert_close(weights, worker.train(2, trial=params))
    untimed = {"examples_per_second": 0}
    assert_close(metrics | untimed, worker.history["trial"][-1] | untimed)
