"""Small GGUF files, written with the `gguf` package."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFValueType, TokenType
from tokenizers.pre_tokenizers import ByteLevel

HIDDEN, INNER, HEADS, KV_HEADS, HEAD_DIM, VOCABULARY = 256, 512, 4, 2, 64, 288
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)
# The types that `gguf` cannot quantise to, and the bytes of a block that are float16 scales.
_SCALE_BYTES = {"Q4_K": slice(0, 4), "Q5_K": slice(0, 4), "Q6_K": slice(208, 210)}


def stored(values, kind):
    """A tensor for `write`. Under a K type it is random blocks of the same shape."""
    qtype = GGMLQuantizationType[kind]
    if kind not in _SCALE_BYTES:
        return gguf.quantize(values, qtype), qtype
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (values.size // 256, gguf.GGML_QUANT_SIZES[qtype][1]), np.uint8)
    scales = blocks[:, _SCALE_BYTES[kind]]
    halves = rng.uniform(-1e-4, 1e-4, (len(blocks), scales.shape[1] // 2)).astype(np.float16)
    scales[:] = halves.view(np.uint8)
    return blocks.reshape(len(values), -1), qtype


def write(path, architecture="llama", metadata=None, tensors=None, **options):
    """A value of None leaves its key out, and `{}` in a key stands for the architecture."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in (metadata or {}).items():
        if value is not None:
            writer.add_key_value(key.format(architecture), value, GGUFValueType.get_type(value))
    for name, tensor in (tensors or {}).items():
        if tensor is not None:
            data, qtype = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=qtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random(*shape):
    return np.random.default_rng(shape).normal(0, 0.05, shape).astype(np.float32)


def byte_level(pre="gpt-2", merges=("a b",), whole=()):
    """Tokenizer metadata: every byte, what `merges` make, `whole` words, and four markers."""
    plain = [*sorted(ByteLevel.alphabet()), *(merge.replace(" ", "") for merge in merges), *whole]
    markers = {
        "<|endoftext|>": TokenType.CONTROL,
        "<|im_start|>": TokenType.CONTROL,
        "<|im_end|>": TokenType.CONTROL,
        "<think>": TokenType.USER_DEFINED,
    }
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": [*plain, *markers],
        "tokenizer.ggml.token_type": [1] * len(plain) + list(map(int, markers.values())),
        "tokenizer.ggml.merges": list(merges),
        "tokenizer.ggml.eos_token_id": len(plain),
        "tokenizer.chat_template": TEMPLATE,
    }


def sentencepiece(scores):
    """Tokenizer metadata: four markers, every byte, and the pieces that `scores` has."""
    markers, raw = ["<unk>", "<s>", "</s>", "<|end|>"], [f"<0x{i:02X}>" for i in range(256)]
    types = [TokenType.UNKNOWN, *[TokenType.CONTROL] * 3, *[TokenType.BYTE] * 256]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [*markers, *raw, *scores],
        "tokenizer.ggml.token_type": list(map(int, types)) + [1] * len(scores),
        "tokenizer.ggml.scores": [0.0] * len(types) + list(map(float, scores.values())),
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": TEMPLATE,
    }


def chat_model(path, architecture="llama", kind="F32", metadata=None, tensors=None):
    """One random layer, with its matrices as `kind`. `metadata` and `tensors` override."""
    queries, keys = HEADS * HEAD_DIM, KV_HEADS * HEAD_DIM
    layer = {"attn_output": (HIDDEN, queries), "ffn_down": (HIDDEN, INNER)}
    layer |= {"attn_norm": (HIDDEN,), "ffn_norm": (HIDDEN,)}
    if architecture == "phi3":
        layer |= {"attn_qkv": (queries + 2 * keys, HIDDEN), "ffn_up": (2 * INNER, HIDDEN)}
    else:
        layer |= {"attn_q": (queries, HIDDEN), "attn_k": (keys, HIDDEN), "attn_v": (keys, HIDDEN)}
        layer |= {"ffn_gate": (INNER, HIDDEN), "ffn_up": (INNER, HIDDEN)}
    if architecture in ("qwen3", "gemma3"):
        layer |= {"attn_q_norm": (HEAD_DIM,), "attn_k_norm": (HEAD_DIM,)}
    if architecture == "gemma3":
        layer |= {"post_attention_norm": (HIDDEN,), "post_ffw_norm": (HIDDEN,)}
    shapes = {"token_embd": (VOCABULARY, HIDDEN), "output_norm": (HIDDEN,)}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    weights = {
        f"{name}.weight": stored(random(*shape), kind) if len(shape) == 2 else random(*shape) + 1
        for name, shape in shapes.items()
    }
    if architecture == "qwen2":
        biases = {"q": queries, "k": keys, "v": keys}
        weights |= {f"blk.0.attn_{name}.bias": random(size) for name, size in biases.items()}
    sizes = {
        "{}.block_count": 1,
        "{}.context_length": 512,
        "{}.embedding_length": HIDDEN,
        "{}.feed_forward_length": INNER,
        "{}.attention.head_count": HEADS,
        "{}.attention.head_count_kv": KV_HEADS,
        "{}.attention.layer_norm_rms_epsilon": 2.0**-16,
    }
    metadata = sizes | byte_level() | (metadata or {})
    return write(path, architecture, metadata, weights | (tensors or {}))
