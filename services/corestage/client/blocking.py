"""The client for ordinary code."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, Self, TypeAlias, TypeVar, Unpack, overload

import grpc

from corestage.client import calls
from corestage.client.calls import Choices, ChoicesWithoutTools, File, Output
from corestage.client.inputs import (
    ChatInput,
    ConversationInput,
    RunInput,
    items,
)
from corestage.client.jobs import Jobs
from corestage.client.saving import speech_file
from corestage.records.info import (
    DEFAULT_SERVER,
    ModelStatus,
    ServerInfo,
    StageChanges,
    StageStatus,
)
from corestage.wire.blocking_stream import BlockingStream
from corestage.wire.methods import request_type
from corestage.wire.status import error_from
from corestage_stages import Audio, Media, Segment, Text, ToolCall

T = TypeVar("T")
_Messages: TypeAlias = str | ChatInput | Iterable[ChatInput]


class Client:
    """Calls return generators: work starts at the first `next`, and `close` cancels it.

    A failed call raises a subclass of `corestage_stages.CorestageError`.
    """

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        api_key: str | None = None,
        tls_authority: str | None = None,
    ) -> None:
        """`server` is `HOST:PORT`, or `tls://HOST:PORT`. `tls_authority` is a PEM file to trust.

        The defaults of the last two are in CORESTAGE_API_KEY and CORESTAGE_TLS_AUTHORITY.
        """
        self._server = server
        self._channel = calls.channel(grpc, server, api_key, tls_authority)
        self.jobs = Jobs(self._channel, server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def speak(
        self,
        text: str | Iterable[str | Text],
        *,
        reference: File | Audio | None = None,
        reference_text: str | None = None,
        **choices: Unpack[Choices],
    ) -> Generator[Audio, None, None]:
        """Speech for a text, which may come in pieces, in the voice of any `reference`.

        `reference_text` is what the reference says. Left out, the server transcribes it if it can.
        An empty one has the voice cloned from the recording alone.
        """
        choices = calls.with_option(choices, "reference_text", reference_text)
        inputs = chain(calls.recording(reference or ()), [text] if isinstance(text, str) else text)
        return _only(Audio, self._call("Speak", inputs, choices))

    def speak_to_file(
        self,
        text: str | Iterable[str | Text],
        path: str | os.PathLike[str],
        *,
        reference: File | Audio | None = None,
        reference_text: str | None = None,
        **choices: Unpack[Choices],
    ) -> None:
        """`speak`, in the format of the path's suffix. The file appears only when it is whole."""
        speech = self.speak(text, reference=reference, reference_text=reference_text, **choices)
        with speech_file(path) as write, closing(speech):
            for audio in speech:
                write(audio)

    @overload
    def chat(
        self, messages: _Messages, **choices: Unpack[ChoicesWithoutTools]
    ) -> Generator[Text, None, None]: ...
    @overload
    def chat(
        self, messages: _Messages, **choices: Unpack[Choices]
    ) -> Generator[Text | ToolCall, None, None]: ...
    def chat(
        self, messages: _Messages, **choices: Unpack[Choices]
    ) -> Generator[Text | ToolCall, None, None]:
        """The reply and any calls of `tools`, in pieces.

        A message is a `Message`, or a dict as OpenAI's API takes it. A string is one from the user.
        """
        return _only((Text, ToolCall), self._call("Chat", messages, choices))

    def transcribe(
        self,
        audio: File | Audio | Iterable[File | Audio],
        *,
        prompt: str | None = None,
        **choices: Unpack[Choices],
    ) -> Generator[Segment, None, None]:
        """The words in a file (a path, its bytes, or an open one) or in samples.

        Several are heard as one recording. `prompt` has names and terms to expect.
        """
        choices = calls.with_option(choices, "prompt", prompt)
        return _only(Segment, self._call("Transcribe", audio, choices))

    def generate(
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
        with closing(_only(Media, outputs)) as pieces:
            for piece in pieces:
                rendering.add(piece)
        return rendering.whole()

    def run(
        self,
        inputs: RunInput | Iterable[RunInput],
        *,
        intermediate: bool = False,
        **choices: Unpack[Choices],
    ) -> Generator[Output, None, None]:
        """Any pipeline's outputs; with `intermediate`, those of every stage in it.

        A string is text, so give a file as a `Path`.
        """
        return self._call("Run", inputs, choices, intermediate)

    def talk(
        self, inputs: ConversationInput | Iterable[ConversationInput], **choices: Unpack[Choices]
    ) -> Generator[Output, None, None]:
        """A conversation: audio, messages and commands in, and each turn's events out.

        A file is sent at the pace of a microphone.
        """
        return self._call("Talk", inputs, choices)

    def describe(self, *, timeout: float | None = None) -> ServerInfo:
        return calls.server_info(self._ask("Describe", timeout))

    def status(self, *, timeout: float | None = None) -> list[StageStatus]:
        return calls.statuses(self._ask("Status", timeout))

    def ready(self, *, timeout: float | None = None) -> bool:
        reply = self._ask("Check", timeout)
        return bool(reply.status == reply.SERVING)

    def models(self, *, timeout: float | None = None) -> list[ModelStatus]:
        """Those that the server has, and the downloaded ones that it could load."""
        return calls.models(self._ask("ListModels", timeout))

    def load(
        self, model: str, *, precision: str = "", timeout: float | None = None
    ) -> StageChanges:
        """Add a model that the server has downloaded, and wait until it serves."""
        return calls.changes(self._ask("LoadModel", timeout, model=model, precision=precision))

    def unload(self, model: str, *, timeout: float | None = None) -> StageChanges:
        """Take a model out of service. Its open requests finish first."""
        return calls.changes(self._ask("UnloadModel", timeout, model=model))

    def reload(self, *, timeout: float | None = None) -> StageChanges:
        """Have the server apply its config file as it is now."""
        return calls.changes(self._ask("ReloadConfig", timeout))

    def _ask(self, name: str, timeout: float | None, **fields: str) -> Any:
        method = calls.CALLS[name]
        try:
            return self._channel.caller(method)(request_type(method)(**fields), timeout=timeout)
        except grpc.RpcError as error:
            raise error_from(error, self._server) from None

    def _call(
        self,
        name: str,
        inputs: object,
        choices: Choices,
        intermediate: bool = False,
    ) -> Generator[Output, None, None]:
        opening = calls.opening(name, choices, intermediate=intermediate)
        start_call = self._channel.caller(calls.CALLS[name])
        stream = BlockingStream(partial(start_call, timeout=choices.get("timeout")), opening)
        try:
            with closing(stream.exchange(items(name, inputs))) as outputs:
                for message, item in outputs:
                    yield calls.received(message, item, choices)
        except grpc.RpcError as error:
            raise stream.input_error or error_from(error, self._server) from None


def _only(
    kind: type[T] | tuple[type[T], ...], outputs: Generator[Output, None, None]
) -> Generator[T, None, None]:
    with closing(outputs):
        yield from (output.item for output in outputs if isinstance(output.item, kind))
