"""The one place where protobuf messages become domain records, and back."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from corestage.records.events import Changes, Event
from corestage.records.info import StageInfo
from corestage.records.job import Job
from corestage.v1 import items_pb2 as pb
from corestage.v1 import jobs_pb2, stage_pb2, stream_pb2
from corestage.wire.events import EVENT_FIELDS, pack_changes, unpack_event
from corestage_stages import (
    Audio,
    Description,
    Finish,
    Frames,
    InvalidRequest,
    Item,
    Logprob,
    Media,
    Message,
    Notice,
    Priority,
    Progress,
    Reasoning,
    Request,
    Segment,
    Sentence,
    Span,
    Text,
    TimedWord,
    Timings,
    ToolCall,
    Voice,
    Word,
)

MAX_PIECE_BYTES = 1 << 20  # well under the 4 MiB that a gRPC peer accepts by default

# Every streaming message has a oneof called `item`, whose fields are named alike.
FIELDS: Mapping[type[Item | Event], str] = {
    Text: "text",
    Sentence: "sentence",
    Message: "chat_message",
    Frames: "frames",
    Audio: "audio",
    Media: "media",
    Segment: "segment",
    Timings: "timings",
    Progress: "progress",
    Finish: "finish",
    Notice: "notice",
    ToolCall: "tool_call",
    Reasoning: "reasoning",
    Logprob: "logprob",
    **EVENT_FIELDS,
}
# Every caller reads these. Add nothing here: other items go only to callers that ask for them.
_FIRST_RELEASE = frozenset(
    {"text", "sentence", "chat_message", "frames", "audio", "media", "segment", "progress"}
    | {"finish", "notice", "speech_started", "played", "turn_report"}
)
BATCH = "batch"
_DTYPES = {pb.ENCODING_INT16: "<i2", pb.ENCODING_INT32: "<i4", pb.ENCODING_FLOAT32: "<f4"}
_IDENTITY = ("name", "kind", "plugin", "model", "precision")
_PRIORITIES = {
    stream_pb2.PRIORITY_BACKGROUND: Priority.BACKGROUND,
    stream_pb2.PRIORITY_LIVE: Priority.LIVE,
}


def newer_items() -> list[str]:
    """The items that we read beyond the first release's, for `Start.accepts`."""
    return [field for field in FIELDS.values() if field not in _FIRST_RELEASE]


def is_readable(item: Item | Event, accepts: Collection[str]) -> bool:
    """By a peer that `accepts` these newer fields. What is no item at all is left to `pack`."""
    field = FIELDS.get(type(item))
    return field is None or field in _FIRST_RELEASE or field in accepts


def has_item(message: Any) -> bool:
    """Of any type, known or newer."""
    return message.WhichOneof("item") is not None or len(UnknownFieldSet(message)) > 0


def refuse_newer_item(message: Any) -> None:
    """Input that a server passed over would make its result wrong."""
    if message.WhichOneof("item") is None and has_item(message):
        raise InvalidRequest("the input has an item that this call cannot take; upgrade the server")


