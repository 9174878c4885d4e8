"""Whisper stages for tests, and small random checkpoints in the shapes of the published ones."""

import json
from functools import cache

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import corestage_whisper
from corestage_stages import Audio, Request, Segment, StageSpec, run_stage
from corestage_whisper.stage import WhisperStage
from tests.support.speech import RATE

TINY, BASE, SMALL = (f"openai/whisper-{size}" for size in ("tiny", "base", "small"))
TURBO = "openai/whisper-large-v3-turbo"
_CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
_CONFIG = {
    "model_type": "whisper",
    "d_model": 128,
    "num_mel_bins": 80,
    "max_source_positions": 1500,
    "max_target_positions": 448,
    "encoder_layers": 2,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 256,
    "decoder_layers": 2,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 256,
    "tie_word_embeddings": True,
    "bos_token_id": 256,
    "eos_token_id": 256,
    "pad_token_id": 256,
    "decoder_start_token_id": 257,
    "begin_suppress_tokens": None,
}


@cache
def whisper(model=BASE, precision="int8"):
    corestage_whisper.corestage_pull(model)
    return load(model, precision)


def config_of(model):
    return f'stages.asr.model = "{model}"\npipelines.transcribe.stages = ["asr"]'


def pieces(samples, seconds=5):
    size = round(seconds * RATE)
    return [Audio(samples[i : i + size], RATE) for i in range(0, len(samples), size)]


def request(language="en", seed=None, **options):
    return Request(language=language, seed=seed, options={k: str(v) for k, v in options.items()})


def transcribe(stage, samples, **choices):
    return list(run_stage(stage, pieces(samples), request(**choices)))


def text_of(items):
    return " ".join(i.text for i in items if isinstance(i, Segment) and not i.partial)


def words_of(items):
    return [word for item in items if isinstance(item, Segment) for word in item.words]


def load(folder, precision="float32"):
    spec = StageSpec(model=str(folder), precision=precision, threads=2, shares_cores=True)
    return WhisperStage(spec)


def random_checkpoint(folder, languages=("en", "de", "yue"), generation=None, half=False, **shape):
    """`half` saves it in float16 and in shards."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    names = ("endoftext", "startoftranscript", *languages, *_CONTROLS)
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names])
    tokenizer.save(str(folder / "tokenizer.json"))

    config = _CONFIG | {"vocab_size": tokenizer.get_vocab_size() + 1501} | shape
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps(generation or {}))

    rng, dtype = np.random.default_rng(0), np.float16 if half else np.float32
    tensors = {  # large enough that attention has a clear focus
        name: rng.normal(float("norm.weight" in name), 0.1, size).astype(dtype)
        for name, size in _tensor_shapes(config)
    }
    if not half:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return
    shards = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        own = {name: tensor for name, tensor in tensors.items() if shards[name] == shard}
        save_file(own, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": shards}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def _tensor_shapes(config):
    width = config["d_model"]

    def with_bias(name, *shape):
        return [(f"{name}.weight", shape), (f"{name}.bias", shape[:1])]

    yield from with_bias("model.encoder.conv1", width, config["num_mel_bins"], 3)
    yield from with_bias("model.encoder.conv2", width, width, 3)
    yield "model.encoder.embed_positions.weight", (config["max_source_positions"], width)
    yield "model.decoder.embed_positions.weight", (config["max_target_positions"], width)
    yield "model.decoder.embed_tokens.weight", (config["vocab_size"], width)
    if not config["tie_word_embeddings"]:
        yield "proj_out.weight", (config["vocab_size"], width)
    for half, attentions in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
        yield from with_bias(f"model.{half}.layer_norm", width)
        for i in range(config[f"{half}_layers"]):
            layer, hidden = f"model.{half}.layers.{i}", config[f"{half}_ffn_dim"]
            for attention in attentions:
                yield from with_bias(f"{layer}.{attention}_attn_layer_norm", width)
                yield f"{layer}.{attention}_attn.k_proj.weight", (width, width)
                for part in ("q", "v", "out"):
                    yield from with_bias(f"{layer}.{attention}_attn.{part}_proj", width, width)
            yield from with_bias(f"{layer}.final_layer_norm", width)
            yield from with_bias(f"{layer}.fc1", hidden, width)
            yield from with_bias(f"{layer}.fc2", width, hidden)
