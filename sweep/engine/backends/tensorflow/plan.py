"""Whether a network gains from stacking and from XLA, going by the operations in its graph.

Nothing here is timed: the same network, data and device always get the same answer.
"""

from contextlib import suppress
from typing import Any

import tensorflow as tf

from sweep.engine.backends.tensorflow.convolutions import has_max_pooling
from sweep.engine.backends.tensorflow.operations import specs_of, trace
from sweep.engine.network import Network
from sweep.engine.variables import Tensors
from sweep.internals.keras import overridden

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

_WIDEST = 64
_NARROWEST = 8  # a network with room for fewer already keeps the processor busy alone
_STACK_NUMBERS = {"CPU": 2**19 + 2**16, "GPU": 2**25}  # on a CPU, about what the caches hold
_STEP_OVERHEAD = 20_000  # what a step costs however small it is, in numbers updated
_XLA_NUMBERS = 5 * 10**8  # XLA saves about 2 ns on each, which repays a second of compiling
_COMPILE_NUMBERS = 2 * 10**8  # updated in such a second


class Plan:
    """What the operations in the forward pass of `network` say about how to run it.

    `variables` are those that the pass uses beside the state, or None if it cannot be traced.
    """

    def __init__(self, network: Network) -> None:
        def forward(state: Tensors, raw: Any) -> None:
            # The engine's own dropout suits every plan, and is slow to trace.
            with overridden(network.dropouts, "call", lambda _: lambda x, training=False: x):
                batch = network.prepared(state, False, raw, tf.constant([0, 0]))[0]
                network.train(state, batch, plain=False)

        graph, self.variables = tf.Graph(), None
        with suppress(Exception):  # the network's check finds out how it can run
            graph = trace(forward, specs_of(network.initial), network.sample).graph
            self.variables = list(graph.variables)
        operations = graph.get_operations()
        kinds, sample = {op.type for op in operations}, tf.nest.flatten(network.sample)
        is_numeric = bool(kinds) and all(tensor.dtype != tf.string for tensor in sample)
        self.is_dense = is_numeric and kinds <= _DENSE | _NOISE
        self._compiles = is_numeric and kinds <= _DENSE
        self.can_stack = is_numeric and kinds <= _DENSE | _NOISE | _CONVOLUTIONAL
        self.has_max_pooling = has_max_pooling(graph)
        products = [op.outputs[0].shape for op in operations if op.type in _PRODUCTS]
        self._activations = sum(shape.num_elements() or 0 for shape in products) // len(sample[0])
        self._parameters = network.parameters

    def width(self, batch_size: int, device: str) -> int:
        """The best number of trials for a stack on this kind of `device`, CPU or GPU."""
        room = _STACK_NUMBERS[device] // (1 if self._compiles else 4)  # unfused steps need more
        width = min(room // self._numbers(batch_size), _WIDEST)
        return width if self.is_dense and width >= _NARROWEST else 1

    def wants_xla(self, batch_size: int, steps: float, width: int) -> bool:
        """Whether compiling with XLA repays its cost, for a stack of `width`. `steps` are those of
        all the trials that would run on the compiled program.
        """
        work = steps * (self._numbers(batch_size) + _STEP_OVERHEAD / width)
        return self._compiles and work >= _XLA_NUMBERS

    def spare_width(self, batch_size: int, steps: int) -> float:
        """How many idle places a stack can carry for these `steps`, at less cost than compiling a
        narrower stack.
        """
        return _COMPILE_NUMBERS / (steps * self._numbers(batch_size))

    def _numbers(self, batch_size: int) -> int:
        """The weights and activations that one trial's step goes through."""
        return max(self._parameters + batch_size * self._activations, 1)
