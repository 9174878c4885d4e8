"""The `ar` stage: sentences to codes."""

from dataclasses import dataclass

import numpy as np

from corestage_qwen3_tts import FRAME_FORMAT
from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.chunks import Chunks
from corestage_qwen3_tts.gains import Gains
from corestage_qwen3_tts.model import MOST_FRAMES, Model, Sampling
from corestage_qwen3_tts.prompt import Persona
from corestage_qwen3_tts.references import References
from corestage_qwen3_tts.speaker_encoder import SAMPLE_RATE
from corestage_qwen3_tts.voices import LONGEST_REFERENCE, Voices
from corestage_runtime import Array, LockstepStage, Script, next_input
from corestage_shared.voices.loudness import requested_volume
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

_LONGEST_TEXT = 8000  # characters in one utterance, which is about MOST_FRAMES
# Speech takes about four frames a token. An utterance far past that has lost its way.
_SPARE_FRAMES, _FRAMES_PER_TOKEN = 75, 10


@dataclass(frozen=True, eq=False)
class _Speech:
    """What all of a request's utterances share."""

    persona: Persona
    gain: float
    sampling: Sampling
    chunks: Chunks
    priority: Priority


class TalkerStage(LockstepStage):
    def __init__(self, spec: StageSpec) -> None:
        self._codec, self.model = Codec(spec.model), Model(spec)
        self._voices = Voices(self.model.config, self.model.tensors)
        self._references = References(self.model, self._codec)
        self._gains = Gains(self.model, self._codec, self._voices, spec.precision)

    def describe(self) -> Description:
        return self._voices.describe()

    def warm_up(self) -> None:
        """The first start also measures the default voice's loudness."""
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
        sampling, chunks = self.model.sampling(request), Chunks(request)
        max_frames = request.integer("max_frames", 0, 1, 10**9)
        # VoiceDesign invents a voice for each utterance, so by default it gets only one.
        whole = request.flag("whole_text", default=self._voices.kind == "voice_design")
        reference, sentence = yield from _reference(context.inputs)
        persona, gain = yield from self._voice(request, reference, context.priority)
        speech = _Speech(persona, gain, sampling, chunks, context.priority)
        tokens = frames = 0
        cut_short = False
        while sentence:
            if max_frames and frames == max_frames:
                cut_short = True
                break
            sentence = yield from _utterance(sentence, context.inputs, whole)
            if text := self.model.prompter.encode(sentence.text.strip()):
                usual = _SPARE_FRAMES + _FRAMES_PER_TOKEN * len(text)
                cap = max_frames - frames if max_frames else usual
                made, capped = yield from self._speak(speech, text, sentence.span, cap)
                tokens += len(text)
                frames += made
                cut_short |= capped
            sentence = yield from _sentence(context.inputs)
        yield Finish("length" if cut_short else "stop", tokens, frames)

    def _voice(
        self, request: Request, reference: Samples | None, priority: Priority
    ) -> Script[tuple[Persona, float]]:
        """Who speaks, and the gain on their samples."""
        persona, volume = self._voices.choose(request, reference), requested_volume(request)
        gain = 1.0
        if reference is not None:
            persona, gain = yield from self._references.clone(reference, persona)
        elif volume is not None:
            gain = yield from self._gains.of(self._voices.name(request), priority)
        return persona, 1.0 if volume is None else volume * gain

    def _speak(
        self, speech: _Speech, text: list[int], span: Span, cap: int
    ) -> Script[tuple[int, bool]]:
        """Give one utterance's frames. Returns how many there were, and whether a cap ended it."""

        def frames(codes: Array, *, last: bool = False, context: bool = False) -> Frames:
            model, rate = self._codec.identity, self._codec.frame_rate
            return Frames(codes, FRAME_FORMAT, model, rate, span, last, context, speech.gain)

        prompt = self.model.prompter.prompt(speech.persona, text)
        cap = min(cap, MOST_FRAMES, self.model.scheduler.positions - len(prompt.rows))
        with self.model.begin(prompt, speech.priority) as utterance:
            if speech.persona.codes is not None:
                yield frames(speech.persona.codes, context=True)
                yield State.RUNNING  # the vocoder can start on them
            last = False
            while not last:
                chunk: list[list[int]] = []
                size = speech.chunks.next_size()
                while not last and len(chunk) < size:
                    if chunk:
                        yield State.RUNNING
                    if codes := (yield from self.model.next_frame(utterance, speech.sampling)):
                        chunk.append(codes)
                    last = not codes or utterance.frames == cap
                data = np.array(chunk, np.int32).reshape(-1, len(self.model.prompter.tables))
                speech.chunks.sent(len(chunk), last=last)
                yield frames(data, last=last)
                yield State.RUNNING
            return utterance.frames, utterance.frames == cap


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
