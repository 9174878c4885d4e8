"""Read the weights of ONNX graphs, and save their parts."""

from pathlib import Path

import onnx_ir as ir

from corestage_runtime import Array, onnx_runtime


def constant(value: ir.Value | None) -> Array:
    """An initializer or a Constant, perhaps behind the Identity by which exporters share one."""
    while value and (producer := value.producer()) and producer.op_type == "Identity":
        value = producer.inputs[0]
    tensor = ir.convenience.get_const_tensor(value) if value else None
    if tensor is None:
        raise ValueError(f"{value} is not constant")
    return tensor.numpy()


def simplify(model: bytes, path: Path) -> None:
    """Save a graph with its constants folded, so that it loads faster. It stays portable."""
    ort = onnx_runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
