"""What a diffusion stage is asked: a prompt, users' pictures, and the result's form."""

import io
import math
from collections.abc import Sequence

import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from corestage_runtime import Script, next_input
from corestage_stages import Inbox, InvalidRequest, Overloaded, Request, Text, not_found

FORMATS = {"png": "image/png", "jpeg": "image/jpeg", "webp": "image/webp", "mp4": "video/mp4"}
LONGEST_SIDE = 4096  # pixels, of a result
SIDES, FPS, STEPS, GUIDANCE = (16, LONGEST_SIDE), (1, 120), (1, 1000), (0, 100)  # least and most
_MOST_FRAMES = 1001
_FRAME_STEP = 4  # the video VAEs' stride in time
# Not EPS, which runs a program. HEIF is the format of .heic files.
_READABLE = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
_MOST_PIXELS = 80_000_000
_LARGEST = (2048, 2048)  # no model looks more closely
_LONGEST_PROMPT = 20_000  # characters
_MOST_IMAGE_BYTES = 64 << 20
_MOST_IMAGES = 8


def chosen_format(request: Request, formats: Sequence[str]) -> str:
    form = request.options.get("format", formats[0]).lower().replace("jpg", "jpeg")
    if form not in formats:
        raise not_found("format for this model", form, formats)
    return form


def chosen_frames(request: Request, fps: int, video: bool) -> int:
    """Zero for a picture, or when the request does not say."""
    seconds = request.number("seconds", 0, 0.1, (_MOST_FRAMES - 1) / fps)
    lasting = math.ceil(seconds * fps / _FRAME_STEP) * _FRAME_STEP + 1 if seconds else 0
    frames = request.integer("num_frames", lasting, 1, _MOST_FRAMES)
    if frames > 1 and not video:
        raise InvalidRequest("this model makes pictures, so num_frames must be 1")
    if frames and frames % _FRAME_STEP != 1:
        near = frames // _FRAME_STEP * _FRAME_STEP + 1
        raise InvalidRequest(f"num_frames must be 1 more than a multiple of 4, such as {near}")
    return frames * video


def read_prompt_and_images(
    inputs: Inbox, masked: bool = False
) -> Script[tuple[str, list[Image.Image]]]:
    """If `masked`, the last image is a mask, and is given as white where it marks."""
    prompt, file = "", bytearray()
    images: list[Image.Image] = []
    while (item := (yield from next_input(inputs))) is not None:
        if isinstance(item, Text):
            if len(prompt := prompt + item.text) > _LONGEST_PROMPT:
                raise Overloaded(f"a prompt may have {_LONGEST_PROMPT} characters at most")
            continue
        file += item.data
        if len(file) > _MOST_IMAGE_BYTES or len(images) == _MOST_IMAGES:
            raise Overloaded(f"send {_MOST_IMAGES} images of {_MOST_IMAGE_BYTES >> 20} MiB at most")
        if not item.more:
            images.append(_decoded(bytes(file)))
            file.clear()
    if not prompt.strip():
        raise InvalidRequest("the prompt is empty")
    if file:
        images.append(_decoded(bytes(file)))
    masks = [_marked(images.pop())] if masked and images else []
    return prompt, [*map(_on_white, images), *masks]


def _decoded(data: bytes) -> Image.Image:
    """Upright and in RGBA."""
    pillow_heif.register_heif_opener()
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
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError) as error:
        raise InvalidRequest(f"the image is damaged: {error}") from None
    image.thumbnail(_LARGEST)
    return image


def _on_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _marked(mask: Image.Image) -> Image.Image:
    """What is transparent, as OpenAI has it, or else what is white, as diffusers has it."""
    for levels in (ImageOps.invert(mask.getchannel("A")), mask.convert("L")):
        marked = levels.point(lambda level: 255 * (level >= 128))
        if marked.getbbox():
            return marked
    raise InvalidRequest("the mask marks nothing: make the part to repaint transparent, or white")
