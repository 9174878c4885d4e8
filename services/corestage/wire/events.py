"""The part of the codec that is for a conversation's events."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from corestage.records import events
from corestage.records.events import Changes

EVENT_FIELDS: Mapping[Any, str] = {
    events.SpeechStarted: "speech_started",
    events.Played: "played",
    events.TurnReport: "turn_report",
    events.Commit: "commit",
    events.Clear: "clear",
    events.Respond: "respond",
    events.Cancel: "cancel",
    events.Update: "update",
    events.Committed: "committed",
    events.ReplyStarted: "reply_started",
    events.ReplyEnded: "reply_ended",
}
_TYPES = {field: kind for kind, field in EVENT_FIELDS.items()}


def pack_changes(changes: Changes) -> dict[str, Any]:
    options = {key: str(value) for key, value in changes.options.items()}
    return {"params": vars(changes) | {"options": options}}


def unpack_event(field: str, message: Any) -> Any:
    """None if the field holds no event."""
    if not (kind := _TYPES.get(field)):
        return None
    if issubclass(kind, Changes):
        given = {set_field.name: value for set_field, value in message.params.ListFields()}
        return kind(**given | {"options": dict(message.params.options)})
    values = {own.name: getattr(message, own.name) for own in fields(kind)}
    if kind is events.TurnReport:
        values["stages"] = tuple(events.StageTime(t.stage, t.seconds) for t in message.stages)
    return kind(**values)
