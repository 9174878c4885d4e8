"""The `ar` stage: sentences to codes."""

import re
from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np

from corestage_qwen3_tts import FRAME_FORMAT
from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.model import MOST_FRAMES, Model, Sampling
from corestage_qwen3_tts.prompt import Prompt
from corestage_qwen3_tts.speaker_encoder import SAMPLE_RATE
from corestage_qwen3_tts.voices import LONGEST_REFERENCE, Voices
from corestage_runtime.decoding.lockstep import LockstepStage, Script, next_input
from corestage_stages import (
    Audio,
    Context,
    Description,
    Finish,
    Frames,
    Inbox,
    InvalidRequest,
    Item,
    Priority,
    Request,
    Samples,
    Sentence,
    Span,
    StageSpec,
    State,
    run_stage,
)

_CHUNKS = "1,1,2,2,3,4,5,6,8,10,12"
_LONGEST_TEXT = 8000  # characters in one utterance, which is about MOST_FRAMES
# Speech takes about four frames a token. An utterance far past that has lost its way.
_SPARE_FRAMES, _FRAMES_PER_TOKEN = 75, 10


class TalkerStage(LockstepStage):
    def __init__(self, spec: StageSpec) -> None:
        self._codec, self.model = Codec(spec.model), Model(spec)
        self._voices = Voices(self.model.config, self.model.tensors)

    def describe(self) -> Description:
        return self._voices.describe()

    def warm_up(self) -> None:
        inputs: list[Item] = [Sentence("Ready.")]
        options = {"max_frames": "1"}
        if self._voices.kind == "base":
            inputs.insert(0, Audio(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE))
        if self._voices.kind == "voice_design":
            options["instruction"] = "Calm."
        list(run_stage(self, inputs, Request(options=options)))

    def tokenize(self, text: str, request: Request) -> list[int]:
        return self.model.prompter.encode(text)

    def run(self, request: Request, context: Context) -> Script[None]:
        sampling, sizes = self.model.sampling(request), _chunk_sizes(request)
        max_frames = request.integer("max_frames", 0, 1, 10**9)
        # VoiceDesign invents a voice for each utterance, so by default it gets only one.
        whole = request.flag("whole_text", default=self._voices.kind == "voice_design")
        reference, sentence = yield from _reference(context.inputs)
        persona = self._voices.choose(request, reference)
        tokens = frames = 0
        cut_short = False
        while sentence:
            if max_frames and frames == max_frames:
                cut_short = True
                break
            sentence = yield from _utterance(sentence, context.inputs, whole)
            if text := self.model.prompter.encode(sentence.text.strip()):
                cap = (
                    max_frames - frames
                    if max_frames
                    else _SPARE_FRAMES + _FRAMES_PER_TOKEN * len(text)
                )
                prompt = self.model.prompter.prompt(persona, text)
                cap = min(cap, MOST_FRAMES, self.model.scheduler.positions - len(prompt.rows))
                made = yield from self._speak(
                    prompt, cap, sampling, sizes, sentence.span, context.priority
                )
                tokens, frames, cut_short = (
                    tokens + len(text),
                    frames + made,
                    cut_short or made == cap,
                )
            sentence = yield from _sentence(context.inputs)
        yield Finish("length" if cut_short else "stop", tokens, frames)

    def _speak(
        self,
        prompt: Prompt,
        cap: int,
        sampling: Sampling,
        sizes: Iterator[int],
        span: Span,
        priority: Priority,
    ) -> Script[int]:
        """Give one utterance's frames, and return how many there were."""
        with self.model.scheduler.open(list(prompt.rows), prompt.keys, priority) as sequence:
            utterance, last = self.model.begin(prompt, sequence), False
            while not last:
                chunk: list[list[int]] = []
                size = next(sizes)
                while not last and len(chunk) < size:
                    if chunk:
                        yield State.RUNNING
                    if codes := (yield from self.model.next_frame(utterance, sampling)):
                        chunk.append(codes)
                    last = not codes or utterance.frames == cap
                data = np.array(chunk, np.int32).reshape(-1, len(self.model.heads))
                yield Frames(
                    data, FRAME_FORMAT, self._codec.identity, self._codec.frame_rate, span, last
                )
                yield State.RUNNING
            return utterance.frames


def _chunk_sizes(request: Request) -> Iterator[int]:
    given = request.options.get("chunks", _CHUNKS)
    if not re.fullmatch(r"\s*[1-9]\d{0,2}\s*(,\s*[1-9]\d{0,2}\s*)*", given):
        raise InvalidRequest(f"chunks must be sizes from 1 to 999, such as 1,2,4, not {given!r}")
    sizes = [int(size) for size in given.split(",")]
    return chain(sizes, repeat(sizes[-1]))


def _reference(inputs: Inbox) -> Script[tuple[Samples | None, Sentence | None]]:
    """Any audio at the start of the input, and the sentence after it."""
    pieces, length = [], 0
    while isinstance(item := (yield from next_input(inputs)), Audio):
        pieces.append(item.samples)
        if (length := length + len(item.samples)) > LONGEST_REFERENCE:
            limit = LONGEST_REFERENCE // SAMPLE_RATE
            raise InvalidRequest(f"a reference recording may last {limit} s at most")
    return np.concatenate(pieces) if pieces else None, item


def _sentence(inputs: Inbox) -> Script[Sentence | None]:
    item: Sentence | Audio | None = yield from next_input(inputs)
    if isinstance(item, Audio):
        raise InvalidRequest("a reference recording must come before the text")
    return item


def _utterance(first: Sentence, inputs: Inbox, whole: bool) -> Script[Sentence]:
    """`first`, joined with all the rest if `whole`."""
    while len(first.text) <= _LONGEST_TEXT:
        if not whole or (more := (yield from _sentence(inputs))) is None:
            return first
        first = Sentence(f"{first.text} {more.text}", Span(first.span.start, more.span.end))
    raise InvalidRequest(f"one utterance may have {_LONGEST_TEXT} characters at most")
