"""Give a speech stage the voice to clone: a stored one's recording, and any recording's words."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import numpy as np

from corestage.orchestrator import audio_in
from corestage.orchestrator.chain import Chain, Emit, Hop, Items
from corestage.server.stage import StageHandle
from corestage.transcripts.formats import joined
from corestage.voices.recording import LONGEST
from corestage.voices.speech_stages import (
    REFERENCE_TEXT,
    clones,
    has_own_voice,
    speaks,
    takes_reference,
)
from corestage.voices.store import VoiceStore
from corestage.wire.limits import Lease
from corestage.wire.status import explain
from corestage_stages import (
    Audio,
    CorestageError,
    DeadlineExceeded,
    InvalidRequest,
    Item,
    Media,
    Notice,
    Progress,
    Request,
    Segment,
    not_found,
)

log = logging.getLogger(__name__)

_KEPT_TRANSCRIPTS = 256
# These override a recognition stage's own defaults, where it reads them.
_PLAIN_TRANSCRIPT = {"task": "transcribe", "live": "false", "word_timestamps": "false"}


class Cloning:
    def __init__(self, store: VoiceStore, recognisers: Sequence[StageHandle]) -> None:
        """Of the `recognisers`, the first that is in service is used."""
        self._store, self._recognisers = store, recognisers
        self._transcripts: dict[tuple[bytes, str], str] = {}

    async def prepare(
        self, chain: Chain, items: AsyncIterable[Item], emit: Emit, cleanup: AsyncExitStack
    ) -> tuple[Sequence[Hop], AsyncIterable[Item]]:
        """The chain's hops with their references, and what is left of its input."""
        hops = list(chain.hops)
        for i in (i for i, hop in enumerate(chain.hops) if speaks(hop.stage.plan)):
            hop, name, language = hops[i], hops[i].request.voice, ""
            if await self._means_stored_voice(hop):
                hops[i:] = [_without_voice(later, name) for later in hops[i:]]
                lease = cleanup.enter_context(chain.traffic.buffers.lease())
                hop, language = await self._with_stored_voice(hops[i], name, lease)
                if i == 0:
                    items = await cleanup.enter_async_context(aclosing(_only_text(items, name)))
            elif i == 0 and self._needs_transcript(hop):
                hop, items = await _with_callers_recording(chain, items, emit, cleanup)
            if hop.reference and hop.reference.seconds <= LONGEST and self._needs_transcript(hop):
                words = await self._transcript(chain, hop.reference, language)
                if isinstance(words, Notice):
                    await emit(words, hop.stage.name)
                else:
                    hop = _with_transcript(hop, words)
            hops[i] = hop
        return hops, items

    async def _means_stored_voice(self, hop: Hop) -> bool:
        """A model's own voice wins over a stored one of the same name."""
        stage, name = hop.stage, hop.request.voice
        if self._store.has(name):
            if not stage.described:
                with stage.wanted():
                    await stage.until_ready()
            return not has_own_voice(stage.info.description, name)
        only_clones = clones(stage.plan, stage.info.description) and _reads_transcript(hop)
        if name and stage.described and only_clones:
            voices, _ = await asyncio.to_thread(self._store.all)
            raise not_found("voice", name, (voice.name for voice in voices))
        return False

    async def _with_stored_voice(self, hop: Hop, name: str, lease: Lease) -> tuple[Hop, str]:
        """Also gives the language of its recording."""
        stage, request = hop.stage, hop.request
        if not takes_reference(stage.plan):
            raise InvalidRequest(
                f"{name!r} is a stored voice, and the model of stage {stage.name!r} "
                "cannot clone one; use a model that takes a reference recording"
            )
        voice, recording = await asyncio.to_thread(self._store.load, name)
        lease.add(recording.samples.nbytes)
        language = request.language or _if_known(stage, voice.language)
        hop = Hop(stage, replace(request, language=language), recording)
        if voice.reference_text is not None and _reads_transcript(hop):
            hop = _with_transcript(hop, request.options.get(REFERENCE_TEXT, voice.reference_text))
        return hop, voice.language

    def _needs_transcript(self, hop: Hop) -> bool:
        given = REFERENCE_TEXT in hop.options
        reads = takes_reference(hop.stage.plan) and _reads_transcript(hop)
        return reads and not given and bool(self._recognisers)

    async def _transcript(self, chain: Chain, recording: Audio, language: str) -> str | Notice:
        """Each recording is heard once, not for each request or each turn of a conversation."""
        digest = await asyncio.to_thread(hashlib.sha256, recording.samples.data)
        if words := self._transcripts.get(key := (digest.digest(), language)):
            return words
        try:
            words = await self._recognise(chain, recording, language)
        except DeadlineExceeded:
            raise
        except CorestageError as error:
            log.warning("a reference recording was not transcribed: %s", type(error).__name__)
            cause = explain(error)
            return Notice(f"cloning from the recording alone, as it was not transcribed: {cause}")
        if not words:
            return Notice("cloning from the recording alone, as no words were heard in it")
        if len(self._transcripts) >= _KEPT_TRANSCRIPTS:
            del self._transcripts[next(iter(self._transcripts))]
        self._transcripts[key] = words
        return words

    async def _recognise(self, chain: Chain, recording: Audio, language: str) -> str:
        stage = next((s for s in self._recognisers if s.serving), self._recognisers[0])
        options = {k: v for k, v in _PLAIN_TRANSCRIPT.items() if k in stage.plan.type.options}
        request = Request(language=_if_known(stage, language), options=options)
        listening = replace(chain, hops=[Hop(stage, request)], inner=True)
        items = [item async for item in listening.outputs([recording])]
        return joined(i.text for i in items if isinstance(i, Segment) and not i.partial).strip()


