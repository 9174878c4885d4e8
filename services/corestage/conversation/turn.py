"""A turn of a conversation: a spoken question, a reply, or both."""

import asyncio
import time
from itertools import pairwise

from corestage.conversation.history import Entry
from corestage.conversation.reply import Reply
from corestage.records.events import StageTime, TurnReport
from corestage.wire.status import explain
from corestage_stages import CorestageError, Message


class Turn:
    def __init__(self, number: int, start: float = 0) -> None:
        self.number = number
        self.question = Entry(Message("user", ""), spoken=True)
        self.start = self.end = start
        """Of the question, in seconds since the input began."""
        self.silence = 0.0
        """The seconds of it after which the question was judged over."""
        self.heard = asyncio.Event()
        """Recognition is over."""
        self.failure: CorestageError | None = None
        """Of recognition."""
        self.reply: Reply | None = None
        self.since = time.monotonic()
        """When the wait for the reply began."""
        self.firsts: dict[str, float] = {}
        """When the recogniser gave the question."""

    def report(self) -> TurnReport:
        reply = self.reply
        firsts = self.firsts | (reply.firsts if reply else {})
        spans = pairwise([self.since, *firsts.values()])
        failure = self.failure or (reply and reply.failure)
        return TurnReport(
            question=self.question.message.content,
            reply=reply.words.said.content if reply else "",
            interrupted=bool(reply and reply.stopped),
            silence_seconds=self.silence,
            stages=tuple(StageTime(s, b - a) for s, (a, b) in zip(firsts, spans, strict=True)),
            error=explain(failure) if failure else "",
        )
