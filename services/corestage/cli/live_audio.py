"""Audio as it happens, from a microphone or a pipe, and to a loudspeaker."""

import os
import queue
import select
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import numpy as np

from corestage.client.calls import InputWarning
from corestage.client.speaker import BLOCK, Speaker
from corestage_stages import Audio, Unavailable

_BLOCK = 0.1  # seconds
_BACKLOG = 60  # seconds of a microphone's audio that may wait for the server


def input_is_piped() -> bool:
    return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


@contextmanager
def until_interrupted() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that the last words are not lost. The second aborts."""
    stop = threading.Event()

    def on_interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield stop
    finally:
        stop.set()
        signal.signal(signal.SIGINT, before)


def piped(rate: int, stop: threading.Event) -> Iterator[Audio]:
    """Mono 16-bit little-endian samples from standard input."""
    data, source = b"", sys.stdin.fileno()
    while not stop.is_set():
        if select.select([source], [], [], _BLOCK)[0]:
            if not (read := os.read(source, 2 * int(_BLOCK * rate))):
                return
            data += read
            whole = len(data) // 2 * 2
            yield Audio.from_pcm16(data[:whole], rate)
            data = data[whole:]


def _sounddevice() -> ModuleType:
    try:
        return import_module("sounddevice")
    except OSError:
        raise Unavailable(
            "a sound card needs PortAudio; on Debian, install libportaudio2"
        ) from None


@contextmanager
def loudspeaker() -> Iterator[Speaker]:
    """The default one. When the block ends, it plays what is left."""
    sounddevice = _sounddevice()

    def on_block(out: np.ndarray, *_: object) -> None:
        samples = speaker.take(len(out))
        out[: len(samples), 0], out[len(samples) :] = samples, 0

    try:
        rate = int(sounddevice.query_devices(kind="output")["default_samplerate"])
        how = {"channels": 1, "latency": "low", "callback": on_block}
        stream = sounddevice.OutputStream(rate, int(BLOCK * rate), **how)
    except sounddevice.PortAudioError as error:
        raise Unavailable(f"cannot open a loudspeaker ({error}); or pass --output FILE") from None
    speaker = Speaker(rate)
    with stream:
        yield speaker
        while speaker.seconds and stream.active:
            time.sleep(BLOCK)


@contextmanager
def microphone(stop: threading.Event, block: float = _BLOCK) -> Iterator[Iterator[Audio]]:
    """The default one, at its own rate, so many seconds at a time."""
    sounddevice = _sounddevice()
    blocks: queue.Queue[Audio] = queue.Queue(int(_BACKLOG / block))
    lost = threading.Event()

    def on_block(samples: np.ndarray, *details: object) -> None:
        if blocks.full() or details[-1]:  # the last is the device's own word of an overflow
            lost.set()
        if not blocks.full():
            blocks.put(Audio(samples[:, 0].copy(), rate))

    def heard() -> Iterator[Audio]:
        while not stop.is_set() or not blocks.empty():
            if stop.is_set():
                stream.stop()
            if lost.is_set():
                lost.clear()
                warnings.warn("some of the microphone's audio was lost", InputWarning, stacklevel=1)
            try:
                yield blocks.get(timeout=2 * _BLOCK)
            except queue.Empty:
                if not (stream.active or stop.is_set()):
                    raise Unavailable("the microphone has stopped") from None

    try:
        rate = int(sounddevice.query_devices(kind="input")["default_samplerate"])
        stream = sounddevice.InputStream(rate, int(block * rate), channels=1, callback=on_block)
    except sounddevice.PortAudioError as error:
        raise Unavailable(
            f"cannot open a microphone ({error}); or give it recorded audio"
        ) from None
    with stream:
        yield heard()