def _reads_transcript(hop: Hop) -> bool:
    return REFERENCE_TEXT in hop.stage.plan.type.options


def _with_transcript(hop: Hop, words: str) -> Hop:
    options = {**hop.request.options, REFERENCE_TEXT: words}
    return replace(hop, request=replace(hop.request, options=options))


def _without_voice(hop: Hop, name: str) -> Hop:
    """No stage knows a stored voice's name."""
    return (
        replace(hop, request=replace(hop.request, voice="")) if hop.request.voice == name else hop
    )


def _if_known(stage: StageHandle, language: str) -> str:
    """A stage would refuse a language that it does not list."""
    known = {Request(language=tag).base_language for tag in stage.info.description.languages}
    return language if Request(language=language).base_language in known else ""


async def _only_text(items: AsyncIterable[Item], voice: str) -> Items:
    async for item in items:
        if isinstance(item, Audio | Media):
            raise InvalidRequest(f"give the stored voice {voice!r} or a recording, not both")
        yield item


async def _with_callers_recording(
    chain: Chain, items: AsyncIterable[Item], emit: Emit, cleanup: AsyncExitStack
) -> tuple[Hop, Items]:
    """The first hop with any recording that comes before the text, and the input after that.

    Of a recording that is too long to be transcribed, the end is left in the input.
    """

    async def owned(items: Items) -> Items:
        return await cleanup.enter_async_context(aclosing(items))

    async def take(items: Items) -> Item | None:
        while isinstance(item := await anext(items, None), Progress | Notice):
            await emit(item, hop.stage.name)
        return item

    hop, pending = chain.hops[0], await owned(audio_in.decoded(items, chain.traffic.limits))
    if isinstance(item := await take(pending), Audio):
        rate, data = item.sample_rate, bytearray()  # float32
        pending = await owned(audio_in.resampled(await owned(_resumed(item, pending)), rate))
        lease = cleanup.enter_context(chain.traffic.buffers.lease())
        while isinstance(item := await take(pending), Audio) and len(data) <= 4 * LONGEST * rate:
            lease.add(4 * len(item.samples))
            data += item.samples.astype(np.float32).tobytes()
        if data:
            hop = replace(hop, reference=Audio(np.frombuffer(data, np.float32), rate))
    return hop, await owned(_resumed(item, pending))


async def _resumed(first: Item | None, rest: AsyncIterable[Item]) -> Items:
    if first is not None:
        yield first
    async for item in rest:
        yield item
