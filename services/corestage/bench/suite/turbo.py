"""whisper-large-v3-turbo beside faster-whisper, on fewer recordings, since each takes so long."""

import tempfile
from functools import partial
from pathlib import Path

import soundfile
from faster_whisper import BatchedInferencePipeline

from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.transcribe import Transcriber, compare, load_peer, peer_with
from tests.support.servers import serve
from tests.support.speech import RATE, joined, recordings
from tests.support.whisper import TURBO, config_of

CLIPS = 6  # of each kind


def main() -> None:
    folder = speech_data()
    commands = recordings(folder / "commands.jsonl")[::4][:CLIPS]
    short = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10]
    samples, text = joined(recordings(folder / "chapter.jsonl"))
    peer, warm = load_peer(TURBO), commands[0]["audio"]
    with (
        reporting("faster-whisper", "ctranslate2") as report,
        tempfile.NamedTemporaryFile(suffix=".flac") as file,
        serve(config_of(TURBO)) as server,
    ):
        soundfile.write(chapter := Path(file.name), samples, RATE)
        ours = partial(server.client.transcribe, language="en")
        untimed = partial(ours, options={"word_timestamps": False, "timestamps": False})
        for_clips: dict[str, Transcriber] = {
            "faster-whisper": peer_with(peer, without_timestamps=True),
            OURS: untimed,
        }
        compare(report, "A spoken command, turbo", for_clips, commands, warm)
        compare(report, "A clip under 10 s, turbo", for_clips, short[::8][:CLIPS], warm)
        for_chapter: dict[str, Transcriber] = {
            "faster-whisper, batched": peer_with(BatchedInferencePipeline(peer)),
            OURS: partial(ours, options={"word_timestamps": False}),
        }
        cases = [{"audio": chapter, "text": text}]
        compare(report, "A 4.5-minute recording, turbo", for_chapter, cases, warm)


if __name__ == "__main__":
    main()
