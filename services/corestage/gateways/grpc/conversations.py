"""The gRPC call for conversations."""

from dataclasses import dataclass
from typing import Any

from corestage.conversation.talk import converse
from corestage.gateways.grpc.pipelines import chain_for
from corestage.orchestrator.router import Router
from corestage.wire import codec
from corestage.wire.duplex import Duplex
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.methods import TALK


@dataclass(frozen=True)
class ConversationService:
    router: Router

    def handlers(self) -> Handlers:
        return {TALK: self._talk}

    async def _talk(self, first: Any, duplex: Duplex, call: Call) -> None:
        chain = chain_for(self.router, "talk", first, call.time_remaining())
        await converse(
            self.router,
            chain,
            codec.unpack_request(first.start.params),
            duplex,
            lambda event, turn: duplex.send(event, pcm16=True, turn=turn),
        )
