"""The gRPC call for conversations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.conversation.dialogue import converse
from corestage.orchestrator.router import Router
from corestage.orchestrator.service import chain_for
from corestage.wire.duplex import Duplex, answer
from corestage.wire.endpoint import TALK, response_type


@dataclass(frozen=True)
class ConversationService:
    router: Router

    def handlers(self) -> dict[MethodDescriptor, Callable[..., Any]]:
        return {TALK: self._talk}

    async def _talk(self, _: object, call: grpc.aio.ServicerContext[Any, Any]) -> None:
        async def handle(first: Any, duplex: Duplex) -> None:
            chain = chain_for(self.router, "talk", first, call.time_remaining())
            await converse(chain, duplex, lambda event, turn: duplex.send(event, turn=turn))

        await answer(call, response_type(TALK), handle, pcm16=True)
