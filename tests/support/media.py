"""Small recordings and videos, made in memory."""

import io

import av
import numpy as np
import soundfile

RATE = 16_000


def tone(seconds, hertz=440):
    return (0.4 * np.sin(2 * np.pi * hertz * np.arange(seconds * RATE) / RATE)).astype(np.float32)


def wav(*channels, rate=RATE, subtype="FLOAT", **how):
    file = io.BytesIO()
    soundfile.write(file, np.stack(channels, axis=1), rate, format="WAV", subtype=subtype, **how)
    return file.getvalue()


def video(seconds, tracks, default=None, container="matroska"):
    """`tracks` gives each sound track's samples by its language."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as out:
        picture = out.add_stream("mpeg4", rate=2, width=16, height=16)
        sounds = {name: out.add_stream("flac", rate=RATE, layout="mono") for name in tracks}
        for language, sound in sounds.items():
            sound.metadata["language"] = language
            sound.disposition = av.stream.Disposition.default if language == default else 0
        for language, samples in tracks.items():
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            out.mux(sounds[language].encode(frame) + sounds[language].encode())
        for _ in range(2 * seconds):
            out.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")))
        out.mux(picture.encode())
    return file.getvalue()
