"""The two decoders. For each frame the talker gives code 0, and the predictor the other 15."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from corestage_qwen3_tts.prompt import Prompt, Prompter
from corestage_runtime import model_files
from corestage_runtime.decoding.blocks import Blocks, llama_layers
from corestage_runtime.decoding.decoder import Decoder, Feed, Pass
from corestage_runtime.decoding.lockstep import Script
from corestage_runtime.decoding.sampling import Sampler
from corestage_runtime.decoding.scheduler import Generation, Scheduler
from corestage_runtime.native import Pool
from corestage_runtime.ops.builder import Linear
from corestage_runtime.ops.kv_cache import KVCache
from corestage_runtime.weights.matrices import Weights
from corestage_runtime.weights.tensors import widened
from corestage_stages import Request, StageSpec

_PACKED = r"^talker\..*(_proj|_head|lm_head\.\d+)\.weight$"
MOST_FRAMES = 8192  # in one utterance: the makers' limit
_FEWEST_FRAMES = 2  # the end is not allowed before these


@dataclass(eq=False)
class Utterance:
    """The state of one run of the talker."""

    prompt: Prompt
    sequence: Generation
    """Its inputs are embeddings."""
    predictor_cache: KVCache
    first_codes: set[int]
    frames: int = 0


@dataclass(frozen=True)
class Sampling:
    talker: Sampler
    predictor: Sampler
    rng: np.random.Generator


class Model:
    def __init__(self, spec: StageSpec) -> None:
        self.config, self._defaults = (
            model_files.read_json(model_files.require(spec.model, name))
            for name in ("config.json", "generation_config.json")
        )
        config = self.config["talker_config"]
        weights = Weights.load(
            "qwen3-tts", model_files.weight_files(spec.model), spec.precision, _PACKED
        )
        self.tensors, pool = weights.tensors, Pool(spec)
        self.prompter = Prompter(spec.model, self.config, weights, pool)

        def decoder(prefix: str, own: Mapping[str, Any]) -> Decoder:
            net = Blocks(weights, prefix, own, exact=spec.precision == "float32")
            return Decoder(pool, llama_layers(net, head_norms=True))

        at, rest = "talker.code_predictor", range(config["num_code_groups"] - 1)
        self.talker = decoder("talker.model", config)
        self.predictor = decoder(f"{at}.model", config["code_predictor_config"])
        heads = ["talker.codec_head", *(f"{at}.lm_head.{i}" for i in rest)]
        self.heads = [Linear(pool, weights.matrix(name)) for name in heads]
        self.scheduler = Scheduler(spec, self.talker, self.heads[0], np.array, MOST_FRAMES)
        self._tables = [self.tensors["talker.model.codec_embedding.weight"]]
        self._tables += [self.tensors[f"{at}.model.codec_embedding.{i}.weight"] for i in rest]
        self._narrowing = None
        if self.predictor.width != self.talker.width:
            self._narrowing = Linear(pool, weights.matrix(f"{at}.small_to_mtp_projection"))
        self._codes: int = config["code_predictor_config"]["vocab_size"]
        self._end: int = config["codec_eos_token_id"]

    def sampling(self, request: Request) -> Sampling:
        """The options apply to both decoders, but only the talker has a repetition penalty."""
        names = {
            "do_sample": "dosample",
            "temperature": "temperature",
            "top_k": "top_k",
            "top_p": "top_p",
        }
        own = {key: self._defaults.get(f"subtalker_{name}") for key, name in names.items()}
        talker, predictor = (Sampler.of(request, given) for given in (self._defaults, own))
        return Sampling(talker, predictor, np.random.default_rng(request.seed))

    def begin(self, prompt: Prompt, sequence: Generation) -> Utterance:
        return Utterance(prompt, sequence, self.predictor.new_cache(len(self.heads)), set())

    def next_frame(self, u: Utterance, sampling: Sampling) -> Script[list[int] | None]:
        """One frame's codes, or None when the talker ends the utterance."""
        state, logits = yield from self.scheduler.predict(u.sequence)
        ending = logits[self._end] if u.frames >= _FEWEST_FRAMES else -np.inf
        logits[self._codes :], logits[self._end] = -np.inf, ending
        codes = [sampling.talker.choose(logits, sampling.rng, u.first_codes)]
        if codes[0] == self._end:
            return None

        u.predictor_cache.length = 0
        vectors = [state, widened(self._tables[0][codes[0]])]
        for head, table in zip(self.heads[1:], self._tables[1:], strict=True):
            rows = np.array(vectors[u.predictor_cache.length :])
            if self._narrowing:
                rows = self._narrowing(rows)
            logits = yield Pass(self.predictor, head, Feed(u.predictor_cache, rows))
            codes.append(sampling.predictor.choose(logits, sampling.rng))
            vectors.append(widened(table[codes[-1]]))

        text = u.prompt.trailing[min(u.frames, len(u.prompt.trailing) - 1)]
        u.sequence.inputs.append(np.sum(vectors[1:], axis=0) + text)
        u.frames += 1
        u.first_codes.add(codes[0])
        return codes
