"""What both stages read from a model's published files."""

import numpy as np
import xxhash

from corestage_runtime import Array, Tensors, model_files
from corestage_stages import InvalidRequest


class Codec:
    """The speech tokenizer, whose codes the talker writes and the vocoder reads."""

    def __init__(self, model: str) -> None:
        talker = model_files.read_json(model_files.require(model, "config.json"))
        if (kind := talker.get("tokenizer_type")) != "qwen3_tts_tokenizer_12hz":
            raise InvalidRequest(f"only the 12Hz models are supported, and {model} uses {kind}")
        self.files = [
            model_files.require(model, f"speech_tokenizer/{n}")
            for n in ("model.safetensors", "config.json")
        ]
        config = model_files.read_json(self.files[1])
        self.config, self.encoder_config = config["decoder_config"], config["encoder_config"]
        self.sample_rate: int = config["output_sample_rate"]
        self.frame_rate: float = self.sample_rate / config["decode_upsample_rate"]
        self.tensors = Tensors.stored(self.files[:1])
        codebook = self.tensors["decoder.quantizer.rvq_first.vq.layers.0._codebook.embedding_sum"]
        self.identity = f"qwen3-tts-12hz@{xxhash.xxh3_64_hexdigest(codebook.tobytes())}"


def codebook(tensors: Tensors, name: str, sums: str) -> Array:
    """Its vectors are stored as sums, beside how many went into each."""
    counts = np.maximum(tensors.floats(f"{name}.cluster_usage"), 1e-5)
    return np.asarray(tensors.floats(f"{name}.{sums}") / counts[:, None])
