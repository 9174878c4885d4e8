from corestage.v1 import items_pb2 as _items_pb2
from corestage.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DiarizeRequest(_message.Message):
    __slots__ = ("start", "flow", "audio", "segment")
    START_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    start: _stream_pb2.Start
    flow: _stream_pb2.Flow
    audio: _items_pb2.Audio
    segment: _items_pb2.Segment
    def __init__(self, start: _Optional[_Union[_stream_pb2.Start, _Mapping]] = ..., flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., audio: _Optional[_Union[_items_pb2.Audio, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ...) -> None: ...

class DiarizeResponse(_message.Message):
    __slots__ = ("flow", "segment", "progress", "finish", "notice", "batch")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    flow: _stream_pb2.Flow
    segment: _items_pb2.Segment
    progress: _items_pb2.Progress
    finish: _items_pb2.Finish
    notice: _items_pb2.Notice
    batch: _containers.RepeatedCompositeFieldContainer[DiarizeResponse]
    def __init__(self, flow: _Optional[_Union[_stream_pb2.Flow, _Mapping]] = ..., segment: _Optional[_Union[_items_pb2.Segment, _Mapping]] = ..., progress: _Optional[_Union[_items_pb2.Progress, _Mapping]] = ..., finish: _Optional[_Union[_items_pb2.Finish, _Mapping]] = ..., notice: _Optional[_Union[_items_pb2.Notice, _Mapping]] = ..., batch: _Optional[_Iterable[_Union[DiarizeResponse, _Mapping]]] = ...) -> None: ...
