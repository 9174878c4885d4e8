"""What requests for images and for videos have in common."""

from collections.abc import AsyncIterator, Iterable

from pydantic import Field
from starlette.datastructures import UploadFile

from corestage.gateways.http.bodies import file_pieces
from corestage.gateways.openai.parameters import Parameters
from corestage_stages import Item, Request, Text


class Rendering(Parameters):
    prompt: str
    size: str = Field(default="auto", pattern=r"^(auto|\d{1,9}x\d{1,9})$")
    # Additions, under the names that SGLang and vLLM-Omni give them.
    negative_prompt: str = ""
    num_inference_steps: int | None = None
    guidance_scale: float | None = None

    def request(self, **options: object) -> Request:
        sides = [] if self.size == "auto" else self.size.split("x")
        return super().request(
            **dict(zip(("width", "height"), sides, strict=False)),
            **self.model_dump(include={"negative_prompt", "num_inference_steps", "guidance_scale"}),
            **options,
        )

    async def inputs(self, images: Iterable[UploadFile]) -> AsyncIterator[Item]:
        yield Text(self.prompt)
        for image in images:
            async for piece in file_pieces(image):
                yield piece
