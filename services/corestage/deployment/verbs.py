"""What a pipeline can do, by the types of item that its stages take and give."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage_stages import Audio, Item, Media, Message, Segment, Text

Verb: TypeAlias = Literal["speak", "transcribe", "chat", "generate", "talk", "run"]
_Test: TypeAlias = Callable[[Sequence[StagePlan]], bool]


def _turns(takes: type[Item], gives: type[Item]) -> _Test:
    return lambda stages: (
        bool(stages) and stages[0].accepts(takes) and gives in stages[-1].type.gives
    )


CAN: Mapping[Verb, _Test] = {
    "speak": _turns(Text, Audio),
    "transcribe": _turns(Audio, Segment),
    "chat": _turns(Message, Text),
    "generate": _turns(Text, Media),
    "talk": lambda stages: all(
        CAN[verb](part)
        for verb, part in zip(PARTS_OF_TALK, (stages[:1], stages[1:2], stages[2:]), strict=True)
    ),
    "run": lambda _: True,
}
PARTS_OF_TALK: tuple[Verb, ...] = ("transcribe", "chat", "speak")


def pipelines_that(verb: Verb, blueprint: Blueprint) -> list[str]:
    """The first is the default. One that is named after the verb comes before the others."""
    names = [
        name
        for name, pipeline in blueprint.pipelines.items()
        if CAN[verb]([blueprint.stages[stage] for stage in pipeline.stages])
    ]
    return sorted(names, key=lambda name: name != verb)


def lack_of(verb: Verb) -> str:
    """What to tell a caller when there is none."""
    models = "models that transcribe, chat and speak" if verb == "talk" else "a model that can"
    return f"no pipeline can {verb}; add one to the config, or `corestage load` {models}"
