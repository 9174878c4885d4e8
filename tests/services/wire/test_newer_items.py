"""Peers of different releases, of which one knows an item type that the other does not."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import grpc
import pytest

from corestage import AsyncClient, Client
from corestage.v1.ar_pb2 import GenerateResponse
from corestage.v1.orchestrator_pb2 import SpeakRequest, SpeakResponse
from corestage.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from corestage.wire import codec
from corestage.wire.duplex import Duplex
from corestage_stages import Notice, Text

NEWER_ITEM = b"\xa2\x06\x02\x08\x01"  # field 100, a message
AUDIO = SpeakResponse(audio={"data": bytes(2), "sample_rate_hz": 8000}).SerializeToString()


@pytest.fixture(scope="module")
def newer_server():
    """It keeps to its credits, and sends 20 newer items before each chunk of audio."""

    def speak(requests, _):
        credits = next(requests).start.window
        for reply in ([NEWER_ITEM] * 20 + [AUDIO]) * 2:
            while not credits:
                credits += next(requests).flow.credits
            credits -= 1
            yield reply
        yield SpeakResponse(flow={"end": True}).SerializeToString()
        list(requests)

    handler = grpc.stream_stream_rpc_method_handler(speak, SpeakRequest.FromString)
    service = "corestage.v1.OrchestratorService"
    routes = [grpc.method_handlers_generic_handler(service, {"Speak": handler})]
    server = grpc.server(ThreadPoolExecutor(2), routes)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0)


def test_the_client_skips_and_credits_them(newer_server):
    with Client(newer_server) as client:
        assert len(list(client.speak("a", timeout=10))) == 2


def test_the_async_client_skips_and_credits_them(newer_server):
    async def speak():
        async with AsyncClient(newer_server) as client:
            return [chunk async for chunk in client.speak("a", timeout=10)]

    assert len(asyncio.run(speak())) == 2


def test_the_server_refuses_input_that_it_would_otherwise_lose(toys):
    requests = [SpeakRequest(text={"text": "a"}), SpeakRequest.FromString(NEWER_ITEM)]
    with (
        grpc.insecure_channel(toys.address) as channel,
        pytest.raises(grpc.RpcError, match="an item that this call cannot take"),
    ):
        list(OrchestratorServiceStub(channel).Speak(iter(requests)))


class Recorder:
    def __init__(self):
        self.messages, self.flushed = [], asyncio.Event()
        self.post = self.messages.append
        self.flushed.set()


def sent(items, accepts, window=0):
    """The fields of the items in each message."""
    transport = Recorder()

    async def send():
        duplex = Duplex(transport, GenerateResponse, window, accepts)
        sending = asyncio.create_task(duplex.send(*items))
        while not sending.done():
            await asyncio.sleep(0)
            duplex.grant(window)

    asyncio.run(send())
    return [[part.WhichOneof("item") for part in (m, *m.batch)] for m in transport.messages]


def test_a_newer_item_goes_only_to_a_caller_that_asks_for_it():
    items = [Text("a"), Notice("b")]
    with patch.object(codec, "_FIRST_RELEASE", codec._FIRST_RELEASE - {"notice"}):
        assert sent(items, accepts=[]) == [["text"]]
        assert sent(items, codec.newer_items()) == [["text"], ["notice"]]


def test_ready_items_travel_together_only_to_a_caller_that_asks_and_within_its_credit():
    items = [Text("a")] * 5
    assert sent(items, accepts=[], window=4) == [["text"]] * 5
    assert sent(items, accepts=["batch"], window=4) == [["text"] * 4, ["text"]]
    assert sent([Text("a" * 200_000)] * 6, accepts=["batch"]) == [["text"] * 5, ["text"]]
