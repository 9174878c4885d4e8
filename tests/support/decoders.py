"""Small random chat models, made by transformers."""

import json

import numpy as np
from tokenizers import Tokenizer, models

from corestage_chat.model import Model
from corestage_runtime.decoding.decoder import Feed
from corestage_stages import StageSpec

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 101}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": False}
SIZES |= {"max_position_embeddings": 1024, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TOKENS = np.random.default_rng(0).integers(0, 101, 600).tolist()


def save(folder, config, dtype="float32"):
    """Writes a sharded checkpoint with just this config.json, and gives transformers' model."""
    import torch
    import transformers

    torch.manual_seed(0)
    (folder / "config.json").write_text(json.dumps(config))
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.from_pretrained(folder)
    )
    neutral = 0.0 if "gemma" in config["model_type"] else 1.0  # Gemma adds 1 to a norm's weights
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=neutral if "norm" in name else 0.0, std=0.15)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size="60KB")
    (folder / "config.json").rename(folder / "saved.json")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": "{{ messages }}"}))
    Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def load(folder, precision="float32", threads=2, **settings):
    spec = StageSpec(model=str(folder), precision=precision, threads=threads, settings=settings)
    return Model(spec)


def logits(model, tokens, cuts=()):
    """After each token, with the tokens read in pieces."""
    cache, long = model.decoder.new_cache(len(tokens)), len(tokens) > model.decoder.long_after
    pieces = np.split(model.embed(tokens), cuts)
    return np.concatenate([model.head(model.decoder.step([Feed(cache, x, long)])) for x in pieces])
