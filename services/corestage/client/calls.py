"""What the two clients have in common: how arguments become messages, and replies results."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, TypeAlias, TypedDict, TypeGuard, cast

from corestage.records.events import Event
from corestage.records.info import ModelStatus, ServerInfo, StageChanges, StageStatus
from corestage.v1 import models_pb2, orchestrator_pb2, stream_pb2
from corestage.wire import codec
from corestage.wire.channel import Channel
from corestage.wire.credits import TEXT_WINDOW, WINDOW
from corestage.wire.methods import CHECK_HEALTH, FRONT_CALLS, MODEL_CALLS, TALK, request_type
from corestage.wire.security import checked_key, key_from_environment
from corestage_stages import (
    Audio,
    CorestageError,
    Finish,
    Item,
    Logprob,
    Media,
    Notice,
    Progress,
    Reasoning,
    Request,
    Text,
    Timings,
)

CALLS = {**FRONT_CALLS, **MODEL_CALLS, TALK.name: TALK, CHECK_HEALTH.name: CHECK_HEALTH}

File: TypeAlias = str | os.PathLike[str] | bytes | BinaryIO


class _CommonOptions(TypedDict, total=False):
    """Each sets the option of its name, unless it is None."""

    # Speaking
    instruction: str | None
    volume: float | Literal["raw"] | None
    # Transcribing. `prompt` is an argument of that call, as `generate` has one of its own.
    task: Literal["transcribe", "translate"] | None
    beam_size: int | None
    speakers: int | Literal["auto"] | None
    live: bool | None
    # Chat
    system: str | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    stop: str | Sequence[str] | None
    thinking: bool | None
    # Pictures and video
    width: int | None
    height: int | None
    negative_prompt: str | None
    num_inference_steps: int | None
    guidance_scale: float | None
    strength: float | None
    num_frames: int | None
    fps: int | None
    format: str | None


class ChoicesWithoutTools(_CommonOptions, total=False):
    pipeline: str
    model: str
    voice: str
    speaker: str | int
    language: str
    speed: float
    seed: int | None
    options: Mapping[str, str | float | bool]
    priority: Literal["background", "normal", "live"]
    request_id: str
    """Names the request in the server's logs."""
    timeout: float | None
    """Seconds for the whole call."""
    on_progress: Callable[[Progress], None] | None
    on_timings: Callable[[Timings], None] | None
    """Asks for the times of spoken words, and is given each sentence's."""
    response_format: Mapping[str, Any]
    """As OpenAI's API takes it."""
    on_reasoning: Callable[[Reasoning], None] | None
    on_logprob: Callable[[Logprob], None] | None
    """Asks how likely each token of a chat's reply was, and is told."""


class Choices(ChoicesWithoutTools, total=False):
    """The keyword arguments that every streaming call takes."""

    tools: Sequence[Mapping[str, Any]]
    """As OpenAI's API takes them."""
    tool_choice: str
    """`auto`, `none`, `required`, or a tool's name."""


@dataclass(frozen=True)
class Output:
    stage: str
    item: Item | Event
    turn: int = 0
    """Of a conversation, from 1."""


class TruncatedWarning(UserWarning):
    """A limit cut the result short."""


class InputWarning(UserWarning):
    """Part of the input could not be used."""


def channel(library: Any, server: str, api_key: str | None, tls_authority: str | None) -> Channel:
    return Channel(
        library,
        server.removeprefix("tls://"),
        key=key_from_environment() if api_key is None else checked_key(api_key, "api_key"),
        tls=server.startswith("tls://"),
        authority=tls_authority or os.environ.get("CORESTAGE_TLS_AUTHORITY"),
    )


def opening(call: str, choices: Choices, *, intermediate: bool = False) -> Any:
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    request = Request(
        voice=choices.get("voice", ""),
        speaker=str(choices.get("speaker", "")),
        language=choices.get("language", ""),
        speed=choices.get("speed", 1.0),
        seed=choices.get("seed"),
        options=_options(choices),
    )
    priority = choices.get("priority", "live" if choices.get("live") else "normal")
    return request_type(CALLS[call])(
        start=stream_pb2.Start(
            params=codec.pack_request(request),
            window=TEXT_WINDOW if call == "Chat" else WINDOW,
            accepts=codec.newer_items(),
            priority=f"PRIORITY_{priority.upper()}",
            request_id=choices.get("request_id"),
        ),
        route=orchestrator_pb2.Route(
            pipeline=choices.get("pipeline"), model=choices.get("model"), intermediate=intermediate
        ),
    )


