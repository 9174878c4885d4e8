"""The `vocoder` stage: codes to audio."""

import numpy as np

from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.waveform import MOST_FRAMES, Waveform
from corestage_runtime.native import Pool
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


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._codec = Codec(spec.model)
        self.waveform = Waveform(self._codec, Pool(spec))

    def warm_up(self) -> None:
        self.waveform.decode(self.waveform.start(), np.zeros((1, self.waveform.groups), int))

    async def run(self, request: Request, context: Context) -> Steps:
        stream = self.waveform.start()
        async for frames in context.inputs:
            self._check(frames)
            for start in range(0, len(frames.data), MOST_FRAMES):
                samples = self.waveform.decode(stream, frames.data[start : start + MOST_FRAMES])
                yield Audio(samples, self._codec.sample_rate, frames.span)
            if frames.last:
                stream = self.waveform.start()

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
