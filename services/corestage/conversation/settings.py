"""What a pipeline and its options mean for a conversation."""

from dataclasses import dataclass, replace
from typing import Self

from corestage.conversation.turn_options import TurnDetection, turn_detection
from corestage.orchestrator.chain import Chain, Hop
from corestage_stages import Priority

_HISTORY_TOKENS = 4096  # a longer one slows every word


@dataclass(frozen=True)
class Settings:
    transcribe: Chain
    reply: Chain
    """It has no stages in a conversation that only listens, and one if replies are not spoken."""
    detection: TurnDetection
    interrupts: bool
    """Speaking over a reply stops it."""
    answers: bool
    """A question is answered as soon as it is judged over."""
    history_tokens: int

    @classmethod
    def of(cls, chain: Chain) -> Self:
        """`chain` listens, and may also answer and speak."""
        listener, *hops = chain.hops
        options = listener.request
        if not options.flag("reply_audio", default=True):
            del hops[1:]
        hops[1:2] = map(_speaking_early, hops[1:2])
        live = replace(chain, inner=True, priority=Priority.LIVE)
        return cls(
            transcribe=replace(live, hops=[listener]),
            reply=replace(live, hops=hops),
            detection=turn_detection(listener),
            interrupts=options.flag("turn_interrupts", default=True),
            answers=options.flag("turn_replies", default=True) and bool(hops),
            history_tokens=options.integer("history_tokens", _HISTORY_TOKENS, 1, 10**7),
        )

    @property
    def spoken(self) -> bool:
        return len(self.reply.hops) > 1

    @property
    def system(self) -> str:
        """The chat stage's system prompt."""
        return self.reply.hops[0].options.get("system", "")

    async def room(self) -> int:
        """For the history. Half of the context is left for instructions, reply and misjudgement."""
        if not self.reply.hops:
            return self.history_tokens
        writer = self.reply.hops[0].stage
        await writer.until_ready()
        half = writer.info.description.context_tokens // 2
        return min(self.history_tokens, half or self.history_tokens)


def _speaking_early(hop: Hop) -> Hop:
    options = {"first_clause": "true", **hop.request.options}
    return replace(hop, request=replace(hop.request, options=options))
