"""A user's program, which makes every kind of call to the toy server at the given address.

It prints where it found the client.
"""

import asyncio
import sys

import numpy as np

import corestage
from corestage import AsyncClient, Client
from corestage_stages import Audio, CorestageError, InvalidRequest, Media, Message, Segment

SECOND = Audio(np.zeros(16_000, np.float32), 16_000)
WORDS = "word " * 100  # many windows' worth


def error_of(call):
    try:
        list(call)
    except CorestageError as error:
        return error


def blocking(client):
    assert client.ready()
    assert [voice.name for voice in client.describe().stages["the-ar"].description.voices] == [
        "ada",
        "uwe",
    ]
    assert {stage.state for stage in client.status()} == {"ready"}
    assert len(list(client.speak(["Word. "] * 100))) == 100
    assert list(client.transcribe([SECOND] * 20))[-1].end == 20
    reply = client.chat([Message("user", "Hi")], options={"reply": WORDS})
    assert [piece.text for piece in reply] == ["word "] * 100
    outputs = client.run([SECOND], pipeline="parrot", intermediate=True)
    assert {output.stage for output in outputs} == {"the-asr", "the-ar", "the-vocoder"}
    assert list(client.talk([SECOND])) == []

    large, picture = {"repeat": 10**6}, Media(b"heron" * 10**6, "image/toy")
    assert client.generate("heron", options=large) == picture
    job = client.jobs.submit("heron", options=large)
    assert list(client.jobs.watch(job.id))[-1].state == "done"
    assert client.jobs.fetch(job.id) == picture
    endless = client.jobs.submit("owl", options={"steps": 10**6})
    assert client.jobs.cancel(endless.id).state == "cancelled"
    assert {job.id, endless.id} <= {listed.id for listed in client.jobs.list()}

    assert isinstance(error_of(client.speak("a", pipeline="none")), InvalidRequest)
    assert "out of cheese" in str(error_of(client.speak(WORDS, options={"fault": "ar:raise"})))


async def asynchronous(address):
    async with AsyncClient(address) as client:
        assert len([chunk async for chunk in client.speak(["Word. "] * 100)]) == 100
        assert len([text async for text in client.chat("Hi", options={"reply": WORDS})]) == 100
        heard = [segment async for segment in client.transcribe([SECOND] * 20)]
        assert heard[-1] == Segment("heard it", 0, 20)


with Client(sys.argv[1]) as connected:
    blocking(connected)
asyncio.run(asynchronous(sys.argv[1]))
print(corestage.__file__)
