"""The plugin API: what a stage is, and what it takes and gives."""

from corestage_stages.direct import run_stage
from corestage_stages.errors import (
    CorestageError,
    DeadlineExceeded,
    InvalidRequest,
    Overloaded,
    Unauthenticated,
    Unavailable,
    not_found,
)
from corestage_stages.generator import GeneratorStage, Steps
from corestage_stages.hooks import API_VERSION, Kind, StageSpec, StageType, hookimpl
from corestage_stages.items import (
    Audio,
    Finish,
    Frames,
    Item,
    Media,
    Message,
    Notice,
    Progress,
    Samples,
    Segment,
    Sentence,
    Span,
    Text,
    Word,
)
from corestage_stages.request import Context, Inbox, Priority, Request
from corestage_stages.stage import Description, Session, Stage, State, Step, Voice

__all__ = [
    "API_VERSION",
    "Audio",
    "Context",
    "CorestageError",
    "DeadlineExceeded",
    "Description",
    "Finish",
    "Frames",
    "GeneratorStage",
    "Inbox",
    "InvalidRequest",
    "Item",
    "Kind",
    "Media",
    "Message",
    "Notice",
    "Overloaded",
    "Priority",
    "Progress",
    "Request",
    "Samples",
    "Segment",
    "Sentence",
    "Session",
    "Span",
    "Stage",
    "StageSpec",
    "StageType",
    "State",
    "Step",
    "Steps",
    "Text",
    "Unauthenticated",
    "Unavailable",
    "Voice",
    "Word",
    "hookimpl",
    "not_found",
    "run_stage",
]
