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
from contextlib import AsyncExitStack, ExitStack, aclosing
from dataclasses import dataclass, replace
from functools import partial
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
            owned = partial(_owned, stack)
            # Before admission, as this may need a place in one of the same stages.
            hops, items = await self.prepare(self, items, emit, stack)
            stages = [hop.stage for hop in hops]
            place = self.admission.admitted(stages, self.priority, self.detached)
            await stack.enter_async_context(place)
            speech, tee = None, Tee()
            may_call_tools = any("tools" in hop.options for hop in hops)
            for hop, following in zip(hops, [*stages[1:], None], strict=True):
                stage, takes = hop.stage, hop.stage.plan.type.takes
                files = channels.FileOptions.of(hop.request, stage.plan.type)
                if files.split and following and following.plan.diarizes:
                    raise InvalidRequest("give channels=split or speakers, not both")
                if files.split:
                    items = await owned(self._by_channel(hop, items, files.track, emit))
                    if following:
                        items = await owned(_onward(items, stage, following, emit, intermediate))
                    continue
                if Audio in takes and Media not in takes:
                    items = await owned(audio_in.decoded(items, self.traffic.limits, files.track))
                if following and following.plan.diarizes:
                    items = await owned(tee.copying(items))
                if rate := stage.info.description.input_sample_rate:
                    items = await owned(audio_in.resampled(items, rate))
                if stage.plan.diarizes:
                    items = await owned(introduced(self.known_speakers, items, rate))
                if Segment not in takes and stage.plan.accepts(Segment):
                    items = await owned(text_in.transcripts_as_text(items))
                if Sentence in takes:
                    speech = Speech(stage, hop.request, self.lexicon, self.traffic.limits)
                    items = await owned(speech.sentences(items, may_call_tools))
                if hop.reference:
                    items = await owned(audio_in.preceded_by(hop.reference, items, rate))
                items = await owned(_inputs_for(items, stage, emit))
                items = await owned(self._call(hop).outputs(items))
                if speech and Timings in stage.plan.type.gives:
                    items = await owned(speech.holding_timings(items))
                if speech and Audio in stage.plan.type.gives:
                    items, speech = await owned(speech.paced(items)), None
                if following:
                    # Segments that are about to get their speakers would be shown twice.
                    shown = intermediate and not following.plan.diarizes
                    items = await owned(_onward(items, stage, following, emit, shown))
                if following and following.plan.diarizes:
                    await stack.enter_async_context(in_background(tee.read(items)))
                    items = await owned(tee.merged())
            async for item in items:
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

    def _by_channel(self, hop: Hop, items: AsyncIterable[Item], track: int, emit: Emit) -> Items:
        async def recognised(sound: AsyncIterable[Item]) -> Items:
            async with AsyncExitStack() as stack:
                if rate := hop.stage.info.description.input_sample_rate:
                    sound = await _owned(stack, audio_in.resampled(sound, rate))
                sound = await _owned(stack, _inputs_for(sound, hop.stage, emit))
                async for item in await _owned(stack, self._call(hop).outputs(sound)):
                    yield item

        return channels.transcribed(items, track, self.traffic.limits, recognised)

    def _call(self, hop: Hop) -> StageCall:
        declared = hop.stage.plan.type
        own = {key: value for key, value in hop.request.options.items() if key in declared.options}
        start = stream_pb2.Start(
            params=codec.pack_request(replace(hop.request, options=own)),
            window=TEXT_WINDOW if declared.gives == (Text,) else WINDOW,
            priority=codec.pack_priority(self.priority),
            request_id=self.request_id,
            accepts=[codec.BATCH, *codec.newer_items()],
        )
        return StageCall(hop.stage, start, self.deadline, self.metrics, self.admission.review)


async def _owned(stack: AsyncExitStack, items: Items) -> Items:
    return await stack.enter_async_context(aclosing(items))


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
