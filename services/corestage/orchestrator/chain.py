"""Run one request through a list of stages. Nothing here knows any model.

Each stage pulls from the one before it, so a slow reader slows them all, an error travels down to
the caller behind the output that preceded it, and leaving `run` cancels every stage.
"""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias

from corestage.monitoring.logs import logged
from corestage.monitoring.metrics import Metrics
from corestage.orchestrator import audio_in, channels, text_in
from corestage.orchestrator.admission import Admission
from corestage.orchestrator.diarization import KnownSpeaker, Tee, introduced
from corestage.orchestrator.speech import Speech
from corestage.orchestrator.stage_call import StageCall
from corestage.orchestrator.traffic import Traffic
from corestage.server.stage import StageHandle
from corestage.text.lexicon import Lexicon
from corestage.v1 import stream_pb2
from corestage.wire import codec
from corestage.wire.credits import TEXT_WINDOW, WINDOW
from corestage.wire.tasks import in_background
from corestage_stages import (
    Audio,
    InvalidRequest,
    Item,
    Media,
    Notice,
    Priority,
    Progress,
    Request,
    Segment,
    Sentence,
    Text,
    Timings,
    ToolCall,
)
from corestage_stages.items import FOR_CLIENT

Items: TypeAlias = AsyncGenerator[Item, None]
Inputs: TypeAlias = Iterable[Item] | AsyncIterable[Item]
Emit: TypeAlias = Callable[[Item, str], Awaitable[None]]
"""Sends the caller an item, with the name of the stage that it came from."""
Prepare: TypeAlias = Callable[
    ["Chain", AsyncIterable[Item], Emit, AsyncExitStack],
    Awaitable[tuple[Sequence["Hop"], AsyncIterable[Item]]],
]
"""Gives the hops to run, and the input for them. It may read some, and run chains of its own."""


@dataclass(frozen=True)
class Hop:
    stage: StageHandle
    request: Request
    reference: Audio | None = None
    """A recording of the voice to clone, which the stage is given before its input."""

    @property
    def options(self) -> Mapping[str, str]:
        """The request's, over those that the config gives the stage."""
        return {**self.stage.plan.config.options, **self.request.options}


