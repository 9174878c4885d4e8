"""Speech for the page: with its words' times, and in a voice that a recording may give."""

from contextlib import aclosing

from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from corestage.gateways.http.bodies import file_pieces
from corestage.gateways.http.replies import event_stream
from corestage.gateways.playground.messages import as_events, read_choices
from corestage.orchestrator.audio_in import resampled
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain, Items
from corestage.voices.speech_stages import REFERENCE_TEXT
from corestage_stages import Priority, Request, Text

_RATE = 24_000  # the page opens its loudspeaker at this rate, before any audio has come


class _Choices(BaseModel):
    text: str
    model: str = ""
    voice: str = ""
    speaker: str = ""
    speed: float = Field(default=1, ge=0.25, le=4)
    reference_text: str = ""


async def speak(catalogue: Catalogue, http: HttpRequest) -> Response:
    asked, reference = await read_choices(http, _Choices)
    request = Request(voice=asked.voice, speaker=asked.speaker, speed=asked.speed)
    wishes = {"timings": "true"}
    if reference and asked.reference_text:
        wishes[REFERENCE_TEXT] = asked.reference_text
    model = catalogue.find("speak", asked.model)
    chain = catalogue.chain(model, request, Priority.NORMAL, **wishes)
    return event_stream(as_events(_speech(chain, asked.text, reference)))


async def _speech(chain: Chain, text: str, reference: UploadFile | None) -> Items:
    async def inputs() -> Items:
        if reference:
            async for piece in file_pieces(reference):
                yield piece
        yield Text(text)

    async with aclosing(chain.outputs(inputs())) as items:
        async for item in resampled(items, _RATE):
            yield item
