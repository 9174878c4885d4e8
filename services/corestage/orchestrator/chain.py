"""Run one request through a list of stages. Nothing here knows any model.

Each stage pulls from the one before it, so a slow reader slows them all, an error travels down to
the caller behind the output that preceded it, and leaving `run` cancels every stage.
"""

import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace
from uuid import uuid4

from corestage.orchestrator import audio_in, text_in
from corestage.orchestrator.link import Link
from corestage.v1 import stream_pb2
from corestage.wire import codec
from corestage.wire.duplex import WINDOW
from corestage_stages import (
    Audio,
    Finish,
    InvalidRequest,
    Item,
    Media,
    Notice,
    Progress,
    Request,
    Segment,
    Sentence,
    not_found,
)

Items = AsyncGenerator[Item, None]


@dataclass(frozen=True)
class Chain:
    links: Sequence[Link]
    start: stream_pb2.Start
    emit: Callable[[Item, str], Awaitable[None]]
    """Sends the caller an item, with the name of the stage that it came from."""
    intermediate: bool = False
    deadline: float | None = None

    async def run(self, inputs: AsyncIterable[Item]) -> None:
        request = codec.unpack_request(self.start.params)
        self._check(request)
        request_id = self.start.request_id or uuid4().hex
        async with AsyncExitStack() as stack:

            async def owned(items: Items) -> Items:
                return await stack.enter_async_context(aclosing(items))

            items = inputs
            for link, following in zip(self.links, [*self.links[1:], None], strict=True):
                takes, description = link.plan.type.takes, link.info.description
                if Audio in takes and Media not in takes:
                    items = await owned(audio_in.decoded(items))
                if rate := description.input_sample_rate:
                    items = await owned(audio_in.resampled(items, rate))
                if Segment not in takes:
                    items = await owned(text_in.transcripts_as_text(items))
                if Sentence in takes:
                    items = await owned(text_in.sentences(items, request, description))
                items = await owned(self._inputs_for(items, link))

                own = {k: v for k, v in request.options.items() if k in link.plan.type.options}
                start = stream_pb2.Start(
                    params=codec.pack_request(replace(request, options=own)),
                    window=WINDOW,
                    priority=self.start.priority,
                    request_id=request_id,
                )
                timeout = None if self.deadline is None else self.deadline - time.monotonic()
                items = await stack.enter_async_context(link.call(start, items, timeout))
                if following:
                    items = await owned(self._onward(items, link, following))
            async for item in items:
                await self.emit(item, self.links[-1].plan.name)

    def _check(self, request: Request) -> None:
        known: set[str] = set()
        for link in self.links:
            link.require_ready()
            known.update(link.plan.type.options)
            if Sentence in link.plan.type.takes:
                known.update(text_in.OPTIONS)
        for key in request.options.keys() - known:
            raise not_found("option", key, known)

    async def _inputs_for(self, items: AsyncIterable[Item], link: Link) -> Items:
        """Only what the stage takes. What comes up in preparing that is reported as the stage's."""
        async for item in items:
            if isinstance(item, Progress | Notice):
                await self.emit(item, link.plan.name)
            elif isinstance(item, link.plan.type.takes):
                yield item
            else:
                raise InvalidRequest(
                    f"stage {link.plan.name!r} takes no {codec.FIELDS[type(item)]}"
                )

    async def _onward(self, items: AsyncIterable[Item], link: Link, following: Link) -> Items:
        """Those of a stage's outputs that the next stage reads."""
        async for item in items:
            if self.intermediate or isinstance(item, Progress | Finish | Notice):
                await self.emit(item, link.plan.name)
            rough = getattr(item, "partial", False) or getattr(item, "preview", False)
            if following.plan.accepts(type(item)) and not rough:
                yield item
