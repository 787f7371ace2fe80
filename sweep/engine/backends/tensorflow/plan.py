"""Whether a network gains from stacking and from XLA, going by the operations in its graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from sweep.data.splits import is_stream
from sweep.engine.backends.tensorflow.convolutions import has_max_pooling
from sweep.engine.backends.tensorflow.operations import find_device, specs_of, trace
from sweep.engine.plan import BasePlan
from sweep.internals.tensorflow import written_variables

# Matrix products and cheap arithmetic: XLA fuses these well, and vectorized_map has their rules.
_DENSE = frozenset(
    """Abs Add AddN AddV2 All Any ArgMax ArgMin Assert BatchMatMulV2 BiasAdd BitwiseXor BroadcastTo
    Cast Ceil ClipByValue ConcatV2 Const Cos Cumsum DivNoNan Einsum Elu EnsureShape Equal Erf Erfc
    Exp ExpandDims Expm1 Fill Floor FloorDiv FloorMod GatherV2 Greater GreaterEqual Identity
    IdentityN LeakyRelu Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul
    Max Maximum Mean Min Minimum Mul MulNoNan Neg NoOp NotEqual OneHot OnesLike Pack Pad Placeholder
    Pow Prod Range Rank RealDiv Reciprocal Relu Relu6 Reshape RightShift Round Rsqrt Select SelectV2
    Selu Shape Sigmoid Sign Sin Size Slice Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign
    SparseSoftmaxCrossEntropyWithLogits Split SplitV Sqrt Square SquaredDifference Squeeze
    StopGradient StridedSlice Sub Sum Tanh Tile Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)
# These stack well, but XLA makes them slow.
_NOISE = frozenset(
    f"StatelessRandom{name}" for name in ("GetKeyCounter", "NormalV2", "UniformIntV2", "UniformV2")
)
# These stack only when the sweep file asks for it, since they are faster one trial at a time.
_CONVOLUTIONAL = frozenset(
    """AvgPool Conv2D Conv2DBackpropInput DepthwiseConv2dNative ExtractImagePatches MaxPool
    """.split()  # noqa: SIM905
)
_PRODUCTS = ("MatMul", "BatchMatMulV2", "Einsum")

_STEP_OVERHEAD = 20_000  # what a step costs however small it is, in numbers updated
_XLA_NUMBERS = 5 * 10**8  # XLA saves about 2 ns on each, which repays a second of compiling


class Plan(BasePlan):
    """Traces `forward`, a network's training pass, on a `state` and a `sample` batch. A network
    that `is_stock` has only Keras's own code.
    """

    def __init__(
        self, forward: Callable[..., Any], state: Any, sample: Any, parameters: int, is_stock: bool
    ) -> None:
        super().__init__(parameters, find_device())
        try:
            graph = trace(lambda *given: forward(*given) and None, specs_of(state), sample).graph
            self.used, self.written = list(graph.variables), written_variables(graph)
        except Exception as error:  # the network's check finds out how it can run
            graph, self.problem = tf.Graph(), error
        operations = graph.get_operations()
        kinds, sample = {op.type for op in operations}, tf.nest.flatten(sample)
        is_numeric = bool(kinds) and all(tensor.dtype != tf.string for tensor in sample)
        self.is_dense = is_numeric and kinds <= _DENSE | _NOISE
        self._is_fused = is_numeric and kinds <= _DENSE
        self.can_stack = is_numeric and kinds <= _DENSE | _NOISE | _CONVOLUTIONAL
        self._has_noise, self._has_max_pooling = bool(kinds & _NOISE), has_max_pooling(graph)
        products = [op.outputs[0].shape for op in operations if op.type in _PRODUCTS]
        self._activations = sum(shape.num_elements() or 0 for shape in products) // len(sample[0])

    def options(
        self, examples: Any, batch_size: int, steps: float, width: int, is_stacked: bool
    ) -> dict[str, Any]:
        """The fields of a Variant that say how to run `width` trials on `examples`. `steps` are
        those of all the trials that would run on the one program.
        """
        kind, devices, _ = self._device
        is_simple = not (is_stream(examples) or devices)
        if kind == "GPU":  # XLA's noise is not that of TensorFlow's own kernels
            wants_xla = self.can_stack and not self._has_noise
        else:
            work = steps * (self.numbers(batch_size) + _STEP_OVERHEAD / width)
            wants_xla = self._is_fused and work >= _XLA_NUMBERS
        xla = wants_xla and is_simple and kind in tf.nest.flatten(examples)[0].device
        return {
            "width": width if xla and is_stacked else None,
            "xla": xla,
            "inline": is_simple and kind == "CPU" and self.is_dense,
            "own_graph": kind == "CPU" and not devices and self._has_max_pooling,
            "devices": devices,
        }
