"""One reply, as the events of a response."""

from typing import Any

from corestage.conversation.dialogue import Happening
from corestage.conversation.history import Entry
from corestage.conversation.reply import Reply
from corestage.gateways.openai.realtime import items
from corestage.gateways.openai.realtime.audio import Encoder
from corestage.gateways.openai.realtime.outbox import Outbox, described_error, new_id
from corestage.gateways.openai.realtime.session import Session
from corestage.gateways.openai.realtime.shapes import ResponseChoices
from corestage.records.events import Ending, ReplyEnded, ReplyStarted
from corestage_stages import Audio, Text, ToolCall

_STATUSES = {  # each with its reason
    "length": ("incomplete", "max_output_tokens"),
    "interrupted": ("cancelled", "turn_detected"),
    "cancelled": ("cancelled", "client_cancelled"),
    "failed": ("failed", None),
}


class Response:
    """Its message stays open while calls are made, as the words before them are being spoken."""

    def __init__(
        self, reply: Reply, session: Session, asked: ResponseChoices, outbox: Outbox
    ) -> None:
        self.id, self._reply, self._outbox = new_id("resp"), reply, outbox
        self._in_conversation = asked.conversation == "auto"
        self._spoken = reply.settings.spoken
        self._words = "response.output_audio_transcript" if self._spoken else "response.output_text"
        self._encoder = Encoder(session.choices.audio.output.format.type)
        self._output: dict[Entry, dict[str, Any]] = {}  # each as it was last described
        conversation = session.id.replace("sess", "conv")
        self._fields = {
            "id": self.id,
            "object": "realtime.response",
            "conversation_id": conversation if self._in_conversation else None,
            "output_modalities": ["audio" if self._spoken else "text"],
            "max_output_tokens": session.choices.max_output_tokens,
            "audio": {"output": session.described_output()},
            "metadata": asked.metadata,
        }

    def follow(self, event: Happening) -> None:
        match event:
            case ReplyStarted():
                begun = {"status": "in_progress", "output": []}
                self._outbox.post("response.created", response=self._fields | begun)
            case Text():
                if self._reply.words not in self._output:
                    self._open(self._reply.words, content=[])
                    self._post_content("response.content_part.added", part=self._part(""))
                self._post_content(f"{self._words}.delta", delta=event.text)
            case Audio():
                self._post_audio(self._encoder.encode(event))
            case ToolCall():
                self._call(self._reply.calls[-1], event)
            case ReplyEnded():
                self._end(event.reason)

    def _call(self, entry: Entry, piece: ToolCall) -> None:
        if entry not in self._output:
            self._open(entry, arguments="")
        place = self._place(entry) | {"item_id": entry.id, "call_id": piece.id}
        kind = "response.function_call_arguments"
        if piece.arguments:
            self._outbox.post(f"{kind}.delta", **place, delta=piece.arguments)
        if not piece.more:
            whole = entry.message.tool_calls[0].arguments
            self._outbox.post(f"{kind}.done", **place, name=piece.name, arguments=whole)
            self._close(entry, "completed")

    def _end(self, ending: Ending) -> None:
        reply = self._reply
        status, reason = _STATUSES.get(ending, ("completed", None))
        if reply.words in self._output:
            self._end_message(whole=status == "completed")
        if reply.calls and reply.calls[-1].message.tool_calls[0].more:
            self._close(reply.calls[-1], "incomplete")
        error = described_error(reply.failure) if reply.failure else None
        details = {"type": status, "reason": reason, "error": error} if reason or error else None
        read, written = reply.finish.input_tokens, reply.finish.output_tokens
        usage = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_token_details": {"text_tokens": read, "audio_tokens": 0},
            "output_token_details": {"text_tokens": written, "audio_tokens": 0},
        }
        result = {"status": status, "status_details": details, "usage": usage}
        output = {"output": list(self._output.values())}
        self._outbox.post("response.done", response=self._fields | result | output)

    def _end_message(self, whole: bool) -> None:
        entry, text = self._reply.words, self._reply.playback.text
        if self._spoken:
            if not self._reply.stopped:
                self._post_audio(self._encoder.flush())
            self._post_content("response.output_audio.done")
        self._post_content(f"{self._words}.done", **{self._text_field: text})
        self._post_content("response.content_part.done", part=self._part(text))
        status = "completed" if whole else "incomplete"
        self._close(entry, status, content=[items.content(entry, text)])

    def _open(self, entry: Entry, **fields: Any) -> None:
        self._announce("added", entry, items.described(entry, "in_progress") | fields)

    def _close(self, entry: Entry, status: str, **fields: Any) -> None:
        self._announce("done", entry, items.described(entry, status) | fields)

    def _announce(self, change: str, entry: Entry, item: dict[str, Any]) -> None:
        self._output[entry] = item
        self._outbox.post(f"response.output_item.{change}", **self._place(entry), item=item)
        if self._in_conversation:
            previous = items.previous_id(self._reply.record, entry)
            self._outbox.post(f"conversation.item.{change}", previous_item_id=previous, item=item)

    def _post_audio(self, encoded: str) -> None:
        if encoded:
            self._post_content("response.output_audio.delta", delta=encoded)

    def _post_content(self, type: str, **fields: Any) -> None:
        entry = self._reply.words
        self._outbox.post(type, **self._place(entry), item_id=entry.id, content_index=0, **fields)

    def _place(self, entry: Entry) -> dict[str, Any]:
        return {"response_id": self.id, "output_index": list(self._output).index(entry)}

    @property
    def _text_field(self) -> str:
        return "transcript" if self._spoken else "text"

    def _part(self, text: str) -> dict[str, str]:
        return {"type": "audio" if self._spoken else "text", self._text_field: text}
