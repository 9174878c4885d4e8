"""The `diffusion` stage: check each request, and pass it to the ranks when its turn comes."""

from corestage_diffusers import footprint
from corestage_diffusers.order import Order
from corestage_diffusers.ranks import Ranks
from corestage_diffusers.recipes import recipe_for
from corestage_runtime.diffusers_layout import Checkpoint
from corestage_runtime.lockstep import LockstepStage, Script, Turns
from corestage_runtime.picture_input import FORMATS, read_order
from corestage_stages import Context, Description, Progress, Request, StageSpec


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
        self._turns = Turns()
        for _ in self.ranks.get_ready():
            pass

    def describe(self) -> Description:
        video = self._recipe.frames > 0
        made = (mime for form, mime in FORMATS.items() if (form == "mp4") == video)
        return Description(media_types=tuple(made))

    def run(self, request: Request, context: Context) -> Script[None]:
        prompt, images = yield from read_order(context.inputs)
        order = Order.of(request, prompt, images, self._recipe)
        if not self._turns.waiting:  # or the render under way would count against it
            footprint.check_order(self._checkpoint, order, self._recipe.multiple)
        yield Progress(0, order.steps or 0, "steps")
        yield from self._turns.take(self._render(order))

    def _render(self, order: Order) -> Script[None]:
        yield from self.ranks.get_ready()
        footprint.check_order(self._checkpoint, order, self._recipe.multiple)
        yield from self.ranks.render(order)
