"""The gain that brings a model's own voice to the common loudness."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xxhash

from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.model import Model
from corestage_qwen3_tts.prompt import Persona
from corestage_qwen3_tts.voices import Voices
from corestage_qwen3_tts.waveform import Waveform
from corestage_runtime import Script, Turns
from corestage_shared.voices.loudness import SENTENCE, VoiceGains
from corestage_stages import Audio, Priority, Request, State

_MOST_FRAMES = 64  # 5 s is enough to measure, and a voice's first request waits for it
_STEP_FRAMES = 4  # vocoded between two steps of the other requests
_DESIGN = "A clear voice, at an ordinary volume."  # stands for all of a VoiceDesign model's


class Gains:
    def __init__(self, model: Model, codec: Codec, voices: Voices, precision: str) -> None:
        self._model, self._codec, self._voices = model, codec, voices
        names = ("talker.model.codec_embedding.weight", "talker.codec_head.weight")
        weights = xxhash.xxh3_64_hexdigest(b"".join(model.tensors[n].tobytes() for n in names))
        self._kept = VoiceGains(f"{codec.identity}/{weights}/{precision}")
        self._turns: dict[str, Turns] = defaultdict(Turns)

    def of(self, voice: str, priority: Priority) -> Script[float]:
        """A voice that was never measured says a sentence first, in step with other requests."""

        def find() -> Script[float]:
            if gain := self._kept.lookup(voice):
                return gain
            options = {"instruction": _DESIGN} if self._voices.kind == "voice_design" else {}
            request = Request(voice=voice, seed=0, options=options)
            frames = yield from self._say(self._voices.choose(request, None), request, priority)
            return self._kept.store(voice, (yield from self._vocode(frames)))

        return (yield from self._turns[voice].take(find()))

    def _say(
        self, persona: Persona, request: Request, priority: Priority
    ) -> Script[list[list[int]]]:
        model, room = self._model, self._model.scheduler.positions
        prompt = model.prompter.prompt(persona, model.prompter.encode(SENTENCE)[: room // 4])
        sampling, frames = model.sampling(request), []
        with model.begin(prompt, priority) as utterance:
            for _ in range(min(_MOST_FRAMES, room - len(prompt.rows))):
                if not (codes := (yield from model.next_frame(utterance, sampling))):
                    break
                frames.append(codes)
                yield State.RUNNING
        return frames

    def _vocode(self, frames: Sequence[list[int]]) -> Script[Audio]:
        """On this stage's own copy of the vocoder, which it keeps no longer than that."""
        waveform = Waveform(self._codec, self._model.pool)
        stream, pieces = waveform.start(), []
        for start in range(0, len(frames), _STEP_FRAMES):
            yield State.RUNNING
            pieces.append(waveform.decode(stream, np.array(frames[start : start + _STEP_FRAMES])))
        return Audio(np.concatenate(pieces), self._codec.sample_rate)
