import io

import pillow_heif
import pytest
from PIL import Image

from corestage_shared.pictures.request import read_prompt_and_images
from corestage_stages import Inbox, InvalidRequest, Media, Text
from tests.support.stepping import finish


def read_image(data):
    inputs = Inbox()
    inputs.put(Text("A heron."))
    inputs.put(Media(data))
    inputs.ended = True
    _, (image,) = finish(read_prompt_and_images(inputs))
    return image


def saved(image, form, **how):
    pillow_heif.register_heif_opener()
    file = io.BytesIO()
    image.save(file, form, **how)
    return file.getvalue()


@pytest.mark.parametrize("form", ["jpeg", "heif"])
def test_a_sideways_photo_is_turned_upright(form):
    image, exif = Image.new("RGB", (40, 21), "blue"), Image.Exif()
    image.paste("red", (0, 0, 20, 21))
    exif[0x0112] = 6
    upright = read_image(saved(image, form, exif=exif.tobytes()))
    assert upright.size == (21, 40)
    assert upright.getpixel((10, 2)) == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize(
    ("image", "form", "colour"),
    [
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("CMYK", (9, 9), (0, 255, 255, 0)), "jpeg", (255, 0, 0)),
        (Image.new("I;16", (9, 9), 32896), "png", (128, 128, 128)),
        (Image.new("RGB", (9, 9), "lime").convert("P"), "gif", (0, 255, 0)),
    ],
)
def test_any_colour_mode_becomes_rgb(image, form, colour):
    assert read_image(saved(image, form)).getpixel((4, 4)) == pytest.approx(colour, abs=2)


def test_what_is_no_picture_says_so():
    whole = saved(Image.effect_noise((99, 99), 50), "png")
    heic = saved(Image.effect_noise((99, 99), 50), "heif")
    for data, message in ((b"", "none of JPEG"), (whole[:999], "damaged"), (heic[:999], "damaged")):
        with pytest.raises(InvalidRequest, match=message):
            read_image(data)
