"""Our placement and settings, in the terms of `vllm serve`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from corestage_runtime import chosen_precision, model_files
from corestage_shared.engines.process import EngineProcess, thread_binding
from corestage_shared.engines.stage import EngineStage
from corestage_stages import Request, StageSpec, not_found


class VllmStage(EngineStage):
    engine = "vLLM"

    def __init__(self, spec: StageSpec) -> None:
        super().__init__(spec)
        self.model = spec.model
        cards = self.client.send("GET", "/v1/models").result().json()["data"]
        served: dict[str, dict[str, Any]] = {card["id"]: card for card in cards}
        if spec.model not in served:
            raise not_found("model of vLLM's", spec.model, served)
        self.context_tokens: int = served[spec.model]["max_model_len"]

    def start(self, spec: StageSpec, ports: Sequence[int], key: str) -> EngineProcess:
        settings, ranks = Request(options=spec.settings), thread_binding(spec)
        command = [
            "vllm",
            "serve",
            str(model_files.require(spec.model, "config.json").parent),
            f"--served-model-name={spec.model}",
            "--host=127.0.0.1",
            f"--port={ports[0]}",
            f"--dtype={chosen_precision(spec.precision or 'auto')}",
            f"--kv-cache-memory-bytes={settings.integer('kv_bytes', 1 << 30, 1 << 20, 1 << 50)}",
            "--max-model-len=auto",  # as much of the model's context as those bytes hold
            f"--tensor-parallel-size={len(ranks)}",
            *["--enforce-eager"] * (not settings.flag("compile", default=False)),
        ]
        variables = {
            "VLLM_API_KEY": key,
            "VLLM_CPU_OMP_THREADS_BIND": "|".join(ranks),
            "VLLM_NO_USAGE_STATS": "1",
            # Or it would learn its own address by probing a public one.
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_LOOPBACK_IP": "127.0.0.1",
        }
        if openmp := next(Path(spec.settings["environment"]).glob("lib/libiomp5.so"), None):
            variables["LD_PRELOAD"] = str(openmp.resolve())
        return EngineProcess(spec, command, variables)
