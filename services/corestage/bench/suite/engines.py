"""Our stages beside vLLM's, both behind the orchestrator. SGLang is in `diffusion.py`."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from corestage import Client, TruncatedWarning
from corestage.bench.suite.chat import QUESTION
from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.turns import in_turn
from corestage_runtime.machine.instructions import chosen_precision
from corestage_stages import Finish
from tests.support.engines import engine_stage, engine_version
from tests.support.servers import serve
from tests.support.speech import recordings

MODEL, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-base"
TOKENS = 48
NAMES = {"vllm": "vLLM, compiled", "corestage": OURS}


def config(model: str, kind: str) -> str:
    """Ours, and vLLM at this CPU's best precision. It is slower when it is not compiled."""
    theirs = engine_stage("vllm", "vllm", model, f'kind = "{kind}"', compile="true")
    return f'[stages.corestage]\nmodel = "{model}"\n{theirs}'


def chat(client: Client, pipeline: str, streams: int) -> float:
    """Milliseconds for each token, over all streams. Their prompts differ."""

    def tokens(number: int) -> int:
        options = {"temperature": 0, "max_tokens": TOKENS}
        *_, last = client.run(f"{number}. {QUESTION}", pipeline=pipeline, options=options)
        assert isinstance(last.item, Finish)
        return last.item.output_tokens

    began = time.perf_counter()
    with ThreadPoolExecutor(streams) as callers:
        made = sum(callers.map(tokens, range(streams)))
    return 1000 * (time.perf_counter() - began) / made


def transcribe(client: Client, pipeline: str, clips: list[dict[str, Any]]) -> float:
    """Milliseconds for each clip, with all sent at once."""

    def hear(clip: dict[str, Any]) -> None:
        options = {"timestamps": False} | ({} if "vllm" in pipeline else {"word_timestamps": False})
        assert list(
            client.transcribe(clip["audio"], pipeline=pipeline, language="en", options=options)
        )

    began = time.perf_counter()
    with ThreadPoolExecutor(len(clips)) as callers:
        list(callers.map(hear, clips))
    return 1000 * (time.perf_counter() - began) / len(clips)


def main() -> None:
    warnings.simplefilter("ignore", TruncatedWarning)
    clips = [c for c in recordings(speech_data() / "manifest.jsonl") if c["seconds"] < 10][:24]
    work: dict[tuple[str, str, Callable[..., float]], dict[str, list[Any]]] = {
        (MODEL, "ar", chat): {f"A token, with {n} at once": [n] * 3 for n in (1, 8, 32)},
        (WHISPER, "asr", transcribe): {
            "A clip, with 1 at once": [[clip] for clip in clips[:12]],
            "A clip, with 8 at once": [clips[i::3] for i in range(3)],
        },
    }
    with reporting(vllm=f"{engine_version('vllm')} in {chosen_precision('auto')}") as report:
        for (model, kind, run), jobs in work.items():
            with serve(config(model, kind), timeout=1800) as server:
                contenders = {NAMES[s]: partial(run, server.client, s) for s in server.stages()}
                for job, cases in jobs.items():
                    costs = in_turn(contenders, cases)
                    sizes = {NAMES[s]: own["memory_bytes"] for s, own in server.stages().items()}
                    notes = {who: f"{size / 1e9:.1f} GB" for who, size in sizes.items()}
                    report.compare(job, "ms", costs, 1, notes)


if __name__ == "__main__":
    main()
