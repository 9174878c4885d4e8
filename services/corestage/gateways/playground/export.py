"""Write a transcript that was corrected in the page, as `corestage transcribe` would."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from corestage.transcripts import formats
from corestage.transcripts.cues import cues
from corestage_stages import InvalidRequest, Segment, not_found

_LONGEST_LINE = 256 << 10  # bytes: a segment of some 2,500 words with their times
_LATEST = 1e9  # seconds
_SEGMENT = TypeAdapter(Segment)
_WRITERS: Mapping[str, Callable[[Iterable[Segment], str], Iterator[str]]] = {
    "srt": lambda segments, _: formats.srt(cues(segments)),
    "vtt": lambda segments, _: formats.vtt(cues(segments)),
    "json": formats.json_record,
}


async def export(http: Request) -> Response:
    """The body has a line of JSON for each segment. The URL has the `format` and the `file`."""
    form, file = http.query_params.get("format", ""), http.query_params.get("file", "")
    if form not in _WRITERS:
        raise not_found("format", form, _WRITERS)
    segments = map(_segment, (await http.body()).splitlines())
    return PlainTextResponse(await asyncio.to_thread("".join, _WRITERS[form](segments, file)))


def _segment(line: bytes) -> Segment:
    if len(line) > _LONGEST_LINE:
        raise InvalidRequest("a segment is too long to be written; shorten it")
    try:
        segment = _SEGMENT.validate_json(line)
    except ValidationError as failure:
        raise InvalidRequest(f"a malformed segment: {failure.errors()[0]['msg']}") from None
    times = [segment.start, segment.end]
    times += [time for word in segment.words for time in (word.start, word.end)]
    if not all(0 <= time <= _LATEST for time in times):
        raise InvalidRequest("a malformed segment: its times must be seconds of the recording")
    return segment
