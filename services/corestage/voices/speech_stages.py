"""Which stages have a voice, and which can take one from a recording."""

from corestage.deployment.blueprint import StagePlan
from corestage.voices.names import name_key
from corestage_stages import Audio, Description, Frames, Text

REFERENCE_TEXT = "reference_text"
"""The request option that holds what a reference recording says."""


def speaks(stage: StagePlan) -> bool:
    return stage.accepts(Text) and (Audio in stage.type.gives or Frames in stage.type.gives)


def takes_reference(stage: StagePlan) -> bool:
    return speaks(stage) and Audio in stage.type.takes


def clones(stage: StagePlan, description: Description) -> bool:
    """Whether stored voices are offered for it.

    One type of stage may serve a family of models, of which only those without voices clone.
    """
    return takes_reference(stage) and not description.voices


def has_own_voice(description: Description, name: str) -> bool:
    key = name_key(name)
    return any(name_key(voice.name) == key for voice in description.voices)
