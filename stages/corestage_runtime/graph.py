"""Write an ONNX graph operator by operator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from corestage_runtime.network import Array

_OPSETS = {"": 20, "com.microsoft": 1}
_CONTRIB = {"DynamicQuantizeMatMul", "FusedMatMul"}


class Graph:
    def __init__(self, *, int8: bool = False) -> None:
        self._graph = ir.Graph([], [], nodes=[], opset_imports=_OPSETS, name="corestage")
        self._int8 = int8

    def input(self, name: str, *shape: int | str, dtype: type = np.float32) -> ir.Value:
        value = ir.val(name, ir.DataType.from_numpy(np.dtype(dtype)), ir.Shape(shape))
        self._graph.inputs.append(value)
        return value

    def constant(self, array: Array) -> ir.Value:
        name = f"constant_{len(self._graph.initializers)}"
        value = ir.val(name, const_value=ir.tensor(np.asarray(array, order="C"), name=name))
        self._graph.register_initializer(value)
        return value

    def op(self, kind: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        """Add an operator. Arrays among its inputs become constants."""
        values = [self.constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        node = ir.node(kind, values, attributes, domain="com.microsoft" * (kind in _CONTRIB))
        self._graph.append(node)
        return node.outputs[0]

    def reshape(self, x: ir.Value, *shape: int) -> ir.Value:
        """A zero keeps that axis as it is."""
        return self.op("Reshape", x, np.array(shape))

    def linear(self, x: ir.Value, weight: Array, bias: Array | None = None) -> ir.Value:
        """x @ weight.T + bias. In int8, each output has its own weight scale."""
        if not self._int8:
            product = self.op("MatMul", x, weight.T)
            return product if bias is None else self.op("Add", product, bias)
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 127
        packed = np.rint(weight / scale[:, None]).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, packed.T, scale, None, bias)

    def linear_by_rows(self, x: ir.Value, weight: Array, bias: Array) -> ir.Value:
        """`linear` for inputs with outliers: in int8, each row of x gets its own scale too."""
        if not self._int8:
            return self.linear(x, weight, bias)
        peak = self.op("ReduceMax", self.op("Abs", x), np.array([-1]))
        peak = self.op("Max", peak, np.array(1e-12, np.float32))
        product = self.linear(self.op("Div", x, peak), weight)
        return self.op("Add", self.op("Mul", product, peak), bias)

    def save(self, path: Path, outputs: Mapping[str, ir.Value]) -> None:
        for name, value in outputs.items():
            value.name, value.dtype = name, ir.DataType.FLOAT
            self._graph.outputs.append(value)
        ir.save(ir.Model(self._graph, ir_version=10), path, external_data=f"{path.stem}.data")
