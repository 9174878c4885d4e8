"""A session's choices, as a pipeline with options and as the client is told them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from corestage.conversation.settings import Settings
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.openai.parameters import Parameters
from corestage.gateways.openai.realtime.audio import RATES
from corestage.gateways.openai.realtime.shapes import (
    Choices,
    Format,
    Input,
    ResponseChoices,
    SessionChoices,
    Transcription,
    validated,
)
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.orchestrator.chain import Chain
from corestage.server.stage import StageHandle
from corestage_stages import Request, not_found

_MERGED = ("audio", "input", "output", "transcription")  # an update replaces any other whole
_MODES = {"server_vad": "silence", "semantic_vad": "semantic"}
_SHORTEST_SILENCE = 50  # milliseconds
# Clients that name these end each turn themselves, and do not think to turn detection off.
_WITHOUT_DETECTION = ("gpt-realtime-whisper", "gpt-live-transcribe")


@dataclass(frozen=True)
class Session:
    catalogue: Catalogue
    id: str
    choices: SessionChoices

    @property
    def converses(self) -> bool:
        return self.choices.type == "realtime"

    @property
    def transcribes(self) -> bool:
        """The client is told the words of each question."""
        return not self.converses or self.choices.audio.input.transcription is not None

    @property
    def model(self) -> Model:
        if self.converses:
            return Parameters(model=self.choices.model).find(self.catalogue, "talk")
        named = self.choices.audio.input.transcription or Transcription()
        return Parameters(model=named.model).find(self.catalogue, "transcribe")

    def updated(self, changes: Mapping[str, Any]) -> Self:
        given = _merged(self.choices.model_dump(exclude_unset=True), changes)
        return replace(self, choices=validated(SessionChoices, given, "session"))

    def for_response(self, own: ResponseChoices) -> Self:
        return self.updated(own.model_dump(include=set(Choices.model_fields), exclude_unset=True))

    def chain(self) -> Chain:
        model, output = self.model, self.choices.audio.output
        options = _set(**self.choices.options)
        options |= self._turn_options() | self._listening_options(model.stages[0])
        if not self.converses:
            chain = self.catalogue.chain(model, Request(options=options), word_timestamps=False)
            return replace(chain, hops=chain.hops[:1])
        options |= self._reply_options(model.stages[1])
        request = Request(voice=self._voice(model), speed=output.speed, options=options)
        return self.catalogue.chain(model, request)

    def described(self, settings: Settings) -> dict[str, Any]:
        """What is in effect, so without the hints that we do not follow."""
        choices, model = self.choices, self.model
        heard = {
            "format": described_format(choices.audio.input.format),
            "transcription": None,
            "turn_detection": _described_detection(settings),
        }
        if self.transcribes:
            named = choices.audio.input.transcription or Transcription()
            given = named.model_dump(exclude_defaults=True, exclude={"delay"})
            heard["transcription"] = given | {"model": model.id}
        session: dict[str, Any] = {"id": self.id, "type": choices.type, "audio": {"input": heard}}
        if not self.converses:
            return session | {"object": "realtime.transcription_session"}
        session["audio"]["output"] = self.described_output() | {"speed": choices.audio.output.speed}
        told = {"tools", "tool_choice", "max_output_tokens"}
        return (session | choices.model_dump(include=told)) | {
            "object": "realtime.session",
            "model": model.pipeline,
            "instructions": settings.system,
            "output_modalities": ["audio" if settings.spoken else "text"],
        }

    def described_output(self) -> dict[str, Any]:
        model = self.model
        voice = self._voice(model) or next((voice.name for voice in model.voices), "")
        return {"format": described_format(self.choices.audio.output.format), "voice": voice}

    def _voice(self, model: Model) -> str:
        """A name that the config maps to another pipeline's voice means the default here."""
        asked = self.choices.audio.output.voice
        name = asked if isinstance(asked, str) else asked.id
        voice = self.catalogue.voice_for(name)
        stored = model.clones and self.catalogue.router.voices.has(voice)
        if not (voice and model.voices) or model.has_voice(voice) or stored:
            return voice
        if voice == name:
            raise not_found("voice", voice, (own.name for own in model.voices))
        return ""

    def _turn_options(self) -> dict[str, str]:
        heard = self.choices.audio.input
        if not (detection := heard.turn_detection):
            return {"turn_detection": "none"} if self._ends_own_turns(heard) else {}
        silence, lead_in = detection.silence_duration_ms, detection.prefix_padding_ms
        return _set(
            turn_detection=_MODES[detection.type],
            turn_replies=detection.create_response,
            turn_interrupts=detection.interrupt_response,
            turn_eagerness=detection.eagerness,
            turn_threshold=detection.threshold,
            turn_silence=None if silence is None else max(silence, _SHORTEST_SILENCE) / 1000,
            turn_lead_in=None if lead_in is None else lead_in / 1000,
        )

    def _ends_own_turns(self, heard: Input) -> bool:
        named = heard.transcription.model if heard.transcription and not self.converses else ""
        return "turn_detection" in heard.model_fields_set or named.startswith(_WITHOUT_DETECTION)

    def _listening_options(self, listener: StageHandle) -> dict[str, str]:
        asked = self.choices.audio.input.transcription or Transcription()
        languages = asked.languages or [asked.language]
        prompt = ", ".join(filter(None, [*asked.keywords, asked.prompt]))
        return _scoped(
            listener,
            language=languages[0] if len(languages) == 1 else "",
            prompt=prompt if "prompt" in listener.plan.type.options else "",
        )

    def _reply_options(self, writer: StageHandle) -> dict[str, str]:
        choices = self.choices
        tokens, choice = choices.max_output_tokens, choices.tool_choice
        options = _set(reply_audio="audio" in choices.output_modalities) | _scoped(
            writer, system=choices.instructions, max_tokens=None if tokens == "inf" else tokens
        )
        if not choices.tools:
            return options
        if "tools" not in writer.plan.type.options:
            raise BadParameter("tools", f"the model of stage {writer.name!r} cannot call any")
        return options | _scoped(
            writer,
            tools=json.dumps([tool.model_dump() for tool in choices.tools]),
            tool_choice=choice if isinstance(choice, str) else choice.name,
            parallel_tool_calls=choices.parallel_tool_calls,
        )


def described_format(form: Format) -> dict[str, Any]:
    return {"type": form.type} | ({"rate": RATES[form.type]} if form.type == "audio/pcm" else {})


def _described_detection(settings: Settings) -> dict[str, Any] | None:
    detection = settings.detection
    if detection.mode == "none":
        return None
    effects = {"create_response": settings.answers, "interrupt_response": settings.interrupts}
    if detection.mode == "semantic":
        return {"type": "semantic_vad", "eagerness": detection.eagerness} | effects
    return effects | {
        "type": "server_vad",
        "threshold": detection.threshold,
        "prefix_padding_ms": round(1000 * detection.lead_in),
        "silence_duration_ms": round(1000 * detection.silence),
    }


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, value in new.items():
        deeper = key in _MERGED and isinstance(value, dict)
        merged[key] = _merged(old.get(key) or {}, value) if deeper else value
    return merged


def _set(**options: object) -> dict[str, str]:
    return {key: str(value) for key, value in options.items() if value not in (None, "")}


def _scoped(stage: StageHandle, **options: object) -> dict[str, str]:
    """For that stage alone: the language of a question is not the voice's."""
    return {f"{stage.name}.{key}": value for key, value in _set(**options).items()}
