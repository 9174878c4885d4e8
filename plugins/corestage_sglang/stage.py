"""The `diffusion` stage.

SGLang stops a video after its current step, and cannot stop a picture. So it is given one request
at a time, and those that are cancelled as they wait cost nothing.
"""

import base64
import io
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import httpx2
from PIL import Image

from corestage_runtime import Script, Turns
from corestage_sglang import server
from corestage_shared.engines.client import until_done
from corestage_shared.engines.process import EngineProcess
from corestage_shared.engines.stage import EngineStage
from corestage_shared.pictures.request import (
    FORMATS,
    FPS,
    GUIDANCE,
    SIDES,
    STEPS,
    chosen_format,
    chosen_frames,
    read_prompt_and_images,
)
from corestage_stages import (
    Context,
    Description,
    InvalidRequest,
    Media,
    Progress,
    Request,
    StageSpec,
    State,
)

_WHOLE_NUMBERS = {"width": SIDES, "height": SIDES, "fps": FPS, "num_inference_steps": STEPS}
_MULTIPLE = 16
_DEFAULT_FPS = 24  # SGLang's
_ASK_EVERY = 0.5  # seconds


class SglangStage(EngineStage):
    engine = "SGLang"

    def __init__(self, spec: StageSpec) -> None:
        super().__init__(spec)
        info = self.client.send("GET", "/model_info").result().json()
        self._video, self._sees = not info["is_image_gen"], info["has_image_understanding"]
        self._formats = [form for form in FORMATS if (form == "mp4") == self._video]
        self._turns = Turns()
        self._drawing: Future[httpx2.Response] | None = None

    def start(self, spec: StageSpec, ports: Sequence[int], key: str) -> EngineProcess:
        return server.start(spec, ports)

    def describe(self) -> Description:
        return Description(media_types=tuple(FORMATS[form] for form in self._formats))

    def run(self, request: Request, context: Context) -> Script[None]:
        form, fields = chosen_format(request, self._formats), _fields(request, self._video)
        prompt, images = yield from read_prompt_and_images(context.inputs)
        if len(images) > (most := self._sees * (1 if self._video else len(images))):
            raise InvalidRequest(f"this model takes {most} image(s) at most")
        yield Progress(0, 100, "percent")
        fields["prompt"] = prompt
        render = self._film(fields, images) if self._video else self._draw(fields, images, form)
        yield Media((yield from self._turns.take(self._swept(render))), FORMATS[form])

    def _swept(self, render: Script[bytes]) -> Script[bytes]:
        """SGLang would keep every input and result."""
        try:
            return (yield from render)
        finally:
            busy = self._drawing and not self._drawing.done()
            for file in self.process.folder.rglob("*") if self.process and not busy else ():
                if not file.is_dir():
                    file.unlink(missing_ok=True)

    def _draw(self, fields: dict[str, Any], images: list[Image.Image], form: str) -> Script[bytes]:
        if self._drawing:  # perhaps one that was cancelled
            yield from until_done(self._drawing)
        fields |= {"output_format": form, "response_format": "b64_json"}
        path = "/v1/images/edits" if images else "/v1/images/generations"
        self._drawing = self.client.send("POST", path, **_body(fields, "image", images))
        yield from until_done(self._drawing)
        return base64.b64decode(self._drawing.result().json()["data"][0]["b64_json"])

    def _film(self, fields: dict[str, Any], images: list[Image.Image]) -> Script[bytes]:
        def delete(created: Future[httpx2.Response]) -> None:
            if not created.exception():
                self.client.send("DELETE", f"/v1/videos/{created.result().json()['id']}")

        creating = self.client.send(
            "POST", "/v1/videos", **_body(fields, "input_reference", images)
        )
        try:
            yield from until_done(creating)
            job, told = creating.result().json(), 0
            while job["status"] != "completed":
                if job["status"] == "failed":
                    raise self.client.error(500, [job["error"], *self.client.printed()][-1])
                if job["progress"] != told:
                    yield Progress(told := job["progress"], 100, "percent")
                due = time.monotonic() + _ASK_EVERY
                while time.monotonic() < due:
                    yield State.RUNNING
                job = (yield from self.client.call("GET", f"/v1/videos/{job['id']}")).json()
            return (yield from self.client.call("GET", f"/v1/videos/{job['id']}/content")).content
        finally:
            creating.add_done_callback(delete)


def _fields(request: Request, video: bool) -> dict[str, Any]:
    given = request.options
    fields: dict[str, Any] = {
        key: request.integer(key, 0, *span) for key, span in _WHOLE_NUMBERS.items() if key in given
    }
    if sides := [fields.pop(side) for side in ("width", "height") if side in fields]:
        if len(sides) == 1:
            raise InvalidRequest("SGLang needs both width and height, or neither")
        if any(side % _MULTIPLE for side in sides):  # it would round them without a word
            raise InvalidRequest(f"width and height must be multiples of {_MULTIPLE}")
        fields["size"] = f"{sides[0]}x{sides[1]}"
    if frames := chosen_frames(request, fields.get("fps", _DEFAULT_FPS), video):
        fields["num_frames"] = frames
    if "guidance_scale" in given:
        fields["guidance_scale"] = request.number("guidance_scale", 0, *GUIDANCE)
    if negative := given.get("negative_prompt"):
        fields["negative_prompt"] = negative
    seed = secrets.randbits(32) if request.seed is None else request.seed
    return fields | {"seed": seed, "generator_device": "cpu"}


def _body(fields: dict[str, Any], name: str, images: Sequence[Image.Image]) -> dict[str, Any]:
    """The engine is sent only pictures that we have decoded ourselves."""
    files = []
    for number, image in enumerate(images):
        image.save(file := io.BytesIO(), "png", compress_level=1)
        files.append((name, (f"{number}.png", file.getvalue(), "image/png")))
    return {"data": fields, "files": files} if files else {"json": fields}
