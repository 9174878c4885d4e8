"""Changes to the decoder's graph that make it faster and leave its output as it is."""

import numpy as np
import onnx_ir as ir


def insert_crop(graph: ir.Graph, before: ir.Node, columns: int) -> None:
    """Add the inputs `crop_start` and `crop_end`, in frames, which cut what `before` reads.

    A window's context matters mostly to the early layers, and the late ones cost the most.
    `columns` is how many each frame has become by that point.
    """
    tape = ir.tape.Tape()
    scale = tape.op("Constant", [], {"value_ints": [columns]})
    bounds = []
    for name in ("crop_start", "crop_end"):
        graph.inputs.append(frame := ir.val(name, ir.DataType.INT64, (1,)))
        bounds.append(tape.op("Mul", [frame, scale]))
    time_axis = tape.op("Constant", [], {"value_ints": [-1]})
    before.replace_input_with(0, tape.op("Slice", [before.inputs[0], *bounds, time_axis]))
    graph.insert_before(before, tape.nodes)


def make_planar(graph: ir.Graph) -> None:
    """Turn 1-D convolutions into 2-D ones of height one, which have blocked, fused kernels."""
    planar: set[ir.Value | None] = set()
    for node in list(graph):
        convolves = node.op_type in ("Conv", "ConvTranspose")
        if convolves:
            tape = ir.tape.Tape()
            height = tape.op("Constant", [], {"value": ir.tensor(np.array([2]))})
            for i, value in enumerate(node.inputs[:2]):  # the signal and the weights
                if value not in planar:
                    node.replace_input_with(i, tape.op("Unsqueeze", [value, height]))
            graph.insert_before(node, tape.nodes)
            for key in node.attributes.keys() & {"dilations", "kernel_shape", "strides"}:
                node.attributes[key] = ir.AttrInt64s(key, [1, *node.attributes[key].as_ints()])
            left, right = node.attributes["pads"].as_ints()
            node.attributes["pads"] = ir.AttrInt64s("pads", [0, left, 0, right])
        if convolves or planar.intersection(node.inputs):
            planar.update(node.outputs)
            node.outputs[0].shape = None
