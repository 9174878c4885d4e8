"""Whisper stages for tests, and small random checkpoints in the shapes of the published ones."""

import json
from functools import cache

import corestage_whisper
from corestage_stages import Audio, Request, Segment, StageSpec, run_stage
from corestage_whisper.stage import WhisperStage
from tests.support.speech import RATE

TINY, BASE, SMALL = (f"openai/whisper-{size}" for size in ("tiny", "base", "small"))
_CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")


@cache
def whisper(model=BASE, precision="int8"):
    corestage_whisper.corestage_pull(model)
    return WhisperStage(StageSpec(model=model, precision=precision, threads=2, shares_cores=True))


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


def random_checkpoint(folder, languages=("en", "de", "yue"), generation=None, half=False, **shape):
    """Gives transformers' model of it. `half` saves it in float16 and in shards."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    names = ("endoftext", "startoftranscript", *languages, *_CONTROLS)
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names])

    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 256}
    config = WhisperConfig(
        **{f"{h}_{key}": size for h in ("encoder", "decoder") for key, size in sizes.items()}
        | {"d_model": 128, "vocab_size": tokenizer.get_vocab_size() + 1501}
        | {"bos_token_id": 256, "eos_token_id": 256, "pad_token_id": 256}
        | {"decoder_start_token_id": 257, "begin_suppress_tokens": None}
        | shape
    )
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(config).eval()
    for name, weight in model.named_parameters():  # large enough that attention has a clear focus
        weight.data.normal_(float("norm.weight" in name), 0.1)
    model.to(torch.float16 if half else torch.float32)
    model.save_pretrained(folder, max_shard_size="1MB" if half else "1GB")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text(json.dumps(generation or {}))
    return model.float()
