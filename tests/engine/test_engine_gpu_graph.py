"""TensorFlow's step has nothing that a GPU would leave to the host, by its registry of kernels."""

import numpy as np
import pytest
from engine_support import Worker, only_tensorflow

from sweep.engine.backends.chosen import backend
from sweep.engine.cache import Family
from sweep.engine.dropout import dropout_constants, hashed_masks
from sweep.engine.network import Network
from sweep.engine.plan import Device

pytestmark = only_tensorflow


@pytest.fixture
def network(tmp_path, monkeypatch):
    worker = Worker(tmp_path, "cnn")
    for module in ("operations", "plan"):
        name = f"sweep.engine.backends.tensorflow.{module}.find_device"
        monkeypatch.setattr(name, lambda: Device("GPU"))
    return Network(worker.builder.build(worker.data, {"dropout": 0.5}, 0), worker.data)


def runs_on_a_gpu(kind, types):
    from tensorflow.python.framework import kernels

    return any(
        kernel.device_type == "GPU"
        and not {"x", "y", "z", "input", "output"} & set(kernel.host_memory_arg)
        and all(types[c.name] in c.allowed_values.list.type for c in kernel.constraint)
        for kernel in kernels.get_registered_kernels_for_op(kind).kernel
    )


def types_of(operation):
    return {name: value.type for name, value in operation.node_def.attr.items()}


def test_no_work_on_a_whole_batch_is_left_to_the_host(network):
    import tensorflow as tf

    if not runs_on_a_gpu("MatMul", {"T": tf.float32.as_datatype_enum}):
        pytest.skip("this build of TensorFlow has no GPU kernels")

    def step(state, raw):
        with hashed_masks(network.dropouts, dropout_constants([0.5, 0.5])):
            network.train(state, network.prepare(raw), plain=False)

    raw = tf.nest.map_structure(lambda t: tf.repeat(t, 8, 0), network.sample)
    graph = backend.trace(step, backend.specs_of(network.initial), raw).graph
    on_the_host = {
        (operation.type, operation.outputs[0].dtype.name)
        for operation in graph.get_operations()
        if operation.inputs and operation.outputs
        if (operation.outputs[0].shape.num_elements() or 16) >= 16
        if not runs_on_a_gpu(operation.type, types_of(operation))
    }
    assert not on_the_host
    half = tf.bfloat16.as_datatype_enum  # which stands for uint8
    assert runs_on_a_gpu("GatherV2", {"Tparams": half, "Tindices": tf.int32.as_datatype_enum})


def test_convolutions_are_compiled_on_a_gpu(network):
    class OnTheGpu:
        device = "/device:GPU:0"

    assert Family(network, None).plan.options((OnTheGpu(),), 32, 1, 1, False)["xla"]


def test_bytes_that_are_held_as_bfloat16_come_back_exactly():
    import tensorflow as tf

    pixels = np.arange(256, dtype=np.uint8)
    batches = backend.batches_of(tf.cast(pixels, tf.bfloat16), 256)
    loop = backend.Loop(lambda _, batch, *__: batch, batches, tf.TensorSpec((None,), tf.uint8))
    np.testing.assert_array_equal(next(loop.run(batches, 0, 0, pixels * 0)).state, pixels)
