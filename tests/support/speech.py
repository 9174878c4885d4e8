"""Recordings with transcripts."""

import json
import os
from pathlib import Path

import numpy as np
import soundfile
import soxr

from corestage_runtime.recognition.windows import Cutter

VARIABLE = "CORESTAGE_SPEECH_DATA"
RATE = 16_000


def speech_folder():
    return Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None


def recordings(manifest):
    """The lines of a manifest, each with the full path of its audio."""
    lines = map(json.loads, manifest.read_text().splitlines())
    return [line | {"audio": manifest.parent / line["audio"]} for line in lines]


def read(clip):
    samples, rate = soundfile.read(clip["audio"], dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def spoken_part(clip):
    """Without the silence at its ends."""
    cutter = Cutter(10, live=False, vad=True)
    (window,) = *cutter.feed(read(clip)), *cutter.flush()
    voiced = np.flatnonzero(window.speech)
    return window.part(voiced[0], voiced[-1] + 1).samples


def joined(clips):
    """One recording and its transcript."""
    return np.concatenate(list(map(read, clips))), " ".join(clip["text"] for clip in clips)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)
