"""The `diffusion` stage: check each request, and pass it to the ranks when its turn comes."""

from collections import deque

from PIL import Image

from corestage_diffusers import footprint
from corestage_diffusers.checkpoint import Checkpoint
from corestage_diffusers.media import FORMATS, read_image
from corestage_diffusers.order import Order
from corestage_diffusers.ranks import Ranks
from corestage_diffusers.recipes import recipe_for
from corestage_runtime.lockstep import LockstepStage, Script, next_input
from corestage_stages import (
    Context,
    Description,
    Inbox,
    Overloaded,
    Progress,
    Request,
    StageSpec,
    State,
    Text,
)

_LONGEST_PROMPT = 20_000  # characters
_MOST_IMAGE_BYTES = 64 << 20
_MOST_IMAGES = 8


class DiffusionStage(LockstepStage):
    max_batch = 1

    def __init__(self, spec: StageSpec) -> None:
        settings = Request(options=spec.settings)
        size = settings.integer("tp_size", 1, 1, 64)
        self._checkpoint = Checkpoint(spec.model)
        self._checkpoint.check_whole()
        self._recipe = recipe_for(self._checkpoint)
        footprint.check_model(self._checkpoint, spec.precision, size)
        self.ranks = Ranks(spec, size, settings.flag("compile", default=False))
        self._queue: deque[object] = deque()
        for _ in self.ranks.get_ready():
            pass

    def describe(self) -> Description:
        video = self._recipe.frames > 0
        made = (mime for form, mime in FORMATS.items() if (form == "mp4") == video)
        return Description(media_types=tuple(made))

    def run(self, request: Request, context: Context) -> Script[None]:
        prompt, images = yield from _gather(context.inputs)
        order = Order.of(request, prompt, images, self._recipe)
        self._queue.append(turn := object())
        try:
            if len(self._queue) == 1:  # or the render under way would count against it
                footprint.check_order(self._checkpoint, order, self._recipe.multiple)
            yield Progress(0, order.steps or 0, "steps")
            while self._queue[0] is not turn:
                yield State.BLOCKED
            yield from self.ranks.get_ready()
            footprint.check_order(self._checkpoint, order, self._recipe.multiple)
            yield from self.ranks.render(order)
        finally:
            self._queue.remove(turn)


def _gather(inputs: Inbox) -> Script[tuple[str, list[Image.Image]]]:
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
            images.append(read_image(bytes(file)))
            file.clear()
    return prompt, images + ([read_image(bytes(file))] if file else [])
