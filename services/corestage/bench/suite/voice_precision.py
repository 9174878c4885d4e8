"""What multiplying in bfloat16 does to each voice, beside float32.

Kokoro needs a voice for each of `OTHER_LANGUAGES`, and the extra `cjk`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np
import soxr

import corestage_kokoro_tts
import corestage_piper
from corestage.bench.suite.measuring import THREADS, speech_data
from corestage.bench.suite.places import PROSE
from corestage.bench.suite.report import Report, reporting
from corestage.bench.words import character_errors, word_errors
from corestage_runtime.audio.mel import mel_filters, power_spectra
from corestage_stages import Audio, Request, Samples, Sentence, StageSpec, run_stage
from tests.support import kokoro
from tests.support.speech import RATE, recordings
from tests.support.whisper import SMALL, text_of, transcribe, whisper

SENTENCES, RESEEDED = 100, 4
PIPER_VOICES = ("en_US-ljspeech-medium", "en_GB-cori-high")
OTHER_LANGUAGES = ("es", "ja", "zh")
_SENTENCE = re.compile(r"(?<=[a-z]\. )[A-Z][a-z,]*(?: [A-Za-z,]+){7,15}\.")  # 8 to 16 words
_FFT, _HOP, _BINS = 400, 160, 80
_RANGE_DECIBELS = 80


class Voice:
    """A model's two stages."""

    def __init__(self, plugin: ModuleType, spec: StageSpec, precision: str) -> None:
        spec = replace(spec, precision=precision, threads=THREADS, shares_cores=True)
        self._ar, self._vocoder = (kind.load(spec) for kind in plugin.corestage_stages())

    def say(self, text: str, language: str, seed: int) -> Samples:
        """Piper's timing is held still, so that the frames of two seeds can be compared."""
        request = Request(language=language, seed=seed, options={"noise_w": "0"})
        frames = run_stage(self._ar, [Sentence(text)], request)
        items = run_stage(self._vocoder, list(frames), request)
        chunks = [item for item in items if isinstance(item, Audio)]
        samples = np.concatenate([chunk.samples for chunk in chunks])
        return np.asarray(soxr.resample(samples, chunks[0].sample_rate, RATE))


def log_mel(samples: Samples) -> np.ndarray:
    mel = power_spectra(samples, _FFT, _HOP, _FFT // 2) @ mel_filters(_BINS, _FFT, RATE).T
    return np.asarray(10 * np.log10(np.maximum(mel, mel.max() / 10 ** (_RANGE_DECIBELS / 10))))


def distance(sounds: Sequence[Samples], others: Sequence[Samples]) -> float:
    """The mean difference in decibels."""
    pairs = zip(sounds, others, strict=True)
    return float(np.mean([np.abs(log_mel(a) - log_mel(b)).mean() for a, b in pairs]))


def compare(
    report: Report,
    work: str,
    plugin: ModuleType,
    spec: StageSpec,
    texts: Sequence[tuple[str, str]],
    score: Callable[..., float] = word_errors,
) -> None:
    """`texts` are sentences, each with its language."""

    def spoken(precision: str, seed: int, count: int | None = None) -> list[Samples]:
        voice = Voice(plugin, spec, precision)
        return [voice.say(text, language, seed) for text, language in texts[:count]]

    def errors(sounds: Sequence[Samples]) -> float:
        heard = (
            text_of(transcribe(whisper(SMALL), sound, language=language, word_timestamps=False))
            for sound, (_, language) in zip(sounds, texts, strict=True)
        )
        return score([text for text, _ in texts], heard)

    exact, rounded = spoken("float32", 0), spoken("bfloat16", 0)
    note = f"Another seed: {distance(exact[:RESEEDED], spoken('float32', 1, RESEEDED)):.2f} dB"
    report.figure(f"{work}: log-mel distance", f"{distance(exact, rounded):.2f} dB", note)
    unit = "word" if score is word_errors else "character"
    note = f"Float32: {errors(exact):.2f}%"
    report.figure(f"{work}: {unit} errors", f"{errors(rounded):.2f}%", note)


def main() -> None:
    found = _SENTENCE.findall(" ".join(PROSE.read_text(encoding="utf-8").split()))
    english = [(sentence, "en") for sentence in found[:SENTENCES]]
    assert len(english) == SENTENCES, f"{PROSE} has too few plain sentences"
    clips = recordings(speech_data() / "multilingual.jsonl")
    others = [(c["text"], c["language"]) for c in clips if c["language"] in OTHER_LANGUAGES]
    spec = StageSpec(model=kokoro.MODEL, settings=kokoro.SETTINGS)
    with reporting() as report:
        corestage_kokoro_tts.corestage_pull(kokoro.MODEL, kokoro.SETTINGS)
        work = f"Kokoro, {len(others)} sentences in other languages"
        compare(report, work, corestage_kokoro_tts, spec, others, character_errors)
        compare(report, "Kokoro, af_heart", corestage_kokoro_tts, spec, english)
        for voice in PIPER_VOICES:
            corestage_piper.corestage_pull(voice)
            compare(report, voice, corestage_piper, StageSpec(model=voice), english)


if __name__ == "__main__":
    main()
