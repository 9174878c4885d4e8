"""The `asr` stage: cut the audio into windows and recognise each in turn."""

from collections.abc import AsyncIterator

import numpy as np

from corestage_stages import (
    Context,
    Description,
    Finish,
    GeneratorStage,
    Inbox,
    Request,
    Samples,
    Segment,
    StageSpec,
    Steps,
    not_found,
)
from corestage_whisper.features import POSITIONS, SAMPLE_RATE, WINDOW
from corestage_whisper.greedy import Greedy, Hypothesis
from corestage_whisper.model import Whisper
from corestage_whisper.padding import babble, positions_for

_PAUSE = SAMPLE_RATE // 5  # samples: a window ends in the quietest stretch of this length
_PAUSE_SEARCH = 10 * SAMPLE_RATE  # samples at the window's end in which to look for it
_INAUDIBLE = 1e-4  # peak amplitude: -80 dBFS


class WhisperStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._model = Whisper(spec)
        self._greedy = Greedy(self._model)

    def describe(self) -> Description:
        return Description(languages=self._greedy.languages, input_sample_rate=SAMPLE_RATE)

    def warm_up(self) -> None:
        clip = babble()
        decoding = self._model.encode(clip, positions_for(clip))
        next(self._greedy.decode(decoding, Hypothesis()), None)

    async def run(self, request: Request, context: Context) -> Steps:
        language = request.base_language
        if language and language not in self._greedy.languages:
            raise not_found("language", request.language, self._greedy.languages)
        kept_padding = request.flag("kept_padding", default=True)
        heard = 0  # samples
        async for window in _windows(context.inputs):
            start, heard = heard, heard + len(window)
            if np.abs(window).max() < _INAUDIBLE:
                continue
            # The whole window is the second attempt, made when the short one leaves doubt.
            for positions in sorted(
                {positions_for(window) if kept_padding else POSITIONS, POSITIONS}
            ):
                result = Hypothesis(language)
                decoding = self._model.encode(window, positions)
                yield None
                for _ in self._greedy.decode(decoding, result):
                    yield None
                if result.silent or not result.doubtful:
                    break
            text = self._model.checkpoint.tokenizer.decode(result.tokens).strip()
            if text and not result.silent:
                yield Segment(text, start / SAMPLE_RATE, heard / SAMPLE_RATE, result.language)
                if not result.complete:
                    yield Finish("length", output_tokens=len(result.tokens))


async def _windows(inputs: Inbox) -> AsyncIterator[Samples]:
    """The audio in stretches of at most one window, each ending in a pause."""
    pieces: list[Samples] = []
    held = 0
    async for audio in inputs:
        pieces.append(audio.samples)
        held += len(audio.samples)
        while held > WINDOW:
            samples = np.concatenate(pieces)
            search = samples[WINDOW - _PAUSE_SEARCH : WINDOW].reshape(-1, _PAUSE)
            quietest = int(np.square(search).sum(axis=1).argmin())
            cut = WINDOW - _PAUSE_SEARCH + quietest * _PAUSE + _PAUSE // 2
            yield samples[:cut]
            pieces, held = [samples[cut:]], held - cut
    if held:
        yield np.concatenate(pieces)
