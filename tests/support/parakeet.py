"""Parakeet stages for tests, small random checkpoints, and transformers' reading of either."""

import string

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import ParakeetFeatureExtractor, ParakeetForTDT, ParakeetTDTConfig

from corestage_parakeet.keywords import Keywords
from corestage_parakeet.search import search
from corestage_parakeet.stage import ParakeetStage
from corestage_runtime.decoding.lockstep import Work
from corestage_stages import StageSpec
from corestage_whisper.babble import babble
from tests.support.speech import RATE, noise

PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"
_LETTERS = string.ascii_lowercase
PIECES = ["<unk>", "<|predict_lang|>", "<pad>", ".", *_LETTERS, *(f"▁{c}" for c in _LETTERS)]
_ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_mel_bins": 128,
    "subsampling_conv_channels": 32,
    "attention_bias": False,
    "convolution_bias": False,
    "scale_input": False,
}


def load(model, precision="float32"):
    spec = StageSpec(model=str(model), precision=precision, threads=2, shares_cores=True)
    return ParakeetStage(spec)


def random_checkpoint(folder, stays=False, **encoder):
    """Every duration is 0 if it `stays`, and else none is: transformers would loop for ever."""
    vocabulary = {piece: token for token, piece in enumerate([*PIECES, "<blank>"])}
    Tokenizer(models.BPE(vocabulary, [])).save(str(folder / "tokenizer.json"))
    blank = len(PIECES)
    config = ParakeetTDTConfig(
        encoder_config=_ENCODER | encoder,
        vocab_size=blank + 1,
        blank_token_id=blank,
        pad_token_id=2,
        decoder_hidden_size=32,
    )
    torch.manual_seed(0)
    model = ParakeetForTDT(config).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith(("running_var", "weight")) and tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():  # large enough that attention has a clear focus
            tensor.normal_(0, 1.5 * tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.2)
    _vary_tokens(model)
    model.joint.head.state_dict()["bias"][blank + 1] = 100 if stays else -100
    model.generation_config.decoder_start_token_id = blank
    model.generation_config.suppress_tokens = list(range(blank + 1, model.joint.head.out_features))
    model.save_pretrained(folder)
    return model


def _vary_tokens(model):
    """Random frames are much alike, so one token would always win. Cancel what they share."""
    frames = torch.from_numpy(their_frames(model, sound(3)))
    spread = frames.std(dim=0).mean()
    projector, head = model.decoder.decoder_projector.state_dict(), model.joint.head.state_dict()
    projector["weight"] *= spread
    projector["bias"].copy_(-frames.mean(dim=0))
    head["weight"] -= head["weight"].mean(dim=1, keepdim=True)
    head["weight"] /= spread
    head["bias"][model.config.blank_token_id] += 1.5


def sound(seconds):
    return np.resize(babble(seconds=1.3), round(seconds * RATE)) + noise(seconds, 0.01)


def features_for(model, samples):
    extractor = ParakeetFeatureExtractor(feature_size=model.config.encoder_config.num_mel_bins)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").to(model.dtype)


@torch.no_grad()
def their_frames(model, samples):
    output = model.get_audio_features(**features_for(model, samples))
    return output.pooler_output[0, : output.attention_mask.sum()].numpy()


@torch.no_grad()
def their_tokens(model, samples):
    """Each token with its frame."""
    result = model.generate(**features_for(model, samples), max_new_tokens=4000)
    tokens, durations = result.sequences[0].numpy(), result.durations[0].numpy()
    frames = np.cumsum(durations) - durations
    pairs = zip(tokens.tolist(), frames.tolist(), strict=True)
    return [(token, frame) for token, frame in pairs if token != model.config.blank_token_id]


def our_tokens(model, samples):
    frames = finish(model.encode(samples))
    tokens = finish(search(model, frames, Keywords([], model.vocabulary)))
    return [(token.id, token.frame) for token in tokens]


def finish(script):
    """A script's result, with its work done as it asks."""
    answer = None
    try:
        while True:
            event = script.send(answer)
            answer = event.do([event])[0] if isinstance(event, Work) else None
    except StopIteration as stop:
        return stop.value
