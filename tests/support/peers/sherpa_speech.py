"""Piper and Kokoro in sherpa-onnx: their published graphs, with the metadata that it asks for."""

from functools import partial

import onnx
import sherpa_onnx

from tests.support.peers.worker import answer, converted


def convert(graph, metadata, phonemes, folder):
    model = onnx.load(graph)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, folder / "model.onnx")
    lines = (f"{phoneme} {number}\n" for phoneme, number in phonemes.items())
    (folder / "tokens.txt").write_text("".join(lines), encoding="utf-8")


def load(graph, folder, threads, metadata, phonemes, kokoro_voice=None):
    folder = converted(folder, partial(convert, graph, metadata, phonemes))
    files = {"model": str(folder / "model.onnx"), "tokens": str(folder / "tokens.txt")}
    config = sherpa_onnx.OfflineTtsModelConfig(num_threads=threads)
    if kokoro_voice:
        config.kokoro = sherpa_onnx.OfflineTtsKokoroModelConfig(voices=kokoro_voice, **files)
    else:
        config.vits = sherpa_onnx.OfflineTtsVitsModelConfig(**files)
    speaker = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(config))

    def speak(text, phonemes):
        """Gives the number of samples. It has no phonemizer of its own."""
        how = sherpa_onnx.GenerationConfig()
        how.phoneme_codepoints = [list(map(ord, phonemes))]
        return len(speaker.generate(text, how).samples)

    return speak


if __name__ == "__main__":
    answer(load)
