"""The options that say when the user's turn begins and ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corestage.deployment import turn_model
from corestage.orchestrator.chain import Hop
from corestage_stages import InvalidRequest, Request, Samples

USUAL_SILENCE = 0.6  # seconds
_CEILINGS = {"low": 4.0, "medium": 2.0, "auto": 2.0, "high": 1.0}  # seconds, by eagerness


@dataclass(frozen=True)
class TurnDetection:
    mode: str = "silence"
    """`silence`, `semantic` or `none`."""
    silence: float = USUAL_SILENCE
    """So many seconds of it always end a turn."""
    eagerness: str = "medium"
    threshold: float = 0.5
    """The probability of speech above which it begins."""
    lead_in: float = 0.384
    """Seconds that are kept from before it begins."""
    model: Callable[[Samples], float] | None = None
    """Gives the probability that the speaker has finished."""


def turn_detection(hop: Hop) -> TurnDetection:
    """From the options of the pipeline's recogniser."""
    request, usual = hop.request, TurnDetection()
    model = turn_model.load(hop.stage.plan.server.turn_model)
    modes = ("semantic", "silence", "none")
    mode = _choice(request, "turn_detection", "semantic" if model else "silence", modes)
    eagerness = _choice(request, "turn_eagerness", usual.eagerness, list(_CEILINGS))
    silence = _CEILINGS[eagerness] if mode == "semantic" else usual.silence
    return TurnDetection(
        mode=mode,
        silence=request.number("turn_silence", silence, 0.05, 10),
        eagerness=usual.eagerness if eagerness == "auto" else eagerness,
        threshold=request.number("turn_threshold", usual.threshold, 0, 1),
        lead_in=request.number("turn_lead_in", usual.lead_in, 0, 10),
        model=model,
    )


def _choice(request: Request, option: str, default: str, choices: Sequence[str]) -> str:
    given = request.options.get(option, default)
    if (choice := given.strip().lower()) not in choices:
        raise InvalidRequest(f"{option} must be one of {', '.join(choices)}, not {given!r}")
    return choice
