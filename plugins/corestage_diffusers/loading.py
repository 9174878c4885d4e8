"""Load a component with its large weights left in their files, and everything else in float32."""

import ctypes
import mmap
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import diffusers
import torch
import transformers
from torch import nn

from corestage_diffusers import heap, layers, text_encoders
from corestage_diffusers.attention import HalfAttention
from corestage_diffusers.blocks import transformer
from corestage_diffusers.blocks.team import Team
from corestage_diffusers.collectives import Group
from corestage_diffusers.gguf_weights import GgufWeights
from corestage_diffusers.loras import Loras
from corestage_diffusers.processor import PictureProcessor
from corestage_diffusers.sharding import Sharding
from corestage_diffusers.sources import LowRank, Source
from corestage_diffusers.vae import put_on_engine
from corestage_runtime import BFLOAT16, Pool, Tensors, chosen_precision
from corestage_shared.pictures.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import InvalidRequest, Request, StageSpec

_LARGE_TABLE = 4096  # rows of an embedding
_MADV_PAGEOUT = 21


def blocks_of(denoiser: nn.Module) -> list[nn.Module]:
    lists = (child for child in denoiser.children() if isinstance(child, nn.ModuleList))
    return [block for blocks in lists for block in blocks]


def class_named(library: Any, name: str) -> Any:
    if not hasattr(kind := getattr(library, name, None), "from_pretrained"):
        raise InvalidRequest(
            f"{library.__name__} has no {name}, and a model's own code is never run"
        )
    return kind


def release(model: nn.Module) -> None:
    """Give back the memory of a model's mapped weights. They are read again when next used."""
    for layer in model.modules():
        spans = [(m.data.ctypes.data, m.data.nbytes) for m in getattr(layer, "matrices", ())]
        if isinstance(layer, layers.Mapped):
            spans.append((layer.stored.data_ptr(), layer.stored.nbytes))
        for start, size in spans:
            where = ctypes.c_void_p(start - start % mmap.PAGESIZE), ctypes.c_size_t(size)
            ctypes.CDLL(None).madvise(*where, _MADV_PAGEOUT)


