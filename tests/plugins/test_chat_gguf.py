import json
from pathlib import Path

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import corestage_chat
from corestage_chat.gguf import loading
from corestage_chat.gguf.config import generation_config, model_config
from corestage_chat.gguf.tensors import renamed, restored
from corestage_chat.gguf.tokenizer import end_tokens, read_tokenizer
from corestage_chat.model import Model
from corestage_chat.stage import ChatStage
from corestage_runtime import model_files
from corestage_runtime.decoding.decoder import Feed
from corestage_runtime.weights.formats import Quantized
from corestage_shared.gguf_file import GgufFile
from corestage_stages import Finish, InvalidRequest, Request, StageSpec, Text, run_stage
from tests.support.gguf_files import (
    HEAD_DIM,
    HIDDEN,
    TEMPLATE,
    VOCABULARY,
    byte_level,
    chat_model,
    random,
    sentencepiece,
    stored,
    write,
)

pytestmark = pytest.mark.usefixtures("private_cache")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
AWKWARD = "  It's 12345 o'clock,\r\n\n\tnaïve 日本語 🦙<|im_end|>  x  1 "
LAYER = "model.layers.0"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def tokenizer_of(path, metadata, architecture="llama"):
    return read_tokenizer(GgufFile(write(path, architecture, metadata)))


def pieces(tokenizer, text):
    return [tokenizer.id_to_token(token) for token in tokenizer.encode(text).ids]


def streamed(tokenizer, text):
    stream = DecodeStream(skip_special_tokens=True)
    return "".join(stream.step(tokenizer, token) or "" for token in tokenizer.encode(text).ids)


def tensors_of(path):
    file = GgufFile(path)
    config = model_config(file)
    return {
        name: values.floats() if isinstance(values, Quantized) else values
        for item in renamed(file, config).items()
        for name, values in restored(*item, config)
    }


def logits_of(path, tokens):
    model = Model(StageSpec(model=str(path), precision="float32"))
    feed = Feed(model.decoder.new_cache(len(tokens)), model.embed(tokens))
    return model.head(model.decoder.step([feed]))


def test_a_real_vocabulary_gives_the_ids_of_the_model_s_own_tokenizer(path):
    corestage_chat.corestage_pull(MODEL)
    source = model_files.require(MODEL, "tokenizer.json").read_text(encoding="utf-8")
    own, parsed = Tokenizer.from_str(source), json.loads(source)
    ids, controls = range(own.get_vocab_size()), own.get_added_tokens_decoder()
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": [own.id_to_token(i) for i in ids],
        "tokenizer.ggml.token_type": [3 if i in controls else 1 for i in ids],
        "tokenizer.ggml.merges": parsed["model"]["merges"],
    }
    ours = tokenizer_of(path, metadata)
    text = (Path(__file__).parents[1] / "support/prose.txt").read_text(encoding="utf-8") + AWKWARD
    assert ours.encode(text).ids == own.encode(text).ids
    assert streamed(ours, AWKWARD) == AWKWARD.replace("<|im_end|>", "")


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("gpt-2", "getURL|'|S| 12345|.|\n|/|x"),
        ("smollm", "getURL|'|S| |1|2|3|4|5|.|\n|/|x"),
        ("llama-bpe", "getURL|'S| |123|45|.\n|/x"),
        ("qwen2", "getURL|'S| |1|2|3|4|5|.\n|/x"),
        ("gpt-4o", "get|URL'S| |123|45|.\n/|x"),
        ("tekken", "get|URL|'S| |1|2|3|4|5|.\n/|x"),
    ],
)
def test_each_family_splits_words_its_own_way(pre, words, path):
    text = words.replace("|", "")
    found = tokenizer_of(path, byte_level(pre)).pre_tokenizer.pre_tokenize_str(text)
    assert "|".join(text[start:end] for _, (start, end) in found) == words


@pytest.mark.parametrize(("pre", "expected"), [("llama-bpe", ["abc"]), ("qwen2", ["ab", "c"])])
def test_only_some_families_take_a_word_that_no_merge_makes(pre, expected, path):
    assert pieces(tokenizer_of(path, byte_level(pre, whole=["abc"])), "abc") == expected


def test_control_tokens_are_silent_and_the_model_s_own_markers_are_not(path):
    tokenizer, text = tokenizer_of(path, byte_level()), "<|im_start|><think>ab"
    assert pieces(tokenizer, text) == ["<|im_start|>", "<think>", "ab"]
    assert streamed(tokenizer, text) == "<think>ab"


