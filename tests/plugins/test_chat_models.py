"""Each architecture on small random checkpoints, against transformers."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models

from corestage_chat.stage import ChatStage
from corestage_runtime.decoding.decoder import Feed
from corestage_runtime.native import kernel_names
from corestage_stages import InvalidRequest, Message, Request, StageSpec, Text, run_stage
from tests.support.decoders import SIZES, TOKENS, load, logits, save

pytestmark = pytest.mark.usefixtures("private_cache")

TRAINED = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {"type": "longrope", "short_factor": [1, 1.1, 1.2, 1.4, 1.7, 2]}
LONGROPE |= {"long_factor": [1, 2, 3, 5, 8, 13]}
SLIDING = {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}
QWEN3 = {"model_type": "qwen3", "head_dim": 32}
GEMMA3 = {"model_type": "gemma3_text", "num_hidden_layers": 3, "tie_word_embeddings": True}
GEMMA3 |= {"sliding_window": 33, "sliding_window_pattern": 2, "query_pre_attn_scalar": 200}
GEMMA3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
# As publishers write them. Each is also checked as transformers writes it today.
CONFIGS = {
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3 | TRAINED}
    | {"attention_bias": True, "mlp_bias": True},
    "smollm": {"model_type": "llama", "tie_word_embeddings": True, "head_dim": 80}
    | {"rope_scaling": {"type": "linear", "factor": 2.0}},
    "mistral": {"model_type": "mistral", "sliding_window": 37},
    "qwen2": {"model_type": "qwen2", "rope_scaling": {"type": "yarn", "factor": 16.0} | TRAINED}
    | SLIDING,
    "qwen2-unused-window": {"model_type": "qwen2"} | SLIDING | {"use_sliding_window": False},
    "qwen3": QWEN3,
    "gemma3": GEMMA3,
    "phi3": {"model_type": "phi3", "sliding_window": 100, "num_key_value_heads": 4},
    "phi4-mini": {"model_type": "phi3", "partial_rotary_factor": 0.75, "rope_scaling": LONGROPE}
    | TRAINED,
}
DTYPES = {"qwen2": "float16", "qwen3": "bfloat16", "phi3": "bfloat16"}
SHARED = SIZES | {"rms_norm_eps": 1e-5}


@pytest.mark.parametrize("name", CONFIGS)
def test_float32_logits_equal_transformers(tmp_path, name):
    reference = save(tmp_path, SHARED | CONFIGS[name], DTYPES.get(name, "float32"))
    for _ in ("as published", "as saved"):
        for tokens in (TOKENS[:50], TOKENS[:300]):
            expected = reference(torch.tensor([tokens])).logits[0].detach().numpy()
            found = logits(load(tmp_path), tokens, cuts=[1, 40, 41])
            np.testing.assert_allclose(found, expected, atol=1e-4)
        (tmp_path / "config.json").write_text((tmp_path / "saved.json").read_text())
    for precision, most in (("int8", 0.06), ("int4", 0.5)):
        assert np.std(logits(load(tmp_path, precision), tokens) - expected) < most * expected.std()


def test_gemma_is_read_from_inside_a_model_that_also_sees(tmp_path):
    save(tmp_path, SHARED | GEMMA3)
    expected, tensors = logits(load(tmp_path), TOKENS[:50]), {}
    for shard in list(tmp_path.glob("model*")):
        tensors |= load_file(shard) if shard.suffix == ".safetensors" else {}
        shard.unlink()
    renamed = {f"language_model.{name}": tensor for name, tensor in tensors.items()}
    save_file(renamed | {"vision_tower.q_proj.weight": np.ones(3)}, tmp_path / "model.safetensors")
    config = {"model_type": "gemma3", "text_config": SHARED | GEMMA3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    np.testing.assert_array_equal(logits(load(tmp_path), TOKENS[:50]), expected)


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("precision", ["int8", "int4", "float32"])
def test_logits_do_not_depend_on_batch_threads_or_how_a_prompt_is_cut(tmp_path, precision, kernels):
    save(tmp_path, SHARED | QWEN3)
    model = load(tmp_path, precision, threads=1, kernels=kernels)
    whole = logits(model, TOKENS)
    model = load(tmp_path, precision, threads=3, kernels=kernels)
    np.testing.assert_array_equal(logits(model, TOKENS, cuts=range(500, 600)), whole)
    lengths = (3, 300, 1, 22)
    feeds = [Feed(model.decoder.new_cache(n), model.embed(TOKENS[:n])) for n in lengths]
    together = model.head(model.decoder.step(feeds))
    np.testing.assert_array_equal(together, np.concatenate([whole[:n] for n in lengths]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intermediate_size": 128}, r"gate_proj.weight has shape \(96, 64\), but the"),
        ({"num_hidden_layers": 3}, "no float tensor model.layers.2"),
        ({"num_hidden_layers": 0}, "cannot have 0 layers"),
        ({"head_dim": 24}, "multiple of 16"),
        ({"vocab_size": 200}, "has shape"),
        ({"rms_norm_eps": None}, "has no 'rms_norm_eps'"),
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        ({"hidden_act": "relu"}, "activation 'relu'"),
        ({"rope_scaling": {"type": "dynamic"}}, "type 'dynamic'"),
    ],
)
def test_a_config_that_does_not_fit_says_why(tmp_path, change, message):
    save(tmp_path, config := SHARED | QWEN3)
    changed = {key: value for key, value in (config | change).items() if value is not None}
    (tmp_path / "config.json").write_text(json.dumps(changed))
    with pytest.raises(InvalidRequest, match=message):
        load(tmp_path)


def test_a_damaged_template_says_so(tmp_path):
    save(tmp_path, SHARED | QWEN3)
    (tmp_path / "chat_template.jinja").write_text("{% if %}")
    with pytest.raises(InvalidRequest, match="chat template is damaged"):
        load(tmp_path)


def test_a_template_may_be_saved_on_windows(tmp_path):
    save(tmp_path, SHARED | QWEN3)
    (tmp_path / "chat_template.jinja").write_bytes("\ufeff{{ messages[0].content }}\r\n.".encode())
    assert load(tmp_path).prompter.prompt([Message("user", "Hi")], {}) == "Hi\n."


def test_yarn_lengthens_the_context(tmp_path):
    save(tmp_path, SHARED | QWEN3 | {"rope_scaling": {"type": "yarn", "factor": 4.0}})
    assert load(tmp_path).context == 4096


def test_a_token_without_an_embedding_fails_only_its_own_request(tmp_path):
    save(tmp_path, SHARED | QWEN3)
    vocabulary = {f"w{i}": i for i in range(102)}
    Tokenizer(models.WordLevel(vocabulary)).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    stage = ChatStage(StageSpec(model=str(tmp_path), precision="float32"))
    with pytest.raises(InvalidRequest, match="no embedding for its tokenizer's 'w101'"):
        list(run_stage(stage, [Text("w101")], Request()))
