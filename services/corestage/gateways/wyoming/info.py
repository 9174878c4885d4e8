"""What we offer, in Wyoming's terms."""

from importlib.metadata import version
from typing import Any

from wyoming.info import (
    AsrModel,
    AsrProgram,
    Attribution,
    HandleModel,
    HandleProgram,
    Info,
    TtsProgram,
    TtsVoice,
    TtsVoiceSpeaker,
)

from corestage.gateways.wyoming.agent import agent_model
from corestage.gateways.wyoming.features import Features
from corestage.orchestrator.catalogue import Catalogue
from corestage_stages import Voice


async def describe(catalogue: Catalogue, features: Features) -> Info:
    await catalogue.learn_voices()
    models = [
        AsrModel(**_artifact(model.id), languages=list(model.languages))
        for model in catalogue.models(["transcribe"])
    ]
    speakers = catalogue.models(["speak"])
    offered = [(model, voice) for model in speakers for voice in model.voices or [Voice(model.id)]]
    for voice in await catalogue.stored_voices():
        owners = catalogue.speakers_of(voice.name)
        offered += [(model, voice) for model in owners[:1] if model.clones]
    voices = {
        voice.name: TtsVoice(
            **_artifact(voice.name),
            languages=[voice.language] if voice.language else list(model.languages),
            speakers=list(map(TtsVoiceSpeaker, voice.speakers)) or None,
        )
        for model, voice in offered
    }
    ours = _artifact("Corestage", version("corestage"))
    speech = TtsProgram(**ours, voices=[*voices.values()], supports_synthesize_streaming=True)
    recognition = AsrProgram(
        **ours, models=models, supports_transcript_streaming=features.streaming
    )
    info = Info(asr=[recognition] if models else [], tts=[speech] if voices else [])
    if features.chat and (name := agent_model(catalogue)):
        chat = HandleModel(**_artifact(name), languages=[])  # which Home Assistant reads as all
        info.handle = [HandleProgram(**ours, models=[chat], supports_handled_streaming=True)]
    return info


def _artifact(name: str, release: str | None = None) -> dict[str, Any]:
    return {
        "name": name,
        "description": name,
        "attribution": Attribution(name=name, url=""),
        "installed": True,
        "version": release,
    }
