"""Read a chat model in the layout of transformers, from a folder or the hub's cache."""

from tokenizers import Tokenizer

from corestage_chat.checkpoint import Checkpoint, Vocabulary, head_of
from corestage_chat.models import architecture_of
from corestage_runtime import Weights, model_files, widened
from corestage_stages import InvalidRequest


def load(model: str, precision: str) -> Checkpoint:
    stored = model_files.read_json(model_files.require(model, "config.json"))
    architecture = architecture_of(stored)
    config = architecture.complete(stored)
    generation = model_files.find(model, "generation_config.json")
    vocabulary, files = read_vocabulary(model), model_files.weight_files(model)
    packed = rf"^(model\.layers\..*_proj|{head_of(config)})\.weight$"
    weights = Weights.load(
        "chat", files, precision, packed, lambda t: architecture.rename(t, config)
    )
    table = "model.embed_tokens.weight"
    weights.tensors.check(table, (config["vocab_size"], config["hidden_size"]))
    return Checkpoint(
        config,
        model_files.read_json(generation) if generation else {},
        vocabulary,
        weights,
        lambda tokens: widened(weights.tensors[table][list(tokens)]),
    )


def read_vocabulary(model: str) -> Vocabulary:
    config = model_files.read_json(model_files.require(model, "tokenizer_config.json"))
    file = model_files.find(model, "chat_template.jinja")
    template = file.read_text(encoding="utf-8-sig") if file else config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        raise InvalidRequest(f"{model} has no chat template; use its Instruct version")
    named_tokens = {
        key: token["content"] if isinstance(token, dict) else token
        for key, token in config.items()
        if key.endswith("_token") and isinstance(token, str | dict)
    }
    tokenizer = Tokenizer.from_file(str(model_files.require(model, "tokenizer.json")))
    return Vocabulary(tokenizer, template, named_tokens)