def _options(choices: Choices) -> dict[str, str]:
    options = {key: str(value) for key, value in choices.get("options", {}).items()}
    for key, value in choices.items():
        if key in _CommonOptions.__annotations__ and value is not None:
            options[key] = str(value)
    if (stop := choices.get("stop")) is not None:
        options["stop"] = json.dumps([stop] if isinstance(stop, str) else list(stop))
    if choices.get("on_timings"):
        options["timings"] = "true"
    if choices.get("on_logprob"):
        options.setdefault("logprobs", "0")
    if tool_choice := choices.get("tool_choice"):
        options["tool_choice"] = tool_choice
    for key in ("tools", "response_format"):
        if value := choices.get(key):
            options[key] = json.dumps(value)
    return options


def with_option(choices: Choices, key: str, value: str | None) -> Choices:
    if value is None:
        return choices
    return {**choices, "options": {**choices.get("options", {}), key: value}}


def is_file(given: object) -> TypeGuard[File]:
    return isinstance(given, str | os.PathLike | bytes) or hasattr(given, "read")


def recording(given: File | Audio | Iterable[Audio]) -> Iterable[Item]:
    if is_file(given):
        return _file_pieces(given)
    return [given] if isinstance(given, Audio) else cast(Iterable[Audio], given)


def prompt_items(prompt: str, images: File | Iterable[File]) -> Iterator[Item]:
    yield Text(prompt)
    for image in [images] if is_file(images) else cast(Iterable[File], images):
        yield from _file_pieces(image)


class Rendering:
    """Gathers the pieces of a result, and passes previews on."""

    def __init__(self, on_preview: Callable[[Media], object] | None) -> None:
        self._on_preview = on_preview
        self._pieces: list[Media] = []

    def add(self, piece: Media) -> None:
        if not piece.preview:
            self._pieces.append(piece)
        elif self._on_preview:
            self._on_preview(piece)

    def whole(self) -> Media:
        if not self._pieces:
            raise CorestageError("the pipeline gave no picture or video")
        return Media(b"".join(piece.data for piece in self._pieces), self._pieces[0].mime_type)


def _file_pieces(file: File) -> Iterator[Media]:
    if isinstance(file, bytes):
        yield Media(file)
    elif isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            yield from _file_pieces(opened)
    else:
        piece = file.read(codec.MAX_PIECE_BYTES)
        while following := file.read(codec.MAX_PIECE_BYTES):
            yield Media(piece, more=True)
            piece = following
        yield Media(piece)


def received(message: Any, item: Item | Event, choices: Choices) -> Output:
    if isinstance(item, Progress) and (on_progress := choices.get("on_progress")):
        on_progress(item)
    if isinstance(item, Timings) and (on_timings := choices.get("on_timings")):
        on_timings(item)
    if isinstance(item, Reasoning) and (on_reasoning := choices.get("on_reasoning")):
        on_reasoning(item)
    if isinstance(item, Logprob) and (on_logprob := choices.get("on_logprob")):
        on_logprob(item)
    if isinstance(item, Notice):
        warnings.warn(item.text, InputWarning, stacklevel=4)
    if isinstance(item, Finish) and item.reason == "length":
        warnings.warn("the result reached the model's length limit", TruncatedWarning, stacklevel=4)
    return Output(getattr(message, "stage", ""), item, getattr(message, "turn", 0))


def server_info(reply: orchestrator_pb2.DescribeResponse) -> ServerInfo:
    return ServerInfo(
        stages={stage.name: codec.unpack_info(stage) for stage in reply.stages},
        pipelines={pipeline.name: tuple(pipeline.stages) for pipeline in reply.pipelines},
    )


def statuses(reply: orchestrator_pb2.StatusResponse) -> list[StageStatus]:
    def status(stage: orchestrator_pb2.StageStatus) -> StageStatus:
        return StageStatus(**_fields(stage, cpus=tuple(stage.cpus), pid=stage.pid or None))

    return list(map(status, reply.stages))


def models(reply: models_pb2.ListModelsResponse) -> list[ModelStatus]:
    return [ModelStatus(**_fields(m, stages=tuple(m.stages))) for m in reply.models]


def changes(reply: Any) -> StageChanges:
    return StageChanges(started=tuple(reply.changes.started), stopped=tuple(reply.changes.stopped))


def _fields(message: Any, **converted: Any) -> dict[str, Any]:
    names = (field.name for field in message.DESCRIPTOR.fields)
    return {name: getattr(message, name) for name in names} | converted
