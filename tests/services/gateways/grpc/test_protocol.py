"""The services as a client built from the .proto files sees them."""

import threading

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from corestage.v1.ar_pb2 import TokenizeRequest
from corestage.v1.ar_pb2_grpc import ArServiceStub
from corestage.v1.orchestrator_pb2 import SpeakRequest, TranscribeRequest
from corestage.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from corestage.v1.vocoder_pb2 import VocodeRequest
from corestage.v1.vocoder_pb2_grpc import VocoderServiceStub
from corestage.wire.methods import (
    DESCRIBE_STAGE,
    FRONT_CALLS,
    JOB_CALLS,
    STAGE_CALLS,
    TALK,
    request_type,
)
from tests.support.servers import Journal


@pytest.fixture
def front(toys):
    with grpc.insecure_channel(toys.address) as channel:
        yield OrchestratorServiceStub(channel)


def assert_refused(replies, message):
    with pytest.raises(grpc.RpcError) as caught:
        list(replies)
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert message in caught.value.details()


@pytest.mark.parametrize("name", ["Orchestrator", "Ar", "Vocoder", "Asr", "Diffusion"])
def test_every_process_has_health_and_reflection(toys, name):
    address = toys.address if name == "Orchestrator" else toys.stage_address(f"the-{name.lower()}")
    service = f"corestage.v1.{name}Service"
    with grpc.insecure_channel(address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert {service, "grpc.health.v1.Health"} <= set(database.get_services())
        assert DescriptorPool(database).FindServiceByName(service).methods[0].server_streaming
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_one_bare_message_gets_five_minutes_of_plain_pcm(front):
    replies = list(front.Speak(iter([SpeakRequest(text={"text": "word " * 3000})])))
    assert {reply.WhichOneof("item") for reply in replies} == {"audio"}
    assert sum(len(reply.audio.data) for reply in replies) == 300 * 24_000 * 2


def test_a_reader_without_credits_still_stops_the_producer_in_the_end(front, tmp_path):
    journal = Journal(tmp_path / "journal")
    start = {"params": {"options": journal.option | {"repeat": "1e9"}}}
    call = front.Speak(iter([SpeakRequest(start=start, text={"text": "word"})]))
    next(call)
    assert journal.settled_count("ar output") * 4800 < 32e6  # bytes
    call.cancel()


def test_closing_the_stream_lifts_the_window(front):
    request = SpeakRequest(start={"window": 1}, text={"text": "word " * 20})
    assert sum(reply.HasField("audio") for reply in front.Speak(iter([request]))) == 20


def test_sending_without_credit_is_refused(front):
    over = threading.Event()

    def requests():
        yield SpeakRequest(start={"window": 1})
        yield from [SpeakRequest(text={"text": "Word. "})] * 200
        over.wait(60)

    assert_refused(front.Speak(requests()), "without credit")
    over.set()


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ([], "before its first message"),
        ([{"start": {"window": 1000}}], "window may be 64 at most"),
        ([{}, {"start": {}}], "only the first message"),
        ([{"audio": {"data": b"\0\0"}}], "sample_rate_hz must be"),
        ([{"audio": {"data": b"\0", "sample_rate_hz": 8000}}], "not a whole number"),
        ([{"audio": {"data": b"\xff" * 4, "encoding": "ENCODING_FLOAT32"}}], "NaN"),
        ([{"audio": {"encoding": "ENCODING_INT32"}}], "must be ENCODING_INT16 or"),
        ([{"media": {"data": b"RIFF", "more": True}}], "middle of a file"),
        ([{"media": {"data": b"not a recording"}}], "not audio or video"),
    ],
)
def test_malformed_streams_are_refused(front, requests, message):
    assert_refused(front.Transcribe(TranscribeRequest(**fields) for fields in requests), message)


@pytest.mark.parametrize(
    ("frames", "message"),
    [({"format": "piper.latents"}, "takes toy frames"), ({"width": 3}, "a width that fits")],
)
def test_a_vocoder_refuses_frames_that_are_not_its_own(toys, frames, message):
    fine = {"data": bytes(4), "width": 1, "format": "toy", "frames_per_second": 10}
    with grpc.insecure_channel(toys.stage_address("the-vocoder")) as channel:
        requests = iter([VocodeRequest(frames=fine | frames)])
        assert_refused(VocoderServiceStub(channel).Vocode(requests), message)


def test_an_ar_stage_tokenizes(toys):
    with grpc.insecure_channel(toys.stage_address("the-ar")) as channel:
        assert ArServiceStub(channel).Tokenize(TokenizeRequest(text="Hi")).ids == [72, 105]


def every_call():
    for method in (*FRONT_CALLS.values(), TALK, *JOB_CALLS.values()):
        yield pytest.param(None, method, id=method.name)
    for kind, stream in STAGE_CALLS.items():
        for method in (*stream.containing_service.methods, DESCRIBE_STAGE):
            yield pytest.param(f"the-{kind}", method, id=f"{kind}-{method.name}")


@pytest.mark.parametrize(("stage", "method"), list(every_call()))
def test_every_call_refuses_malformed_and_out_of_order_messages(request, stage, method):
    toys = request.getfixturevalue("toy_speakers" if stage == "the-diarization" else "toys")
    streams = [[b"\xff\xff\xff"]]
    if method.client_streaming:
        kind = request_type(method)
        route = {"route": {"pipeline": "speak"}} if method.name == "Run" else {}
        opening = kind(start={}, **route).SerializeToString()
        speedy = kind(start={"params": {"speed": float("nan")}}, **route).SerializeToString()
        streams += [[], [opening, b"\xff"], [opening, opening], [speedy]]
    with grpc.insecure_channel(toys.stage_address(stage) if stage else toys.address) as channel:
        call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        for messages in streams:
            assert_refused(call(iter(messages)), "")
