"""The `diffusion` stage: check each request, and pass it to the ranks when its turn comes."""

from corestage_diffusers import footprint, tiny_files
from corestage_diffusers.ranks import Ranks
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.request import RenderRequest, wants_tiny_decoder
from corestage_runtime import LockstepStage, Script, Turns
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_shared.pictures.request import FORMATS, read_prompt_and_images
from corestage_stages import Context, Description, Progress, Request, StageSpec


class DiffusionStage(LockstepStage):
    max_batch = 1

    def __init__(self, spec: StageSpec) -> None:
        settings = Request(options=spec.settings)
        size = settings.integer("tp_size", 1, 1, 64) * settings.integer("sp_size", 1, 1, 64)
        self._checkpoint = Checkpoint(spec.model, spec.settings)
        self._checkpoint.check_whole()
        self._recipe = recipe_for(self._checkpoint)
        self._tiny_setting = spec.settings.get("tiny_decoder", "")
        if self._tiny_setting.lower() not in ("", "false"):
            tiny_files.require(self._checkpoint, self._tiny_setting)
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
        masked, tiny = request.flag("mask", default=False), None
        prompt, images = yield from read_prompt_and_images(context.inputs, masked)
        if wants_tiny_decoder(request):
            tiny = tiny_files.require(self._checkpoint, self._tiny_setting)
        parsed = RenderRequest.of(request, prompt, images, self._recipe, tiny)
        if not self._turns.waiting:  # or the render under way would count against it
            footprint.check_request(self._checkpoint, parsed, self._recipe.multiple)
        total = 0 if parsed.strength else parsed.steps or 0  # each pipeline rounds in its own way
        yield Progress(0, total, "steps")
        yield from self._turns.take(self._render(parsed))

    def close(self) -> None:
        self._ranks.stop()

    def _render(self, request: RenderRequest) -> Script[None]:
        yield from self._ranks.get_ready()
        footprint.check_request(self._checkpoint, request, self._recipe.multiple)
        yield from self._ranks.render(request)
