"""What the stack itself costs: time per chunk, HTTP over gRPC, time to start, and CPU when idle."""

import statistics
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import grpc
import httpx2
import psutil

from corestage.bench.speech import PROMPTS
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.turns import in_turn, spread
from corestage.media.audio_encoding import MEDIA_TYPES
from corestage.v1.ar_pb2 import GenerateRequest
from corestage.v1.ar_pb2_grpc import ArServiceStub
from corestage.v1.vocoder_pb2 import VocodeRequest
from corestage.v1.vocoder_pb2_grpc import VocoderServiceStub
from tests.support.servers import Server, serve, toy_config
from tests.support.site.toy_plugin import clock

IDLE_SECONDS = 30
PAST_HEADERS = 500  # bytes


def chunk_delays() -> dict[str, list[float]]:
    """Milliseconds from the making of a frame until the client has its audio.

    The stages do no work. In the direct case the client itself pipes one into the other over gRPC,
    with no credits and no orchestrator.
    """
    options = {"clock": "true", "repeat": "50", "pause": "0.02"}

    def delays(chunks: Iterable[Any]) -> list[float]:
        return [(clock() - chunk.span.start) % 2**32 / 1000 for chunk in chunks]

    with (
        serve(toy_config()) as server,
        grpc.insecure_channel(server.stage_address("the-ar")) as ar,
        grpc.insecure_channel(server.stage_address("the-vocoder")) as vocoder,
    ):

        def direct(text: str) -> list[float]:
            first = GenerateRequest(start={"params": {"options": options}}, sentence={"text": text})
            made = ArServiceStub(ar).Generate(iter([first]))
            heard = VocoderServiceStub(vocoder).Vocode(VocodeRequest(frames=m.frames) for m in made)
            return delays(message.audio for message in heard)

        def orchestrated(text: str) -> list[float]:
            return delays(server.client.speak(text, options=options))

        results = in_turn({"direct": direct, "orchestrated": orchestrated}, ["tick"], rounds=5)
    return {name: [delay for row in rows for delay in row] for name, rows in results.items()}


def first_audio(server: Server) -> dict[str, list[float]]:
    """Milliseconds until the first sound, over gRPC and in each of the OpenAI route's formats."""

    def over_grpc(text: str) -> float:
        began, speech = time.perf_counter(), server.client.speak(text, seed=0)
        return min(time.perf_counter() - began for _ in speech) * 1000

    def over_http(form: str, text: str) -> float:
        asked = {"input": text, "seed": 0, "response_format": form}
        began, size, arrivals = time.perf_counter(), 0, []
        with http.stream("POST", f"{server.url}/v1/audio/speech", json=asked) as reply:
            for chunk in reply.raise_for_status().iter_raw():
                if (size := size + len(chunk)) > PAST_HEADERS:
                    arrivals.append(time.perf_counter() - began)
        return arrivals[0] * 1000

    with httpx2.Client() as http:
        routes = {form: partial(over_http, form) for form in MEDIA_TYPES}
        return in_turn({"gRPC": over_grpc} | routes, PROMPTS[:6], rounds=3)


def main() -> None:
    starts = []
    for _ in range(6):  # the first fills the caches
        began = time.perf_counter()
        with serve():
            starts.append(time.perf_counter() - began)
    with serve() as server:
        list(server.client.transcribe(list(server.client.speak("The kettle is on."))))
        parent = psutil.Process(server.process.pid)
        family = [parent, *parent.children()]
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(IDLE_SECONDS)
        used = sum(sum(process.cpu_times()[:2]) for process in family) - before
        memory = sum(process.memory_full_info().pss for process in family)
        firsts = first_audio(server)
    delays = chunk_delays()

    def added(values: list[float]) -> float:
        return statistics.median(a - b for a, b in zip(values, firsts["gRPC"], strict=True))

    with reporting("grpcio", "uvicorn") as report:
        costs = {f"{OURS}, {name}": values for name, values in delays.items()}
        report.compare("A chunk through two stages that do no work", "ms", costs, 2)
        costs = {f"{OURS}, {name}": values for name, values in firsts.items()}
        notes = {who: f"{added(own):+.1f} ms" for who, own in list(costs.items())[1:]}
        report.compare("First audio, by gRPC and in each HTTP format", "ms", costs, notes=notes)
        report.figure("Warm start of the starter preset", f"{spread(starts[1:], 1)} s")
        report.figure("Idle CPU, all processes", f"{100 * used / IDLE_SECONDS:.2f}% of a core")
        report.figure("Memory (PSS), after speaking and transcribing", f"{memory / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
