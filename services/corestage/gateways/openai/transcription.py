"""`/v1/audio/transcriptions` and `/translations`."""

import asyncio
import math
import zlib
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.parameters import Parameters, pieces
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Items
from corestage.transcripts import formats
from corestage.transcripts.cues import cues
from corestage_stages import Notice, Progress, Segment


class _Transcription(Parameters):
    neutral = {"chunking_strategy": ("auto",)}  # noqa: RUF012

    file: UploadFile
    language: str = ""
    prompt: str = ""
    keywords: list[str] = Field(default_factory=list)
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    temperature: float | None = Field(default=None, ge=0, le=1)
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default_factory=list)
    stream: bool = False


@dataclass
class _Transcript:
    segments: list[Segment] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0

    async def deltas(self, items: Items) -> Events:
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Progress):
                    self.seconds = max(self.seconds, item.done)
                elif isinstance(item, Notice):
                    self.warnings.append(item.text)
                elif isinstance(item, Segment) and item.text and not item.partial:
                    before = [segment.text for segment in self.segments[-1:]]
                    delta = formats.joined([*before, item.text])[len("".join(before)) :]
                    self.segments.append(item)
                    yield {"type": "transcript.text.delta", "delta": delta}
        yield {"type": "transcript.text.done"} | self.brief()

    def brief(self) -> dict[str, Any]:
        text = formats.joined(segment.text for segment in self.segments)
        return {"text": text} | ({"warnings": self.warnings} if self.warnings else {})


async def transcribe(catalogue: Catalogue, http: Request) -> Response:
    return await _recognise(catalogue, await _Transcription.of(http), task=None)


async def translate(catalogue: Catalogue, http: Request) -> Response:
    return await _recognise(catalogue, await _Transcription.of(http), task="translate")


async def _recognise(catalogue: Catalogue, asked: _Transcription, task: str | None) -> Response:
    model, form = asked.find(catalogue, "transcribe"), asked.response_format
    if asked.timestamp_granularities and form != "verbose_json":
        raise BadParameter("timestamp_granularities", "it needs response_format=verbose_json")
    if "word" in asked.timestamp_granularities and not model.reads("word_timestamps"):
        raise BadParameter("timestamp_granularities", f"{model.id} cannot time words")
    if asked.stream and form not in ("json", "text"):
        raise BadParameter("stream", "it needs response_format=json or text")
    prompt = ", ".join(filter(None, [*asked.keywords, asked.prompt]))
    request = asked.request(task=task, prompt=prompt, temperature=asked.temperature or None)
    chain = catalogue.chain(
        model,
        replace(request, language=asked.language),
        word_timestamps=form not in ("json", "text"),
    )
    transcript = _Transcript()
    deltas = transcript.deltas(chain.outputs(pieces(asked.file)))
    if asked.stream:
        return event_stream(deltas)
    async for _ in deltas:
        pass
    return await asyncio.to_thread(_whole_reply, transcript, asked)  # hours of words take a while


def _whole_reply(transcript: _Transcript, asked: _Transcription) -> Response:
    form = asked.response_format
    usage = {"usage": {"type": "duration", "seconds": transcript.seconds}}
    match form:
        case "json":
            return JSONResponse(transcript.brief() | usage)
        case "verbose_json":
            return JSONResponse(_verbose(transcript, asked) | usage)
        case "text":
            return PlainTextResponse(transcript.brief()["text"] + "\n")
    write = formats.srt if form == "srt" else formats.vtt
    return PlainTextResponse("".join(write(cues(transcript.segments))))


def _verbose(transcript: _Transcript, asked: _Transcription) -> dict[str, Any]:
    segments = transcript.segments
    body = transcript.brief() | {
        "language": segments[0].language if segments else asked.language,
        "duration": transcript.seconds,
        "segments": [_segment(*pair, asked.temperature or 0) for pair in enumerate(segments)],
    }
    if "word" in asked.timestamp_granularities:
        body["words"] = [
            {"word": word.text.strip(), "start": word.start, "end": word.end}
            for segment in segments
            for word in segment.words
        ]
    return body


def _segment(number: int, segment: Segment, temperature: float) -> dict[str, Any]:
    """The SDK requires every field. Stages report no tokens, and leave out what is not speech."""
    text = segment.text.encode()
    return {
        "id": number,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "temperature": temperature,
        "avg_logprob": fmean([math.log(max(w.confidence, 1e-9)) for w in segment.words] or [0]),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "seek": 0,
        "tokens": [],
        "no_speech_prob": 0.0,
    }
