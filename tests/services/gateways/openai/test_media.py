"""Images and videos through the official SDK, on tiny random models."""

import base64
import io

import av
import numpy as np
import openai
import pytest
from PIL import Image

from tests.support.servers import wait_for

ASKED = {"prompt": "A heron.", "size": "96x64", "extra_body": {"seed": 7}}
pytestmark = pytest.mark.filterwarnings("ignore:The Sora API")


def picture(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded)))


def photo(colour="teal", size=(96, 64)):
    Image.new("RGBA", size, colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_two_images_are_two_seeds_of_the_picture_model(studio):
    hints = {"quality": "hd", "style": "vivid", "response_format": "b64_json"}
    made = studio.openai.images.generate(**ASKED, **hints, model="dall-e-3", n=2)
    for seed, image in zip((7, 8), made.data, strict=True):
        size = {"width": 96, "height": 64}
        own = studio.client.generate("A heron.", pipeline="klein", seed=seed, options=size)
        assert base64.b64decode(image.b64_json) == own.data


def test_partial_images_come_first(studio):
    asked = ASKED | {"stream": True, "partial_images": 2, "output_format": "webp"}
    *partials, done = studio.openai.images.generate(**asked)
    assert [event.partial_image_index for event in partials] == [0, 1]
    assert picture(partials[0].b64_json).format.lower() == partials[0].output_format
    assert done.type == "image_generation.completed"
    assert (picture(done.b64_json).format, picture(done.b64_json).size) == ("WEBP", (96, 64))


def test_edits_read_each_image(studio):
    images = studio.openai.images
    plain = images.generate(**ASKED).data[0].b64_json
    one = images.edit(**ASKED, image=photo()).data[0].b64_json
    *partials, two = images.edit(**ASKED, image=[photo()] * 2, stream=True, partial_images=1)
    assert [event.type for event in partials] == ["image_edit.partial_image"]
    assert len({np.asarray(picture(p)).tobytes() for p in (plain, one, two.b64_json)}) == 3


def test_a_mask_and_a_strength_reach_the_model(studio):
    clear, asked = photo((0, 0, 0, 0)), ASKED | {"extra_body": {"seed": 7, "strength": 0.5}}
    made = studio.openai.images.edit(**asked, image=photo(), mask=clear, quality="high")
    options = {"width": 96, "height": 64, "mask": True, "strength": 0.5}
    how = {"images": [photo(), clear], "pipeline": "klein", "seed": 7, "options": options}
    assert base64.b64decode(made.data[0].b64_json) == studio.client.generate("A heron.", **how).data


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size": "100x64"}, "multiple of 16, such as 96, and 4096 at most"),
        ({"size": "large"}, "size"),
        ({"mask": b"png"}, "none of JPEG"),
        ({"mask": photo("black")}, "marks nothing"),
        ({"image": photo(size=(40, 40))}, "40x40 is too small"),
        ({"response_format": "url"}, "b64_json"),
        ({"background": "transparent"}, "background"),
        ({"image": b"words"}, "none of JPEG"),
    ],
)
def test_what_cannot_be_made_is_refused(studio, changes, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        studio.openai.images.edit(**ASKED | {"image": photo()} | changes)


def test_a_video_is_a_job(studio):
    # Not the strict client, whose type for a video allows only four large sizes.
    videos = openai.OpenAI(base_url=f"{studio.url}/v1", api_key="none").videos
    few = {"num_inference_steps": 2, "fps": 2}
    asked = ASKED | {"model": "sora-2", "seconds": "4", "input_reference": photo()}
    made = videos.create_and_poll(**asked | {"extra_body": few}, poll_interval_ms=100)
    assert (made.status, made.progress, made.size, made.seconds) == ("completed", 100, "96x64", "4")
    assert made.expires_at == made.completed_at + 7 * 24 * 3600
    with av.open(io.BytesIO(videos.download_content(made.id).read())) as file:
        assert len(list(file.decode(video=0))) == 9

    slow = videos.create(**asked | {"extra_body": few | {"num_inference_steps": 1000}})
    wait_for(lambda: videos.retrieve(slow.id).status == "in_progress")
    assert [video.id for video in videos.list(limit=1)] == [slow.id, made.id]
    with pytest.raises(openai.BadRequestError, match="no result"):
        videos.download_content(slow.id)
    assert videos.delete(slow.id).deleted
    with pytest.raises(openai.NotFoundError):
        videos.retrieve(slow.id)
    wait_for(lambda: not studio.stages()["wan-ti2v"]["active"])
