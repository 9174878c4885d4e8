"""What a plugin declares. Plugins are modules in the entry-point group `corestage`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import pluggy

from corestage_stages.items import Item
from corestage_stages.stage import Description, Stage

API_VERSION = "1.6"
"""The second number rises with each addition, and the first with a change that breaks plugins."""
GROUP = "corestage"
hookimpl = pluggy.HookimplMarker(GROUP)
"""Marks a function of the plugin's module as one of the hooks."""
_hookspec = pluggy.HookspecMarker(GROUP)

Kind: TypeAlias = Literal["ar", "vocoder", "asr", "diarization", "diffusion"]


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """What to load, and with how much of the machine."""

    model: str
    """A name on the hub, a path, or any name that the plugin claims."""
    precision: str = ""
    """One of its type's `precisions`."""
    threads: int = 1
    """How many to compute with. The process is already pinned to its cores."""
    shares_cores: bool = False
    """Other stages run on the same cores, so idle threads should sleep rather than spin."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Those that the config gives, of the ones that its `StageType` declares."""
    step_timeout: float = 120
    """Seconds. A stage whose steps only poll other processes must apply it to their progress."""


@dataclass(frozen=True, kw_only=True)
class StageType:
    """All that can be known of a stage without loading it."""

    kind: Kind
    takes: tuple[type[Item], ...]
    """The classes of its inputs. It is sent no others."""
    gives: tuple[type[Item], ...]
    """Those of its outputs, apart from the items that go straight to the client."""
    load: Callable[[StageSpec], Stage[Any]]
    """Called in the stage's own process, after pinning. Import heavy libraries inside it."""
    frame_format: str = ""
    """Names the `Frames` that it takes or gives."""
    precisions: tuple[str, ...] = ("float32",)
    """The default comes first."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Each request option that it reads, with a line of help."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Likewise for what it reads as it loads. No request can change these."""
    weight: float = 1.0
    """Its claim on cores, relative to other stages'. With zero, it runs on theirs."""
    describe: Callable[[StageSpec], Description] | None = None
    """What `Stage.describe` will give, read without loading. It lets a lazy stage stay unloaded."""
    phonemes: bool = False
    """It reads IPA that stands in a sentence between double brackets: `[[həlˈoʊ]]`."""


@dataclass(frozen=True, kw_only=True)
class PublishedVoice:
    """A voice that can be downloaded."""

    name: str
    """What `corestage pull` and `--model` take."""
    language: str
    quality: str = ""
    speaker_count: int = 1
    size_bytes: int = 0
    downloaded: bool = False


@_hookspec(firstresult=True)
def corestage_stages() -> Sequence[StageType]:
    """The plugin's stages, at most one of each kind, in the order in which they chain."""
    raise NotImplementedError


@_hookspec(firstresult=True)
def corestage_claims(model: str, config: Mapping[str, Any]) -> bool:
    """Whether this plugin runs `model`. `config` is its `model_index.json` or `config.json`."""
    raise NotImplementedError


@_hookspec(firstresult=True)
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    """Download whatever `model` lacks. With nothing lacking, make no connection."""


@_hookspec(firstresult=True)
def corestage_published_voices() -> Sequence[PublishedVoice]:
    """Its publisher's catalogue. Only `corestage voices --hub` asks, so it may connect."""
    raise NotImplementedError
