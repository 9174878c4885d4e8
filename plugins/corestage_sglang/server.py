"""Our placement and settings, in the terms of `sglang serve`."""

from collections.abc import Sequence
from pathlib import PurePath

from corestage_runtime import chosen_precision
from corestage_shared.engines.process import EngineProcess, thread_binding
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import Request, StageSpec

_PRECISIONS = {"float32": "fp32", "bfloat16": "bf16"}


def start(spec: StageSpec, ports: Sequence[int]) -> EngineProcess:
    checkpoint, ranks = Checkpoint(spec.model), thread_binding(spec)
    checkpoint.check_whole()
    compiled = Request(options=spec.settings).flag("compile", default=False)
    precision = _PRECISIONS[chosen_precision(spec.precision or "auto")]
    encoders = [precision for name in checkpoint.components if name.startswith("text_encoder")]
    command = [
        "sglang",
        "serve",
        f"--model-path={checkpoint.folder}",
        f"--model-id={PurePath(spec.model).name}",  # it picks a model's settings by its name
        "--host=127.0.0.1",
        f"--port={ports[0]}",
        f"--master-port={ports[1]}",
        f"--scheduler-port={ports[2]}",
        f"--num-gpus={len(ranks)}",
        f"--tp-size={len(ranks)}",
        f"--enable-torch-compile={str(compiled).lower()}",
        f"--dit-precision={precision}",
        "--vae-precision=fp32",
        *("--text-encoder-precisions", *encoders),
        "--warmup-mode=off",
        "--sleep-on-idle",  # or it would spin on a core between requests
        "--log-level=error",
    ]
    variables = {
        "SGLANG_CPU_OMP_THREADS_BIND": "|".join(ranks),
        "OMP_NUM_THREADS": str(len(ranks[0].split(","))),  # it binds only on CPUs with AMX
        "SGLANG_HOST_IP": "127.0.0.1",
        "TORCHDYNAMO_DISABLE": str(int(not compiled)),
    }
    return EngineProcess(spec, command, variables)
