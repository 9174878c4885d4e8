"""Speak passages several at a time, at background priority, and keep each as it is finished."""

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice

import numpy as np

from corestage.client import Client
from corestage.client.calls import Choices
from corestage.narration.parts import About, Part, Parts
from corestage.narration.script import Passage
from corestage_stages import Overloaded, Timings

log = logging.getLogger(__name__)

_SAMPLE = "1, 2, 3."  # which any language can say
_ROUNDING = 0.02  # of a sample's amplitude, by which the same voice may differ from run to run


@dataclass(frozen=True)
class Narrator:
    client: Client
    choices: Choices
    reference: bytes | None
    timed: bool
    batch: int
    """How many passages are spoken at once. A stage that batches shares its passes among them."""
    _stopped: threading.Event = field(default_factory=threading.Event)

    def spoken(
        self, texts: Iterable[str], in_order: bool = False
    ) -> Generator[tuple[str, Part], None, None]:
        waiting, running = iter(texts), dict[Future[Part], str]()
        pool = ThreadPoolExecutor(self.batch, "narrator")
        try:
            while True:
                for text in islice(waiting, 2 * self.batch - len(running)):
                    running[pool.submit(self._speak, text, self.choices)] = text
                if not running:
                    return
                ready = running if in_order else wait(running, None, FIRST_COMPLETED).done
                future = next(iter(ready))
                yield running.pop(future), future.result()
        finally:
            if running:
                self._stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)  # closing the client ends the rest

    def fill(
        self, parts: Parts, passages: Sequence[Passage], progress: Callable[[float], None]
    ) -> list[str]:
        """Speak the passages that are not yet among the parts. Gives the name of each one's."""
        reference = hashlib.sha256(self.reference or b"").hexdigest()
        settings = _digest(version("corestage"), self.choices, reference, self._voice(parts))
        names = {p.text: f"passage-{_digest(settings, p.text)}" for p in passages}
        missing = [text for text, name in names.items() if not self._serves(parts.about(name))]
        if len(missing) < len(names):
            log.info(
                "Resuming: %d of %d passages are spoken.", len(names) - len(missing), len(names)
            )
        elif parts.names("passage"):
            log.info("Starting again, as the text, the voice or an option has changed.")
        total, left = sum(map(len, names)), sum(map(len, missing))
        progress(1 - left / total)
        with closing(self.spoken(missing)) as spoken:
            for text, part in spoken:
                parts.save(names[text], part)
                left -= len(text)
                progress(1 - left / total)
        return [names[passage.text] for passage in passages]

    def _serves(self, about: About | None) -> bool:
        return about is not None and not (self.timed and about.timings is None)

    def _voice(self, parts: Parts) -> object:
        """What tells this voice from others, since a name can come to mean another.

        That is a seeded sample of it. A model that never repeats itself is known by its name.
        """
        sample, again = (self._speak(_SAMPLE, {**self.choices, "seed": 0}) for _ in range(2))
        if not _alike(sample, again):
            stages = self.client.describe().stages.values()
            return sample.about.rate, sorted((s.plugin, s.model, s.precision) for s in stages)
        for name in parts.names("voice"):
            if parts.about(name) and _alike(sample, parts.load(name)):
                return name
        parts.save(name := f"voice-{_digest(sample.pcm.hex())}", sample)
        return name

    def _speak(self, text: str, choices: Choices) -> Part:
        """It waits for as long as a busy server asks."""
        while True:
            try:
                return self._request(text, choices)
            except Overloaded as busy:
                if not busy.retry_after or self._stopped.wait(busy.retry_after):
                    raise

    def _request(self, text: str, choices: Choices) -> Part:
        timings: list[Timings] = []
        on_timings = timings.append if self.timed else None
        choices = {**choices, "priority": "background", "on_timings": on_timings}
        pcm, rate = bytearray(), 0
        for audio in self.client.speak(text, reference=self.reference, **choices):
            pcm += audio.pcm16()
            rate = audio.sample_rate
        return Part(About(len(pcm) // 2, rate, tuple(timings) if self.timed else None), bytes(pcm))


def _alike(one: Part, other: Part) -> bool:
    if (one.about.samples, one.about.rate) != (other.about.samples, other.about.rate):
        return False
    ours, theirs = one.audio.samples, other.audio.samples
    return bool(np.linalg.norm(ours - theirs) <= _ROUNDING * np.linalg.norm(ours))


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