def test_sentencepiece_merges_by_score_and_falls_back_to_bytes(path):
    scores = {"ab": -3, "bc": -1, "▁a": -2, "▁": -9, "a": -9, "b": -9, "c": -9}
    tokenizer = tokenizer_of(path, sentencepiece(scores))
    assert pieces(tokenizer, "abc é") == ["▁a", "bc", "▁", "<0xC3>", "<0xA9>"]
    assert streamed(tokenizer, "abc 🦙 a</s>") == "abc 🦙 a"


def test_sentencepiece_merges_spaces_from_the_left_and_may_add_none(path):
    metadata = sentencepiece({"▁▁": -5, "▁▁▁": -5, "▁": -5, "a": -1})
    tokenizer = tokenizer_of(path, metadata | {"tokenizer.ggml.add_space_prefix": False})
    assert pieces(tokenizer, "a    ") == ["a", "▁▁▁", "▁"]
    assert streamed(tokenizer, " a") == " a"


def test_sentencepiece_without_real_scores_merges_in_the_order_of_its_pieces(path):
    metadata = sentencepiece(dict.fromkeys(["bc", "ab", "▁", "a", "b", "c"], -1000))
    assert pieces(tokenizer_of(path, metadata), "abc") == ["▁", "a", "bc"]


def test_text_cannot_merge_into_a_control_token(path):
    tokenizer = tokenizer_of(path, sentencepiece({"<s": -1, "<": -2, "s": -2, ">": -2}))
    assert [token.value for token in tokenizer.model.tokenize("<s>")] == ["<s", ">"]


@pytest.mark.parametrize(("architecture", "gap"), [("llama", ["<0x0A>"]), ("phi3", [])])
def test_only_phi_s_markers_swallow_the_space_after_them(architecture, gap, path):
    tokenizer = tokenizer_of(path, sentencepiece({"▁": -1, "a": -2}), architecture)
    assert pieces(tokenizer, "<|end|>\na") == ["<|end|>", "▁", *gap, "a"]


def test_the_end_of_a_turn_ends_a_reply_though_the_file_does_not_say_so(path):
    assert end_tokens(GgufFile(write(path, metadata=sentencepiece({"<eos>": -1})))) == [2, 3]


@pytest.mark.parametrize(
    ("architecture", "metadata", "tensors", "expected"),
    [
        ("llama", {}, {}, {"head_dim": 64, "rope_scaling": None, "tie_word_embeddings": True}),
        ("qwen3", {"{}.attention.key_length": 128}, {}, {"head_dim": 128}),
        (
            "llama",
            {},
            {"rope_freqs.weight": np.float32([1, 8]), "output.weight": random(VOCABULARY, HIDDEN)},
            {
                "rope_scaling": {"rope_type": "divisors", "divisors": [1, 8]},
                "tie_word_embeddings": False,
            },
        ),
        (
            "qwen2",
            {
                "{}.rope.scaling.type": "yarn",
                "{}.rope.scaling.factor": 4.0,
                "{}.rope.scaling.original_context_length": 128,
            },
            {},
            {
                "rope_scaling": {
                    "rope_type": "yarn",
                    "factor": 4,
                    "original_max_position_embeddings": 128,
                }
            },
        ),
        (
            "gemma3",
            {"{}.attention.sliding_window": 8, "{}.rope.scaling.factor": 8.0},
            {},
            {
                "model_type": "gemma3_text",
                "rope_scaling": {"rope_type": "linear", "factor": 8},
                "rope_local_base_freq": 10_000,
                "sliding_window": 8,
                "sliding_window_pattern": 6,
                "query_pre_attn_scalar": 64,
            },
        ),
        (
            "gemma3",
            {"{}.block_count": 62, "{}.attention.key_length": 128},
            {},
            {"query_pre_attn_scalar": 64, "sliding_window_pattern": 1},
        ),
        (
            "phi3",
            {
                "{}.attention.sliding_window": 0,
                "{}.rope.dimension_count": 48,
                "{}.rope.scaling.original_context_length": 128,
                "{}.rope.scaling.attn_factor": 1.25,
            },
            {
                "rope_factors_long.weight": np.float32([2]),
                "rope_factors_short.weight": np.float32([1]),
            },
            {
                "sliding_window": None,
                "partial_rotary_factor": 0.75,
                "rope_scaling": {
                    "rope_type": "longrope",
                    "factor": 4,
                    "original_max_position_embeddings": 128,
                    "short_factor": [1],
                    "long_factor": [2],
                    "attention_factor": 1.25,
                },
            },
        ),
    ],
)
def test_metadata_becomes_a_config(architecture, metadata, tensors, expected, path):
    config = model_config(GgufFile(chat_model(path, architecture, "F32", metadata, tensors)))
    assert {key: config[key] for key in expected} == expected


