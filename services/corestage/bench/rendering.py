"""Where a render's time goes, as its client sees it."""

import time
from itertools import pairwise
from typing import Any

from corestage.client import Client
from corestage.client.calls import Choices
from corestage_stages import Progress

PROMPT = "A grey heron stands on a mooring post at dawn."


def time_render(client: Client, choices: Choices) -> dict[str, Any]:
    """`step_s` leaves out the first step, which also encodes the prompt."""
    ends: dict[float, float] = {}

    def note(progress: Progress) -> None:
        if progress.done and not progress.done % 1:
            ends.setdefault(progress.done, time.perf_counter())

    began = time.perf_counter()
    client.generate(PROMPT, **(choices | {"on_progress": note}))
    times = [began, *ends.values(), time.perf_counter()]
    first, *steps, decoding = [b - a for a, b in pairwise(times)] + [0.0] * (not ends)
    figures = {"first_step_s": first, "step_s": steps, "decode_s": decoding}
    return figures | {"total_s": times[-1] - began}
