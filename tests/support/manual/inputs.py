"""The files that a page expects its reader to have."""

import av
import numpy as np
from PIL import Image

from tests.support.books import make_epub
from tests.support.manual.stand_ins import RATE, speech

CODECS = {".wav": "pcm_s16le", ".mp3": "mp3", ".m4a": "aac", ".mp4": "aac", ".mkv": "flac"}


def make_input(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in CODECS:
        _record(path, tracks=2 if path.suffix == ".mkv" else 1)
    elif path.suffix == ".epub":
        make_epub(path, {"one.xhtml": "<h1>The Shore</h1><p>It cost $5.</p>"})
    elif path.suffix == ".png":
        Image.new("RGB", (64, 64), "white").save(path)
    else:  # a text, or weights that no stand-in reads
        path.write_text("Es kostet 5 €.")


def _record(path, tracks):
    """Over a second of speech, in stereo."""
    samples = np.tile(speech().astype(np.float32), (2, 3))
    with av.open(path, "w") as file:
        streams = [file.add_stream(CODECS[path.suffix], rate=RATE) for _ in range(tracks)]
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
            frame.sample_rate, frame.pts = RATE, 0
            file.mux(stream.encode(frame) + stream.encode())