def test_a_file_s_sampling_defaults_are_kept(path):
    assert generation_config(GgufFile(write(path))) == {"do_sample": False}
    given = {"general.sampling.temp": 0.5, "general.sampling.top_k": -1}
    found = generation_config(GgufFile(write(path, metadata=given)))
    assert found == {"do_sample": True, "temperature": 0.5, "top_k": 0}


@pytest.mark.parametrize(("architecture", "moves"), [("llama", True), ("qwen2", False)])
@pytest.mark.parametrize("kind", ["F16", "Q6_K"])
def test_only_llama_s_queries_and_keys_are_put_back_in_halves(architecture, moves, kind, path):
    chat_model(path, architecture, kind, tensors={"blk.0.attn_k.bias": random(2 * HEAD_DIM)})
    file, tensors = GgufFile(path), tensors_of(path)
    head = [*range(0, HEAD_DIM, 2), *range(1, HEAD_DIM, 2)]
    for letter, part in [("q", "weight"), ("k", "weight"), ("k", "bias"), ("v", "weight")]:
        heads = file.tensor(f"blk.0.attn_{letter}.{part}").floats()
        found = tensors[f"{LAYER}.self_attn.{letter}_proj.{part}"]
        heads = heads.reshape(len(heads) // HEAD_DIM, HEAD_DIM, -1)
        expected = heads[:, head] if moves and letter != "v" else heads
        np.testing.assert_array_equal(found, expected.reshape(found.shape))


def test_phi_s_fused_matrices_are_split(path):
    file, tensors = GgufFile(chat_model(path, "phi3", "Q4_K")), tensors_of(path)
    attention = [tensors[f"{LAYER}.self_attn.{letter}_proj.weight"] for letter in "qkv"]
    mlp = [tensors[f"{LAYER}.mlp.{name}_proj.weight"] for name in ("gate", "up")]
    assert [len(part) for part in attention + mlp] == [256, 128, 128, 512, 512]
    for name, parts in {"attn_qkv": attention, "ffn_up": mlp}.items():
        fused = file.tensor(f"blk.0.{name}.weight").floats()
        np.testing.assert_array_equal(np.vstack(parts), fused)


def test_gemma_s_norms_get_their_names_and_lose_the_one_that_was_added(path):
    names = {
        "attn_norm": "input_layernorm",
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
    }
    norms = {f"blk.0.{n}.weight": np.full(HIDDEN, i + 1, np.float32) for i, n in enumerate(names)}
    tensors = tensors_of(chat_model(path, "gemma3", tensors=norms))
    assert [tensors[f"{LAYER}.{name}.weight"][0] for name in names.values()] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "precision", "format"),
    [
        ("F16", "float32", "float16"),
        ("BF16", "float32", "bfloat16"),
        ("BF16", "int8", "int8"),
        ("F32", "int4", "int4"),
    ],
)
def test_floats_take_the_precision(kind, precision, format, path):
    weights = loading.load(chat_model(path, kind=kind), precision).weights
    assert weights.matrix(f"{LAYER}.self_attn.q_proj").format == format


@pytest.mark.parametrize("precision", ["float32", "int8", "int4"])
@pytest.mark.parametrize("kind", ["Q8_0", "Q5_K"])
def test_a_quantised_matrix_is_never_rounded_again(kind, precision, path):
    weights = loading.load(chat_model(path, kind=kind), precision).weights
    expected = GgufFile(path).tensor("blk.0.ffn_down.weight").read().packed()
    np.testing.assert_array_equal(weights.matrix(f"{LAYER}.mlp.down_proj").data, expected)


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [
        ("llama", "Q4_K"),
        ("llama", "Q4_0"),
        ("qwen2", "Q5_0"),
        ("qwen3", "Q6_K"),
        ("gemma3", "Q8_0"),
        ("phi3", "Q5_K"),
    ],
)
def test_a_quantised_model_computes_what_its_weights_do_as_floats(architecture, kind, path):
    file = GgufFile(chat_model(path, architecture, kind))
    floats = {name: tensor.floats() for name, tensor in file.tensors.items()}
    exact = chat_model(path.with_name("floats.gguf"), architecture, tensors=floats)
    found, expected = (logits_of(model, [5, 80, 256, 33, 7]) for model in (path, exact))
    # Only the activations are rounded.
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


