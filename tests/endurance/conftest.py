"""The starter's models and a tiny picture model, under mixed requests whose results are known."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx2
import pytest

from corestage.bench.conversation import QUESTIONS, recorded
from corestage.bench.speech import PROMPTS
from corestage_stages import Overloaded, Unavailable
from tests.support.diffusion import config_of, make_checkpoint
from tests.support.servers import STARTER, serve

HANG = 120  # seconds


class Load:
    def __init__(self, server):
        self.server, self.endings = server, Counter()
        client, how = server.client, {"seed": 1, "timeout": HANG}
        questions = [recorded(client, text) for text in QUESTIONS]
        small = {"width": 64, "height": 64}

        def over_http(text):
            asked = {"input": text, "seed": 1, "response_format": "mp3"}
            try:
                reply = httpx2.post(f"{server.url}/v1/audio/speech", json=asked, timeout=HANG)
            except httpx2.RemoteProtocolError as error:  # how a reply that has begun must fail
                raise Unavailable("stage lost") from error
            if reply.status_code in (429, 503):
                raise Unavailable(reply.json()["error"]["message"])
            yield reply.raise_for_status().content

        def picture(text):
            yield client.generate(text, options=small, **how).data

        def conversation(audio):
            for output in client.talk([audio], options={"max_tokens": 12}, **how):
                if error := getattr(output.item, "error", ""):
                    raise Unavailable(error)
                yield getattr(output.item, "reply", "").encode()

        kinds = [
            (lambda text: (a.pcm16() for a in client.speak(text, **how)), PROMPTS),
            (lambda audio: (s.text.encode() for s in client.transcribe(audio, **how)), questions),
            (
                lambda text: (
                    t.text.encode() for t in client.chat(text, options={"max_tokens": 24}, **how)
                ),
                QUESTIONS,
            ),
            (over_http, PROMPTS[:4]),
            (picture, QUESTIONS),
            (conversation, questions),
        ]
        self._kinds = [[(ask, x, b"".join(ask(x))) for x in inputs] for ask, inputs in kinds]

    @contextmanager
    def applied(self, callers, pause=0.0):
        """A tenth of the requests are left after their first output."""
        over = threading.Event()

        def call(rng):
            while not over.is_set():
                self.endings[self._one(rng)] += 1
                time.sleep(pause)

        with ThreadPoolExecutor(callers) as pool:
            calling = [pool.submit(call, random.Random(seed)) for seed in range(callers)]
            try:
                yield
            finally:
                over.set()
        for caller in calling:
            caller.result()

    def _one(self, rng):
        ask, given, whole = rng.choice(rng.choice(self._kinds))
        try:
            with closing(ask(given)) as outputs:
                if rng.random() < 0.1:
                    next(outputs)
                    return "left"
                return "whole" if b"".join(outputs) == whole else f"wrong: {ask.__name__}"
        except (Unavailable, Overloaded) as error:
            time.sleep(0.3)
            return "clear error" if "stage" in str(error) else f"unclear: {error}"
        except Exception as error:
            return f"unclear: {error!r}"


@pytest.fixture
def load(tmp_path):
    make_checkpoint("klein", tmp_path / "klein")
    with serve(STARTER + config_of(pictures=(tmp_path / "klein", ""))) as server:
        yield Load(server)
