"""What a Base model takes from a reference recording. The last few are kept, by their content."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache

from corestage_qwen3_tts.audio_encoder import AudioEncoder
from corestage_qwen3_tts.checkpoint import Codec
from corestage_qwen3_tts.model import Model
from corestage_qwen3_tts.prompt import Persona
from corestage_qwen3_tts.speaker_encoder import SAMPLE_RATE, embed_speaker
from corestage_runtime import Array, Script, Turns
from corestage_shared.voices.loudness import gain_for
from corestage_stages import Audio, Samples

_KEPT = 32  # recordings, of at most 60 kB each


@dataclass(eq=False)
class _Known:
    """Each part is made when it is first wanted, by one of the requests that want it."""

    turns: Turns
    gain: float = 1.0
    speaker: Array | None = None
    codes: Array | None = None


class References:
    def __init__(self, model: Model, codec: Codec) -> None:
        self._model, self._encoder = model, AudioEncoder(codec, model.pool)
        self._known = lru_cache(_KEPT)(lambda digest: _Known(Turns()))

    def clone(self, samples: Samples, persona: Persona) -> Script[tuple[Persona, float]]:
        """`persona` with the recording's voice, and the gain that the recording would need."""
        known = self._known(hashlib.sha256(samples.tobytes()).digest())

        def complete() -> Script[None]:
            if known.speaker is None:
                known.gain = gain_for(Audio(samples, SAMPLE_RATE))
                config = self._model.config["speaker_encoder_config"]
                known.speaker = yield from embed_speaker(self._model.tensors, config, samples)
            if persona.transcript and known.codes is None:
                known.codes = yield from self._encoder.encode(samples)

        if known.speaker is None or (persona.transcript and known.codes is None):
            yield from known.turns.take(complete())
        codes = known.codes if persona.transcript else None
        return replace(persona, speaker=known.speaker, codes=codes), known.gain
