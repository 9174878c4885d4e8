"""Renders that go on without the client."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Unpack

import grpc

from corestage.client import calls
from corestage.client.calls import Choices, File
from corestage.records.job import Job
from corestage.v1 import jobs_pb2
from corestage.wire import codec
from corestage.wire.channel import Channel
from corestage.wire.methods import JOB_CALLS, request_type
from corestage.wire.status import error_from
from corestage_stages import Media


class Jobs:
    """`Client.jobs`."""

    def __init__(self, channel: Channel, server: str) -> None:
        self._channel, self._server = channel, server

    def submit(
        self, prompt: str, *, images: File | Iterable[File] = (), **choices: Unpack[Choices]
    ) -> Job:
        """Takes what `Client.generate` takes."""
        opening, kind = calls.opening("GenerateMedia", choices), jobs_pb2.SubmitJobRequest
        items = (
            piece for item in calls.prompt_items(prompt, images) for piece in codec.pieces(item)
        )
        messages = [kind(start=opening.start, route=opening.route)]
        messages += (codec.pack(kind, item) for item in items)
        with self._errors():
            start = self._channel.caller(JOB_CALLS["SubmitJob"])
            return codec.unpack_job(start(iter(messages), timeout=choices.get("timeout")).job)

    def list(self) -> list[Job]:
        with self._errors():
            return [codec.unpack_job(job) for job in self._call("ListJobs").jobs]

    def watch(
        self, id: str, on_preview: Callable[[Media], None] | None = None
    ) -> Generator[Job, None, None]:
        """The job now, and at each change until it ends. Leaving does not cancel it."""
        replies = self._call("WatchJob", id=id)
        try:
            with self._errors():
                for reply in replies:
                    if on_preview and reply.HasField("preview"):
                        on_preview(Media(reply.preview.data, reply.preview.mime_type, preview=True))
                    yield codec.unpack_job(reply.job)
        finally:
            replies.cancel()

    def fetch(self, id: str) -> Media:
        with self._errors():
            pieces = [reply.media for reply in self._call("FetchJob", id=id)]
        return Media(b"".join(piece.data for piece in pieces), pieces[0].mime_type)

    def cancel(self, id: str) -> Job:
        with self._errors():
            return codec.unpack_job(self._call("CancelJob", id=id).job)

    def _call(self, name: str, **fields: str) -> Any:
        return self._channel.caller(JOB_CALLS[name])(request_type(JOB_CALLS[name])(**fields))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise error_from(error, self._server) from None
