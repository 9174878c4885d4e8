"""Read users' pictures, and write ours."""

import io
import tempfile
from collections.abc import Sequence

import av
from PIL import Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from corestage_stages import InvalidRequest, Media, Overloaded

FORMATS = {"png": "image/png", "jpeg": "image/jpeg", "webp": "image/webp", "mp4": "video/mp4"}
_READABLE = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")  # not EPS, which runs a program
_MOST_PIXELS = 80_000_000
_BT601 = 5  # FFmpeg's number for the colour space that it converts RGB to
_LARGEST = (2048, 2048)  # no model looks more closely


def read_image(data: bytes) -> Image.Image:
    """Upright and in RGB, with what was transparent made white."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_READABLE)
        if image.width * image.height > _MOST_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):
            image = image.convert("I").point(lambda value: value / 257)
        image = image.convert("RGBA")
    except Image.DecompressionBombError:
        raise Overloaded(f"an image may have {_MOST_PIXELS // 10**6} million pixels") from None
    except UnidentifiedImageError:
        raise InvalidRequest(f"the image is none of {', '.join(_READABLE)}") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InvalidRequest(f"the image is damaged: {error}") from None
    image.thumbnail(_LARGEST)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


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
