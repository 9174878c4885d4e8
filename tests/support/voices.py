"""Recordings that can be told apart, and voices stored from them."""

import io

import numpy as np
import soundfile

from corestage_stages import Audio
from tests.support.servers import corestage


def tone(hertz=220, seconds=1.0, rate=24_000):
    samples = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    return Audio.from_pcm16(Audio(samples, rate).pcm16(), rate)


def wav(audio):
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(audio.pcm16(), "<i2"), audio.sample_rate, format="WAV")
    return file.getvalue()


def try_add(name, *flags, audio=None):
    file = wav(audio or tone())
    result = corestage("voices", "add", *flags, "--", name, "-", input=file, text=False)
    result.stderr = result.stderr.decode()
    return result


def add(name, *flags, audio=None):
    result = try_add(name, *flags, audio=audio)
    assert result.returncode == 0, result.stderr
