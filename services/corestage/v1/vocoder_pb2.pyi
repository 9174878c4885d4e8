from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class VocodeRequest(_message.Message):
    __slots__ = ("start", "flow", "frames")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    frames: _items_pb2.Frames
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., frames: _Optional[_Union[_items_pb2.Frames, _Mapping]] = ...) -> None: ...

class VocodeResponse(_message.Message):
    __slots__ = ("flow", "audio", "progress", "finish", "notice", "batch")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    audio: _items_pb2.Audio
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    batch: _containers.RepeatedCompositeFieldContainer[VocodeResponse]
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., batch: _Optional[_Iterable[_Union[VocodeResponse, _Mapping]]] = ...) -> None: ...
