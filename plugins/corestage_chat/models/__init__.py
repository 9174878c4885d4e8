"""The families of chat models, by the `model_type` in their config."""

from corestage_chat.models.architecture import Architecture, Config
from corestage_chat.models.gemma import GEMMA3
from corestage_chat.models.llama import LLAMA, MISTRAL
from corestage_chat.models.phi import PHI3
from corestage_chat.models.qwen import QWEN2, QWEN3
from corestage_stages import not_found

ARCHITECTURES = {
    "gemma3": GEMMA3,
    "gemma3_text": GEMMA3,
    "llama": LLAMA,
    "mistral": MISTRAL,
    "phi3": PHI3,
    "qwen2": QWEN2,
    "qwen3": QWEN3,
}


def architecture_of(config: Config) -> Architecture:
    if (name := config.get("model_type", "llama")) not in ARCHITECTURES:
        raise not_found("architecture", str(name), ARCHITECTURES)
    return ARCHITECTURES[name]
