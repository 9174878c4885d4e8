"""The two decoders. For each frame the talker gives code 0, and the predictor the other 15."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from corestage_qwen3_tts.predictor import Completion, Predictor
from corestage_qwen3_tts.prompt import Prompt, Prompter
from corestage_runtime import (
    Blocks,
    Decoder,
    Generation,
    Linear,
    Pool,
    Sampler,
    Scheduler,
    Script,
    Weights,
    llama_layers,
    model_files,
)
from corestage_stages import Priority, Request, StageSpec

_PACKED = r"^talker\..*(_proj|_head|lm_head\.\d+)\.weight$"
MOST_FRAMES = 8192  # in one utterance: the makers' limit
_FEWEST_FRAMES = 2  # the end is not allowed before these


@dataclass(eq=False)
class Utterance:
    """The state of one run of the talker."""

    prompt: Prompt
    sequence: Generation
    """Its inputs are embeddings."""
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
        self.tensors = weights.tensors
        self.pool = pool = Pool(spec)
        self.prompter = Prompter(spec.model, self.config, weights, pool)

        exact = spec.precision == "float32"
        net = Blocks(weights, "talker.model", config, exact=exact)
        self.talker = Decoder(pool, llama_layers(net, head_norms=True))
        self.head = Linear(pool, weights.matrix("talker.codec_head"))
        self.scheduler = Scheduler(spec, self.talker, self.head, np.array, MOST_FRAMES)
        self.predictor = Predictor(
            pool, weights, config["code_predictor_config"], self.prompter.tables, exact=exact
        )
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

    @contextmanager
    def begin(self, prompt: Prompt, priority: Priority) -> Iterator[Utterance]:
        with self.scheduler.open(list(prompt.rows), prompt.keys, priority) as sequence:
            yield Utterance(prompt, sequence, set())

    def next_frame(self, u: Utterance, sampling: Sampling) -> Script[list[int] | None]:
        """One frame's codes, or None when the talker ends the utterance."""
        state, logits = yield from self.scheduler.predict(u.sequence)
        ending = logits[self._end] if u.frames >= _FEWEST_FRAMES else -np.inf
        logits[self._codes :], logits[self._end] = -np.inf, ending
        first = sampling.talker.choose(logits, sampling.rng, u.first_codes)
        if first == self._end:
            return None

        codes = yield Completion(self.predictor, state, first, sampling.predictor, sampling.rng)
        text = u.prompt.trailing[min(u.frames, len(u.prompt.trailing) - 1)]
        u.sequence.inputs.append(self.prompter.embed(codes) + text)
        u.frames += 1
        u.first_codes.add(first)
        return list(codes)
