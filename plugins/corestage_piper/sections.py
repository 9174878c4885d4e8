"""Cut a graph into sections that run one after another, since ONNX Runtime cannot pause in one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

_SHARE = 1 / 8  # of the weights, and so roughly of the time, in one section


def sections(model: ir.Model) -> Iterator[ir.Model]:
    """Each reads the graph's inputs and the outputs of those before it, by name."""
    ShapeInferencePass(strict_mode=False, data_prop=False)(model)  # an input needs a type
    graph, nodes = model.graph, list(model.graph)
    typed = all(value.type for node in nodes for value in node.outputs if value.name)
    if not typed or any(graph.subgraphs()):
        yield model
        return
    for start, end in pairwise([0, *_cuts(nodes), len(nodes)]):
        own = dict.fromkeys(nodes[start:end])
        read = dict.fromkeys(value for node in own for value in node.inputs if value)
        inputs = [v for v in read if not v.is_initializer() and v.producer() not in own]
        outputs = [
            value
            for node in own
            for value in node.outputs
            if value.is_graph_output() or any(user not in own for user in value.consumers())
        ]
        yield ir.Model(ir.convenience.extract(graph, inputs, outputs), ir_version=model.ir_version)


def _cuts(nodes: Sequence[ir.Node]) -> Iterator[int]:
    """Before a convolution, where they part no operators that would be fused."""
    weights = {i: _weights(node) for i, node in enumerate(nodes) if node.op_type == "Conv"}
    enough, passed = _SHARE * sum(weights.values()), 0
    for i, size in weights.items():
        if passed > enough:
            yield i
            passed = 0
        passed += size


def _weights(node: ir.Node) -> int:
    return sum(v.const_value.size for v in node.inputs if v and v.const_value is not None)
