"""The gRPC methods, by the names that we use for them."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2

from corestage.v1 import (
    ar_pb2,
    asr_pb2,
    conversation_pb2,
    diarization_pb2,
    diffusion_pb2,
    jobs_pb2,
    models_pb2,
    orchestrator_pb2,
    stage_pb2,
    vocoder_pb2,
)
from corestage_stages import Kind

# The streaming call of each kind of stage.
STAGE_CALLS: Mapping[Kind, MethodDescriptor] = {
    "ar": ar_pb2.DESCRIPTOR.services_by_name["ArService"].methods[0],
    "vocoder": vocoder_pb2.DESCRIPTOR.services_by_name["VocoderService"].methods[0],
    "asr": asr_pb2.DESCRIPTOR.services_by_name["AsrService"].methods[0],
    "diarization": diarization_pb2.DESCRIPTOR.services_by_name["DiarizationService"].methods[0],
    "diffusion": diffusion_pb2.DESCRIPTOR.services_by_name["DiffusionService"].methods[0],
}
DESCRIBE_STAGE = stage_pb2.DESCRIPTOR.services_by_name["StageService"].methods[0]
FRONT_CALLS = orchestrator_pb2.DESCRIPTOR.services_by_name["OrchestratorService"].methods_by_name
CHECK_HEALTH: Any = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]
TALK = conversation_pb2.DESCRIPTOR.services_by_name["ConversationService"].methods[0]
JOB_CALLS = jobs_pb2.DESCRIPTOR.services_by_name["JobService"].methods_by_name
MODEL_CALLS = models_pb2.DESCRIPTOR.services_by_name["ModelService"].methods_by_name


def request_type(method: MethodDescriptor) -> Any:
    return GetMessageClass(method.input_type)


def response_type(method: MethodDescriptor) -> Any:
    return GetMessageClass(method.output_type)


def shape(method: MethodDescriptor) -> str:
    """As gRPC names it: `unary_stream` and so on."""
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)
