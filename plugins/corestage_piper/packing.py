"""Find the layers in a flow's or a decoder's graph, by their order and by what they read.

These take the graph for VITS, and may raise anything if it is not. `networks.py` checks the result.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from corestage_runtime import Array, Filters
from corestage_shared.voices.graphs import constant

Entries: TypeAlias = Iterator[tuple[str, Array]]


def pack_flow(path: Path, bfloat16: bool) -> Entries:
    graph = ir.load(path).graph
    layers, conditions = _convolutions(graph)
    gates = sum(node.op_type == "Tanh" for node in graph)
    couplings = len(layers) // 2 - gates  # each has two convolutions, and two more for each gate
    depth = gates // couplings
    yield from _common(graph, [depth] * couplings)
    for i, condition in enumerate(conditions):
        yield from _condition(str(i), condition)
    following = iter(layers)
    for i in range(couplings):
        yield from _layer(f"{i}.pre", next(following), bfloat16)
        for j in range(depth):
            yield from _layer(f"{i}.{j}.wide", wide := next(following), bfloat16)
            both, width = next(following), constant(wide.inputs[1]).shape[1]
            yield from _layer(f"{i}.{j}.skip", both, bfloat16, slice(-width, None))
            if j < depth - 1:
                yield from _layer(f"{i}.{j}.residual", both, bfloat16, slice(width))
        yield from _layer(f"{i}.post", next(following), bfloat16)


def pack_decoder(path: Path, bfloat16: bool) -> Entries:
    graph = ir.load(path).graph
    (pre, *body, post), conditions = _convolutions(graph)
    levels: dict[str, list[list[list[str]]]] = {}
    unit: list[str] = []
    for i, node in enumerate(body):
        yield from _layer(name := str(i), node, bfloat16)
        if node.op_type == "ConvTranspose":
            blocks = levels[name] = []
            continue
        if node.predecessors()[0].predecessors()[0].op_type == "ConvTranspose":
            blocks.append([])
        unit.append(name)
        if node.successors()[0].op_type == "Add":
            blocks[-1].append(unit)
            unit = []
    yield from _common(graph, levels)
    yield from _layer("pre", pre, bfloat16)
    yield from _layer("post", post, bfloat16)
    for condition in conditions:
        yield from _condition("pre", condition)


def _convolutions(graph: ir.Graph) -> tuple[list[ir.Node], list[ir.Node]]:
    """Those that read the signal, and those that read only the speaker."""
    signal: set[ir.Value | None] = {graph.inputs[0]}
    for node in graph:
        if signal.intersection(node.inputs):
            signal.update(node.outputs)
    found = [node for node in graph if node.op_type in ("Conv", "ConvTranspose")]
    layers = [node for node in found if node.inputs[0] in signal]
    return layers, [node for node in found if node not in layers]


def _common(graph: ir.Graph, layout: object) -> Entries:
    yield "layout", np.frombuffer(json.dumps(layout).encode(), np.uint8)
    for node in graph:
        if node.op_type == "Gather" and node.inputs[1] in graph.inputs:
            yield "speakers", constant(node.inputs[0])


def _condition(name: str, node: ir.Node) -> Entries:
    yield f"{name}.condition.weight", constant(node.inputs[1])[:, :, 0]
    yield f"{name}.condition.bias", constant(node.inputs[2])


def _layer(name: str, node: ir.Node, bfloat16: bool, outputs: slice = slice(None)) -> Entries:
    weight = constant(node.inputs[1])[outputs]
    bias = constant(node.inputs[2])[outputs] if len(node.inputs) > 2 else None
    stride, dilation = (node.attributes[key].as_ints()[0] for key in ("strides", "dilations"))
    if node.op_type == "Conv":
        yield from Filters.of(weight, bias, bfloat16=bfloat16).entries(name)
    else:
        yield from Filters.transposed(weight, bias, stride, bfloat16=bfloat16).entries(name)
    yield f"{name}.dilation", np.array([dilation])
