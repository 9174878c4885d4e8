"""Slow work stays off the event loop, where it would hold up every request."""

import asyncio
import io
import os
import signal
import threading
import time
from contextlib import aclosing
from unittest.mock import patch

import numpy as np
import soundfile

from corestage.orchestrator import audio_in
from corestage.orchestrator.upload import _Reader
from corestage.wire.limits import Limits
from corestage_stages import Media
from tests.support.servers import wait_for


def test_cancelling_an_upload_neither_joins_nor_awaits_a_decoder_that_searches_for_sound():
    soundfile.write(mp3 := io.BytesIO(), np.zeros(16_000, np.float32), 16_000, format="MP3")
    searching, loop_ran, reads = threading.Event(), threading.Event(), []
    read = _Reader.read

    def held_read(file, size):
        """Once among the zeros, it goes on only after the loop has shown that it runs."""
        if file.tell() > 8 << 20:
            searching.set()
            reads.append(loop_ran.wait(10))
        return read(file, size)

    async def upload():
        yield Media(mp3.getvalue() + bytes(50 << 20))

    async def decode():
        async with aclosing(audio_in.decoded(upload(), Limits())) as items:
            async for _ in items:
                pass

    async def run():
        decoding = asyncio.create_task(decode())
        assert await asyncio.to_thread(searching.wait, 60)
        decoding.cancel()
        await asyncio.sleep(0.05)
        loop_ran.set()
        await asyncio.wait([decoding])

    with patch.object(_Reader, "read", held_read):
        asyncio.run(run())
    assert all(reads)
    assert len(reads) < 20  # of the thousand that the rest of the file would take


def test_a_loop_that_was_held_up_shows_in_the_metrics(toys):
    before = toys.metrics()["corestage_event_loop_lag_seconds_sum",]
    os.kill(toys.process.pid, signal.SIGSTOP)
    time.sleep(1)
    os.kill(toys.process.pid, signal.SIGCONT)
    wait_for(lambda: toys.metrics()["corestage_event_loop_lag_seconds_sum",] > before + 0.7, 10)
