"""A few conveniences for building an ONNX graph."""

from typing import Any

import numpy as np

from natac.errors import import_extra

OPSET = 18
IR_VERSION = 8
OPEN_INTERVAL = np.float32(1e-30), np.float32(1 - 1e-7)


class Graph:
    """Values are names. Anything else that an operator is given becomes a constant."""

    def __init__(self, unsaid: str = "") -> None:
        """`unsaid` is left off the start of inputs' names."""
        self._unsaid = unsaid
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.constants: list[Any] = []

    def _type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def input(self, name: str, dtype: Any, shape: tuple[int, ...] = ()) -> str:
        name = name.removeprefix(self._unsaid)
        self.inputs.append(self._describe(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...] = ()) -> None:
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(self._describe(name, dtype, shape))

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        result = f"/{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"/constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def reshape(self, value: str, *shape: int) -> str:
        """Each row of the batch to `shape`."""
        return self.op("Reshape", value, [0, *shape])

    def columns(self, value: str, columns: Any) -> str:
        index = np.arange(columns.start, columns.stop) if isinstance(columns, slice) else columns
        return self.op("Gather", value, np.asarray(index, np.int64), axis=1)

    def join(self, values: list[str]) -> str:
        return self.op("Concat", *values, axis=1)

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self.op("Min", self.op("Max", value, low), high)

    def with_gumbel_noise(self, logits: str, dtype: Any) -> str:
        """The largest of these is a sample of the logits' softmax."""
        uniform = self.op("RandomUniformLike", logits, dtype=self._type(np.float32))
        exponential = self.op("Neg", self.op("Log", self.clip(uniform, *OPEN_INTERVAL)))
        return self.op("Sub", logits, self.cast(self.op("Log", exponential), dtype))

    def all_columns(self, flags: str) -> str:
        """(batch, columns) of flags to (batch, 1)."""
        return self.cast(self.op("ReduceMin", self.cast(flags, np.int32), [1]), bool)

    def serialised(self, metadata: dict[str, str]) -> bytes:
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(self.nodes, "policy", self.inputs, self.outputs, self.constants),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)],
            ir_version=IR_VERSION,
            producer_name="natac",
        )
        helper.set_model_props(model, metadata)
        self.onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()
