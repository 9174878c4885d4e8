from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import orchestrator_pb2 as _orchestrator_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TalkRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "audio", "played")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PLAYED_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: _orchestrator_pb2.Route
    audio: _items_pb2.Audio
    played: Played
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[_orchestrator_pb2.Route, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., played: _Optional[_Union[Played, _Mapping]] = ...) -> None: ...

class TalkResponse(_message.Message):
    __slots__ = ("flow", "turn", "speech_started", "segment", "text", "audio", "turn_report", "finish", "notice")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    SPEECH_STARTED_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    TURN_REPORT_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    turn: int
    speech_started: SpeechStarted
    segment: _items_pb2.Segment
    text: _items_pb2.Text
    audio: _items_pb2.Audio
    turn_report: TurnReport
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., turn: _Optional[int] = ..., speech_started: _Optional[_Union[SpeechStarted, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., turn_report: _Optional[_Union[TurnReport, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ...) -> None: ...

class SpeechStarted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Played(_message.Message):
    __slots__ = ("turn", "seconds")
    TURN_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    turn: int
    seconds: float
    def __init__(self, turn: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class TurnReport(_message.Message):
    __slots__ = ("question", "reply", "interrupted", "silence_seconds", "stages", "error")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    SILENCE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    question: str
    reply: str
    interrupted: bool
    silence_seconds: float
    stages: _containers.RepeatedCompositeFieldContainer[StageTime]
    error: str
    def __init__(self, question: _Optional[str] = ..., reply: _Optional[str] = ..., interrupted: bool = ..., silence_seconds: _Optional[float] = ..., stages: _Optional[_Iterable[_Union[StageTime, _Mapping]]] = ..., error: _Optional[str] = ...) -> None: ...

class StageTime(_message.Message):
    __slots__ = ("stage", "seconds")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    stage: str
    seconds: float
    def __init__(self, stage: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...
