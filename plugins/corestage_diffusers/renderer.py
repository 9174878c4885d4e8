"""Run diffusers' own pipeline on a request, and report on it as it goes."""

import inspect
import logging
import pickle
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial, wraps
from typing import Any

import diffusers
import torch
import xxhash
from PIL import Image, ImageOps

from corestage_diffusers.dmd import DmdScheduler
from corestage_diffusers.latents import unpacked
from corestage_diffusers.loading import blocks_of, class_named, release
from corestage_diffusers.media import write_image, write_video
from corestage_diffusers.previews import Previewer
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.request import RenderRequest
from corestage_diffusers.tiny_decoder import TinyDecoder
from corestage_diffusers.watching import Meter, StepCache
from corestage_runtime import available_bytes
from corestage_shared.pictures.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import InvalidRequest, Item, Notice

log = logging.getLogger(__name__)

_KEPT_PROMPTS = 8


@dataclass
class _Run:
    pipeline: Any
    meter: Meter
    cache: StepCache
    denoising: bool = False


class Renderer:
    def __init__(
        self, checkpoint: Checkpoint, components: Mapping[str, Any], relay: Callable[[object], None]
    ) -> None:
        """`relay` passes each call of a denoiser on to the other ranks."""
        self._checkpoint, self._components, self._relay = checkpoint, components, relay
        self._recipe, self._previewer = recipe_for(checkpoint), Previewer(components.get("vae"))
        self._tiny_decoder = lru_cache(1)(partial(TinyDecoder, components.get("vae")))
        self._prompts: dict[bytes, Any] = {}
        self._run: _Run
        class_named(diffusers, self._recipe.pipeline)
        for name in components.keys() & DENOISERS:
            denoiser = components[name]
            denoiser.forward = wraps(denoiser.forward)(
                partial(self._denoise, name, denoiser.forward)
            )
            self._blocks = len(blocks := blocks_of(denoiser))
            for block in blocks:
                block.register_forward_pre_hook(lambda *_: self._run.meter.block(self._total))

    @property
    def _total(self) -> int:
        """A pipeline that starts from an image skips some of its scheduler's steps."""
        pipeline = self._run.pipeline
        return getattr(pipeline, "num_timesteps", None) or len(pipeline.scheduler.timesteps)

    def render(self, request: RenderRequest, send: Callable[[Item], None]) -> None:
        generator = torch.Generator().manual_seed(request.seed)
        tiny = self._tiny_decoder(request.tiny_decoder) if request.tiny_decoder else None
        scheduler = self._scheduler(request, generator, tiny or self._previewer, send)
        pipeline = self._pipeline(request, scheduler)
        arguments = self._arguments(request, pipeline)
        guided = (request.guidance or 0) > 1 and not self._recipe.embedded_guidance
        unguided = not guided and request.guidance is not None
        if unguided and request.negative_prompt != self._recipe.negative_prompt:
            send(Notice("the negative prompt has no effect without guidance"))
        meter = Meter(self._blocks * (1 + guided), send)
        self._run = _Run(pipeline, meter, StepCache(request.step_cache))
        vae: Any = self._components.get("vae")
        if hasattr(vae, "enable_tiling"):
            (vae.enable_tiling if request.tiled else vae.disable_tiling)()
        with tiny.in_place_of_vae() if tiny else nullcontext():
            made = self._call(pipeline, arguments | {"generator": generator})
        if request.mask:  # some of these pipelines work only at a size of their own
            made = made.resize((request.width, request.height), Image.Resampling.LANCZOS)
        frames = made if isinstance(made, list) else [made]
        if request.format == "mp4":
            send(write_video(frames, request.fps, request.lossless))
        else:
            send(write_image(frames[0], request.format, request.seed))

    def _call(self, pipeline: Any, arguments: Mapping[str, Any]) -> Any:
        try:
            return pipeline(**arguments, output_type="pil")[0][0]
        except ValueError as error:  # which is how pipelines refuse their input
            if self._run.denoising:
                raise
            log.info("the pipeline refused a request", exc_info=True)
            raise InvalidRequest(f"this model cannot use the input: {error}") from None

    def _scheduler(
        self,
        request: RenderRequest,
        generator: torch.Generator,
        previewer: Previewer | TinyDecoder,
        send: Callable[[Item], None],
    ) -> Any:
        """A fresh one, whose steps we see."""
        scheduler: Any = self._components["scheduler"]
        scheduler = DmdScheduler() if self._recipe.dmd else scheduler.from_config(scheduler.config)
        scheduler.generator, step = generator, scheduler.step
        flows = "Flow" in type(scheduler).__name__ or scheduler.config.get("use_flow_sigmas")

        @wraps(step)
        def watched(output: Any, timestep: Any, sample: Any, *others: Any, **how: Any) -> Any:
            result = step(output, timestep, sample, *others, **how)
            self._run.cache.next_step()
            self._run.meter.step(self._total)
            if request.previews:  # a flow points straight at the clean picture
                guess = (
                    sample - timestep / 1000 * output if flows or self._recipe.dmd else result[0]
                )
                picture = previewer.picture(unpacked(guess[0], request.width, request.height))
                send(replace(write_image(picture, "jpeg"), preview=True))
            return result

        scheduler.step = watched
        return scheduler

    def _pipeline(self, request: RenderRequest, scheduler: Any) -> Any:
        recipe, index = self._recipe, self._checkpoint.index
        for_images = recipe.mask_pipeline if request.mask else recipe.image_pipeline
        kind = class_named(diffusers, (request.images and for_images) or recipe.pipeline)
        parts = {name: None if isinstance(value, list) else value for name, value in index.items()}
        parts |= {**self._components, "scheduler": scheduler}
        pipeline = kind(**{n: parts[n] for n in inspect.signature(kind).parameters if n in parts})
        pipeline.set_progress_bar_config(disable=True)
        if hasattr(pipeline, "encode_prompt"):
            pipeline.encode_prompt = partial(self._encode_prompt, pipeline.encode_prompt)
        return pipeline

    def _arguments(self, request: RenderRequest, pipeline: Any) -> dict[str, Any]:
        images, size = list(request.images), (request.width, request.height)
        if images and (request.frames or request.strength):  # cropped to shape, and not stretched
            images[0] = ImageOps.fit(images[0], size)
        reference = images.pop() if request.strength and len(images) > 1 else None
        given = {
            "prompt": request.prompt,
            "negative_prompt": request.negative_prompt,
            "image": images if len(images) > 1 else next(iter(images), None),
            "image_reference": reference,
            "mask_image": request.mask and ImageOps.fit(request.mask, size),
            "strength": request.strength,
            "width": request.width,
            "height": request.height,
            "num_frames": request.frames or None,
            "num_inference_steps": request.steps,
            self._recipe.guidance_argument: request.guidance,
        }
        arguments = {name: value for name, value in given.items() if value is not None}
        for name in arguments.keys() - inspect.signature(pipeline.__call__).parameters.keys():
            if not (request.strength and name in ("width", "height")):  # the image gives those
                raise InvalidRequest(f"this model takes no {name}")
            del arguments[name]
        return arguments

    def _encode_prompt(self, encode: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        key = xxhash.xxh3_128_digest(pickle.dumps((arguments, keywords)))
        if (encoded := self._prompts.pop(key, None)) is None:
            encoded = encode(*arguments, **keywords)
            self._make_room()
        self._prompts = dict([*self._prompts.items(), (key, encoded)][-_KEPT_PROMPTS:])
        return encoded

    def _make_room(self) -> None:
        """If the weights do not all fit, the text encoders' go, and not the denoiser's."""
        files = (file for name in self._components for file in self._checkpoint.weights(name))
        if sum(file.stat().st_size for file in files) > available_bytes():
            for name, component in self._components.items():
                if name.startswith("text_encoder"):
                    release(component)

    def _denoise(
        self, name: str, forward: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        def compute() -> Any:
            self._run.denoising = True
            self._relay((name, arguments, keywords))
            return forward(*arguments, **keywords)

        return self._run.cache(compute, final=self._run.meter.steps + 1 >= self._total)
