from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GenerateRequest(_message.Message):
    __slots__ = ("start", "flow", "text", "sentence", "chat_message", "audio")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SENTENCE_FIELD_NUMBER: _ClassVar[int]
    CHAT_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    text: _items_pb2.Text
    sentence: _items_pb2.Sentence
    chat_message: _items_pb2.ChatMessage
    audio: _items_pb2.Audio
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., sentence: _Optional[_Union[_items_pb2.Sentence, _Mapping]] = ..., chat_message: _Optional[_Union[_items_pb2.ChatMessage, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ...) -> None: ...

class GenerateResponse(_message.Message):
    __slots__ = ("flow", "text", "frames", "audio", "progress", "finish", "notice", "timings", "tool_call", "reasoning", "logprob", "batch")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    LOGPROB_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    text: _items_pb2.Text
    frames: _items_pb2.Frames
    audio: _items_pb2.Audio
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    timings: _items_pb2.Timings
    tool_call: _items_pb2.ToolCall
    reasoning: _items_pb2.Reasoning
    logprob: _items_pb2.Logprob
    batch: _containers.RepeatedCompositeFieldContainer[GenerateResponse]
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., text: _Optional[_Union[_items_pb2.Text, _Mapping]] = ..., frames: _Optional[_Union[_items_pb2.Frames, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., timings: _Optional[_Union[_items_pb2.Timings, _Mapping]] = ..., tool_call: _Optional[_Union[_items_pb2.ToolCall, _Mapping]] = ..., reasoning: _Optional[_Union[_items_pb2.Reasoning, _Mapping]] = ..., logprob: _Optional[_Union[_items_pb2.Logprob, _Mapping]] = ..., batch: _Optional[_Iterable[_Union[GenerateResponse, _Mapping]]] = ...) -> None: ...

class TokenizeRequest(_message.Message):
    __slots__ = ("text", "params")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    text: str
    params: _stream_pb2.Params
    def __init__(self, text: _Optional[str] = ..., params: _Optional[_Union[_stream_pb2.Params, _Mapping]] = ...) -> None: ...

class TokenizeResponse(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ids: _Optional[_Iterable[int]] = ...) -> None: ...