def test_the_stage_answers_with_the_file_s_template_and_tokenizer(path):
    stage = ChatStage(StageSpec(model=str(chat_model(path, kind="Q4_0")), precision="int8"))
    *_, finish = run_stage(stage, [Text("ab")], Request(options={"max_tokens": "3"}))
    prompt = ["<|im_start|>", *"user\n", "ab", "<|im_end|>", "\n", "<|im_start|>", *"assistant\n"]
    assert finish == Finish("length", len(prompt), 3)


def test_a_split_model_loads_with_its_embedding_in_any_part(path):
    whole = GgufFile(chat_model(path.with_name("whole.gguf")))
    metadata = {k: v for k, v in whole.metadata.items() if k.startswith(("llama", "tokenizer"))}
    tensors = {name: tensor.floats() for name, tensor in reversed(whole.tensors.items())}
    write(path, "llama", metadata, tensors, split_max_tensors=6)
    checkpoint = loading.load(path.with_name("model-00001-of-00002.gguf"), "int8")
    np.testing.assert_array_equal(checkpoint.embed([3]), tensors["token_embd.weight"][[3]])


@pytest.mark.parametrize("kind", ["BF16", "Q4_0", "Q6_K"])
def test_a_second_start_does_not_parse_the_file(kind, path, monkeypatch):
    first = loading.load(chat_model(path, kind=kind), "int8")
    monkeypatch.delattr(loading, "GgufFile")
    second = loading.load(path, "int8")
    assert second.config == first.config
    assert second.config["eos_token_id"] == [257, 259]
    assert second.vocabulary.template == TEMPLATE
    assert second.vocabulary.named_tokens == {"eos_token": "<|endoftext|>"}
    assert second.vocabulary.tokenizer.encode("ab<|im_end|>").ids == [256, 259]
    table = gguf.dequantize(*stored(random(VOCABULARY, HIDDEN), kind))
    np.testing.assert_array_equal(second.embed([7, 0]), table[[7, 0]], strict=True)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"architecture": "mamba"}, "architecture 'mamba'.*llama, qwen2"),
        ({"kind": "Q5_1"}, "token_embd.weight as Q5_1"),
        ({"metadata": {"{}.expert_count": 8}}, "mixture of experts"),
        ({"metadata": {"{}.block_count": None}}, "no llama.block_count"),
        ({"metadata": {"{}.attention.head_count": 0}}, "head_count is 0"),
        ({"metadata": {"{}.attention.head_count_kv": 1}}, "attn_k.weight has 128 rows"),
        ({"metadata": {"{}.embedding_length": 128}}, "embedding_length is 128"),
        ({"metadata": {"{}.rope.scaling.type": "cubic"}}, "scaling 'cubic'"),
        ({"metadata": {"tokenizer.chat_template": None}}, "no chat template"),
        ({"metadata": {"tokenizer.ggml.model": "t5"}}, "tokenizer 't5'"),
        ({"metadata": {"tokenizer.ggml.pre": "falcon"}}, "pre-tokenizer 'falcon'"),
        ({"metadata": {"tokenizer.ggml.merges": ["x y"]}}, "damaged tokenizer.*'x y'"),
        ({"metadata": {"tokenizer.ggml.token_type": [1]}}, "261 tokens, but 1 types"),
        ({"tensors": {"token_embd.weight": None}}, "no tensor token_embd.weight"),
        ({"tensors": {"token_embd.weight": random(32, HIDDEN)}}, "261 tokens, but 32 embeddings"),
        ({"tensors": {"blk.0.ssm_in.weight": random(4)}}, "tensor blk.0.ssm_in.weight"),
    ],
)
def test_a_file_that_cannot_run_is_refused_with_the_cause(changes, error, path):
    with pytest.raises(InvalidRequest, match=error):
        loading.load(chat_model(path, **changes), "int8")
