"""A JAX function as ONNX nodes, for the primitives that ordinary layers are made of."""

from collections.abc import Callable
from string import ascii_lowercase
from typing import Any

import jax
import numpy as np
from jax.export import is_symbolic_dim

from natac.errors import NatacError
from natac.policies.onnx_graph import Graph

SAME_NAME = "abs add and cos div erf exp log max min mul neg not or pow sign sin sqrt sub tanh"
ELEMENTWISE = {name: name.title() for name in SAME_NAME.split()} | {
    "add_any": "Add",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "lt": "Less",
    "le": "LessOrEqual",
    "copy": "Identity",
    "stop_gradient": "Identity",
}
CALLS = ("jit", "pjit", "closed_call", "checkpoint", "custom_jvp_call", "custom_vjp_call")
POWERS = {"rsqrt": -0.5, "square": 2}


def add_function(graph: Graph, function: Callable[[Any], Any], rows: str, width: int) -> str:
    """`function` takes a batch of any size."""
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), width), np.float32)
    with jax.enable_x64(False):
        return _inlined(graph, jax.make_jaxpr(function)(batch), [rows], rows)[0]


def _inlined(graph: Graph, closed: Any, inputs: list[Any], rows: str) -> list[Any]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values = dict(zip(jaxpr.constvars + jaxpr.invars, [*constants, *inputs], strict=True))

    def read(atoms: Any) -> list[Any]:
        return [np.asarray(x.val, x.aval.dtype) if hasattr(x, "val") else values[x] for x in atoms]

    for equation in jaxpr.eqns:
        operands, params = read(equation.invars), equation.params
        if equation.primitive.name in CALLS:
            results = _inlined(graph, params.get("jaxpr") or params["call_jaxpr"], operands, rows)
        elif equation.primitive.name == "split":
            ends, axis = np.cumsum([0, *params["sizes"]]), [params["axis"]]
            spans = zip(ends[:-1, None], ends[1:, None], strict=True)
            results = [graph.op("Slice", *operands, *span, axis) for span in spans]
        else:
            results = [_translated(graph, equation, operands, rows)]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _translated(graph: Graph, equation: Any, operands: list[Any], rows: str) -> str:
    op = graph.op
    name = equation.primitive.name
    params = equation.params
    result = equation.outvars[0].aval
    shapes, one = [x.aval.shape for x in equation.invars], np.ones((), result.dtype)
    match name:
        case _ if name in ELEMENTWISE:
            return op(ELEMENTWISE[name], *operands)
        case "integer_pow" | "rsqrt" | "square":
            return op("Pow", *operands, np.float32(POWERS.get(name) or params["y"]))
        case "log1p":
            return op("Log", op("Add", *operands, one))
        case "expm1":
            return op("Sub", op("Exp", *operands), one)
        case "erfc":
            return op("Sub", one, op("Erf", *operands))
        case "ne":
            return op("Not", op("Equal", *operands))
        case "select_n" if len(operands) == 3:
            return op("Where", operands[0], operands[2], operands[1])
        case "convert_element_type":
            return graph.cast(operands[0], result.dtype)
        case "reduce_sum" | "reduce_max" | "reduce_min":
            return op(name.title().replace("_", ""), *operands, params["axes"], keepdims=0)
        case "reshape" | "squeeze" if not params.get("dimensions") or name == "squeeze":
            return op("Reshape", operands[0], _sizes(result.shape, -1))
        case "transpose":
            return op("Transpose", *operands, perm=params["permutation"])
        case "concatenate":
            return op("Concat", *operands, axis=params["dimension"])
        case "slice":
            starts, ends = params["start_indices"], _sizes(params["limit_indices"], 2**62)
            axes = np.arange(len(ends))
            return op("Slice", *operands, starts, ends, axes, params["strides"] or 1 + 0 * axes)
        case "broadcast_in_dim":
            sizes = np.ones(result.ndim, np.int64)
            sizes[list(params["broadcast_dimensions"])] = _sizes(shapes[0], -1)
            of_batch = op(
                "Mul", op("Shape", rows, end=1), _sizes(result.shape, 1) - _sizes(result.shape, 0)
            )
            wanted = op("Add", of_batch, _sizes(result.shape, 0))
            return op("Expand", op("Reshape", operands[0], sizes), wanted)
        case "dot_general":
            return op(
                "Einsum", *operands, equation=_subscripts(shapes, *params["dimension_numbers"])
            )
        case "conv_general_dilated" if (
            max(*params["lhs_dilation"], params["batch_group_count"]) == 1
        ):
            *layouts, output = params["dimension_numbers"]
            upright = (op("Transpose", x, perm=y) for x, y in zip(operands, layouts, strict=True))
            options = {"dilations": params["rhs_dilation"], "group": params["feature_group_count"]}
            maps = op("Conv", *upright, **options, **_window(params, 0))
            return op("Transpose", maps, perm=np.argsort(output).tolist())
        case "reduce_window_max" | "reduce_window_sum" if params["window_dimensions"][:2] == (1, 1):
            window = {"kernel_shape": params["window_dimensions"][2:], **_window(params, 2)}
            if name.endswith("max"):
                return op("MaxPool", *operands, dilations=params["window_dilation"][2:], **window)
            means = op("AveragePool", *operands, count_include_pad=1, **window)
            return op("Mul", means, np.prod(window["kernel_shape"], dtype=result.dtype))
    raise NatacError(
        f"Your network uses JAX's {name} in a way that natac can't write as ONNX: build it from "
        "dense, convolutional, pooling and normalising layers, or serve it with natac.load."
    )


def _sizes(shape: Any, for_the_batch: int) -> np.ndarray:
    return np.array([for_the_batch if is_symbolic_dim(x) else x for x in shape], np.int64)


def _window(params: dict[str, Any], first: int) -> dict[str, Any]:
    pads = np.transpose(params["padding"][first:]).ravel().tolist()
    return {"strides": params["window_strides"][first:], "pads": pads}


def _subscripts(shapes: list[Any], summed: Any, batched: Any) -> str:
    letters = iter(ascii_lowercase)
    left, right = ([next(letters) for _ in shape] for shape in shapes)
    for ours, theirs in (*zip(*summed, strict=True), *zip(*batched, strict=True)):
        right[theirs] = left[ours]
    free = [x for x in left + right if (x in left) != (x in right)]
    return f"{''.join(left)},{''.join(right)}->{''.join([left[x] for x in batched[0]] + free)}"
