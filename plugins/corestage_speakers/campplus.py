"""CAM++, 3D-Speaker's network for telling voices apart, as an ONNX graph made from its weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from corestage_runtime import Array
from corestage_speakers.features import BINS

LONGEST = 200  # frames. Up to here, each layer's local context equals its global one
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, and their dilation
_EPSILON = 1e-5


def graph(weights: Mapping[str, Array]) -> ir.Model:
    """From `features`, [1, 1, BINS, frames], to `embedding`, [1, width, 1]."""
    shape = ir.Shape([1, 1, BINS, "frames"])
    features = ir.Value(name="features", type=ir.TensorType(ir.DataType.FLOAT), shape=shape)
    net = _Builder(weights)
    embedding = net.pooled(net.backbone(net.head(features)))
    embedding.name, embedding.type = "embedding", features.type
    whole = ir.Graph(
        [features],
        [embedding],
        nodes=net.tape.nodes,
        initializers=net.tape.initializers,
        opset_imports={"": 17},
        name="campplus",
    )
    return ir.Model(whole, ir_version=8)


class _Builder:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights, self.tape = weights, ir.tape.Tape()

    def head(self, x: ir.Value) -> ir.Value:
        """A small ResNet, which strides over frequency alone. Gives [1, channels, frames]."""
        halving = [2, 1]
        x = self.activate(self.conv(x, "head.conv1"), "head.bn1")
        for layer in ("head.layer1", "head.layer2"):
            shortcut = self.conv(x, f"{layer}.0.shortcut.0", strides=halving)
            x = self.residual(
                x, self.norm(shortcut, f"{layer}.0.shortcut.1"), f"{layer}.0", halving
            )
            x = self.residual(x, x, f"{layer}.1", [1, 1])
        x = self.activate(self.conv(x, "head.conv2", strides=halving), "head.bn2")
        channels = self.weights["xvector.tdnn.linear.weight"].shape[1]
        return self.op("Reshape", x, np.array([1, channels, -1]))

    def residual(self, x: ir.Value, shortcut: ir.Value, name: str, strides: list[int]) -> ir.Value:
        x = self.activate(self.conv(x, f"{name}.conv1", strides=strides), f"{name}.bn1")
        x = self.norm(self.conv(x, f"{name}.conv2"), f"{name}.bn2")
        return self.op("Relu", self.op("Add", x, shortcut))

    def backbone(self, x: ir.Value) -> ir.Value:
        x = self.conv(x, "xvector.tdnn.linear", strides=[2])
        x = self.activate(x, "xvector.tdnn.nonlinear.batchnorm")
        for block, (layers, dilation) in enumerate(_BLOCKS, 1):
            for layer in range(1, layers + 1):
                grown = self.dense_layer(x, f"xvector.block{block}.tdnnd{layer}", dilation)
                x = self.op("Concat", x, grown, axis=1)
            x = self.activate(x, f"xvector.transit{block}.nonlinear.batchnorm")
            x = self.conv(x, f"xvector.transit{block}.linear")
        return self.activate(x, "xvector.out_nonlinear.batchnorm")

    def dense_layer(self, x: ir.Value, name: str, dilation: int) -> ir.Value:
        x = self.conv(self.activate(x, f"{name}.nonlinear1.batchnorm"), f"{name}.linear1")
        x = self.activate(x, f"{name}.nonlinear2.batchnorm")
        mean = self.op("GlobalAveragePool", x)
        context = self.conv(self.op("Add", mean, mean), f"{name}.cam_layer.linear1")
        mask = self.conv(self.op("Relu", context), f"{name}.cam_layer.linear2")
        local = self.conv(x, f"{name}.cam_layer.linear_local", dilation)
        return self.op("Mul", local, self.op("Sigmoid", mask))

    def pooled(self, x: ir.Value) -> ir.Value:
        """Each channel's mean and sample deviation over time, projected."""
        mean = self.op("GlobalAveragePool", x)
        squares = self.op("ReduceSumSquare", self.op("Sub", x, mean), axes=[2])
        frames = self.op("Cast", self.op("Shape", x, start=2), to=ir.DataType.FLOAT)
        variance = self.op("Div", squares, self.op("Sub", frames, np.ones(1, np.float32)))
        x = self.op("Concat", mean, self.op("Sqrt", variance), axis=1)
        return self.norm(self.conv(x, "xvector.dense.linear"), "xvector.dense.nonlinear.batchnorm")

    def conv(self, x: ir.Value, name: str, dilation: int = 1, **attributes: Any) -> ir.Value:
        kernel = self.weights[f"{name}.weight"]
        bias = self.weights.get(f"{name}.bias", np.zeros(len(kernel), np.float32))
        pads = [taps // 2 * dilation for taps in kernel.shape[2:]]
        dilations = [dilation] * len(pads)
        return self.op("Conv", x, kernel, bias, pads=2 * pads, dilations=dilations, **attributes)

    def norm(self, x: ir.Value, name: str) -> ir.Value:
        mean, variance = (self.weights[f"{name}.running_{part}"] for part in ("mean", "var"))
        scale = self.weights.get(f"{name}.weight", np.ones_like(mean))
        bias = self.weights.get(f"{name}.bias", np.zeros_like(mean))
        return self.op("BatchNormalization", x, scale, bias, mean, variance, epsilon=_EPSILON)

    def activate(self, x: ir.Value, norm: str) -> ir.Value:
        return self.op("Relu", self.norm(x, norm))

    def op(self, kind: str, *inputs: ir.Value | Array, **attributes: Any) -> ir.Value:
        values = [x if isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        return self.tape.op(kind, values, attributes)

    def constant(self, array: Array) -> ir.Value:
        return self.tape.initializer(ir.tensor(array), f"weight_{len(self.tape.initializers)}")
