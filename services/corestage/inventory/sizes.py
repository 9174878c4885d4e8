"""Sizes that are known before anything is downloaded, and sizes as people read them."""

PROCESS_BYTES = 100_000_000
"""What Python and its libraries take in the server and in each stage, beside any weights."""

# Of the files that a pull takes, for each model of the presets.
_MEGABYTES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": 270,
    "Qwen/Qwen3-1.7B": 4100,
    "black-forest-labs/FLUX.2-klein-4B": 16000,
    "en_US-ljspeech-medium": 64,
    "funasr/campplus": 34,
    "nvidia/parakeet-tdt-0.6b-v3": 2500,
    "onnx-community/Kokoro-82M-v1.0-ONNX": 350,
    "openai/whisper-base": 290,
    "openai/whisper-large-v3-turbo": 1600,
    "pipecat-ai/smart-turn-v3": 9,
}


def download_size(model: str) -> int | None:
    """In bytes, to about two digits. None for a model that is in no preset."""
    return _MEGABYTES[model] * 10**6 if model in _MEGABYTES else None


def format_size(size: float) -> str:
    if size >= 999.5e6:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 999.5e3 else f"{size / 1e3:.0f} kB"
