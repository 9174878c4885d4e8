"""Do what each of the client's events asks of a dialogue, and tell what happens in it."""

import math
from dataclasses import replace

import numpy as np

from corestage.conversation.dialogue import Dialogue, Happening
from corestage.conversation.history import Entry, History
from corestage.conversation.reply import Reply
from corestage.conversation.turn import Turn
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.openai.realtime import items, shapes
from corestage.gateways.openai.realtime.audio import Decoder
from corestage.gateways.openai.realtime.outbox import Outbox, described_error
from corestage.gateways.openai.realtime.response import Response
from corestage.gateways.openai.realtime.session import Session
from corestage.gateways.openai.realtime.shapes import Refusal
from corestage.orchestrator.chain import Chain
from corestage.records.events import Committed, ReplyEnded, ReplyStarted, SpeechStarted
from corestage_stages import Audio, CorestageError, Segment

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_PAST_THE_END = 0.1  # seconds by which a player's count may be out


class Translator:
    dialogue: Dialogue

    def __init__(self, session: Session, outbox: Outbox) -> None:
        self.session, self._outbox = session, outbox
        self._responses: dict[Reply, Response] = {}  # asked for or begun, and not yet done
        self._speaking: Turn | None = None
        self._characters = 0  # in all the items that the client has made

    def begin(self, dialogue: Dialogue) -> None:
        self.dialogue = dialogue
        self._outbox.post("session.created", session=self.session.described(dialogue.settings))

    async def obey(self, event: shapes.ClientEvent) -> None:
        dialogue, history = self.dialogue, self.dialogue.history
        match event:
            case shapes.UpdateSession():
                session = self.session.updated(event.session)
                await dialogue.configure(self._chain(session))
                self.session = session
                self._outbox.post("session.updated", session=session.described(dialogue.settings))
            case shapes.Commit():
                if not await dialogue.commit():
                    raise Refusal("input_audio_buffer_commit_empty", "the buffer has no audio")
            case shapes.Clear():
                await dialogue.clear()
                self._outbox.post("input_audio_buffer.cleared")
            case shapes.CreateItem():
                await self._create_item(event.item, event.previous_item_id)
            case shapes.RetrieveItem():
                entry = items.find(history, event.item_id, "item_retrieve_invalid_item_id")
                self._outbox.post("conversation.item.retrieved", item=items.described(entry))
            case shapes.DeleteItem():
                entry = items.find(history, event.item_id, "item_delete_invalid_item_id")
                history.entries.remove(entry)
                self._outbox.post("conversation.item.deleted", item_id=entry.id)
            case shapes.TruncateItem():
                self._truncate(event)
            case shapes.CreateResponse():
                await self._respond(event.response)
            case shapes.CancelResponse():
                self._cancel(event.response_id)

    def tell(self, event: Happening, turn: Turn) -> None:
        match event:
            case SpeechStarted():
                self._speaking = turn
                start = {"item_id": turn.question.id, "audio_start_ms": round(1000 * turn.start)}
                self._outbox.post("input_audio_buffer.speech_started", **start)
            case Committed():
                self._tell_committed(turn)
            case Segment(partial=False) | CorestageError():
                if self.session.transcribes:
                    self._tell_words(event, turn)
            case _ if turn.reply:
                self._tell_of_reply(event, turn.reply)

    def _chain(self, session: Session) -> Chain:
        """It stays the request that the socket began."""
        chain = session.chain()
        return replace(self.dialogue.settings.transcribe, hops=chain.hops, lexicon=chain.lexicon)

    async def _create_item(self, item: shapes.Item, previous_id: str) -> None:
        history, entry = self.dialogue.history, items.entry_of(item)
        if history.find(entry.id):
            problem = f"the conversation already has an item {entry.id!r}"
            raise Refusal("item_create_duplicate_item_id", problem, "item.id")
        history.check(entry.message)
        limits = self.session.catalogue.router.limits
        if self._characters + entry.message.characters > limits.text_characters:
            raise limits.exceeded("text_characters")
        encoding = self.session.choices.audio.input.format.type
        parts = [Decoder().decode(text, encoding) for text in items.recordings(item)]
        after = None if previous_id == "root" else history.last
        if previous_id not in ("", "root"):
            after = items.find(history, previous_id, "item_create_invalid_previous_item_id")
        history.insert(entry, after)
        self._characters += entry.message.characters
        self._announce(entry)
        if parts:
            samples = np.concatenate([part.samples for part in parts])
            await self.dialogue.recognise(entry, Audio(samples, parts[0].sample_rate))

    def _truncate(self, event: shapes.TruncateItem) -> None:
        entry = items.find(self.dialogue.history, event.item_id, "item_truncate_invalid_item_id")
        if not entry.playback:
            problem = "only the assistant's audio can be truncated"
            raise Refusal("unsupported_content_type", problem, "item_id")
        if (seconds := event.audio_end_ms / 1000) > entry.playback.sent + _PAST_THE_END:
            raise BadParameter("audio_end_ms", f"the audio has {1000 * entry.playback.sent:.0f} ms")
        self.dialogue.truncate(entry.turn, seconds)
        told = event.model_dump(exclude={"type", "event_id"})
        self._outbox.post("conversation.item.truncated", **told)

    async def _respond(self, asked: shapes.ResponseChoices) -> None:
        """A client that answers a call at once need not wait for the words before it to be sent."""
        if (active := self._active()) and not active[-1].calls:
            problem = f"response {self._responses[active[-1]].id} is still in progress"
            raise Refusal("conversation_already_has_active_response", problem)
        session, history = self.session.for_response(asked), self.dialogue.history
        context = None if asked.input is None else items.context_of(asked.input, history)
        aside = History(history.room) if asked.conversation == "none" else None
        reply = await self.dialogue.respond(self._chain(session), context, aside)
        self._responses[reply] = Response(reply, session, asked, self._outbox)

    def _cancel(self, id: str) -> None:
        chosen = [reply for reply in self._active() if id in ("", self._responses[reply].id)]
        if not chosen:  # LiveKit knows this error by its first words
            raise Refusal("response_cancel_not_active", "Cancellation failed: nothing is running")
        for reply in chosen:
            reply.stop("cancelled")

    def _active(self) -> list[Reply]:
        return [reply for reply in self._responses if not reply.stopped]

    def _tell_committed(self, turn: Turn) -> None:
        entry = turn.question
        if turn is self._speaking:
            end = {"item_id": entry.id, "audio_end_ms": round(1000 * turn.end)}
            self._outbox.post("input_audio_buffer.speech_stopped", **end)
        ids = {"item_id": entry.id, "previous_item_id": self._previous_id(entry)}
        self._outbox.post("input_audio_buffer.committed", **ids)
        self._announce(entry)

    def _announce(self, entry: Entry) -> None:
        fields = {"item": items.described(entry), "previous_item_id": self._previous_id(entry)}
        self._outbox.post("conversation.item.added", **fields)
        self._outbox.post("conversation.item.done", **fields)

    def _previous_id(self, entry: Entry) -> str | None:
        return items.previous_id(self.dialogue.history, entry)

    def _tell_words(self, words: Segment | CorestageError, turn: Turn) -> None:
        """A delta cannot be taken back, so the guesses at each pause are not sent."""
        place = {"item_id": turn.question.id, "content_index": 0}
        if isinstance(words, CorestageError):
            self._outbox.post(f"{_TRANSCRIPTION}.failed", **place, error=described_error(words))
            return
        if words.text:
            self._outbox.post(f"{_TRANSCRIPTION}.delta", **place, delta=words.text)
        self._outbox.post(
            f"{_TRANSCRIPTION}.completed",
            **place,
            transcript=words.text,
            languages=[{"code": words.language}] if words.language else None,
            usage={"type": "duration", "seconds": turn.end - turn.start},
        )

    def _tell_of_reply(self, event: Happening, reply: Reply) -> None:
        if isinstance(event, ReplyStarted) and not reply.asked:
            unasked = shapes.ResponseChoices()
            self._responses[reply] = Response(reply, self.session, unasked, self._outbox)
        if response := self._responses.get(reply):
            response.follow(event)
        if isinstance(event, ReplyEnded):
            del self._responses[reply]
            if not reply.stopped:  # in this protocol it then stays whole, unless it is truncated
                reply.playback.played = math.inf
