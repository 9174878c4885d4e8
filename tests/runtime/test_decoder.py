"""The C core through its Python side, on small random models made by transformers."""

import json

import numpy as np
import pytest
import torch
import transformers

from corestage_runtime import model_files
from corestage_runtime.decoding.cache_budget import CacheBudget
from corestage_runtime.decoding.decoder import Decoder
from corestage_runtime.ops.native import Pool, kernel_names
from corestage_runtime.weights.matrices import Matrix, Weights, pack_int8
from corestage_stages import InvalidRequest, Overloaded, StageSpec

pytestmark = pytest.mark.usefixtures("private_cache")

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 101}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": False}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
FAMILIES = {
    "llama": ({"rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True}, torch.float32),
    "qwen2": ({}, torch.float16),
    "qwen3": ({"head_dim": 32}, torch.bfloat16),
}
TOKENS = np.random.default_rng(0).integers(0, 101, 90)


def pool(threads=2, **settings):
    return Pool(StageSpec(model="", threads=threads, settings=settings))


def save(folder, family):
    """Writes a sharded checkpoint, and gives its logits for TOKENS."""
    extra, dtype = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **extra)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("norm" in name), std=0.15)
    model.to(dtype).save_pretrained(folder, max_shard_size="60KB")
    exact = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return exact(torch.tensor(TOKENS[None])).logits[0].detach().numpy()


def load(folder, precision="float32", threads=2, **changes):
    weights = Weights.load(
        "test", model_files.weight_files(str(folder)), precision, r"_proj|lm_head"
    )
    config = json.loads((folder / "config.json").read_text()) | changes
    rows = weights.tensors.floats("model.embed_tokens.weight")[TOKENS]
    return Decoder(pool(threads), weights, "model", config), weights.matrix("lm_head"), rows


@pytest.mark.parametrize("family", FAMILIES)
def test_float32_logits_equal_transformers(tmp_path, family):
    expected = save(tmp_path, family)
    decoder, head, rows = load(tmp_path)
    cache = decoder.new_cache(len(rows))
    for start, end in ((0, 1), (1, 80), (80, 81), (81, 90)):
        _, logits = decoder.step([(cache, rows[start:end])], head)
        np.testing.assert_allclose(logits[0], expected[end - 1], atol=1e-4)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_logits_do_not_depend_on_batch_threads_or_how_a_prompt_is_cut(tmp_path, precision):
    save(tmp_path, "qwen3")
    decoder, head, rows = load(tmp_path, precision, threads=1)
    cache = decoder.new_cache(90)
    alone = [decoder.step([(cache, row[None])], head)[1][0] for row in rows]
    decoder, head, rows = load(tmp_path, precision, threads=3)
    lengths = (3, 90, 1, 22)
    _, together = decoder.step([(decoder.new_cache(n), rows[:n]) for n in lengths], head)
    np.testing.assert_array_equal(together, [alone[n - 1] for n in lengths])


@pytest.mark.parametrize("kernels", kernel_names())
def test_an_outlier_spoils_only_its_own_group(kernels):
    rng = np.random.default_rng(0)
    weight, x = rng.normal(size=(300, 512)).astype("f"), rng.normal(size=(5, 512)).astype("f")
    weight[:, :32], x[:, 32:64] = 0, 0
    x[:, 0], weight[:, 32] = 1e4, 1e4
    found = Matrix(weight, packed=pack_int8(weight)).times(pool(kernels=kernels), x)
    assert np.linalg.norm(found - x @ weight.T) < 0.01 * np.linalg.norm(x @ weight.T)


def test_wrong_shapes_never_reach_the_c_core(tmp_path):
    save(tmp_path, "qwen3")
    with pytest.raises(InvalidRequest, match=r"gate_proj.weight has shape \(96, 64\), but the"):
        load(tmp_path, intermediate_size=128)
    decoder, head, rows = load(tmp_path)
    with pytest.raises(ValueError, match="do not fit"):
        decoder.step([(decoder.new_cache(4), rows[:5])], head)
    with pytest.raises(ValueError, match="64 wide"):
        decoder.step([(decoder.new_cache(4), rows[:1, :32])], head)


def test_the_budget_admits_what_fits_and_prefixes_give_way(tmp_path):
    save(tmp_path, "qwen3")
    decoder, _, rows = load(tmp_path)
    settings = {"kv_bytes": str(100 * decoder.bytes_per_position)}
    budget = CacheBudget(decoder, StageSpec(model="", settings=settings))
    with pytest.raises(Overloaded, match="kv_bytes"):
        budget.reserve(101, "")
    first = budget.reserve(60, "abcdef")
    assert budget.reserve(41, "") is None
    decoder.step([(first, rows[:6])])
    budget.release(first, "abcdef")
    second = budget.reserve(100, "abcdXY")
    assert (second.length, budget.used) == (4, 100)
    np.testing.assert_array_equal(second.data[:, :, :, :4], first.data[:, :, :, :4])
    budget.release(second, "")
    assert budget.reserve(10, "abcdef").length == 0
