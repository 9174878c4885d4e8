"""Whisper's errors in int8, beside float32: `[MODEL...]`."""

import sys

from corestage.bench.suite.kept_padding import MODELS, english_clips, other_languages
from corestage.bench.suite.report import reporting
from corestage.bench.suite.transcribers import count_words
from corestage.bench.words import character_errors, word_errors
from tests.support.speech import read
from tests.support.whisper import text_of, transcribe, whisper

WORDS = 1000


def main() -> None:
    # In float32 every clip costs a whole window, so long ones give the most words for the time.
    english, others = english_clips(WORDS, longest=True), other_languages(3)
    kinds = [
        (f"{count_words(english):,} English words", english, word_errors),
        ("other languages' characters", others, character_errors),
    ]
    with reporting() as report:
        for model in sys.argv[1:] or MODELS:
            for name, clips, score in kinds:
                errors = {}
                for precision in ("int8", "float32"):
                    stage = whisper(model, precision)
                    heard = [transcribe(stage, read(c), language=c["language"]) for c in clips]
                    errors[precision] = score([c["text"] for c in clips], map(text_of, heard))
                work = f"{model.rpartition('/')[2]}: {name}, {len(clips)} clips"
                report.figure(work, f"{errors['int8']:.2f}%", f"float32: {errors['float32']:.2f}%")
            whisper.cache_clear()


if __name__ == "__main__":
    main()