def pieces(item: Item | Event) -> Iterator[Item | Event]:
    """`item`, in as many pieces as keep each one's message small."""

    def cuts(length: int, item_bytes: int) -> Iterator[tuple[slice, bool]]:
        size = max(1, MAX_PIECE_BYTES // item_bytes)
        for start in range(0, length, size):
            yield slice(start, start + size), start + size >= length

    match item:
        case Text() if 4 * len(item.text) > MAX_PIECE_BYTES:
            for cut, last in cuts(len(item.text), 4):
                yield Text(item.text[cut], item.flush and last)
        case Audio() if 4 * len(item.samples) > MAX_PIECE_BYTES:
            for cut, _ in cuts(len(item.samples), 4):
                yield replace(item, samples=item.samples[cut])
        case Frames() if 4 * item.data.size > MAX_PIECE_BYTES:
            for cut, last in cuts(len(item.data), 4 * item.data.shape[1]):
                yield replace(item, data=item.data[cut], last=item.last and last)
        case Media() if len(item.data) > MAX_PIECE_BYTES:
            for cut, last in cuts(len(item.data), 1):
                yield replace(item, data=item.data[cut], more=item.more or not last)
        case _:
            yield item


def pack(message_type: Any, item: Item | Event, *, pcm16: bool = False, **others: Any) -> Any:
    """A streaming message that carries `item`. Audio is exact unless `pcm16` is set."""
    field = FIELDS.get(type(item), type(item).__name__)
    if field not in message_type.DESCRIPTOR.fields_by_name:
        raise InvalidRequest(f"a {message_type.__name__} cannot carry {field}")
    try:
        return message_type(**{field: _fields(item, pcm16)}, **others)
    except UnicodeError as error:
        raise InvalidRequest(f"the text is not valid Unicode: {error}") from error


def _fields(item: Item | Event, pcm16: bool) -> dict[str, Any]:
    def timed(part: Segment | Word | TimedWord) -> dict[str, Any]:
        return {"text": part.text, "start_seconds": part.start, "end_seconds": part.end}

    match item:
        case Text():
            return vars(item)
        case Audio():
            return {
                "data": item.pcm16() if pcm16 else np.asarray(item.samples, "<f4").tobytes(),
                "encoding": pb.ENCODING_INT16 if pcm16 else pb.ENCODING_FLOAT32,
                "sample_rate_hz": item.sample_rate,
                "span": vars(item.span),
            }
        case Frames():
            encoding = pb.ENCODING_FLOAT32 if item.data.dtype.kind == "f" else pb.ENCODING_INT32
            return {
                "data": np.asarray(item.data, _DTYPES[encoding]).tobytes(),
                "encoding": encoding,
                "width": item.data.shape[1],
                "format": item.format,
                "model": item.model,
                "frames_per_second": item.rate,
                "span": vars(item.span),
                "last": item.last,
                "context": item.context,
                "gain": item.gain,
            }
        case Segment():
            words = [
                timed(w) | {"confidence": w.confidence, "speaker": w.speaker} for w in item.words
            ]
            return timed(item) | {
                "language": item.language,
                "partial": item.partial,
                "words": words,
                "stable": item.stable,
                "speaker": item.speaker,
            }
        case Timings():
            words = [timed(word) | {"span": vars(word.span)} for word in item.words]
            return {"words": words, "span": vars(item.span), "text": item.text}
        case Changes():
            return pack_changes(item)
        case _:
            return asdict(item)


def unpack(message: Any) -> Any:
    """The item or event that a streaming message carries, if it is of a type that we know."""
    if (field := message.WhichOneof("item")) is None:
        return None
    m = getattr(message, field)
    match field:
        case "text":
            return Text(m.text, m.flush)
        case "sentence":
            return Sentence(m.text, _span(m))
        case "chat_message":
            return Message(m.role, m.content, tuple(map(_tool_call, m.tool_calls)), m.tool_call_id)
        case "tool_call":
            return _tool_call(m)
        case "reasoning":
            return Reasoning(m.text)
        case "logprob":
            return Logprob(m.token, m.logprob, tuple(Logprob(t.token, t.logprob) for t in m.top))
        case "frames":
            return _frames(m)
        case "audio":
            values = _numbers(m, "audio", pb.ENCODING_INT16, pb.ENCODING_FLOAT32)
            if not 4_000 <= m.sample_rate_hz <= 384_000:
                raise InvalidRequest(
                    f"sample_rate_hz must be 4000 to 384000, not {m.sample_rate_hz}"
                )
            samples = values if values.dtype.kind == "f" else values / np.float32(32768)
            return Audio(samples, m.sample_rate_hz, _span(m))
        case "media":
            return Media(m.data, m.mime_type, m.more, m.preview)
        case "segment":
            return _segment(m)
        case "timings":
            timed = (TimedWord(_span(w), w.start_seconds, w.end_seconds, w.text) for w in m.words)
            return Timings(tuple(timed), _span(m), m.text)
        case "notice":
            return Notice(m.text)
        case "progress":
            return _progress(m)
        case "finish":
            return Finish(m.reason, m.input_tokens, m.output_tokens)
    return unpack_event(field, m)


def _tool_call(m: pb.ToolCall) -> ToolCall:
    return ToolCall(m.id, m.name, m.arguments, m.more)


def _segment(m: pb.Segment) -> Segment:
    words = tuple(
        Word(w.text, w.start_seconds, w.end_seconds, w.confidence, w.speaker) for w in m.words
    )
    return Segment(
        m.text, m.start_seconds, m.end_seconds, m.language, m.partial, words, m.stable, m.speaker
    )


def _frames(m: pb.Frames) -> Frames:
    values = _numbers(m, "frames", pb.ENCODING_FLOAT32, pb.ENCODING_INT32)
    if not m.width or len(values) % m.width or not m.frames_per_second > 0:
        raise InvalidRequest("frames need frames_per_second, and a width that fits the data")
    gain = m.gain if m.HasField("gain") else 1.0
    if not 0 <= gain <= 1000:
        raise InvalidRequest(f"the gain of frames must be from 0 to 1000, not {gain:g}")
    data = values.reshape(-1, m.width)
    return Frames(data, m.format, m.model, m.frames_per_second, _span(m), m.last, m.context, gain)


def _progress(message: pb.Progress) -> Progress:
    return Progress(message.done, message.total, message.unit, message.remaining_seconds)


def _span(message: Any) -> Span:
    return Span(message.span.start, message.span.end)


def _numbers(message: Any, what: str, *encodings: pb.Encoding) -> NDArray[Any]:
    """A message's data. The first of the `encodings` that it may have is the default."""
    encoding = message.encoding or encodings[0]
    if encoding not in encodings:
        raise InvalidRequest(f"{what} must be {' or '.join(map(pb.Encoding.Name, encodings))}")
    data, dtype = bytearray(message.data), np.dtype(_DTYPES[encoding])
    if len(data) % dtype.itemsize:
        raise InvalidRequest(f"{len(data)} bytes of {what} are not a whole number of values")
    values = np.frombuffer(data, dtype)
    if dtype.kind == "f" and not np.isfinite(values).all():
        raise InvalidRequest(f"found NaN or infinity in the {what}")
    return values


def pack_request(request: Request) -> stream_pb2.Params:
    if request.seed is not None and not 0 <= request.seed < 2**64:
        raise InvalidRequest(f"seed must be from 0 to 2**64 - 1, not {request.seed}")
    try:
        return stream_pb2.Params(**vars(request))
    except UnicodeError as error:
        raise InvalidRequest(f"a choice or option is not valid Unicode: {error}") from error


def unpack_request(params: stream_pb2.Params) -> Request:
    speed = params.speed if params.HasField("speed") else 1.0
    if not 0.25 <= speed <= 4:
        raise InvalidRequest(f"speed must be from 0.25 to 4, not {speed:g}")
    return Request(
        voice=params.voice,
        speaker=params.speaker,
        language=params.language,
        speed=speed,
        seed=params.seed if params.HasField("seed") else None,
        options=dict(params.options),
    )


def unpack_priority(start: stream_pb2.Start) -> Priority:
    return _PRIORITIES.get(start.priority, Priority.NORMAL)


def pack_priority(priority: Priority) -> stream_pb2.Priority:
    return cast(stream_pb2.Priority, stream_pb2.Priority.Value(f"PRIORITY_{priority.name}"))


def pack_job(job: Job) -> jobs_pb2.Job:
    return jobs_pb2.Job(**asdict(job))


def unpack_job(job: jobs_pb2.Job) -> Job:
    fields = {field.name: getattr(job, field.name) for field in job.DESCRIPTOR.fields}
    fields["progress"] = _progress(job.progress) if job.HasField("progress") else None
    fields["options"] = dict(job.options)
    return Job(**fields)


def pack_info(info: StageInfo) -> stage_pb2.StageInfo:
    return stage_pb2.StageInfo(
        **{field: getattr(info, field) for field in _IDENTITY},
        options=info.options,
        voices=[asdict(voice) for voice in info.description.voices],
        languages=info.description.languages,
        input_sample_rate_hz=info.description.input_sample_rate,
        context_tokens=info.description.context_tokens,
        media_types=info.description.media_types,
        refused_options=info.description.refused_options,
    )


def unpack_info(info: stage_pb2.StageInfo) -> StageInfo:
    description = Description(
        voices=tuple(Voice(v.name, v.language, tuple(v.speakers)) for v in info.voices),
        languages=tuple(info.languages),
        input_sample_rate=info.input_sample_rate_hz,
        context_tokens=info.context_tokens,
        media_types=tuple(info.media_types),
        refused_options=tuple(info.refused_options),
    )
    identity = {field: getattr(info, field) for field in _IDENTITY}
    return StageInfo(**identity, options=dict(info.options), description=description)
