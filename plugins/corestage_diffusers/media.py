"""Write pictures and videos."""

import io
import tempfile
from collections.abc import Sequence

import av
from PIL import Image, PngImagePlugin

from corestage_shared.pictures.request import FORMATS
from corestage_stages import Media

_BT601 = 5  # FFmpeg's number for the colour space that it converts RGB to


def write_image(image: Image.Image, form: str, seed: int | None = None) -> Media:
    """A PNG records its seed."""
    file, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("seed", str(seed))
    image.save(file, form, quality=95, pnginfo=notes)
    return Media(file.getvalue(), FORMATS[form])


def write_video(frames: Sequence[Image.Image], fps: int, lossless: bool = False) -> Media:
    """H.264 with its index at the front. Unless `lossless`, browsers and phones play it."""
    codec, layout, quality = (
        ("libx264rgb", "rgb24", "0") if lossless else ("libx264", "yuv420p", "18")
    )
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        with av.open(file.name, "w", options={"movflags": "faststart"}) as container:
            stream = container.add_stream(codec, fps, {"crf": quality})
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height, stream.pix_fmt = *frames[0].size, layout
            if not lossless:  # or players would assume BT.709 for a large picture
                stream.codec_context.colorspace = _BT601
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
        return Media(file.read(), FORMATS["mp4"])
