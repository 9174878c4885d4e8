"""`/v1/audio/transcriptions` and `/translations`."""

import asyncio
import math
import zlib
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from corestage.deployment.speakers import asks_for_speakers
from corestage.gateways.http.bodies import file_pieces
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.ignored import ignore
from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.known_speakers import known_speakers
from corestage.gateways.openai.parameters import Parameters
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.orchestrator.chain import Items
from corestage.transcripts import formats
from corestage.transcripts.cues import cues, label
from corestage_stages import Notice, Progress, Segment, Word


class _Transcription(Parameters):
    neutral = {"chunking_strategy": ("auto",)}  # noqa: RUF012
    hints = ("chunking_strategy",)

    file: UploadFile
    language: str = ""
    languages: list[str] = Field(default_factory=list)
    prompt: str = ""
    keywords: list[str] = Field(default_factory=list)
    hotwords: list[str] = Field(default_factory=list)
    vad_filter: bool | None = None
    include: list[Literal["logprobs"]] = Field(default_factory=list)
    response_format: Literal["json", "text", "verbose_json", "diarized_json", "srt", "vtt"] = "json"
    temperature: float = Field(default=0, ge=0, le=1)
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default_factory=list)
    stream: bool = False
    known_speaker_names: list[str] = Field(default_factory=list)
    known_speaker_references: list[str] = Field(default_factory=list)


@dataclass
class _Transcript:
    diarized: bool
    """Speakers have fields of their own. Otherwise each one's turn is a line that names them."""
    with_logprobs: bool
    text: list[str] = field(default_factory=list)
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
                    self.text.append(self._delta(item))
                    delta = {"type": "transcript.text.delta", "delta": self.text[-1]}
                    delta |= self._logprobs([item])
                    if self.diarized:
                        segment = _diarized_segment(len(self.segments), item)
                        yield delta | {"segment_id": segment["id"]}
                        yield segment
                    else:
                        yield delta
                    self.segments.append(item)
        yield {"type": "transcript.text.done"} | self.brief()

    def _delta(self, segment: Segment) -> str:
        last = self.segments[-1] if self.segments else None
        if self.diarized or segment.speaker == (last.speaker if last else ""):
            before = [last.text] if last else []
            return formats.joined([*before, segment.text])[len("".join(before)) :]
        return ("\n" if last else "") + label(segment.speaker) + segment.text

    def brief(self) -> dict[str, Any]:
        heard = Counter(segment.language for segment in self.segments if segment.language)
        languages = [{"code": code} for code, _ in heard.most_common()]
        more = {"languages": languages, "warnings": self.warnings} | self._logprobs(self.segments)
        return {"text": "".join(self.text)} | {key: value for key, value in more.items() if value}

    def _logprobs(self, segments: list[Segment]) -> dict[str, Any]:
        """Stages report no tokens, so each word stands for one."""
        if not self.with_logprobs:
            return {}
        tokens = [
            {"token": word.text, "bytes": list(word.text.encode()), "logprob": _logprob(word)}
            for segment in segments
            for word in segment.words
        ]
        return {"logprobs": tokens}


async def transcribe(catalogue: Catalogue, http: Request) -> Response:
    return await _recognise(catalogue, http, task=None)


async def translate(catalogue: Catalogue, http: Request) -> Response:
    return await _recognise(catalogue, http, task="translate")


