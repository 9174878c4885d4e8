"""Write a transcript as it arrives."""

import html
import json
from collections.abc import Iterable, Iterator
from typing import Any

import regex

from corestage.transcripts.cues import Cue, label
from corestage_stages import Segment, Word

# SRT has no escapes. An invisible word joiner keeps players from reading a tag, style or time.
_SRT_MARKUP = regex.compile(r"<|\{|\\|--(?=>)")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}。、,!?]")


def joined(texts: Iterable[str]) -> str:
    """With spaces, except in Chinese and Japanese."""
    parts: list[str] = []
    for part in texts:
        if parts and not (_UNSPACED.match(part) and _UNSPACED.search(parts[-1][-2:])):
            parts.append(" ")
        parts.append(part)
    return "".join(parts)


def text(segments: Iterable[Segment], prefix: str = "") -> Iterator[str]:
    return (f"{prefix}{label(segment.speaker)}{segment.text}\n" for segment in _finals(segments))


def srt(cues: Iterable[Cue]) -> Iterator[str]:
    for number, cue in enumerate(cues, 1):
        lines = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines))
        yield f"{number}\n{_span(cue, ',')}\n{lines}\n\n"


def vtt(cues: Iterable[Cue]) -> Iterator[str]:
    header = "WEBVTT\n\n"  # held back, so that a file that fails writes nothing
    for cue in cues:
        lines = html.escape("\n".join(cue.lines), quote=False)
        yield f"{header}{_span(cue, '.')}\n{lines}\n\n"
        header = ""
    yield header


def json_record(segments: Iterable[Segment], file: str) -> Iterator[str]:
    """The whole transcript, on one line."""
    final = list(_finals(segments))
    yield _line(
        {
            "file": file,
            "text": joined(segment.text for segment in final),
            "language": final[0].language if final else "",
            "segments": list(map(_fields, final)),
        }
    )


def json_events(segments: Iterable[Segment]) -> Iterator[str]:
    """A line for each segment, partial or final."""
    for segment in segments:
        stable = segment.stable if segment.partial else segment.text
        yield _line({"partial": segment.partial, "stable": stable} | _fields(segment))


def _finals(segments: Iterable[Segment]) -> Iterator[Segment]:
    return (segment for segment in segments if segment.text and not segment.partial)


def _fields(segment: Segment) -> dict[str, Any]:
    fields = {"start": round(segment.start, 3), "end": round(segment.end, 3), "text": segment.text}
    words = list(map(_word_fields, segment.words))
    known = {"speaker": segment.speaker, "language": segment.language, "words": words}
    return fields | {key: value for key, value in known.items() if value}


def _word_fields(word: Word) -> dict[str, Any]:
    fields = {
        "text": word.text,
        "start": round(word.start, 3),
        "end": round(word.end, 3),
        "confidence": round(word.confidence, 3),
    }
    return fields | ({"speaker": word.speaker} if word.speaker else {})


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False) + "\n"


def _span(cue: Cue, point: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(1000 * time), 1000)
        minutes, seconds = divmod(seconds, 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{point}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
