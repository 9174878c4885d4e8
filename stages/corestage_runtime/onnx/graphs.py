"""Read ONNX graphs, for their weights and their parts."""

import onnx_ir as ir

from corestage_runtime.arrays import Array


def constant(value: ir.Value | None) -> Array:
    """An initializer or a Constant, perhaps behind the Identity by which exporters share one."""
    while value and (producer := value.producer()) and producer.op_type == "Identity":
        value = producer.inputs[0]
    tensor = ir.convenience.get_const_tensor(value) if value else None
    if tensor is None:
        raise ValueError(f"{value} is not constant")
    return tensor.numpy()
