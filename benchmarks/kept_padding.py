"""Errors with the kept padding in int8, beside the full window in float32: `[MODEL...]`."""

import sys
from typing import Any

import numpy as np

from benchmarks.measuring import speech_data
from benchmarks.report import reporting
from corestage.bench.words import character_errors, word_errors
from tests.support.speech import RATE, noise, read, recordings
from tests.support.whisper import BASE, SMALL, TINY, text_of, transcribe, whisper

MODELS = (TINY, BASE, SMALL)
NOISE_DECIBELS = 10  # below the speech


def noisy(clip: dict[str, Any]) -> np.ndarray:
    samples = read(clip)
    return samples + noise(len(samples) / RATE, samples.std() / 10 ** (NOISE_DECIBELS / 20))


def main() -> None:
    folder = speech_data()
    english = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10][::2]
    others = recordings(folder / "multilingual.jsonl")
    sets = {
        "English words": (english, read, word_errors),
        "English words, in noise": (english, noisy, word_errors),
        "other languages' characters": (others, read, character_errors),
    }
    with reporting() as report:
        for model in sys.argv[1:] or MODELS:
            for name, (clips, load, score) in sets.items():
                figures, language = [], "en" if clips is english else ""
                for precision, kept in (("int8", True), ("float32", False)):
                    stage, how = (
                        whisper(model, precision),
                        {"language": language, "kept_padding": kept},
                    )
                    heard = [transcribe(stage, load(clip), **how) for clip in clips]
                    errors = score([clip["text"] for clip in clips], map(text_of, heard))
                    right = sum(
                        bool(h) and h[0].language == c["language"]
                        for h, c in zip(heard, clips, strict=True)
                    )
                    detected = "" if language else f", {right} languages right"
                    figures.append(f"{errors:.2f}%{detected}")
                work = f"{model.rpartition('/')[2]}: {name}, {len(clips)} clips"
                report.figure(work, figures[0], f"Full window: {figures[1]}")
            whisper.cache_clear()


if __name__ == "__main__":
    main()
