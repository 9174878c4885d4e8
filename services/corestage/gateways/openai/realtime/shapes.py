"""The shapes of the client's events, and the refusal of one that does not fit."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.openai.realtime.audio import RATES, Encoding
from corestage.wire.limits import parse_json
from corestage_stages import InvalidRequest

_Id = Annotated[str, Field(max_length=512)]
_Modalities = Annotated[list[Literal["text", "audio"]], Field(min_length=1)]
_MaxTokens = Annotated[int, Field(ge=1)] | Literal["inf"]
_CODES = {"missing": "missing_required_parameter", "extra_forbidden": "unknown_parameter"}


class Refusal(InvalidRequest):
    """An error that clients know by its code."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code, self.param = code, param


class Shape(BaseModel):
    """A field of type `Any` is a hint that we take and do not follow."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k == "turn_detection"}


class Format(Shape):
    type: Encoding = "audio/pcm"
    rate: int | None = None

    @model_validator(mode="after")
    def _has_its_own_rate(self) -> Self:
        if self.rate not in (None, RATES[self.type]):
            raise ValueError(f"the rate of {self.type} is {RATES[self.type]}")
        return self


class Transcription(Shape):
    model: str = ""
    language: str = ""
    languages: list[str] = []
    prompt: str = ""
    keywords: list[str] = []
    delay: Any = None


class Detection(Shape):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool = True
    interrupt_response: bool = True
    eagerness: Literal["low", "medium", "high", "auto"] | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    prefix_padding_ms: int | None = Field(default=None, ge=0, le=10_000)
    silence_duration_ms: int | None = Field(default=None, ge=0, le=10_000)
    idle_timeout_ms: Any = None


class Input(Shape):
    format: Format = Format()
    transcription: Transcription | None = None
    turn_detection: Detection | None = None
    """Left out, it is the pipeline's."""
    noise_reduction: Any = None


class _Named(Shape):
    id: str


class Output(Shape):
    format: Format = Format()
    voice: str | _Named = ""
    speed: float = Field(default=1, ge=0.25, le=4)


class _Audio(Shape):
    input: Input = Input()
    output: Output = Output()


class _Tool(Shape):
    type: Literal["function"] = "function"
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    strict: Any = Field(default=None, exclude=True)


class _Function(Shape):
    type: Literal["function"]
    name: str


class Choices(Shape):
    """A session's, which a response may override."""

    instructions: str = ""
    output_modalities: _Modalities = ["audio"]
    audio: _Audio = _Audio()
    tools: list[_Tool] = []
    tool_choice: Literal["auto", "none", "required"] | _Function = "auto"
    parallel_tool_calls: bool | None = None
    max_output_tokens: _MaxTokens = "inf"
    reasoning: Any = None
    options: dict[str, str | bool | int | float] = {}
    """An addition of ours: those that the pipeline's stages declare."""


class SessionChoices(Choices):
    type: Literal["realtime", "transcription"]
    model: str = ""
    # A client may send back the session that it was given.
    id: Any = None
    object: Any = None
    include: Any = None
    tracing: Any = None
    truncation: Any = None


class Content(Shape):
    type: Literal["input_text", "output_text", "input_audio", "output_audio"]
    text: str = ""
    audio: str = ""
    transcript: str = ""


class Item(Shape):
    type: Literal["message", "function_call", "function_call_output", "item_reference"]
    id: _Id = ""
    role: Literal["system", "user", "assistant"] | None = None
    content: list[Content] = []
    call_id: _Id = ""
    name: str = ""
    arguments: str = "{}"
    output: str = ""
    object: Any = None
    status: Any = None


class ResponseChoices(Choices):
    conversation: Literal["auto", "none"] = "auto"
    input: list[Item] | None = None
    metadata: dict[str, str] | None = None


class ClientEvent(Shape):
    type: str
    event_id: _Id | None = None


class UpdateSession(ClientEvent):
    session: dict[str, Any]


class Append(ClientEvent):
    audio: str


class Commit(ClientEvent):
    pass


class Clear(ClientEvent):
    pass


class CreateItem(ClientEvent):
    item: Item
    previous_item_id: _Id = ""


class RetrieveItem(ClientEvent):
    item_id: _Id


class DeleteItem(ClientEvent):
    item_id: _Id


class TruncateItem(ClientEvent):
    item_id: _Id
    content_index: Literal[0]
    audio_end_ms: int = Field(ge=0, lt=2**53)


class CreateResponse(ClientEvent):
    response: ResponseChoices = ResponseChoices()


class CancelResponse(ClientEvent):
    response_id: _Id = ""


_EVENTS: Mapping[str, type[ClientEvent]] = {
    "session.update": UpdateSession,
    "input_audio_buffer.append": Append,
    "input_audio_buffer.commit": Commit,
    "input_audio_buffer.clear": Clear,
    "conversation.item.create": CreateItem,
    "conversation.item.retrieve": RetrieveItem,
    "conversation.item.delete": DeleteItem,
    "conversation.item.truncate": TruncateItem,
    "response.create": CreateResponse,
    "response.cancel": CancelResponse,
}
_S = TypeVar("_S", bound=Shape)


def read_object(data: bytes) -> dict[str, Any]:
    try:
        body = parse_json(data)
        # What is sent back must be JSON in UTF-8: no NaN, nor half a surrogate pair.
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", f"the event is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal("invalid_json", "an event must be a JSON object")
    return body


def client_event(body: Mapping[str, Any]) -> ClientEvent:
    if not (shape := _EVENTS.get(str(body.get("type")))):
        raise BadParameter("type", f"it must be one of {', '.join(_EVENTS)}")
    return validated(shape, body)


def validated(shape: type[_S], given: Mapping[str, Any], *within: str) -> _S:
    try:
        return shape.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
        # Pydantic also puts in the path which type of a union it tried.
        path = [str(step)[:100] for step in error["loc"] if "[" not in str(step)]
        param, code = ".".join([*within, *path]), _CODES.get(error["type"], "invalid_value")
        problem = "this server cannot honour it" if code == "unknown_parameter" else error["msg"]
        raise Refusal(code, f"{param}: {problem}", param) from None
