"""How promptly and how smoothly a model speaks."""

import time
import warnings
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from corestage.client import Client, TruncatedWarning
from corestage.client.calls import Choices, File
from corestage_stages import Audio, CorestageError

PROMPTS = (
    "Good morning.",
    "The kettle is on.",
    "Your train leaves from the far platform.",
    "Could you tell me where the nearest library is?",
    "The quick brown fox jumps over the lazy dog today.",
    "Please close the window before you leave the house this evening.",
    "It rained all night, and by morning the river had covered the lower road.",
    "If the parcel has not arrived by Friday, call us and we will send another.",
    "She looked at the map, turned it around, and admitted that they were quite lost.",
    "The museum opens early on weekends. Children go free, and the garden is worth a visit.",
    "Mix the flour with the butter, add a little cold water, and leave the dough to rest.",
    "Nobody in the office could remember who had ordered the enormous green sofa, or why it had "
    "been delivered on a Sunday.",
)
FIGURES = ("ttfa_ms", "playback_start_ms", "stall_at_ttfa_ms", "rtf_streamed", "rtf_total")


def time_stream(stream: Iterable[Audio]) -> dict[str, Any]:
    """Consume one request's audio, and give its record."""
    began, chunks, rate = time.perf_counter(), [], 0
    for audio in stream:
        chunks.append({"t_ms": 1000 * (time.perf_counter() - began), "samples": len(audio.samples)})
        rate = audio.sample_rate
    if not chunks:
        raise CorestageError("the model made no sound")
    return {"sample_rate": rate, "chunks": chunks, **figures(chunks, rate)}


def figures(chunks: Sequence[dict[str, float]], rate: int) -> dict[str, float | None]:
    arrivals = [chunk["t_ms"] for chunk in chunks]
    *before, length = accumulate((1000 * chunk["samples"] / rate for chunk in chunks), initial=0.0)
    playback_start = max(arrival - played for arrival, played in zip(arrivals, before, strict=True))
    return {
        "ttfa_ms": arrivals[0],
        "playback_start_ms": playback_start,
        "stall_at_ttfa_ms": playback_start - arrivals[0],
        "rtf_streamed": (arrivals[-1] - arrivals[0]) / (length - before[1]) if before[1:] else None,
        "rtf_total": arrivals[-1] / length,
    }


def time_prompts(
    client: Client, prompts: Iterable[str], choices: Choices, reference: File | None = None
) -> list[dict[str, Any]]:
    records = []
    for prompt in prompts:
        with warnings.catch_warnings(record=True, action="always") as caught:
            record = time_stream(client.speak(prompt, reference=reference, **choices))
        truncated = any(warning.category is TruncatedWarning for warning in caught or ())
        records.append({"text": prompt, "truncated": truncated, **record})
    return records


def summarise(records: Sequence[dict[str, Any]]) -> dict[str, dict[str, float | None]]:
    def percentile(figure: str, rank: int) -> float | None:
        values = [record[figure] for record in records if record[figure] is not None]
        return float(np.percentile(values, rank)) if values else None

    ranks = {"p50": 50, "p90": 90, "max": 100}
    return {f: {name: percentile(f, rank) for name, rank in ranks.items()} for f in FIGURES}
