"""The playing side of a conversation: holds reply audio, and drops it when the user speaks."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import soxr

from corestage.client.calls import Output
from corestage.records.events import Played, ReplyStarted, SpeechStarted
from corestage_stages import Audio, Samples

BLOCK = 0.02  # seconds that a device is given at a time
_ECHO = 0.3  # seconds for which a room and a sound card's buffers go on sounding


class Speaker:
    """One thread gives it the conversation's outputs, and the sound card's takes samples."""

    def __init__(self, rate: int) -> None:
        self.rate, self._lock = rate, threading.Lock()
        self._turn = self._played = 0
        self._queued = np.zeros(0, np.float32)
        self._resampler: soxr.ResampleStream | None = None
        self._reports: list[Played] = []
        self._sounded = 0.0  # when it last did

    @property
    def seconds(self) -> float:
        """Of audio yet to play."""
        return len(self._queued) / self.rate

    def give(self, output: Output) -> None:
        with self._lock:
            if isinstance(output.item, SpeechStarted) and not output.item.reply_goes_on:
                self._stop()
                self._turn = output.turn
            elif isinstance(output.item, ReplyStarted):
                self._turn, self._played = output.turn, -len(self._queued)
                self._resampler = None
            elif isinstance(audio := output.item, Audio) and output.turn == self._turn:
                self._resampler = self._resampler or soxr.ResampleStream(
                    audio.sample_rate, self.rate, 1
                )
                samples = self._resampler.resample_chunk(audio.samples)
                self._queued = np.concatenate([self._queued, samples])

    def stop(self) -> None:
        """Fall silent, and have the server stop the reply and remember only what was heard."""
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        self._reports.append(Played(self._turn, max(0, self._played) / self.rate))
        self._turn = self._played = 0
        self._queued, self._resampler = self._queued[:0], None

    def take(self, count: int) -> Samples:
        """The next samples, and fewer if there are not so many."""
        with self._lock:
            samples, self._queued = self._queued[:count], self._queued[count:]
            self._played += len(samples)
        if len(samples):
            self._sounded = time.monotonic()
        return samples

    def beside(self, microphone: Iterable[Audio], hold: bool) -> Iterator[Audio | Played]:
        """What to send. With `hold`, the microphone is silenced while it might hear us."""
        for audio in microphone:
            while self._reports:
                yield self._reports.pop(0)
            if hold and time.monotonic() < self._sounded + _ECHO:
                audio = Audio(np.zeros_like(audio.samples), audio.sample_rate)
            yield audio


@contextmanager
def played_by_the_clock(speaker: Speaker, write: Callable[[Audio], None]) -> Iterator[None]:
    """Stands in for a sound card. What is left when the block ends is written at once."""
    over = threading.Event()

    def play(length: int) -> None:
        if len(samples := speaker.take(length)):
            write(Audio(samples, speaker.rate))

    def tick() -> None:
        began = time.monotonic()
        for number in count(1):
            play(round(BLOCK * speaker.rate))
            if over.wait(began + number * BLOCK - time.monotonic()):
                return

    with ThreadPoolExecutor(1) as thread:
        ticking = thread.submit(tick)
        try:
            yield
        finally:
            over.set()
    ticking.result()
    play(round(speaker.seconds * speaker.rate))


def spoken_by_the_clock(recording: Iterable[Audio]) -> Iterator[Audio]:
    """A recording as a microphone would give it."""
    due = time.monotonic()
    for audio in recording:
        size = round(BLOCK * audio.sample_rate)
        for start in range(0, len(audio.samples), size):
            block = Audio(audio.samples[start : start + size], audio.sample_rate)
            due += block.seconds
            time.sleep(max(0, due - time.monotonic()))
            yield block
