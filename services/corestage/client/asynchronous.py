"""The client for asyncio."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from itertools import islice
from typing import Any, Self, TypeAlias, TypeVar, Unpack, overload

import grpc

from corestage.client import calls
from corestage.client.calls import Choices, ChoicesWithoutTools, File, Output
from corestage.client.inputs import (
    ChatInput,
    ConversationInput,
    RunInput,
    as_item,
    items,
    names_file,
)
from corestage.client.saving import speech_file
from corestage.records.events import Event
from corestage.records.info import (
    DEFAULT_SERVER,
    ModelStatus,
    ServerInfo,
    StageChanges,
    StageStatus,
)
from corestage.wire import streams
from corestage.wire.methods import request_type
from corestage.wire.status import error_from
from corestage.wire.transport import GrpcTransport
from corestage_stages import Audio, Item, Media, Segment, Text, ToolCall

T = TypeVar("T")
_Stream: TypeAlias = Iterable[T] | AsyncIterable[T]
_Messages: TypeAlias = str | ChatInput | _Stream[ChatInput]


class AsyncClient:
    """`Client` with async generators. Inputs may be ordinary or asynchronous iterables."""

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        api_key: str | None = None,
        tls_authority: str | None = None,
    ) -> None:
        self._server = server
        self._channel = calls.channel(grpc.aio, server, api_key, tls_authority)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    def speak(
        self,
        text: str | _Stream[str | Text],
        *,
        reference: File | Audio | None = None,
        reference_text: str | None = None,
        **choices: Unpack[Choices],
    ) -> AsyncGenerator[Audio, None]:
        """Speech for a text, which may come in pieces, in the voice of any `reference`.

        `reference_text` is what the reference says. Left out, the server transcribes it if it can.
        An empty one has the voice cloned from the recording alone.
        """
        choices = calls.with_option(choices, "reference_text", reference_text)
        inputs = _items("Speak", calls.recording(reference or ()), text)
        return _only(Audio, self._call("Speak", inputs, choices))

    async def speak_to_file(
        self,
        text: str | _Stream[str | Text],
        path: str | os.PathLike[str],
        *,
        reference: File | Audio | None = None,
        reference_text: str | None = None,
        **choices: Unpack[Choices],
    ) -> None:
        """`speak`, in the format of the path's suffix. The file appears only when it is whole."""
        speech = self.speak(text, reference=reference, reference_text=reference_text, **choices)
        with speech_file(path) as write:
            async with aclosing(speech):
                async for audio in speech:
                    write(audio)  # brief, and a thread could outlive the file if we are cancelled

    @overload
    def chat(
        self, messages: _Messages, **choices: Unpack[ChoicesWithoutTools]
    ) -> AsyncGenerator[Text, None]: ...
    @overload
    def chat(
        self, messages: _Messages, **choices: Unpack[Choices]
    ) -> AsyncGenerator[Text | ToolCall, None]: ...
    def chat(
        self, messages: _Messages, **choices: Unpack[Choices]
    ) -> AsyncGenerator[Text | ToolCall, None]:
        """The reply and any calls of `tools`, in pieces.

        A message is a `Message`, or a dict as OpenAI's API takes it. A string is one from the user.
        """
        return _only((Text, ToolCall), self._call("Chat", messages, choices))

    def transcribe(
        self,
        audio: File | Audio | _Stream[File | Audio],
        *,
        prompt: str | None = None,
        **choices: Unpack[Choices],
    ) -> AsyncGenerator[Segment, None]:
        """The words in a file (a path, its bytes, or an open one) or in samples.

        Several are heard as one recording. `prompt` has names and terms to expect.
        """
        choices = calls.with_option(choices, "prompt", prompt)
        return _only(Segment, self._call("Transcribe", audio, choices))

    async def generate(
        self,
        prompt: str,
        *,
        images: File | Iterable[File] = (),
        on_preview: Callable[[Media], object] | None = None,
        **choices: Unpack[Choices],
    ) -> Media:
        """A picture or a video, as a whole file. Previews come with the option `previews`."""
        rendering = calls.Rendering(on_preview)
        outputs = self._call("GenerateMedia", calls.prompt_items(prompt, images), choices)
        async with aclosing(_only(Media, outputs)) as pieces:
            async for piece in pieces:
                rendering.add(piece)
        return rendering.whole()

    def run(
        self,
        inputs: RunInput | _Stream[RunInput],
        *,
        intermediate: bool = False,
        **choices: Unpack[Choices],
    ) -> AsyncGenerator[Output, None]:
        """Any pipeline's outputs; with `intermediate`, those of every stage in it.

        A string is text, so give a file as a `Path`.
        """
        return self._call("Run", inputs, choices, intermediate)

    def talk(
        self, inputs: ConversationInput | _Stream[ConversationInput], **choices: Unpack[Choices]
    ) -> AsyncGenerator[Output, None]:
        """A conversation: audio, messages and commands in, and each turn's events out.

        A file is sent at the pace of a microphone.
        """
        return self._call("Talk", inputs, choices)

    async def describe(self, *, timeout: float | None = None) -> ServerInfo:
        return calls.server_info(await self._ask("Describe", timeout))

    async def status(self, *, timeout: float | None = None) -> list[StageStatus]:
        return calls.statuses(await self._ask("Status", timeout))

    async def ready(self, *, timeout: float | None = None) -> bool:
        reply = await self._ask("Check", timeout)
        return bool(reply.status == reply.SERVING)

    async def models(self, *, timeout: float | None = None) -> list[ModelStatus]:
        """Those that the server has, and the downloaded ones that it could load."""
        return calls.models(await self._ask("ListModels", timeout))

    async def load(
        self, model: str, *, precision: str = "", timeout: float | None = None
    ) -> StageChanges:
        """Add a model that the server has downloaded, and wait until it serves."""
        return calls.changes(
            await self._ask("LoadModel", timeout, model=model, precision=precision)
        )

    async def unload(self, model: str, *, timeout: float | None = None) -> StageChanges:
        """Take a model out of service. Its open requests finish first."""
        return calls.changes(await self._ask("UnloadModel", timeout, model=model))

    async def reload(self, *, timeout: float | None = None) -> StageChanges:
        """Have the server apply its config file as it is now."""
        return calls.changes(await self._ask("ReloadConfig", timeout))

    async def _ask(self, name: str, timeout: float | None, **fields: str) -> Any:
        method = calls.CALLS[name]
        try:
            return await self._channel.caller(method)(
                request_type(method)(**fields), timeout=timeout
            )
        except grpc.RpcError as error:
            raise error_from(error, self._server) from None

    async def _call(
        self,
        name: str,
        inputs: object,
        choices: Choices,
        intermediate: bool = False,
    ) -> AsyncGenerator[Output, None]:
        opening = calls.opening(name, choices, intermediate=intermediate)
        stream = self._channel.caller(calls.CALLS[name])(timeout=choices.get("timeout"))
        sent = _items(name, inputs)
        try:
            async with streams.call(GrpcTransport(stream), opening, sent) as outputs:
                async for item in outputs:
                    yield calls.received(outputs.last, item, choices)
        except grpc.RpcError as error:
            raise error_from(error, self._server) from None


async def _items(call: str, *streams: object) -> AsyncIterator[Item | Event]:
    for inputs in streams:
        if isinstance(inputs, AsyncIterable):
            async for given in inputs:
                if names_file(call, given):
                    async for piece in _items(call, given):
                        yield piece
                else:
                    yield as_item(given)
        else:
            pending = items(call, inputs)
            while taken := await asyncio.to_thread(list, islice(pending, 1)):  # it may block
                yield taken[0]


async def _only(
    kind: type[T] | tuple[type[T], ...], outputs: AsyncGenerator[Output, None]
) -> AsyncGenerator[T, None]:
    async with aclosing(outputs):
        async for output in outputs:
            if isinstance(output.item, kind):
                yield output.item
