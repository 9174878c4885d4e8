"""`corestage speak -i FILE`."""

import logging
import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from corestage.cli.audio_out import audio_output
from corestage.cli.speech_text import timings_writer
from corestage.cli.terminal import progress_bar, tracked
from corestage.client import Client
from corestage.client.calls import Choices
from corestage.media.audio_writing import audio_file, format_of
from corestage.media.whole_file import check_room, draft_of, is_stream
from corestage.narration.joining import Spoken, audio_of, contents_of, timings_of
from corestage.narration.narrator import Narrator
from corestage.narration.parts import parts_of
from corestage.narration.script import Passage, Script

log = logging.getLogger(__name__)

_NICENESS = 10
_REPORT_EVERY = 30  # seconds, where there is no terminal


@dataclass(frozen=True)
class Narration:
    script: Script
    connect: Callable[[], AbstractContextManager[Client]]
    choices: Choices
    reference: bytes | None
    batch: int
    timings: Path | None

    def write(self, output: str) -> None:
        if self.timings:  # find a bad name now, and not hours later
            timings_writer(self.timings)
            check_room(self.timings)
        # This process encodes, and any stages that it starts are for the book alone.
        os.nice(max(0, _NICENESS - os.nice(0)))
        passages = self.script.passages({k: str(v) for k, v in self.choices["options"].items()})
        with warnings.catch_warnings(
            action="default", category=UserWarning
        ):  # not for each passage
            if output == "-" or is_stream(Path(output)):
                self._stream(passages, output)
            else:
                self._save(passages, Path(output))

    def _stream(self, passages: Sequence[Passage], output: str) -> None:
        spoken = []
        with (
            audio_output(output) as write,
            self._narrator() as narrator,
            _progress() as progress,
            closing(narrator.spoken((p.text for p in passages), in_order=True)) as parts,
        ):
            for passage, (_, part) in zip(passages, parts, strict=True):
                for audio in audio_of(passage, part):
                    write(audio)
                spoken.append((passage, part.about))
                progress(len(spoken) / len(passages))
        self._write_timings(spoken)

    def _save(self, passages: Sequence[Passage], output: Path) -> None:
        format_of(output)
        with parts_of(output) as parts:
            with self._narrator() as narrator, _progress() as progress:
                named = list(zip(passages, narrator.fill(parts, passages, progress), strict=True))

            def spoken() -> Spoken:
                return ((passage, parts.load(name).about) for passage, name in named)

            with audio_file(output, contents_of(self.script, spoken()), parts.folder) as write:
                for passage, name in tracked(named, f"Writing {output}"):
                    for audio in audio_of(passage, parts.load(name)):
                        write(audio)
            self._write_timings(spoken())

    @contextmanager
    def _narrator(self) -> Iterator[Narrator]:
        with self.connect() as client:
            yield Narrator(client, self.choices, self.reference, bool(self.timings), self.batch)

    def _write_timings(self, spoken: Spoken) -> None:
        if self.timings:
            with draft_of(self.timings) as draft, draft.open("w", encoding="utf-8") as file:
                file.writelines(timings_writer(self.timings)(timings_of(self.script, spoken)))


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    """Takes the share that is spoken, and shows it as a bar or else in a line now and then."""
    reported = time.monotonic()

    def show(share: float) -> None:
        nonlocal reported
        bar.update(task, completed=share, total=1)
        if not sys.stderr.isatty() and time.monotonic() >= reported + _REPORT_EVERY:
            reported = time.monotonic()
            log.info("Narrating: %d%%", math.floor(100 * share))

    with progress_bar() as bar:
        task = bar.add_task("Narrating", total=None)
        yield show
