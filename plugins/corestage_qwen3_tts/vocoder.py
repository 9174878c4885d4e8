"""The `vocoder` stage: codes to audio."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.stream import Stream
from corestage_qwen3_tts.waveform import MOST_FRAMES, Waveform
from corestage_runtime import Array, Pool
from corestage_shared.voices.limiter import PeakLimiter
from corestage_stages import (
    Audio,
    Context,
    Frames,
    GeneratorStage,
    InvalidRequest,
    Request,
    Span,
    StageSpec,
    Steps,
)

_PRIMED_STREAMS = 4  # are kept, of about 15 MB each


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._codec = Codec(spec.model)
        self.waveform = Waveform(self._codec, Pool(spec))
        self._primed: Callable[[bytes], list[Stream]] = lru_cache(_PRIMED_STREAMS)(lambda _: [])
        """By an utterance's opening context: the stream that it leaves, once that is known."""

    def warm_up(self) -> None:
        self.waveform.decode(self.waveform.start(), np.zeros((1, self.waveform.groups), int))

    async def run(self, request: Request, context: Context) -> Steps:
        rate = self._codec.sample_rate
        stream, limiter, span = self.waveform.start(), PeakLimiter(rate), Span()
        async for frames in context.inputs:
            self._check(frames)
            if frames.context:
                for _ in self._prime(stream, frames.data):
                    yield None
            else:
                span = frames.span
                for start in range(0, len(frames.data), MOST_FRAMES):
                    samples = self.waveform.decode(stream, frames.data[start : start + MOST_FRAMES])
                    last = frames.last and start + MOST_FRAMES >= len(frames.data)
                    yield Audio(limiter.process(samples, frames.gain, last), rate, span)
            if frames.last:
                stream = self.waveform.start()
                if len(held := limiter.flush()):  # the utterance ended between two chunks
                    yield Audio(held, rate, span)
        if len(held := limiter.flush()):
            yield Audio(held, rate, span)

    def _prime(self, stream: Stream, codes: Array) -> Iterator[None]:
        """Every sentence of a cloned voice opens with the same frames."""
        if stream.cache.length:
            yield from self.waveform.prime(stream, codes)
        elif primed := self._primed(codes.astype(np.int32).tobytes()):
            stream.restore(primed[0])
        else:
            yield from self.waveform.prime(stream, codes)
            primed[:] = [stream.copy()]

    def _check(self, frames: Frames) -> None:
        codes, groups, size = frames.data, self.waveform.groups, self.waveform.codebook_size
        if frames.model != self._codec.identity:
            raise InvalidRequest(
                f"these frames come from {frames.model}, not {self._codec.identity}"
            )
        if (
            codes.dtype.kind != "i"
            or codes.shape[1] != groups
            or ((codes < 0) | (codes >= size)).any()
        ):
            raise InvalidRequest(f"a frame must be {groups} integer codes from 0 to {size - 1}")
