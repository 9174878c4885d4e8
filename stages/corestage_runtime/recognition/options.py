"""The choices that every recogniser takes. `declarations.RECOGNITION_OPTIONS` describes them."""

from dataclasses import dataclass
from typing import Self

from corestage_stages import Request


@dataclass(frozen=True)
class WindowOptions:
    """The values of `RECOGNITION_OPTIONS`, for a recogniser that needs them too."""

    vad: bool
    condition_on_previous_text: bool
    batch_size: int
    live: bool
    partials: bool
    pause: float
    max_lag: float

    @classmethod
    def of(cls, request: Request) -> Self:
        live = request.flag("live", default=False)
        return cls(
            vad=request.flag("vad", default=True),
            condition_on_previous_text=request.flag("condition_on_previous_text", default=False),
            batch_size=request.integer("batch_size", 4, 1, 16),
            live=live,
            partials=request.flag("partials", default=True),
            pause=request.number("pause", 0.6 if live else 2, 0.1, 10),
            max_lag=request.number("max_lag", 30, 1, 86_400),
        )
