"""The `vocoder` stage: latents to audio, in windows that join into the whole decode."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from corestage_piper.catalogue import Catalogue, VoiceFiles
from corestage_piper.networks import LOADED_VOICES, Networks
from corestage_runtime import Array, Pool
from corestage_shared.voices.limiter import PeakLimiter
from corestage_shared.voices.pausable import Paced, Pausable, finished
from corestage_stages import (
    Audio,
    Context,
    Description,
    Frames,
    GeneratorStage,
    InvalidRequest,
    Priority,
    Request,
    Samples,
    Span,
    StageSpec,
    Steps,
)

# In frames. Windows grow, so each is ready before those ahead of it have played.
_FIRST_WINDOW = 32
_SMALLEST_WINDOW = 16
_WINDOW_PER_THREAD = 64  # past this, its activations fall out of the processor's cache


class _Decoder:
    def __init__(self, spec: StageSpec, pool: Pool, voice: VoiceFiles) -> None:
        networks = Networks(voice, spec, pool)
        self.identity, self.width = networks.identity, networks.width
        self.reach = networks.reach["decoder"]
        self.growth = 1.25 if networks.heavy and not pool.bfloat16 else 2
        self._network = networks.decoder()

    def check(self, frames: Frames) -> None:
        if frames.model != self.identity:
            raise InvalidRequest(f"these frames come from {frames.model}, not {self.identity}")
        if frames.data.dtype != np.float32 or frames.data.shape[1] != self.width:
            raise InvalidRequest(f"frames must be {self.width} float32 values wide")

    def decode(self, latents: Array, start: int, end: int, speaker: int) -> Pausable[Samples]:
        """The audio of `latents[start:end]`, given what lies within reach of them."""
        return self._network(latents[: end + self.reach], speaker, start, end)


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._catalogue = Catalogue(spec.model)
        self._load = lru_cache(LOADED_VOICES)(partial(_Decoder, spec, Pool(spec)))
        self._largest_window = spec.threads * _WINDOW_PER_THREAD

    def describe(self) -> Description:
        return self._catalogue.describe()

    def warm_up(self) -> None:
        decoder = self._load(self._catalogue.default)
        latents = np.zeros((self._largest_window, decoder.width), np.float32)
        finished(decoder.decode(latents, 0, len(latents), 0))

    def open(self, request: Request, context: Context) -> Any:
        """Loads the voice. In a step, that time would pass for the cost of every stream."""
        self._load(self._catalogue.choose(request))
        return super().open(request, context)

    async def run(self, request: Request, context: Context) -> Steps:
        voice = self._catalogue.choose(request)
        speaker = voice.speaker_id(request.speaker)
        decoder, rate = self._load(voice), voice.config["audio"]["sample_rate"]
        held = np.zeros((0, decoder.width), np.float32)
        start = 0  # the frames before this one are spoken, and held only as context
        window, span, gain, limiter = _FIRST_WINDOW, Span(), 1.0, PeakLimiter(rate)
        pausing = context.priority is Priority.BACKGROUND
        async for frames in context.inputs:
            decoder.check(frames)
            held, span, gain = np.concatenate([held, frames.data]), frames.span, frames.gain
            while len(held) - start >= (1 if frames.last else window + decoder.reach):
                end = start + window
                if frames.last and len(held) - end <= _SMALLEST_WINDOW:
                    end = len(held)
                work = Paced(decoder.decode(held, start, end, speaker), pausing)
                for _ in work:
                    yield None
                yield Audio(limiter.process(work.result, gain, last=end == len(held)), rate, span)
                start = min(end, decoder.reach)
                held = held[end - start :]
                window = min(int(decoder.growth * window), self._largest_window)
            if frames.last:
                held, start = held[:0], 0
        if len(held) > start:
            samples = finished(decoder.decode(held, start, len(held), speaker))
            yield Audio(limiter.process(samples, gain, last=True), rate, span)