@dataclass(frozen=True)
class Chain:
    pipeline: str
    hops: Sequence[Hop]
    admission: Admission
    traffic: Traffic
    metrics: Metrics
    priority: Priority
    request_id: str
    deadline: float | None
    """On the clock of `time.monotonic`."""
    prepare: Prepare
    lexicon: Lexicon
    """The pipeline's."""
    inner: bool = False
    """It is part of a request that is already being served, as a turn is of a conversation."""
    detached: bool = False
    """Nobody waits for it, so it may stay in a queue for any time."""
    known_speakers: Sequence[KnownSpeaker] = ()

    async def run(self, inputs: Inputs, emit: Emit, intermediate: bool = False) -> None:
        """With `intermediate`, also emit what each stage hands to the next."""
        flow = partial(self._flow, intermediate=intermediate)
        items = inputs if isinstance(inputs, AsyncIterable) else _each(inputs)
        await (flow(items, emit) if self.inner else self.serve(flow, items, emit))

    async def serve(
        self,
        work: Callable[..., Awaitable[None]],
        inputs: AsyncIterable[Any],
        send: Callable[..., Awaitable[None]],
    ) -> None:
        """Run `work(inputs, send)` as this request: counted, held to the limits, and logged."""
        with logged(self.request_id, pipeline=self.pipeline), ExitStack() as holding:
            for hop in self.hops:
                holding.enter_context(hop.stage.held())
            await self.traffic.serve(work, inputs, send)

    async def _flow(self, items: AsyncIterable[Item], emit: Emit, intermediate: bool) -> None:
        async with AsyncExitStack() as stack:
            # Before admission, as this may need a place in one of the same stages.
            hops, items = await self.prepare(self, items, emit, stack)
            stages = [hop.stage for hop in hops]
            place = self.admission.admitted(stages, self.priority, self.detached)
            await stack.enter_async_context(place)
            wiring = _Wiring(self, hops, emit, intermediate, stack)
            async for item in await wiring.connect(items):
                await emit(item, stages[-1].name)

    async def outputs(self, inputs: Inputs) -> Items:
        """`run`, for a caller that would rather pull. Closing this cancels every stage."""
        queue: asyncio.Queue[Item | Exception | None] = asyncio.Queue()
        room = asyncio.Semaphore(1)

        async def emit(item: Item, _: str) -> None:
            await room.acquire()
            queue.put_nowait(item)

        async def fill() -> None:
            """Its ending waits for no room, as the reader may have left."""
            try:
                await self.run(inputs, emit)
            except Exception as error:
                queue.put_nowait(error)
            else:
                queue.put_nowait(None)

        async with in_background(fill()):
            while (item := await queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                room.release()
                yield item


@dataclass
class _Wiring:
    """Joins a chain's stages, with the adapters that the types of their items call for."""

    chain: Chain
    hops: Sequence[Hop]
    emit: Emit
    intermediate: bool
    stack: AsyncExitStack
    """Closes every stream, starting with the last."""
    _speech: Speech | None = None  # from a stage that takes sentences to the one that gives audio

    async def connect(self, items: AsyncIterable[Item]) -> AsyncIterable[Item]:
        for hop, following in zip_longest(self.hops, [hop.stage for hop in self.hops[1:]]):
            if following and following.plan.diarizes:
                items = await self._with_recording(hop, following, items)
                continue
            items = self._through(hop, items)
            if following:
                onward = _onward(items, hop.stage, following, self.emit, self.intermediate)
                items = self._own(onward)
        return items

    def _through(self, hop: Hop, items: AsyncIterable[Item]) -> AsyncIterable[Item]:
        files = channels.FileOptions.of(hop.request, hop.stage.plan.type)
        if not files.split:
            return self._outputs(hop, self._decoded(hop, items, files.track))
        recognise, limits = partial(self._one_channel, hop), self.chain.traffic.limits
        return self._own(channels.transcribed(items, files.track, limits, recognise))

    async def _one_channel(self, hop: Hop, sound: AsyncIterable[Item]) -> Items:
        async with AsyncExitStack() as stack:
            async for item in replace(self, stack=stack)._outputs(hop, sound):
                yield item

    async def _with_recording(
        self, recogniser: Hop, following: StageHandle, items: AsyncIterable[Item]
    ) -> Items:
        """Its segments, and among them the audio that it hears."""
        files, tee = channels.FileOptions.of(recogniser.request, recogniser.stage.plan.type), Tee()
        if files.split:
            raise InvalidRequest("give channels=split or speakers, not both")
        items = self._own(tee.copying(self._decoded(recogniser, items, files.track)))
        items = self._outputs(recogniser, items)
        # Segments that are about to get their speakers would be shown twice.
        items = self._own(_onward(items, recogniser.stage, following, self.emit, False))
        await self.stack.enter_async_context(in_background(tee.read(items)))
        return self._own(tee.merged())

    def _decoded(self, hop: Hop, items: AsyncIterable[Item], track: int) -> AsyncIterable[Item]:
        takes = hop.stage.plan.type.takes
        if Audio in takes and Media not in takes:
            return self._own(audio_in.decoded(items, self.chain.traffic.limits, track))
        return items

    def _outputs(self, hop: Hop, items: AsyncIterable[Item]) -> AsyncIterable[Item]:
        gives = hop.stage.plan.type.gives
        items = self._own(self._call(hop).outputs(self._adapted(hop, items)))
        if self._speech and Timings in gives:
            items = self._own(self._speech.holding_timings(items))
        if self._speech and Audio in gives:
            items, self._speech = self._own(self._speech.paced(items)), None
        return items

    def _adapted(self, hop: Hop, items: AsyncIterable[Item]) -> Items:
        chain, stage, takes = self.chain, hop.stage, hop.stage.plan.type.takes
        if rate := stage.info.description.input_sample_rate:
            items = self._own(audio_in.resampled(items, rate))
        if stage.plan.diarizes:
            items = self._own(introduced(chain.known_speakers, items, rate))
        if Segment not in takes and stage.plan.accepts(Segment):
            items = self._own(text_in.transcripts_as_text(items))
        if Sentence in takes:
            self._speech = Speech(stage, hop.request, chain.lexicon, chain.traffic.limits)
            may_call_tools = any("tools" in other.options for other in self.hops)
            items = self._own(self._speech.sentences(items, may_call_tools))
        if hop.reference:
            items = self._own(audio_in.preceded_by(hop.reference, items, rate))
        return self._own(_inputs_for(items, stage, self.emit))

    def _call(self, hop: Hop) -> StageCall:
        chain, declared = self.chain, hop.stage.plan.type
        own = {key: value for key, value in hop.request.options.items() if key in declared.options}
        start = stream_pb2.Start(
            params=codec.pack_request(replace(hop.request, options=own)),
            window=TEXT_WINDOW if declared.gives == (Text,) else WINDOW,
            priority=codec.pack_priority(chain.priority),
            request_id=chain.request_id,
            accepts=[codec.BATCH, *codec.newer_items()],
        )
        return StageCall(hop.stage, start, chain.deadline, chain.metrics, chain.admission.review)

    def _own(self, items: Items) -> Items:
        self.stack.push_async_callback(items.aclose)
        return items


async def _each(items: Iterable[Item]) -> Items:
    for item in items:
        yield item


async def _inputs_for(items: AsyncIterable[Item], stage: StageHandle, emit: Emit) -> Items:
    """Only what the stage takes. What comes up in preparing that is reported as the stage's."""
    async for item in items:
        if isinstance(item, Progress | Notice):
            await emit(item, stage.name)
        elif isinstance(item, stage.plan.type.takes):
            yield item
        else:
            raise InvalidRequest(f"stage {stage.name!r} takes no {codec.FIELDS[type(item)]}")


async def _onward(
    items: AsyncIterable[Item],
    stage: StageHandle,
    following: StageHandle,
    emit: Emit,
    intermediate: bool,
) -> Items:
    """Those of a stage's outputs that the next stage reads."""
    async for item in items:
        if intermediate or isinstance(item, (Timings, *FOR_CLIENT)):
            await emit(item, stage.name)
        if isinstance(item, ToolCall) and following.plan.accepts(Text):
            yield Text("", flush=True)  # what was said before a call does not wait for its end
        rough = getattr(item, "partial", False) or getattr(item, "preview", False)
        if following.plan.accepts(type(item)) and not rough:
            yield item
