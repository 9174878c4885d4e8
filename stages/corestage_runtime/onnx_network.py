"""Networks that run on ONNX Runtime."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from corestage_runtime.arrays import Array
from corestage_stages import StageSpec


def onnx_runtime() -> ModuleType:
    """The library with its telemetry off. Call this before importing anything that imports it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    module: ModuleType = onnxruntime
    return module


class OnnxNetwork:
    """A graph loaded in ONNX Runtime, on the threads that the stage was given."""

    def __init__(self, path: Path, spec: StageSpec, arena: bool = True) -> None:
        """With an `arena`, it keeps the most memory that any call has needed."""
        ort = onnx_runtime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = spec.threads
        options.log_severity_level = 3
        # Shapes change from call to call, so a memory plan made for one is wasted on the next.
        options.enable_mem_pattern = False
        options.enable_cpu_mem_arena = arena
        # Threads may spin between the operators of a call, but never once it has returned.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if spec.shares_cores:
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Without VNNI, x86's unsigned-by-signed products saturate; this picks a kernel that cannot.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._inputs: list[str] = [value.name for value in self._session.get_inputs()]
        self._outputs: list[str] = [value.name for value in self._session.get_outputs()]

    def __call__(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Run the graph on those of `values` that it has inputs for."""
        results = self._session.run(self._outputs, {name: values[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))
