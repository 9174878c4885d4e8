"""How much sound there is in what passes through a stage."""

from corestage_stages import Audio, Frames, Item


def seconds_in(*items: Item | None) -> float:
    return sum(item.seconds for item in items if isinstance(item, Audio | Frames))
