"""The `diarization` stage. It keeps an embedding for every second or so, and none of the audio."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from corestage_runtime import Array
from corestage_speakers.attribution import Timeline, attributed
from corestage_speakers.clustering import speakers_of
from corestage_speakers.features import SAMPLE_RATE
from corestage_speakers.naming import named
from corestage_speakers.networks import WINDOW, Embedder, Segmenter
from corestage_speakers.pieces import Piece, pieces_of, unit
from corestage_stages import (
    Context,
    Description,
    GeneratorStage,
    InvalidRequest,
    Notice,
    Priority,
    Request,
    Samples,
    Segment,
    StageSpec,
    Steps,
)

_MOST_SPEAKERS = 100
_SIMILARITY = 0.3


class SpeakersStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._segment, self._embed = Segmenter(spec), Embedder(spec)
        self._threads = ThreadPoolExecutor(spec.threads)
        self._step_samples = spec.threads * WINDOW

    def describe(self) -> Description:
        return Description(input_sample_rate=SAMPLE_RATE)

    def warm_up(self) -> None:
        self._embed(np.ones(SAMPLE_RATE, np.float32))

    async def run(self, request: Request, context: Context) -> Steps:
        count, similarity = _count(request), request.number("speaker_similarity", _SIMILARITY, 0, 1)
        if request.flag("live", default=False):
            raise InvalidRequest("speakers are told apart in a whole recording, and not live")
        known: dict[str, Array] = {}
        segments: list[Segment] = []
        pieces: list[Piece] = []
        waiting, done, announced = np.zeros(0, np.float32), 0, ""
        async for item in context.inputs:
            if isinstance(item, Segment) and item.text:
                segments.append(item)
            elif isinstance(item, Segment):
                announced = item.speaker
            elif announced:
                known[announced] = known.get(announced, 0) + self._voice(item.samples, announced)
                announced = ""
            else:
                waiting = np.concatenate([waiting, item.samples])
            while len(waiting) >= self._step_samples:
                batch, waiting = np.split(waiting, [self._step_samples])
                pieces += self._pieces(batch, done)
                done += len(batch)
                if context.priority is Priority.NORMAL:
                    context.priority = Priority.BACKGROUND  # short requests go first
                yield None
        pieces += self._pieces(waiting, done)
        yield None
        speakers, voices = speakers_of(pieces, count, similarity)
        found = set()
        for segment in named(attributed(segments, Timeline(pieces, speakers)), voices, known):
            found.add(segment.speaker)
            yield segment
        if count and 0 < len(found) < count:
            yield Notice(f"only {len(found)} of the {count} speakers were found")

    def _pieces(self, samples: Samples, offset: int) -> list[Piece]:
        def window(start: int) -> list[Piece]:
            seconds = (offset + start) / SAMPLE_RATE
            return pieces_of(samples[start : start + WINDOW], seconds, self._segment, self._embed)

        windows = self._threads.map(window, range(0, len(samples), WINDOW))
        return [piece for pieces in windows for piece in pieces]

    def _voice(self, samples: Samples, name: str) -> Array:
        if not (pieces := self._pieces(samples, 0)):
            raise InvalidRequest(f"the recording of the known speaker {name!r} has no speech")
        return unit(np.sum([piece.evidence for piece in pieces], axis=0))


def _count(request: Request) -> int | None:
    given = request.options.get("speakers", "auto").strip().lower()
    if given == "auto":
        return None
    if given not in map(str, range(1, _MOST_SPEAKERS + 1)):
        wanted = f"auto, off or a number from 1 to {_MOST_SPEAKERS}"
        raise InvalidRequest(f"speakers must be {wanted}, not {given!r}")
    return int(given)
