"""Whisper's errors in int8, beside float32: `[MODEL...]`."""

import sys

from corestage.bench.suite.kept_padding import count_words
from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import reporting
from corestage.bench.words import character_errors, word_errors
from tests.support.speech import read, recordings
from tests.support.whisper import TURBO, text_of, transcribe, whisper


def main() -> None:
    folder = speech_data()
    short = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10]
    english = short + recordings(folder / "chapter.jsonl")[::2]
    others = recordings(folder / "multilingual.jsonl")
    kinds = [
        (f"{count_words(english):,} English words", english, word_errors),
        ("other languages' characters", others, character_errors),
    ]
    with reporting() as report:
        for model in sys.argv[1:] or [TURBO]:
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
