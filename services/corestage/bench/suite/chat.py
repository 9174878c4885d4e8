"""Prompts, decoding and batches through the running stack, beside llama.cpp and OpenVINO GenAI."""

import json
import random
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from corestage import Client, TruncatedWarning
from corestage.bench.suite.chat_models import SMOLLM, peer_file, random_qwen3
from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.peers import peer_process, peer_versions
from corestage.bench.suite.places import BUILD, PEER_MODELS, program
from corestage.bench.suite.report import LIMIT, OURS, Report, reporting
from corestage.bench.turns import in_turn, ratio
from corestage_chat.model import Model
from corestage_stages import Finish, StageSpec
from tests.support.servers import serve

QUESTION = "Tell me a long story about a kettle."
WORDS = ("red", "old", "tea", "rain", "house", "river", "night", "bread", "stone", "garden")
SHORT, MEDIUM, LONG = 32, 512, 4096  # tokens of a prompt. The template and the question take 23
ROUNDS = {SHORT: 5, MEDIUM: 3, LONG: 1}
REPLY, BATCH, BATCH_REPLY = 32, 16, 64
FORMATS = {"int8": "Q8_0", "int4": "Q4_0"}


@dataclass(frozen=True)
class Timing:
    prompt: float
    """Seconds until the first token."""
    token: float
    """Seconds for each one after it."""
    tokens: int = 0


Contenders = dict[str, Callable[[int], Timing]]


def models() -> dict[str, str]:
    return {"SmolLM2-360M": SMOLLM, "Random 1.7B": random_qwen3(BUILD / "chat/qwen3-1.7b")}


def ours(client: Client, prompt: int, reply: int = REPLY) -> Timing:
    """At a client. The prompt starts with random words, so that no prefix is known."""
    system = " ".join(["red", *random.choices(WORDS, k=prompt - 24)])
    options = {"temperature": "0", "max_tokens": str(reply + 1), "system": system}
    began, outputs = time.perf_counter(), client.run(QUESTION, pipeline="chat", options=options)
    arrivals = [(time.perf_counter(), output.item) for output in outputs]
    (first, _), (last, finish) = arrivals[0], arrivals[-1]
    assert isinstance(finish, Finish) and finish.input_tokens == prompt, finish
    return Timing(first - began, (last - first) / (finish.output_tokens - 1), finish.output_tokens)


def llama_cpp(file: Path, prompt: int) -> Timing:
    """It neither samples nor serves."""
    flags = f"-t {THREADS} -c {prompt + 256} -npp {prompt} -ntg {REPLY} -npl 1 -fa on"
    tool = str(program("llama.cpp", "llama-batched-bench"))
    command = [tool, "-m", str(file), *flags.split(), "--output-format", "jsonl"]
    output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    result = json.loads(output[output.index("{") :])
    return Timing(result["t_pp"], result["t_tg"] / REPLY)


@contextmanager
def peers_of(model: str, precision: str) -> Iterator[Contenders]:
    file, folder = peer_file(model, FORMATS[precision]), PEER_MODELS / "openvino_chat"
    setup = {"model": model, "folder": folder / Path(model).name, "weights": precision}
    with peer_process("openvino_chat", **setup) as ask:
        yield {
            f"llama.cpp, {FORMATS[precision]}": partial(llama_cpp, file),
            f"OpenVINO GenAI, {precision}": lambda prompt: Timing(*ask(prompt=prompt, reply=REPLY)),
        }


def compare(report: Report, name: str, spec: StageSpec, contenders: Contenders) -> None:
    limits, model = Limits(), Model(spec)
    weights = sum(m.data.nbytes for m in [*model.decoder.matrices, model.head.matrix])

    def limit(prompt: int) -> Timing:
        read = weights + (prompt + REPLY / 2) * model.decoder.layout.position_bytes
        return Timing(0, read / limits.bytes_per_second())

    for prompt, count in ROUNDS.items():
        timings = in_turn(contenders | {LIMIT: limit}, [prompt], count, warm=prompt != SHORT)
        if prompt != SHORT:
            costs = {who: [t.prompt for t in timings[who]] for who in contenders}
            notes = {
                who: f"{ratio([prompt], own):.0f} tokens a second" for who, own in costs.items()
            }
            headline = OURS if (prompt, spec.precision) == (MEDIUM, "int4") else ""
            report.compare(f"{name}: a prompt of {prompt:,}", "s", costs, 2, notes, headline)
        if prompt != MEDIUM:
            costs = {who: [1000 * t.token for t in own] for who, own in timings.items()}
            notes = {OURS: f"{ratio(costs[OURS], costs.pop(LIMIT)):.2f}× its bytes' time"}
            headline = OURS if (prompt, spec.precision) == (SHORT, "int4") else ""
            report.compare(f"{name}: a token after {prompt:,}", "ms", costs, 1, notes, headline)


def batch(report: Report, name: str, client: Client) -> None:
    def at_once(prompts: list[int]) -> tuple[float, list[Timing]]:
        """With the tokens made in a second, prompts and all."""
        with ThreadPoolExecutor(len(prompts)) as pool:
            began = time.perf_counter()
            timings = list(pool.map(partial(ours, client, reply=BATCH_REPLY), prompts))
            return sum(t.tokens for t in timings) / (time.perf_counter() - began), timings

    (one, _), (many, _) = at_once([SHORT]), at_once([SHORT] * BATCH)
    note = f"{many / one:.1f}× the {one:.0f} of one"
    report.figure(f"{name}: {BATCH} requests at once", f"{many:.0f} tokens a second", note)
    _, (*short, long) = at_once([SHORT] * (BATCH - 1) + [20 * SHORT])
    ended = max(t.prompt + t.token * (t.tokens - 1) for t in short)
    work = f"{name}: the first token of the last of them, with 20 times the prompt"
    report.figure(work, f"{long.prompt:.1f} s", f"The others end after {ended:.1f} s")


def main() -> None:
    warnings.simplefilter("ignore", TruncatedWarning)
    with reporting(**peer_versions("openvino-genai")) as report:
        for (label, model), precision in product(models().items(), FORMATS):
            config = f"""
            stages.chat = {{ model = "{model}", precision = "{precision}" }}
            pipelines.chat.stages = ["chat"]
            """
            spec, name = StageSpec(model=model, precision=precision), f"{label} in {precision}"
            with peers_of(model, precision) as peers, serve(config) as server:
                compare(report, name, spec, peers | {OURS: partial(ours, server.client)})
                batch(report, name, server.client)


if __name__ == "__main__":
    main()
