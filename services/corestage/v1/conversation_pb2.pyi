from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import orchestrator_pb2 as _orchestrator_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TalkRequest(_message.Message):
    __slots__ = ("start", "flow", "route", "audio", "played", "chat_message", "commit", "clear", "respond", "cancel", "update")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PLAYED_FIELD_NUMBER: _ClassVar[int]
    CHAT_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    RESPOND_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    route: _orchestrator_pb2.Route
    audio: _items_pb2.Audio
    played: Played
    chat_message: _items_pb2.ChatMessage
    commit: Commit
    clear: Clear
    respond: Respond
    cancel: Cancel
    update: Update
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., route: _Optional[_Union[_orchestrator_pb2.Route, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., played: _Optional[_Union[Played, _Mapping]] = ..., chat_message: _Optional[_Union[_items_pb2.ChatMessage, _Mapping]] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ..., clear: _Optional[_Union[Clear, _Mapping]] = ..., respond: _Optional[_Union[Respond, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., update: _Optional[_Union[Update, _Mapping]] = ...) -> None: ...

class TalkResponse(_message.Message):
    __slots__ = ("flow", "turn", "speech_started", "segment", "text", "audio", "turn_report", "finish", "notice", "committed", "reply_started", "reply_ended", "tool_call", "reasoning")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    SPEECH_STARTED_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    TURN_REPORT_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    COMMITTED_FIELD_NUMBER: _ClassVar[int]
    REPLY_STARTED_FIELD_NUMBER: _ClassVar[int]
    REPLY_ENDED_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    turn: int
    speech_started: SpeechStarted
    segment: _items_pb2.Segment
    text: _items_pb2.Text
    audio: _items_pb2.Audio
    turn_report: TurnReport
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    committed: Committed
    reply_started: ReplyStarted
    reply_ended: ReplyEnded
    tool_call: _items_pb2.ToolCall
    reasoning: _items_pb2.Reasoning
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., turn: _Optional[int] = ..., speech_started: _Optional[_Union[SpeechStarted, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., turn_report: _Optional[_Union[TurnReport, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., committed: _Optional[_Union[Committed, _Mapping]] = ..., reply_started: _Optional[_Union[ReplyStarted, _Mapping]] = ..., reply_ended: _Optional[_Union[ReplyEnded, _Mapping]] = ..., tool_call: _Optional[_Union[_items_pb2.ToolCall, _Mapping]] = ..., reasoning: _Optional[_Union[_items_pb2.Reasoning, _Mapping]] = ...) -> None: ...

class SpeechStarted(_message.Message):
    __slots__ = ("reply_goes_on",)
    REPLY_GOES_ON_FIELD_NUMBER: _ClassVar[int]
    reply_goes_on: bool
    def __init__(self, reply_goes_on: bool = ...) -> None: ...

class Played(_message.Message):
    __slots__ = ("turn", "seconds")
    TURN_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    turn: int
    seconds: float
    def __init__(self, turn: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Clear(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Respond(_message.Message):
    __slots__ = ("params",)
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    params: _stream_pb2.Params
    def __init__(self, params: _Optional[_Union[_stream_pb2.Params, _Mapping]] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Update(_message.Message):
    __slots__ = ("params",)
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    params: _stream_pb2.Params
    def __init__(self, params: _Optional[_Union[_stream_pb2.Params, _Mapping]] = ...) -> None: ...

class Committed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReplyStarted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReplyEnded(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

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
