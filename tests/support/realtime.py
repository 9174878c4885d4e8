"""The official SDK's Realtime client, with every event checked against the SDK's own types."""

import base64
import json
from contextlib import contextmanager

import numpy as np
import soxr
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from corestage_stages import Audio

_EVENTS = TypeAdapter(RealtimeServerEvent)
RATE = 24_000


def pcm(audio, silence=0):
    samples = soxr.resample(audio.samples, audio.sample_rate, RATE)
    return Audio(np.concatenate([samples, np.zeros(round(silence * RATE))]), RATE).pcm16()


class Line:
    def __init__(self, connection):
        self.sdk, self.seen = connection, []

    def next(self):
        data = self.sdk._connection.recv(timeout=60)  # which only turns a hang into a failure
        event = _EVENTS.validate_json(data, strict=True)
        assert event.type == json.loads(data)["type"]
        self.seen.append(event)
        return event

    def until(self, type):
        while (event := self.next()).type != type:
            assert event.type != "error", event.error
        return event

    def of(self, type):
        return [event for event in self.seen if event.type == type]

    def deltas(self, kind):
        return [event.delta for event in self.of(f"{kind}.delta")]

    def audio(self):
        return b"".join(map(base64.b64decode, self.deltas("response.output_audio")))

    def update(self, **session):
        self.sdk.session.update(session={"type": self.seen[0].session.type} | session)
        return self.until("session.updated").session

    def append(self, data, piece=4801):
        for at in range(0, len(data), piece):
            self.sdk.input_audio_buffer.append(
                audio=base64.b64encode(data[at : at + piece]).decode()
            )

    def add(self, item, **where):
        self.sdk.conversation.item.create(item=item, **where)
        return self.until("conversation.item.done")

    def type(self, text, role="user", previous=None, **item):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        where = {"previous_item_id": previous} if previous else {}
        return self.add({"type": "message", "role": role, "content": content} | item, **where)

    def respond(self, **response):
        self.sdk.response.create(response=response)
        return self.until("response.done").response

    def refusal(self, event):
        self.sdk._connection.send(event if isinstance(event, str | bytes) else json.dumps(event))
        return self.until("error").error


@contextmanager
def realtime(server, model="gpt-realtime", **query):
    with server.openai.realtime.connect(model=model, extra_query=query) as connection:
        line = Line(connection)
        line.until("session.created")
        yield line
