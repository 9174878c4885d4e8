"""What transformers makes of the random Whisper checkpoints. Run this module to record it again."""

import tempfile
from pathlib import Path

import numpy as np

from corestage_runtime.recognition.windows import Window
from corestage_whisper.listener import Listener
from corestage_whisper.options import Options
from tests.support.speech import RATE, noise
from tests.support.stepping import finish
from tests.support.whisper import random_checkpoint, request, whisper

RECORDED = Path(__file__).with_suffix(".npz")
_MULTILINGUAL = {"is_multilingual": True}
SHAPES = {
    "large-v3": {"num_mel_bins": 128, "half": True, "generation": _MULTILINGUAL},
    "turbo": {
        "num_mel_bins": 128,
        "encoder_layers": 7,
        "decoder_layers": 4,
        "generation": _MULTILINGUAL | {"alignment_heads": [[2, 0], [3, 1]]},
    },
    "distil": {"encoder_layers": 3, "generation": _MULTILINGUAL | {"alignment_heads": [[25, 6]]}},
    "en": {"decoder_layers": 7, "tie_word_embeddings": False},
}
TOKENS = list(range(100, 240))
CUTS = [1, 4, 5, 130, 131, 140]  # the logits are those that follow so many tokens
SEEN = (1, 140, 1472)  # positions of the audio, for logits that must differ from the right ones


def chirp():
    """Half a second whose spectrum spans more than the range that Whisper keeps."""
    t = np.arange(RATE // 2) / RATE
    return (0.3 * np.sin(2 * np.pi * 7000 * t**2) + noise(0.5, 1e-3) * t).astype(np.float32)


def rising_noise():
    return noise(30, 0.1) * np.linspace(0, 1, 30 * RATE, dtype=np.float32)


def features(samples, bins=80):
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor(feature_size=bins)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features


def our_tokens(name, samples, **choices):
    model = whisper(name, "float32").model
    exact = request(kept_padding=False, fallback=False, **choices)
    listener = Listener(model, Options.of(exact, model.vocabulary))
    (sound,) = finish(listener.sounds(Window(0, samples, np.ones(0, bool))))
    heard = finish(listener.hear(sound))
    return heard.language, list(heard.hypothesis.tokens)


def their_tokens(reference, samples, language, **how):
    """What follows the opening, from one pass over the window."""
    how = {"task": "transcribe", "force_unique_generate_call": True} | how
    heard = features(samples, reference.config.num_mel_bins)
    tokens = reference.generate(heard, language=language, **how)[0].tolist()
    end, last = reference.config.eos_token_id, reference.generation_config.no_timestamps_token_id
    opening = max(i for i, token in enumerate(tokens) if end < token <= last)
    return [token for token in tokens[opening + 1 :] if token != end]


def _logits(shape):
    import torch
    from transformers import WhisperForConditionalGeneration
    from transformers.modeling_outputs import BaseModelOutput

    with tempfile.TemporaryDirectory() as folder:
        random_checkpoint(Path(folder), **SHAPES[shape])
        model, loading = WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
    assert not any(loading.values()), loading

    @torch.no_grad()
    def logits(seen, tokens):
        states = model.model.encoder(features(rising_noise(), model.config.num_mel_bins))[0]
        given = {"encoder_outputs": BaseModelOutput(states[:, :seen]), "use_cache": False}
        return model(**given, decoder_input_ids=torch.tensor([tokens])).logits[0].numpy()

    return {
        shape: logits(None, TOKENS)[np.array(CUTS) - 1],
        f"{shape}-partly-seen": np.concatenate([logits(seen, TOKENS[:1]) for seen in SEEN]),
    }


def outputs():
    found = {f"features-{bins}": features(chirp(), bins)[0].numpy() for bins in (80, 128)}
    for shape in SHAPES:
        found |= _logits(shape)
    return found


if __name__ == "__main__":
    np.savez_compressed(RECORDED, **outputs())
