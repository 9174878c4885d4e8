"""Requests on the Realtime API, the playground's socket and Wyoming."""

import asyncio
import base64
import json
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed, InvalidMessage
from websockets.sync.client import connect
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop

from tests.faults.cases import HANG, HEARD, SPEECH, TALK, CutOff, Refused, kinds_on
from tests.support.realtime import pcm

REALTIME, using_realtime = kinds_on("realtime")
PLAYGROUND, using_playground = kinds_on("playground")
WYOMING, using_wyoming = kinds_on("wyoming")


@contextmanager
def websocket(url):
    """Gives a function that sends messages, and gives the events up to one of a type."""

    def exchange(*messages, until):
        with suppress(ConnectionClosed):  # an error may be waiting to be read
            for message in messages:
                line.send(message if isinstance(message, bytes) else json.dumps(message))
        events = []
        while not events or events[-1]["type"] != until:
            events.append(event := json.loads(line.recv(HANG)))
            details = event.get("response", {}).get("status_details") or {}
            if error := event.get("error") or details.get("error"):
                raise Refused(error if isinstance(error, str) else error["message"])
        return events

    try:
        with connect(url, open_timeout=HANG, proxy=None, max_queue=None) as line:
            yield exchange
    except (ConnectionClosed, ConnectionError, InvalidMessage, EOFError) as error:
        raise CutOff from error


def sound_in(events, kind, field):
    return b"".join(base64.b64decode(event[field]) for event in events if event["type"] == kind)


@using_realtime(*TALK)
def converse(address, case):
    listening = {"turn_detection": None, "transcription": {"model": "whisper-1"}}
    session = {"type": "realtime", "options": case.chatting, "audio": {"input": listening}}
    with websocket(f"ws://{address}/v1/realtime") as exchange:
        *_, heard = exchange(
            {"type": "session.update", "session": session},
            {
                "type": "input_audio_buffer.append",
                "audio": base64.b64encode(pcm(case.sound)).decode(),
            },
            {"type": "input_audio_buffer.commit"},
            until="conversation.item.input_audio_transcription.completed",
        )
        events = exchange({"type": "response.create"}, until="response.done")
    assert (heard["transcript"], events[-1]["response"]["status"]) == (HEARD, "completed")
    assert sound_in(events, "response.output_audio.delta", "delta") == case.speech


@using_playground(*TALK)
def talk(address, case):
    update = {"type": "update", "options": case.chatting | {"turn_detection": "none"}}
    with websocket(f"ws://{address}/playground/talk?rate=16000") as exchange:
        *_, report = exchange(update, case.sound.pcm16(), {"type": "commit"}, until="turn_report")
        events = exchange({"type": "respond"}, until="reply_ended")
        if events[-1]["reason"] == "failed":
            exchange(until="turn_report")
    assert (report["question"], events[-1]["reason"]) == (HEARD, "stop")
    assert sound_in(events, "audio", "pcm") == case.speech


@using_playground("the-asr")
def dictate(address, case):
    with websocket(f"ws://{address}/playground/dictate?rate=16000") as exchange:
        *_, last, _ = exchange(case.sound.pcm16(), {"type": "end"}, until="done")
    assert (last["text"], round(last["end"], 3)) == (HEARD, case.seconds)


def wyoming(address, *messages, until):
    async def write(client):
        with suppress(ConnectionError):  # an error may be waiting to be read
            for message in messages:
                await client.write_event(message.event())

    async def exchange():
        events = []
        async with AsyncTcpClient(*address.split(":")) as client:
            await write(client)
            while not events or events[-1].type != until:
                if not (event := await client.read_event()):
                    raise CutOff
                if event.type == "error":
                    raise Refused(event.data["text"])
                events.append(event)
        return events

    try:
        return asyncio.run(exchange())
    except (ConnectionError, EOFError) as error:
        raise CutOff from error


def payloads(events):
    return b"".join(event.payload for event in events if event.type == "audio-chunk")


@using_wyoming(*SPEECH)
def speak(address, case):
    assert payloads(wyoming(address, Synthesize(case.text), until="audio-stop")) == case.speech


@using_wyoming(*SPEECH)
def speak_in_pieces(address, case):
    pieces = (SynthesizeChunk(f"{word} ") for word in case.text.split())
    messages = (SynthesizeStart(), *pieces, SynthesizeStop())
    assert payloads(wyoming(address, *messages, until="synthesize-stopped")) == case.speech


@using_wyoming("the-asr")
def transcribe(address, case):
    data, form = case.sound.pcm16(), (16_000, 2, 1)
    chunks = (AudioChunk(*form, data[at : at + 8000]) for at in range(0, len(data), 8000))
    messages = (Transcribe(), AudioStart(*form), *chunks, AudioStop())
    assert wyoming(address, *messages, until="transcript")[-1].data["text"] == HEARD


@using_wyoming("the-chat")
def chat(address, _):
    *_, answer, _ = wyoming(address, Transcript("Hi."), until="handled-stop")
    if answer.type == "not-handled":
        raise Refused(answer.data["text"])
    assert answer.data["text"] == "chatter"


@using_wyoming()
def describe(address, _):
    assert wyoming(address, Describe(), until="info")[-1].data["tts"]
