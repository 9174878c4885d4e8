"""The `asr` stage."""

import numpy as np

from corestage_parakeet.features import SAMPLE_RATE
from corestage_parakeet.keywords import Keywords
from corestage_parakeet.model import SHORTEST, Parakeet
from corestage_parakeet.search import search
from corestage_parakeet.segments import sentences, words
from corestage_parakeet.skips import all_words
from corestage_runtime import Hints, LockstepStage, Script, Window, recognise
from corestage_stages import (
    Audio,
    Context,
    Description,
    Request,
    Segment,
    StageSpec,
    Word,
    run_stage,
)


class ParakeetStage(LockstepStage):
    def __init__(self, spec: StageSpec) -> None:
        self.model = Parakeet(spec)

    def describe(self) -> Description:
        return Description(languages=self.model.vocabulary.languages, input_sample_rate=SAMPLE_RATE)

    def warm_up(self) -> None:
        noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE // 4).astype(np.float32)
        list(run_stage(self, [Audio(noise, SAMPLE_RATE)], Request(options={"vad": "false"})))

    def run(self, request: Request, context: Context) -> Script[None]:
        model, language = self.model, request.base_language
        self.describe().check_language(request)
        keywords = Keywords.of(request, model.vocabulary)
        timed = request.flag("word_timestamps", default=True)

        def hear(window: Window) -> Script[list[Word]]:
            if len(window.samples) < SHORTEST:
                return []
            frames = yield from model.encode(window.samples)
            tokens = yield from search(model, frames, keywords)
            return words(tokens, window)

        def transcribe(window: Window, hints: Hints) -> Script[list[Segment]]:
            heard = yield from all_words(hear, window)
            return [
                Segment(
                    " ".join(word.text for word in said),
                    said[0].start,
                    said[-1].end,
                    language,
                    words=tuple(said) if timed else (),
                )
                for said in sentences(heard)
            ]

        yield from recognise(transcribe, request, context)
