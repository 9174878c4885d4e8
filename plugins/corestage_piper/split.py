"""Cut a voice's single VITS graph into the three networks that stream.

    prior    phonemes -> their durations, and each frame's mean and spread; needs the whole sentence
    flow     frames drawn from the prior -> latents; convolutions only
    decoder  latents -> audio; convolutions only

The cuts follow the graph's structure, as node names differ between exporters.
"""

import json
import math
from pathlib import Path

import onnx_ir as ir
import xxhash

from corestage_piper.sections import sections
from corestage_shared.voices.graphs import simplify
from corestage_stages import InvalidRequest


def split_voice(source: Path, folder: Path) -> None:
    """Write the three graphs, and what `Networks` needs to know of them."""
    try:
        model = ir.load(source)
        parts = _cut(model.graph)
        reach = {name: _reach(parts[name]) for name in ("flow", "decoder")}
    except Exception as error:  # a damaged file and another architecture fail in many ways
        raise InvalidRequest(f"{source} is not a Piper voice: {error!r}") from error
    width = parts["decoder"].inputs[0].shape[1]  # type: ignore[index]
    checksum = xxhash.xxh3_128_hexdigest(source.read_bytes())
    facts = {"checksum": checksum, "width": width, "reach": reach}
    (folder / "voice.json").write_text(json.dumps(facts))
    for name, graph in parts.items():
        part = ir.Model(graph, ir_version=max(model.ir_version, 8))
        if name == "prior":
            if part.opset_imports[""] == 15:  # 17 changes none of its operators, and has LayerNorm
                part.opset_imports[""] = 17
            simplify(ir.to_proto(part).SerializeToString(), folder / "prior.onnx")
            for number, section in enumerate(sections(ir.load(folder / "prior.onnx"))):
                ir.save(section, folder / f"prior-{number:02}.onnx")
        else:  # their layers must keep their order
            ir.save(part, folder / f"{name}.onnx")


def _cut(graph: ir.Graph) -> dict[str, ir.Graph]:
    duration_draw, frame_draw = (node for node in graph if node.op_type == "RandomNormalLike")
    # drawn = mean + noise * spread * noise_scale
    spreading = _next(frame_draw, "Mul")
    drawing = _next(spreading, "Add")
    mask = _next(_next(drawing, "Conv"), "Mul").inputs[1]
    node = next(node for node in graph if node.op_type == "ConvTranspose")
    while node.op_type != "Conv":
        node = node.predecessors()[0]

    def named(value: ir.Value | None, name: str, *shape: int | str) -> ir.Value:
        assert value is not None
        value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape(shape)
        return value

    weight = node.inputs[1]
    assert weight and weight.shape
    frames = (1, int(weight.shape.numpy()[1]), "frames")
    noise = named(duration_draw.outputs[0], "duration_noise", 1, 2, "phonemes")
    mean = named(drawing.inputs[0], "mean", *frames)
    spread = named(spreading.inputs[1], "spread", *frames)
    drawn = named(drawing.outputs[0], "drawn", *frames)
    latents = named(node.inputs[0], "latents", *frames)
    mask = named(mask, "mask", 1, 1, "frames")
    audio = named(_next(node, "Tanh").outputs[0], "audio", 1, 1, "samples")
    rounding = next(node for node in graph if node.op_type == "Ceil")
    durations = named(rounding.outputs[0], "durations", 1, 1, "phonemes")
    speaker = [value for value in graph.inputs if value.name == "sid"]
    extract = ir.convenience.extract
    return {
        "prior": extract(graph, [*graph.inputs, noise], [mean, spread, durations]),
        "flow": extract(graph, [drawn, mask, *speaker], [latents]),
        "decoder": extract(graph, [latents, *speaker], [audio]),
    }


def _next(node: ir.Node, op_type: str) -> ir.Node:
    """The nearest operator of this type downstream."""
    nodes = list(node.successors())
    for candidate in nodes:
        if candidate.op_type == op_type:
            return candidate
        nodes.extend(later for later in candidate.successors() if later not in nodes)
    raise ValueError(f"no {op_type} follows {node.op_type}")


def _reach(graph: ir.Graph) -> int:
    """How many frames to either side affect a frame's output."""
    # Each value's reach, and its columns per frame.
    known: dict[ir.Value | None, tuple[float, int]] = {graph.inputs[0]: (0.0, 1)}
    for node in graph:
        if not (sources := [known[value] for value in node.inputs if value in known]):
            continue
        reach, columns = max(sources)
        if node.op_type in ("Conv", "ConvTranspose"):
            pad, stride = (node.attributes[key].as_ints()[0] for key in ("pads", "strides"))
            reach += math.ceil(pad / stride) / columns
            columns *= stride
        known.update(dict.fromkeys(node.outputs, (reach, columns)))
    return math.ceil(known[graph.outputs[0]][0])
