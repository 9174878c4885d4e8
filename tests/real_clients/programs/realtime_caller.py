"""The person at the other end of a framework's call. The arguments name two files of 24 kHz PCM."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

RATE = 24_000
BLOCK = 960  # bytes: 20 ms
KEY, BASE_URL = os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
SOCKET_URL = f"{BASE_URL.replace('http', 'ws', 1)}/realtime"
FIRST, SECOND = (Path(name).read_bytes() for name in sys.argv[1:3])


def _stay_on_this_machine(event, details):
    if event == "socket.getaddrinfo" and details[0] != "127.0.0.1":
        raise OSError(f"the client looked for {details[0]}")


sys.addaudithook(_stay_on_this_machine)


class Caller:
    """The program fills in what its framework reports."""

    def __init__(self):
        self.heard, self.calls, self.errors, self.seconds = [], [], [], 0

    def switch(self, on):
        self.calls.append(on)
        return "It is on."

    async def conversation(self):
        """Asks for a tool, speaks over the long reply that follows, and waits for the next."""
        async for block in self._say(FIRST, lambda: self.calls and self.seconds > 3):
            yield block
        async for block in self._say(bytes(200 * BLOCK) + SECOND, lambda: len(self.heard) > 1):
            yield block
        before = self.seconds
        async for block in self._say(b"", lambda: self.seconds > before):
            yield block

    async def dictation(self):
        for count, speech in enumerate((FIRST, SECOND)):
            async for block in self._say(speech, lambda count=count: len(self.heard) > count):
                yield block

    def report(self):
        print(json.dumps(vars(self), default=str))

    async def _say(self, speech, answered):
        """In real time, and then silence until it is answered."""
        began, at = time.monotonic(), 0
        while at < len(speech) or not (answered() or self.errors):
            assert at < 2 * RATE * 60, f"there was no answer: {vars(self)}"
            yield speech[at : at + BLOCK].ljust(BLOCK, b"\0")
            at += BLOCK
            await asyncio.sleep(began + at / (2 * RATE) - time.monotonic())
