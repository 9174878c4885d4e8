from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DescribeStageRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeStageResponse(_message.Message):
    __slots__ = ("stage", "replica", "machine", "cpus")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    REPLICA_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    stage: StageInfo
    replica: str
    machine: str
    cpus: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, stage: _Optional[_Union[StageInfo, _Mapping]] = ..., replica: _Optional[str] = ..., machine: _Optional[str] = ..., cpus: _Optional[_Iterable[int]] = ...) -> None: ...

class StageInfo(_message.Message):
    __slots__ = ("name", "kind", "plugin", "model", "precision", "voices", "languages", "input_sample_rate_hz", "options", "context_tokens", "media_types", "refused_options")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PLUGIN_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    VOICES_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    INPUT_SAMPLE_RATE_HZ_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    MEDIA_TYPES_FIELD_NUMBER: _ClassVar[int]
    REFUSED_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    plugin: str
    model: str
    precision: str
    voices: _containers.RepeatedCompositeFieldContainer[Voice]
    languages: _containers.RepeatedScalarFieldContainer[str]
    input_sample_rate_hz: int
    options: _containers.ScalarMap[str, str]
    context_tokens: int
    media_types: _containers.RepeatedScalarFieldContainer[str]
    refused_options: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., plugin: _Optional[str] = ..., model: _Optional[str] = ..., precision: _Optional[str] = ..., voices: _Optional[_Iterable[_Union[Voice, _Mapping]]] = ..., languages: _Optional[_Iterable[str]] = ..., input_sample_rate_hz: _Optional[int] = ..., options: _Optional[_Mapping[str, str]] = ..., context_tokens: _Optional[int] = ..., media_types: _Optional[_Iterable[str]] = ..., refused_options: _Optional[_Iterable[str]] = ...) -> None: ...

class Voice(_message.Message):
    __slots__ = ("name", "language", "speakers")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    SPEAKERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    language: str
    speakers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., language: _Optional[str] = ..., speakers: _Optional[_Iterable[str]] = ...) -> None: ...
