"""The `diffusion` stage: check each request, and pass it to the ranks when its turn comes."""

from corestage_diffusers import footprint
from corestage_diffusers.ranks import Ranks
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.request import RenderRequest
from corestage_runtime.decoding.lockstep import LockstepStage, Script, Turns
from corestage_runtime.diffusers_layout import Checkpoint
from corestage_runtime.picture_input import FORMATS, read_prompt_and_images
from corestage_stages import Context, Description, Progress, Request, StageSpec


class DiffusionStage(LockstepStage):
    max_batch = 1

    def __init__(self, spec: StageSpec) -> None:
        settings = Request(options=spec.settings)
        size = settings.integer("tp_size", 1, 1, 64) * settings.integer("sp_size", 1, 1, 64)
        self._checkpoint = Checkpoint(spec.model)
        self._checkpoint.check_whole()
        self._recipe = recipe_for(self._checkpoint)
        footprint.check_model(self._checkpoint, spec.precision, size)
        self._ranks = Ranks(spec, size, settings.flag("compile", default=False))
        self._turns = Turns()
        for _ in self._ranks.get_ready():
            pass

    def describe(self) -> Description:
        video = self._recipe.frames > 0
        made = (mime for form, mime in FORMATS.items() if (form == "mp4") == video)
        return Description(media_types=tuple(made))

    def run(self, request: Request, context: Context) -> Script[None]:
        prompt, images = yield from read_prompt_and_images(context.inputs)
        parsed = RenderRequest.of(request, prompt, images, self._recipe)
        if not self._turns.waiting:  # or the render under way would count against it
            footprint.check_request(self._checkpoint, parsed, self._recipe.multiple)
        yield Progress(0, parsed.steps or 0, "steps")
        yield from self._turns.take(self._render(parsed))

    def close(self) -> None:
        self._ranks.stop()

    def _render(self, request: RenderRequest) -> Script[None]:
        yield from self._ranks.get_ready()
        footprint.check_request(self._checkpoint, request, self._recipe.multiple)
        yield from self._ranks.render(request)
