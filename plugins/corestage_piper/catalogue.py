"""Which voices a stage offers, and which of them a request means."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corestage_runtime import model_files
from corestage_stages import (
    Description,
    InvalidRequest,
    PublishedVoice,
    Request,
    Unavailable,
    Voice,
    not_found,
)

log = logging.getLogger(__name__)

FRAME_FORMAT = "piper.latents"
_REPOSITORY = "rhasspy/piper-voices"
_INDEX = "voices.json"
_DEFAULT = "en_US-ljspeech-medium"
_HUB_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_REQUIRED = {"audio", "espeak", "num_speakers", "num_symbols", "phoneme_id_map"}


@dataclass(frozen=True, eq=False)
class VoiceFiles:
    graph: Path
    config: dict[str, Any]

    @property
    def name(self) -> str:
        return self.graph.stem

    @property
    def language(self) -> str:
        code = self.config.get("language", {}).get("code") or self.config["espeak"]["voice"]
        return str(code).replace("_", "-")

    @property
    def speakers(self) -> dict[str, int]:
        return dict(self.config.get("speaker_id_map") or {})

    def speaker_id(self, speaker: str) -> int:
        """From a speaker's name or, failing that, number."""
        if not speaker:
            return int(self.config.get("default_speaker_id", 0))
        numbers = {str(number): number for number in range(self.config["num_speakers"])}
        if speaker not in (known := numbers | self.speakers):
            raise not_found(f"{self.name}'s speaker", speaker, self.speakers or numbers)
        return known[speaker]


class Catalogue:
    """A hub voice comes with every other one that is downloaded; a folder, with all it holds."""

    def __init__(self, model: str) -> None:
        self._model, graphs = model, _graphs(model)
        self.default = _read(graphs[0])
        self._voices = {self.default.name: self.default}
        self._add(graphs)

    def describe(self) -> Description:
        voices = [Voice(v.name, v.language, tuple(v.speakers)) for v in self._voices.values()]
        return Description(
            voices=tuple(voices), languages=tuple(sorted({v.language for v in voices}))
        )

    def choose(self, request: Request) -> VoiceFiles:
        """The voice named, else the first that speaks the language asked for."""
        with suppress(InvalidRequest):
            return self._choose(request)
        with suppress(InvalidRequest, Unavailable):  # the default's own files may have gone
            self._add(_graphs(self._model))  # the voice may have been pulled just now
        return self._choose(request)

    def _add(self, graphs: list[Path]) -> None:
        for graph in graphs:
            try:
                if graph.stem not in self._voices:
                    self._voices[graph.stem] = _read(graph)
            except InvalidRequest as error:
                log.warning("leaving out voice %s: %s", graph.stem, error)

    def _choose(self, request: Request) -> VoiceFiles:
        if request.voice and request.voice not in self._voices:
            raise not_found("voice", request.voice, self._voices)
        voices = [self._voices[request.voice]] if request.voice else list(self._voices.values())
        if not request.base_language:
            return voices[0]
        tag = request.language.strip().lower().replace("_", "-")
        for wanted in (tag, request.base_language):
            for voice in voices:
                if f"{voice.language.lower()}-".startswith(f"{wanted}-"):
                    return voice
        spoken = ", ".join(f"{voice.name} speaks {voice.language}" for voice in voices)
        raise InvalidRequest(f"no voice for language {request.language!r}: {spoken}")


def hub_name(model: str) -> str | None:
    """The voice in the publisher's repository that `model` stands for, if any."""
    if model == _REPOSITORY:
        return _DEFAULT
    return model if _HUB_NAME.fullmatch(model) and not local_graphs(model) else None


def local_graphs(model: str) -> list[Path]:
    """The graphs at a path that have Piper's `NAME.onnx.json` beside them."""
    graphs = sorted(Path(model).glob("*.onnx")) if os.path.isdir(model) else [Path(model)]
    return [graph for graph in graphs if os.path.isfile(graph) and _has_config(graph)]


def pull(model: str) -> None:
    if not (name := hub_name(model)):
        if not local_graphs(model):
            raise _no_voice(model)
    elif name not in _downloaded():
        stem = _HUB_NAME.sub(r"\2/\1/\3/\4/\g<0>", name)
        for suffix in (".onnx.json", ".onnx"):
            if not model_files.fetch(_REPOSITORY, stem + suffix, pull_as=name):
                index = model_files.fetch(_REPOSITORY, _INDEX, pull_as=name)
                raise not_found("voice", name, model_files.read_json(index) if index else ())


def published() -> list[PublishedVoice]:
    """The publisher's index. With no network, the hub's library gives the last one fetched."""
    try:
        index = model_files.fetch(_REPOSITORY, _INDEX)
    except Unavailable as error:  # whose advice is to pull a model
        raise Unavailable(str(error).partition(", then run")[0]) from error
    if not index:
        raise Unavailable(f"{_REPOSITORY} has no {_INDEX}")
    voices, downloaded = [], _downloaded()
    for name, entry in sorted(model_files.read_json(index).items()):
        try:
            voices.append(_published_voice(name, entry, name in downloaded))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            log.warning("leaving out %s, whose entry in %s is unusual: %r", name, _INDEX, error)
    return voices


def _published_voice(name: str, entry: dict[str, Any], downloaded: bool) -> PublishedVoice:
    pulled = (file for path, file in entry["files"].items() if path.endswith((".onnx", ".json")))
    return PublishedVoice(
        name=name,
        language=entry["language"]["code"].replace("_", "-"),
        quality=str(entry["quality"]),
        speaker_count=int(entry["num_speakers"]),
        size_bytes=sum(int(file["size_bytes"]) for file in pulled),
        downloaded=downloaded,
    )


def _graphs(model: str) -> list[Path]:
    """Of every voice that comes with the model. The default is first."""
    if name := hub_name(model):
        downloaded = _downloaded()
        if name not in downloaded:
            raise Unavailable(f"{name} is not downloaded; run `corestage pull {name}`")
        return [downloaded.pop(name), *sorted(downloaded.values(), key=lambda p: p.name)]
    if not (graphs := local_graphs(model)):
        raise _no_voice(model)
    return graphs


def _downloaded() -> dict[str, Path]:
    graphs = model_files.search(_REPOSITORY, "*/*/*/*/*.onnx")
    return {graph.stem: graph for graph in graphs if _has_config(graph)}


def _has_config(graph: Path) -> bool:
    return os.path.isfile(f"{graph}.json")


def _read(graph: Path) -> VoiceFiles:
    config = model_files.read_json(Path(f"{graph}.json"))
    if missing := _REQUIRED - config.keys():
        raise InvalidRequest(f"{graph}.json is not a Piper config: no {', '.join(sorted(missing))}")
    return VoiceFiles(graph, config)


def _no_voice(model: str) -> InvalidRequest:
    return InvalidRequest(
        f"{model} is neither a voice name such as {_DEFAULT} "
        "nor a NAME.onnx with its NAME.onnx.json beside it"
    )
