"""Conversations made up from read speech, in which it is known who speaks when."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from corestage_stages import Samples

RATE = 16_000
_FRAME = RATE // 50
_LEAST, _MOST = 10, 25  # seconds of one speaker in a mixture
_TURN = 0.7, 8.0  # seconds; half of the turns are under 2.4
_OVERLAPPING = 0.25  # of the turns


@dataclass(frozen=True)
class Turn:
    start: float
    end: float
    speaker: str


@dataclass(frozen=True)
class Meeting:
    samples: Samples
    turns: list[Turn]


def voices(folder: Path, held_out: bool) -> dict[str, Samples]:
    """Half of the speakers. Nothing may be tuned on those that are `held_out`."""
    clips = defaultdict(list)
    for line in (folder / "manifest.jsonl").read_text().splitlines():
        record = json.loads(line)
        clips[record["speaker"]].append(
            soundfile.read(folder / record["audio"], dtype="float32")[0]
        )
    joined = {name: np.concatenate(parts) for name, parts in clips.items()}
    names = sorted((n for n in joined if len(joined[n]) >= _LEAST * RATE), key=int)
    return {name: joined[name] for name in names[held_out::2]}


def mixture(voices: Mapping[str, Samples], count: int, seed: int) -> Meeting:
    random = np.random.default_rng(seed)
    names = random.choice(list(voices), count, replace=False).tolist()
    waiting = {name: list(_turns(voices[name], random)) for name in names}
    samples = random.normal(0, 3e-4, 2 * count * _MOST * RATE).astype(np.float32)
    turns: list[Turn] = []
    end, last = RATE, ""
    while others := [name for name in names if waiting[name] and name != last]:
        last = others[random.integers(len(others))]
        speech = waiting[last].pop()
        overlaps = random.random() < _OVERLAPPING
        start = end + int(
            RATE * (-random.uniform(0.1, 0.6) if overlaps else random.uniform(0, 0.7))
        )
        samples[start : start + len(speech)] += speech
        turns.append(Turn(start / RATE, (start + len(speech)) / RATE, last))
        end = max(end, start + len(speech))
    return Meeting(samples[: end + RATE].clip(-1, 1), turns)


def _turns(voice: Samples, random: np.random.Generator) -> Iterator[Samples]:
    """A stretch of the voice, cut at quiet moments, with the silence trimmed from each part."""
    start = random.integers(max(1, len(voice) - _MOST * RATE))
    voice = voice[start : start + _MOST * RATE]
    voice = voice * (random.uniform(0.03, 0.07) / voice.std())
    frames = voice[: len(voice) // _FRAME * _FRAME].reshape(-1, _FRAME)
    levels = frames.std(axis=1)
    loud = levels > voice.std() / 4
    at = 0
    while loud[at:].sum() > 15:
        at += int(loud[at:].argmax())
        wanted = at + int(np.exp(random.uniform(*np.log(_TURN))) * RATE / _FRAME)
        nearby = levels[wanted : wanted + 20]
        cut = wanted + int(nearby.argmin()) if len(nearby) else len(levels)
        yield frames[at : at + np.flatnonzero(loud[at:cut])[-1] + 3].ravel()
        at = cut


def meetings(folder: Path) -> dict[str, Meeting]:
    """The recordings that `speakers.rttm` labels."""
    turns = defaultdict(list)
    for line in (folder / "speakers.rttm").read_text().splitlines():
        _, name, _, start, seconds, _, _, speaker, *_ = line.split()
        turns[name].append(Turn(float(start), float(start) + float(seconds), speaker))
    return {
        name: Meeting(soundfile.read(folder / f"{name}.flac", dtype="float32")[0], own)
        for name, own in turns.items()
    }
