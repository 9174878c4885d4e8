"""The gRPC calls that change which models there are."""

from dataclasses import asdict, dataclass
from urllib.parse import unquote

from corestage.orchestrator.lifecycle import Lifecycle
from corestage.v1 import models_pb2 as pb
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.methods import MODEL_CALLS


@dataclass(frozen=True)
class ModelService:
    lifecycle: Lifecycle

    def handlers(self) -> Handlers:
        handlers = (self._list, self._load, self._unload, self._reload)
        return dict(zip(MODEL_CALLS.values(), handlers, strict=True))

    async def _list(self, *_: object) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(asdict, await self.lifecycle.models()))

    async def _load(self, asked: pb.LoadModelRequest, call: Call) -> pb.LoadModelResponse:
        self._check_caller(call)
        changes = await self.lifecycle.load(asked.model, asked.precision)
        return pb.LoadModelResponse(changes=asdict(changes))

    async def _unload(self, asked: pb.UnloadModelRequest, call: Call) -> pb.UnloadModelResponse:
        self._check_caller(call)
        return pb.UnloadModelResponse(changes=asdict(await self.lifecycle.unload(asked.model)))

    async def _reload(self, _: object, call: Call) -> pb.ReloadConfigResponse:
        self._check_caller(call)
        return pb.ReloadConfigResponse(changes=asdict(await self.lifecycle.reload()))

    def _check_caller(self, call: Call) -> None:
        """A peer is written as `ipv4:127.0.0.1:50000`, or `ipv6:%5B::1%5D:50000`."""
        host = unquote(call.peer()).partition(":")[2].rpartition(":")[0]
        self.lifecycle.configured.server.security.check_operator(host)
