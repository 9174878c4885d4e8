"""Our chat as a conversation agent, which Wyoming calls handling a transcript."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from corestage.conversation.history import Entry, History
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain
from corestage.records.info import public_name
from corestage_stages import Finish, Message, Priority, Request, Text

_MOST_CONVERSATIONS = 64
_FORGET_AFTER = 600  # seconds
_HISTORY_TOKENS = 4096


@dataclass
class Conversation:
    history: History = field(default_factory=lambda: History(_HISTORY_TOKENS))
    last_used: float = field(default_factory=time.monotonic)


class Conversations:
    """Home Assistant connects anew for each sentence, and names the conversation that it is in."""

    def __init__(self) -> None:
        self._by_id: dict[str, Conversation] = {}  # the least recently used comes first

    def get(self, id: str) -> Conversation:
        now = time.monotonic()
        self._by_id = {k: c for k, c in self._by_id.items() if now - c.last_used < _FORGET_AFTER}
        conversation = self._by_id.pop(id, None) or Conversation()
        conversation.last_used, self._by_id[id] = now, conversation
        if len(self._by_id) > _MOST_CONVERSATIONS:
            del self._by_id[next(iter(self._by_id))]
        return conversation


def agent_model(catalogue: Catalogue) -> str:
    """The name of the model that answers, or "" if none can."""
    if talks := catalogue.models(["talk"]):
        return public_name(talks[0].stages[1].info.model)
    return next((model.id for model in catalogue.models(["chat"])), "")


async def reply(
    catalogue: Catalogue, conversation: Conversation, question: str
) -> AsyncGenerator[str, None]:
    """In pieces. The conversation remembers the exchange only if the reply is whole."""
    chain, history = _chat_chain(catalogue), conversation.history
    context_tokens = chain.hops[0].stage.info.description.context_tokens
    # Half of the context is left for the instructions and the reply.
    history.room = min(_HISTORY_TOKENS, context_tokens // 2 or _HISTORY_TOKENS)
    pieces = []
    async with aclosing(chain.outputs(history.prompt(question=question))) as items:
        async for item in items:
            if isinstance(item, Text) and item.text:
                pieces.append(item.text)
                yield item.text
            elif isinstance(item, Finish):
                history.measured(item.input_tokens)
    history.entries = [entry for entry in history.entries if not entry.dropped]
    history.add(Entry(Message("user", question)))
    history.add(Entry(Message("assistant", "".join(pieces))))


def _chat_chain(catalogue: Catalogue) -> Chain:
    """A talk pipeline's chat stage comes first, as its options are made for spoken replies."""
    if talks := catalogue.models(["talk"]):
        chain = catalogue.chain(talks[0], Request(), Priority.LIVE)
        return replace(chain, hops=chain.hops[1:2])
    return catalogue.chain(catalogue.find("chat", ""), Request(), Priority.LIVE)
