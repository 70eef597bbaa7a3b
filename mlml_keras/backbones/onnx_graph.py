"""A transformer's float32 LiteRT graph as an ONNX graph whose dense layers have integer weights.

tf2onnx takes several times longer, and has no GELU.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

# AVX2 adds pairs of products in 16 bits, which weights of more than 7 bits would overflow.
_LARGEST_WEIGHT = 63
_OPSET, _TINY = 21, np.array([1e-30], np.float32)
_OPERATORS = {code: name.lower() for name, code in vars(schema.BuiltinOperator).items()}
_DTYPES = {schema.TensorType.FLOAT32: np.float32, schema.TensorType.INT32: np.int32}

type Value = str | np.ndarray  # The name of a node's output, or a constant.


def to_onnx(flatbuffer: bytes) -> bytes:
    """The serialised graph. `NotImplementedError` means an operator that it does not know."""
    model = schema.ModelT.InitFromPackedBuf(flatbuffer)
    source, graph = model.subgraphs[0], _Graph()
    values: dict[int, Value] = {source.inputs[0]: "image"}
    for number, tensor in enumerate(source.tensors):
        if tensor.type not in _DTYPES:
            raise NotImplementedError(tensor.name)
        if (data := model.buffers[tensor.buffer].data) is not None:
            values[number] = data.view(_DTYPES[tensor.type]).reshape(tensor.shape)

    for step in source.operators:
        operator = _OPERATORS[model.operatorCodes[step.opcodeIndex].builtinCode]
        inputs = [values[number] for number in step.inputs if number >= 0]
        result = _translation(graph, operator, step.builtinOptions)(*inputs)
        activation = getattr(step.builtinOptions, "fusedActivationFunction", 0)
        if activation > schema.ActivationFunctionType.RELU:
            raise NotImplementedError(operator)
        if operator in ("reshape", "strided_slice"):
            shape = source.tensors[step.outputs[0]].shape
            result = graph.node("Reshape", result, shape.astype(np.int64))
        values[step.outputs[0]] = graph.node("Relu", result) if activation else result

    image, features = (
        helper.make_tensor_value_info(
            str(values[end]), TensorProto.FLOAT, source.tensors[end].shape.tolist()
        )
        for end in (source.inputs[0], source.outputs[0])
    )
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "backbone", [image], [features], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
    ).SerializeToString()


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self._names = map(str, count())

    def node(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        return self.outputs(1, operator, *inputs, **attributes)[0]

    def outputs(self, number: int, operator: str, *inputs: Value, **attributes: Any) -> list[str]:
        names = [next(self._names) for _ in range(number)]
        self.nodes.append(
            helper.make_node(operator, [*map(self._name, inputs)], names, **attributes)
        )
        return names

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := next(self._names)))
        return name


def _translation(graph: _Graph, operator: str, options: Any) -> Callable[..., Value]:
    node = graph.node
    match operator:
        case "add" | "sub" | "mul" | "div" | "neg" | "tanh":
            return partial(node, operator.title())
        case "square":
            return lambda x: node("Mul", x, x)
        case "squared_difference":
            return lambda x, y: node("Mul", *[node("Sub", x, y)] * 2)
        case "rsqrt":
            return lambda x: node("Reciprocal", node("Sqrt", x))
        case "gelu":
            return partial(node, "Gelu", approximate="tanh" if options.approximate else "none")
        case "softmax" if options.beta == 1:
            return partial(node, "Softmax")
        case "l2_normalization":
            return partial(node, "LpNormalization")
        case "mean":
            keep = int(options.keepDims)
            return lambda x, axes: node("ReduceMean", x, np.int64(axes).ravel(), keepdims=keep)
        case "reshape":
            return lambda x, _: x
        case "transpose":
            return lambda x, order: node("Transpose", x, perm=order.tolist())
        case "concatenation":
            return partial(node, "Concat", axis=options.axis)
        case "strided_slice" if not (options.ellipsisMask or options.newAxisMask):
            return partial(_sliced, graph, options)
        case "batch_matmul" if options.adjX or options.adjY:
            left, right = "ki" if options.adjX else "ik", "jk" if options.adjY else "kj"
            return partial(node, "Einsum", equation=f"...{left},...{right}->...ij")
        case "batch_matmul":
            return partial(node, "MatMul")
        case "conv_2d" if options.padding == schema.Padding.VALID:
            return partial(_convolved, graph, options)
        case "fully_connected":
            return partial(_dense, graph)
    raise NotImplementedError(operator)


def _dense(graph: _Graph, x: Value, kernel: Value, bias: Value | None = None) -> str:
    """Each output has its own scale of weights, and each token its own of inputs."""
    if isinstance(kernel, str):
        raise NotImplementedError("A product of two activations.")
    node, steps = graph.node, np.abs(kernel).max(axis=1).clip(_TINY) / _LARGEST_WEIGHT
    peak = node("Max", node("ReduceMax", node("Abs", x), np.array([-1])), _TINY)
    levels, step, zero = graph.outputs(3, "DynamicQuantizeLinear", node("Div", x, peak))
    sums = node("MatMulInteger", levels, np.rint(kernel.T / steps).astype(np.int8), zero)
    product = node("Mul", node("Cast", sums, to=TensorProto.FLOAT), node("Mul", step, steps))
    product = node("Mul", product, peak)
    return product if bias is None else node("Add", product, bias)


def _convolved(graph: _Graph, options: Any, x: Value, kernel: np.ndarray, bias: Value) -> str:
    channels_first = graph.node(
        "Conv",
        graph.node("Transpose", x, perm=[0, 3, 1, 2]),
        kernel.transpose(0, 3, 1, 2),
        bias,
        strides=[options.strideH, options.strideW],
        dilations=[options.dilationHFactor, options.dilationWFactor],
    )
    return graph.node("Transpose", channels_first, perm=[0, 2, 3, 1])


def _sliced(
    graph: _Graph, options: Any, x: Value, begin: np.ndarray, end: np.ndarray, strides: np.ndarray
) -> str:
    """Axes that are to be dropped are left at length 1."""
    if (strides != 1).any():
        raise NotImplementedError("A slice with strides.")
    bits = 1 << np.arange(len(begin))
    begin = np.where(options.beginMask & bits, 0, np.int64(begin))
    end = np.where(options.endMask & bits, np.iinfo(np.int64).max, np.int64(end))
    return graph.node("Slice", x, begin, end)