class Loader:
    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: str,
        group: Group,
        compiled: bool,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.checkpoint, self._group, self._compiled = checkpoint, group, compiled
        self.precision, self.settings = chosen_precision(precision), settings or {}
        self.automatic = precision == "auto"
        self.choices: dict[str, str] = {}
        """The precision in which each denoiser has been loaded, and what runs it."""
        spec = StageSpec(
            model=checkpoint.model,
            precision=precision,
            threads=torch.get_num_threads(),
            shares_cores=True,  # with torch's threads
            settings=self.settings,
        )
        self.pool = Pool(spec)
        if precision == "auto" and "kernels" in self.settings and not self.pool.has_bfloat16:
            self.precision = "float32"
        self._loras = Loras(self.settings.get("lora", ""), checkpoint).fit
        self._shares_tokens = Request(options=self.settings).integer("sp_size", 1, 1, 64) > 1

    def load(self, name: str) -> Any:
        library, class_name = self.checkpoint.components[name]
        module = {"diffusers": diffusers, "transformers": transformers}.get(library)
        kind = class_named(module or getattr(diffusers.pipelines, library), class_name)
        if class_name == "Qwen2VLProcessor":
            kind = PictureProcessor
        folder = self.checkpoint.folder / name
        if not issubclass(kind, nn.Module):
            return kind.from_pretrained(folder, trust_remote_code=False)
        encoder, how = name.startswith("text_encoder"), (self.checkpoint, name, self.precision)
        if encoder and (program := text_encoders.as_program(*how, self.pool)):
            return text_encoders.skipping_padding(program, self.checkpoint)
        if name in DENOISERS and (model := self._on_engine(name, kind)):
            model.forward = heap.reusing()(model.forward)
            return model.eval()
        if name in DENOISERS and self._shares_tokens:
            raise InvalidRequest(f"this {class_name} cannot share its tokens; leave sp_size at 1")
        if name in self.checkpoint.gguf:
            raise InvalidRequest(f"this {class_name} cannot be read from a GGUF file")
        tensors = Tensors.stored(self.checkpoint.weights(name)).values()
        # Asked for the type that they are stored in, both libraries map the weights and copy none.
        largest = max(tensors, key=lambda tensor: tensor.size).dtype
        stored = torch.bfloat16 if largest == BFLOAT16 else getattr(torch, largest.name)
        dtype = {"torch_dtype" if library == "diffusers" else "dtype": stored}
        model = kind.from_pretrained(folder, use_safetensors=True, **dtype)
        if encoder and hasattr(model, "lm_head"):
            model.lm_head = nn.Identity()  # pipelines read only the states before it
        packed = text_encoders.packed_layers(model, *how, self.pool) if encoder else {}
        self._replace_layers(model, name in DENOISERS, self._loras(name, model), packed)
        if encoder:
            model = text_encoders.skipping_padding(model, self.checkpoint)
        for block in blocks_of(model) if self._compiled and name in DENOISERS else ():
            block.forward = torch.compile(block.forward)
        if name in DENOISERS:
            model.forward = heap.reusing()(self._attending(model.forward))
            self.choices[name] = f"{self.precision.replace('int4', 'int8')}, on torch"
        model = nn.Module.float(model).eval()
        if name == "vae":
            put_on_engine(model, self.pool, self.precision != "float32" and self.pool.has_bfloat16)
        return model

    def _on_engine(self, name: str, kind: Any) -> Any:
        """None for a denoiser that runs on torch."""
        if self._prefers_torch(name):
            return None
        if model := transformer.empty_model(kind, self.checkpoint.config(name)):
            team = Team(self.pool, self.precision, self._group, self._shares_tokens)
            source = self._source(name, model)
            transformer.fill(model, name, source, self._loras(name, model), team)
            self.choices[name] = f"{self.precision}, on the engine's {self.pool.kernels} kernels"
        return model

    def _prefers_torch(self, name: str) -> bool:
        if "KV" in str(self.checkpoint.pipeline):  # it brings attention of its own
            return True
        in_files = name not in self.checkpoint.gguf
        able = in_files and self.precision != "int4" and not self._shares_tokens
        faster = (
            self.pool.kernels == "portable"
            or (self.pool.kernels == "amx" and self.precision != "float32")  # we use no tiles
            or (self.precision == "bfloat16" and not self.pool.has_bfloat16)
        )
        return able and (self._compiled or (faster and "kernels" not in self.settings))

    def _source(self, name: str, model: nn.Module) -> Callable[[], Source]:
        """Each call maps the files afresh."""
        files = self.checkpoint.weights(name)
        if name in self.checkpoint.gguf:
            return partial(Source, files, GgufWeights(files[0], model))
        return lambda: Source(files, Tensors.stored(files))

    def _attending(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(forward)
        def in_halves(*arguments: Any, **keywords: Any) -> Any:
            with HalfAttention():
                return forward(*arguments, **keywords)

        halves = self.precision != "float32" and chosen_precision("auto") == "bfloat16"
        return in_halves if halves and not self._compiled else forward

    def _replace_layers(
        self,
        model: nn.Module,
        denoiser: bool,
        loras: Mapping[str, LowRank],
        packed: Mapping[str, nn.Module],
    ) -> None:
        sharding = Sharding(model, self._group) if denoiser and self._group.size > 1 else None
        in_blocks = {layer for block in blocks_of(model) for layer in block.modules()}
        for name, layer in list(model.named_modules(remove_duplicate=False)):
            new: nn.Module
            if type(layer) is nn.Embedding and len(layer.weight) >= _LARGE_TABLE:
                new = layers.MappedEmbedding(layer.weight)
            elif type(layer) is nn.Linear:
                whole = layer.weight, layer.bias, False
                weight, bias, summed = sharding.cut(name, layer) if sharding else whole
                # Modulation sees one row for each step, and every token depends on it.
                bulk = denoiser and layer in in_blocks and not ("norm" in name or "mod" in name)
                new = packed.get(name) or self._linear(weight, bulk)(weight, bias)
                if lora := loras.get(name):
                    own = sharding.cut_lora(name, layer, lora) if sharding else lora
                    new.register_forward_hook(partial(layers.add_low_rank, own))
                if summed:
                    new.register_forward_hook(lambda _, __, out: self._group.all_reduce(out))
            else:
                continue
            model.set_submodule(name, new)

    def _linear(self, weight: torch.Tensor, bulk: bool) -> Any:
        if bulk and self.precision in ("int8", "int4") and layers.Int8Linear.fits(weight):
            return layers.Int8Linear
        return layers.Bfloat16Linear if self.precision == "bfloat16" else layers.Float32Linear
