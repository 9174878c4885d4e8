from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import stage_pb2 as _stage_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Route(_message.Message):
    __slots__ = ("pipeline", "model", "intermediate")
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INTERMEDIATE_FIELD_NUMBER: _ClassVar[int]
    pipeline: str
    model: str
    intermediate: bool
    def __init__(self, pipeline: _Optional[str] = ..., model: _Optional[str] = ..., intermediate: bool = ...) -> None: ...

class SpeakRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "text", "audio", "media")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: Route
    text: _items_pb2.Text
    audio: _items_pb2.Audio
    media: _items_pb2.Media
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[Route, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ...) -> None: ...

class SpeakResponse(_message.Message):
    __slots__ = ("flow", "audio", "progress", "finish", "notice", "timings")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    audio: _items_pb2.Audio
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    timings: _items_pb2.Timings
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., timings: _Optional[_Union[_items_pb2.Timings, _Mapping]] = ...) -> None: ...

class TranscribeRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "audio", "media")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: Route
    audio: _items_pb2.Audio
    media: _items_pb2.Media
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[Route, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ...) -> None: ...

class TranscribeResponse(_message.Message):
    __slots__ = ("flow", "segment", "progress", "finish", "notice")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    segment: _items_pb2.Segment
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ...) -> None: ...

class ChatRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "text", "chat_message")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CHAT_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: Route
    text: _items_pb2.Text
    chat_message: _items_pb2.ChatMessage
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[Route, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., chat_message: _Optional[_Union[_items_pb2.ChatMessage, _Mapping]] = ...) -> None: ...

class ChatResponse(_message.Message):
    __slots__ = ("flow", "text", "progress", "finish", "notice", "tool_call", "reasoning", "logprob")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    LOGPROB_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    text: _items_pb2.Text
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    tool_call: _items_pb2.ToolCall
    reasoning: _items_pb2.Reasoning
    logprob: _items_pb2.Logprob
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., tool_call: _Optional[_Union[_items_pb2.ToolCall, _Mapping]] = ..., reasoning: _Optional[_Union[_items_pb2.Reasoning, _Mapping]] = ..., logprob: _Optional[_Union[_items_pb2.Logprob, _Mapping]] = ...) -> None: ...

class GenerateMediaRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "text", "media")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: Route
    text: _items_pb2.Text
    media: _items_pb2.Media
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[Route, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ...) -> None: ...

class GenerateMediaResponse(_message.Message):
    __slots__ = ("flow", "media", "progress", "finish", "notice")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    media: _items_pb2.Media
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "text", "chat_message", "audio", "media", "frames")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CHAT_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: Route
    text: _items_pb2.Text
    chat_message: _items_pb2.ChatMessage
    audio: _items_pb2.Audio
    media: _items_pb2.Media
    frames: _items_pb2.Frames
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[Route, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., chat_message: _Optional[_Union[_items_pb2.ChatMessage, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ..., frames: _Optional[_Union[_items_pb2.Frames, _Mapping]] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("flow", "stage", "text", "frames", "audio", "media", "segment", "progress", "finish", "notice", "timings", "tool_call", "reasoning", "logprob")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    MEDIA_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    LOGPROB_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    stage: str
    text: _items_pb2.Text
    frames: _items_pb2.Frames
    audio: _items_pb2.Audio
    media: _items_pb2.Media
    segment: _items_pb2.Segment
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    timings: _items_pb2.Timings
    tool_call: _items_pb2.ToolCall
    reasoning: _items_pb2.Reasoning
    logprob: _items_pb2.Logprob
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., stage: _Optional[str] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., frames: _Optional[_Union[_items_pb2.Frames, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., media: _Optional[_Union[_items_pb2.Media, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., timings: _Optional[_Union[_items_pb2.Timings, _Mapping]] = ..., tool_call: _Optional[_Union[_items_pb2.ToolCall, _Mapping]] = ..., reasoning: _Optional[_Union[_items_pb2.Reasoning, _Mapping]] = ..., logprob: _Optional[_Union[_items_pb2.Logprob, _Mapping]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("stages", "pipelines")
    STAGES_FIELD_NUMBER: _ClassVar[int]
    PIPELINES_FIELD_NUMBER: _ClassVar[int]
    stages: _containers.RepeatedCompositeFieldContainer[_stage_pb2.StageInfo]
    pipelines: _containers.RepeatedCompositeFieldContainer[PipelineInfo]
    def __init__(self, stages: _Optional[_Iterable[_Union[_stage_pb2.StageInfo, _Mapping]]] = ..., pipelines: _Optional[_Iterable[_Union[PipelineInfo, _Mapping]]] = ...) -> None: ...

class PipelineInfo(_message.Message):
    __slots__ = ("name", "stages")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    name: str
    stages: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., stages: _Optional[_Iterable[str]] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("stages",)
    STAGES_FIELD_NUMBER: _ClassVar[int]
    stages: _containers.RepeatedCompositeFieldContainer[StageStatus]
    def __init__(self, stages: _Optional[_Iterable[_Union[StageStatus, _Mapping]]] = ...) -> None: ...

class StageStatus(_message.Message):
    __slots__ = ("name", "kind", "model", "state", "pid", "cpus", "background", "memory_bytes", "active", "queued", "load", "restarts", "replicas")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    model: str
    state: str
    pid: int
    cpus: _containers.RepeatedScalarFieldContainer[int]
    background: bool
    memory_bytes: int
    active: int
    queued: int
    load: float
    restarts: int
    replicas: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., model: _Optional[str] = ..., state: _Optional[str] = ..., pid: _Optional[int] = ..., cpus: _Optional[_Iterable[int]] = ..., background: bool = ..., memory_bytes: _Optional[int] = ..., active: _Optional[int] = ..., queued: _Optional[int] = ..., load: _Optional[float] = ..., restarts: _Optional[int] = ..., replicas: _Optional[int] = ...) -> None: ...
