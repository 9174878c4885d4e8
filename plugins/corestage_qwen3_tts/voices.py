"""Who a request asks to hear. Each kind of model takes a different way of saying so."""

from collections.abc import Mapping
from typing import Any

from corestage_qwen3_tts.prompt import Persona
from corestage_qwen3_tts.speaker_encoder import SAMPLE_RATE
from corestage_runtime import Tensors
from corestage_stages import Description, InvalidRequest, Request, Samples, Voice, not_found

LONGEST_REFERENCE = 60 * SAMPLE_RATE
_SHORTEST_REFERENCE = SAMPLE_RATE // 2
_LONGEST_INSTRUCTION = _LONGEST_TRANSCRIPT = 4000  # characters
_LANGUAGES = {
    "zh": "chinese",
    "en": "english",
    "de": "german",
    "it": "italian",
    "pt": "portuguese",
    "es": "spanish",
    "ja": "japanese",
    "ko": "korean",
    "fr": "french",
    "ru": "russian",
}
_DEFAULT_SPEAKER = "ryan"


def describe(config: Mapping[str, Any]) -> Description:
    talker = config["talker_config"]
    spoken = talker["codec_language_id"]
    return Description(
        voices=tuple(map(Voice, _speakers(talker))),
        languages=tuple(code for code, name in _LANGUAGES.items() if name in spoken),
        input_sample_rate=SAMPLE_RATE,
        refused_options=() if _takes_instruction(config) else ("instruction",),
    )


def _takes_instruction(config: Mapping[str, Any]) -> bool:
    return bool(config["tts_model_type"] != "base" and config["tts_model_size"] != "0b6")


def _speakers(talker: Mapping[str, Any]) -> dict[str, int]:
    """With their token ids. The default comes first."""
    ids = talker.get("spk_id") or {}
    return {name: ids[name] for name in sorted(ids, key=lambda name: name != _DEFAULT_SPEAKER)}


class Voices:
    def __init__(self, config: Mapping[str, Any], tensors: Tensors) -> None:
        self._config, self._tensors, talker = config, tensors, config["talker_config"]
        self.kind: str = config["tts_model_type"]
        self._speakers = _speakers(talker)
        self._dialects: dict[str, str] = talker.get("spk_is_dialect") or {}
        self._language_ids: dict[str, int] = talker["codec_language_id"]

    def describe(self) -> Description:
        return describe(self._config)

    def name(self, request: Request) -> str:
        """Empty for the models that have no voices of their own."""
        return (request.voice or request.speaker).lower() or next(iter(self._speakers), "")

    def choose(self, request: Request, reference: Samples | None) -> Persona:
        """All but what comes from the reference recording."""
        transcript = " ".join(request.options.get("reference_text", "").split())
        instruction = request.options.get("instruction", "").strip()
        name = self.name(request)
        self._check(request, instruction, reference, transcript)
        if name and name not in self._speakers:
            raise not_found("voice", name, self._speakers)

        spoken = request.language.strip().lower()
        language = spoken if spoken in self._language_ids else _LANGUAGES.get(request.base_language)
        if request.base_language and language not in self._language_ids:
            raise not_found("language", request.language, self.describe().languages)
        if language in (None, "chinese"):
            language = self._dialects.get(name) or language

        speaker = None
        if name:
            speaker = self._tensors["talker.model.codec_embedding.weight"][self._speakers[name]]
        language_id = self._language_ids[language] if language else None
        return Persona(language_id, speaker, instruction, transcript)

    def _check(
        self, request: Request, instruction: str, reference: Samples | None, transcript: str
    ) -> None:
        """Refuse whatever the model would silently ignore."""
        for wrong, why in (
            (request.speed != 1, "Qwen3-TTS has no speed control"),
            (
                instruction and not _takes_instruction(self._config),
                "only the 1.7B CustomVoice and VoiceDesign models take an instruction",
            ),
            (
                len(instruction) > _LONGEST_INSTRUCTION,
                f"an instruction may have {_LONGEST_INSTRUCTION} characters at most",
            ),
            (
                self.kind == "voice_design" and not instruction,
                "a VoiceDesign model needs the option `instruction`, describing the voice",
            ),
            (
                self.kind != "base" and (reference is not None or transcript),
                "only the Base models take a reference recording and its `reference_text`",
            ),
            (
                len(transcript) > _LONGEST_TRANSCRIPT,
                f"reference_text may have {_LONGEST_TRANSCRIPT} characters at most",
            ),
            (
                self.kind == "base" and (reference is None or len(reference) < _SHORTEST_REFERENCE),
                "a Base model needs a reference recording of at least 0.5 s, before the text",
            ),
        ):
            if wrong:
                raise InvalidRequest(why)
