"""The `vocoder` stage: frames to audio. Its norms span an utterance, so it waits for the last."""

from collections.abc import Iterator

import numpy as np

from corestage_kokoro_tts import files
from corestage_kokoro_tts.decoder import Decoder
from corestage_kokoro_tts.frames import FRAME_RATE, LONGEST_UTTERANCE, SAMPLE_RATE, WIDTH, identity
from corestage_runtime import Pool, model_files
from corestage_shared.voices.limiter import PeakLimiter
from corestage_stages import (
    Audio,
    Context,
    Frames,
    GeneratorStage,
    InvalidRequest,
    Request,
    StageSpec,
    Steps,
)

_CHUNK = 2 * SAMPLE_RATE  # samples in one message


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        graph = model_files.require(spec.model, files.GRAPH)
        self._identity, self._decoder = identity(graph), Decoder(graph, Pool(spec))

    def warm_up(self) -> None:
        silence = np.zeros((FRAME_RATE // 4, WIDTH), np.float32)
        list(self._decoder.decode(silence, np.random.default_rng(0)))

    async def run(self, request: Request, context: Context) -> Steps:
        rng = np.random.default_rng(request.seed)
        held: list[Frames] = []
        length = 0
        async for frames in context.inputs:
            self._check(frames, length := length + len(frames.data))
            if len(frames.data):
                held.append(frames)
            if frames.last:
                for step in self._speak(held, rng):
                    yield step
                held, length = [], 0
        for step in self._speak(held, rng):
            yield step

    def _speak(self, held: list[Frames], rng: np.random.Generator) -> Iterator[Audio | None]:
        if not held:
            return
        samples = yield from self._decoder.decode(np.concatenate([f.data for f in held]), rng)
        limiter = PeakLimiter(SAMPLE_RATE)
        for start in range(0, len(samples), _CHUNK):
            end = start + _CHUNK
            chunk = limiter.process(samples[start:end], held[0].gain, last=end >= len(samples))
            yield Audio(chunk.clip(-1, 1), SAMPLE_RATE, held[0].span)

    def _check(self, frames: Frames, length: int) -> None:
        if frames.model != self._identity:
            raise InvalidRequest(f"these frames come from {frames.model}, not {self._identity}")
        data = frames.data
        if data.dtype != np.float32 or data.shape[1] != WIDTH or not np.isfinite(data).all():
            raise InvalidRequest(f"frames must be {WIDTH} finite float32 values wide")
        if length > LONGEST_UTTERANCE:
            raise InvalidRequest(
                f"an utterance may last {LONGEST_UTTERANCE // FRAME_RATE} s at most"
            )
