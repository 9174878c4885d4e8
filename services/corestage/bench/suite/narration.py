"""A book becomes one M4B on a server that also takes short requests, and is killed on the way."""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, cycle
from pathlib import Path

import av
import numpy as np
import psutil

from corestage.bench.speech import PROMPTS, time_stream
from corestage.bench.suite.places import BUILD, PROSE
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.narration.files import read_book
from corestage.narration.script import Script
from tests.support.servers import CORESTAGE, Server, serve

CONFIG = """
[stages]
piper = { plugin = "piper", kind = "ar", model = "en_US-ljspeech-medium" }
vocoder = { plugin = "piper", kind = "vocoder", model = "en_US-ljspeech-medium" }
[pipelines.speak]
stages = ["piper", "vocoder"]
"""
WORDS = 20_000
IDLE_REQUESTS = 15  # before, between and after the two runs


@dataclass
class Watch:
    """Times one-line requests, and notes the memory in use after each."""

    server: Server
    prompts: Iterator[str] = field(default_factory=lambda: cycle(PROMPTS[1:6]))
    idle: list[float] = field(default_factory=list)
    busy: list[float] = field(default_factory=list)
    memory: list[tuple[int, int, int]] = field(default_factory=list)
    """Passages spoken, and resident bytes of the command and of the server with its stages."""

    def first_audio(self, gap: float) -> float:
        time.sleep(random.uniform(0.5, 1.5) * gap)
        return float(time_stream(self.server.client.speak(next(self.prompts)))["ttfa_ms"])

    def at_rest(self) -> None:
        time.sleep(1)
        self.idle += [self.first_audio(0.3) for _ in range(IDLE_REQUESTS)]

    def beside(self, command: list[str], spoken: Callable[[], int], kill_at: float) -> None:
        parent = psutil.Process(self.server.process.pid)
        with psutil.Popen(command) as process:
            while process.poll() is None and spoken() < kill_at:
                waited = self.first_audio(2)
                with suppress(psutil.NoSuchProcess):
                    ours = process.memory_info().rss
                    theirs = sum(p.memory_info().rss for p in (parent, *parent.children()))
                    if ours and (count := spoken()):
                        self.busy.append(waited)
                        self.memory.append((count, ours, theirs))
            if process.poll() is None:
                process.kill()
            elif process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)


def report_on(report: Report, watch: Watch, passages: int) -> None:
    for name, rank in (("median", 50), ("90th percentile", 90)):
        idle, busy = (float(np.percentile(times, rank)) for times in (watch.idle, watch.busy))
        beside = f"{OURS}, beside the book"
        notes = {beside: f"{busy / idle:.2f}× idle, over {len(watch.busy)} requests"}
        costs = {f"{OURS}, idle": [idle], beside: [busy]}
        report.compare(f"First audio of one line, {name}", "ms", costs, notes=notes)
    counts, *columns = np.array(watch.memory).T
    quarters = np.where(counts < passages, 4 * counts // passages, 4)
    for who, sizes in zip(("the command", "the server and its stages"), columns, strict=True):
        *speaking, writing = (sizes[quarters == i].max(initial=0) / 1e6 for i in range(5))
        result = ", ".join(f"{size:.0f}" for size in speaking) + " MB"
        note = f"{writing:.0f} MB while the M4B is written"
        report.figure(f"Most memory of {who}, by quarter of the book", result, note)


def opening(text: str) -> str:
    """Up to the paragraph that has the last of `WORDS`."""
    paragraphs = text.split("\n\n")
    before = accumulate((len(paragraph.split()) for paragraph in paragraphs), initial=0)
    return "\n\n".join(paragraphs[: sum(count < WORDS for count in before)])


def main() -> None:
    (path := BUILD / "narrated.txt").write_text(opening(PROSE.read_text("utf-8")), "utf-8")
    book = read_book(path)
    passages = Script(book).passages({})
    titles = [passage.chapter for passage in passages if passage.chapter]
    different = len({passage.text for passage in passages})
    with reporting() as report, tempfile.TemporaryDirectory() as folder, serve(CONFIG) as server:
        output, watch = Path(folder, "book.m4b"), Watch(server)
        command = [*CORESTAGE, "speak", f"-i{path}", f"-o{output}", f"--server={server.address}"]

        def spoken() -> int:
            return sum(1 for _ in Path(f"{output}.parts").glob("passage-*"))

        watch.first_audio(0)  # the first request is slower than any other
        seconds, kept = 0.0, []
        for kill_at in (0.4 * different, np.inf):
            watch.at_rest()
            began = time.monotonic()
            watch.beside(command, spoken, kill_at)
            seconds += time.monotonic() - began
            kept.append(spoken())
        watch.at_rest()

        with av.open(output) as file:
            length, chapters = (file.duration or 0) / av.time_base, file.chapters()
        assert [chapter["metadata"]["title"] for chapter in chapters] == titles
        assert list(Path(folder).iterdir()) == [output]
        words = sum(len(block.text.split()) for block in book.blocks)
        report.figure(
            f"{words:,} words, killed after {kept[0]} of {different} passages and resumed",
            f"{seconds:.0f} s",
            f"{length / 60:.0f} minutes in {len(chapters)} chapters; "
            f"{length / seconds:.0f}× real time",
        )
        report_on(report, watch, different)


if __name__ == "__main__":
    main()
