"""Take what each stage needs from the published graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir

from corestage_runtime import Array, Filters
from corestage_shared.voices.graphs import constant, simplify
from corestage_stages import InvalidRequest

_DECODER = "/decoder/decoder/"
_OUTPUTS = {
    "durations": ("/encoder/Clip", 1, "phonemes"),
    "text": ("/encoder/MatMul_1", 1, 512, "frames"),
    "pitch": ("/encoder/Reshape", 1, "half frames"),
    "energy": ("/encoder/Reshape_1", 1, "half frames"),
}
# These are a thousandth of the work, and read or make raw spectra.
_EXACT = ("generator.noise_convs", "generator.conv_post", "generator.istft")


@contextmanager
def _graph(path: Path) -> Iterator[ir.Model]:
    try:
        yield ir.load(path)
    except Exception as error:  # a damaged file and another export fail in many ways
        raise InvalidRequest(f"{path} is not Kokoro's float32 graph: {error!r}") from error


def save_prosody(source: Path, target: Path) -> None:
    """All that comes before the decoder, as a graph of its own."""
    with _graph(source) as model:
        outputs = []
        for name, (node, *shape) in _OUTPUTS.items():
            outputs.append(value := model.graph.node(node).outputs[0])
            value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape(shape)
        graph = ir.convenience.extract(model.graph, model.graph.inputs, outputs)
    simplify(ir.to_proto(ir.Model(graph, ir_version=model.ir_version)).SerializeToString(), target)


def decoder_tensors(source: Path, bfloat16: bool) -> Iterator[tuple[str, Array]]:
    """By the makers' names, with the convolutions packed."""
    with _graph(source) as model:
        model.graph.node(f"{_DECODER}generator/conv_post/Conv")
        for name, value in model.graph.initializers.items():
            if ".fc." in name or ".alpha" in name or name.endswith("window_sum"):
                yield name.removeprefix("decoder.decoder."), constant(value)
        for node in model.graph:
            path, _, kind = (node.name or "").rpartition("/")
            name = path.removeprefix(_DECODER).replace("/", ".")
            if name == "generator.m_source.l_linear":
                mix = next(v for v in node.inputs if v and v.is_initializer())
                yield f"harmonics.{'weight' if kind == 'MatMul' else 'bias'}", constant(mix).ravel()
            elif path.startswith(_DECODER) and kind in ("Conv", "ConvTranspose"):
                yield from _convolution(name, node, bfloat16 and not name.startswith(_EXACT))


def _convolution(name: str, node: ir.Node, bfloat16: bool) -> Iterator[tuple[str, Array]]:
    weight = constant(node.inputs[1])
    bias = constant(node.inputs[2]) if len(node.inputs) > 2 else None
    stride = node.attributes["strides"].as_ints()[0]
    if bias is not None and weight.shape[1] == 1:  # of one channel each, which numpy does
        yield f"{name}.weight", weight[:, 0].T
        yield f"{name}.bias", bias
    elif node.op_type == "ConvTranspose":
        yield from Filters.transposed(weight, bias, stride, bfloat16=bfloat16).entries(name)
    elif stride > 1:
        yield from Filters.strided(weight, bias, stride).entries(name)
    else:
        yield from Filters.of(weight, bias, bfloat16=bfloat16).entries(name)