async def _recognise(catalogue: Catalogue, http: Request, task: str | None) -> Response:
    asked = await _Transcription.of(http)
    model, form = asked.find(catalogue, "transcribe"), asked.response_format
    if asked.timestamp_granularities and form != "verbose_json":
        raise BadParameter("timestamp_granularities", "it needs response_format=verbose_json")
    if "word" in asked.timestamp_granularities and not model.reads("word_timestamps"):
        raise BadParameter("timestamp_granularities", f"{model.id} cannot time words")
    if asked.stream and form not in ("json", "text", "diarized_json"):
        raise BadParameter("stream", "it needs response_format=json, text or diarized_json")
    asked = _followed(asked, model, http)
    prompt = ", ".join(filter(None, [*asked.keywords, *asked.hotwords, asked.prompt]))
    hints = {"prompt": prompt, "temperature": asked.temperature or None, "vad": asked.vad_filter}
    request = asked.request(task=task, **hints)
    names, references = asked.known_speaker_names, asked.known_speaker_references
    told_apart = asks_for_speakers(request.options) or request.options.get("channels") == "split"
    if (form == "diarized_json" or names) and not told_apart:
        request = replace(request, options={**request.options, "speakers": "auto"})
    request = replace(request, language=asked.language)
    chain = catalogue.chain(model, request, word_timestamps=True)
    if form in ("json", "text") and not (asked.include or chain.hops[-1].stage.plan.diarizes):
        chain = catalogue.chain(model, request, word_timestamps=False)
    known = await known_speakers(names, references, catalogue.router.limits)
    chain = replace(chain, known_speakers=known)
    transcript = _Transcript(diarized=form == "diarized_json", with_logprobs=bool(asked.include))
    deltas = transcript.deltas(chain.outputs(file_pieces(asked.file)))
    if asked.stream:
        return event_stream(deltas)
    async for _ in deltas:
        pass
    return await asyncio.to_thread(_whole_reply, transcript, asked)  # hours of words take a while


def _followed(asked: _Transcription, model: Model, http: Request) -> _Transcription:
    """What is left of the request without the hints that cannot be followed."""
    if len(asked.languages) == 1 and asked.language in ("", *asked.languages):
        asked = asked.model_copy(update={"language": asked.languages[0]})
    elif asked.languages:  # a recogniser is told one language, or detects any
        ignore(http, "languages")
    if asked.include and asked.response_format in ("text", "srt", "vtt") and not asked.stream:
        ignore(http, "include")
    return asked.as_followed_by(
        model,
        http,
        prompt="prompt",
        keywords="prompt",
        hotwords="prompt",
        temperature="temperature",
        vad_filter="vad",
        include="word_timestamps",
    )


def _whole_reply(transcript: _Transcript, asked: _Transcription) -> Response:
    form = asked.response_format
    usage = {"usage": {"type": "duration", "seconds": transcript.seconds}}
    match form:
        case "json":
            return JSONResponse(transcript.brief() | usage)
        case "verbose_json":
            return JSONResponse(_verbose(transcript, asked) | usage)
        case "diarized_json":
            segments = [_diarized_segment(*pair) for pair in enumerate(transcript.segments)]
            body = {"task": "transcribe", "duration": transcript.seconds, "segments": segments}
            return JSONResponse(transcript.brief() | body | usage)
        case "text":
            return PlainTextResponse(transcript.brief()["text"] + "\n")
    write = formats.srt if form == "srt" else formats.vtt
    return PlainTextResponse("".join(write(cues(transcript.segments))))


def _verbose(transcript: _Transcript, asked: _Transcription) -> dict[str, Any]:
    segments = transcript.segments
    body = transcript.brief() | {
        "language": segments[0].language if segments else asked.language,
        "duration": transcript.seconds,
        "segments": [_segment(*pair, asked.temperature) for pair in enumerate(segments)],
    }
    if "word" in asked.timestamp_granularities:
        body["words"] = [
            {"word": word.text.strip(), "start": word.start, "end": word.end} | _speaker(word)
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
        "avg_logprob": fmean([_logprob(word) for word in segment.words] or [0]),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "seek": 0,
        "tokens": [],
        "no_speech_prob": 0.0,
    } | _speaker(segment)


def _logprob(word: Word) -> float:
    return math.log(max(word.confidence, 1e-9))


def _speaker(part: Segment | Word) -> dict[str, str]:
    return {"speaker": part.speaker} if part.speaker else {}


def _diarized_segment(number: int, segment: Segment) -> dict[str, Any]:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{number}",
        "start": segment.start,
        "end": segment.end,
        "speaker": segment.speaker,
        "text": segment.text,
    }
