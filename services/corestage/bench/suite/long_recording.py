"""Peak memory for ten minutes of speech and for three hours, through the running stack."""

import tempfile

import psutil
import soundfile

from corestage.bench.deployment import peak_rss_bytes
from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import reporting
from tests.support.servers import serve
from tests.support.speech import RATE, joined, recordings
from tests.support.whisper import TINY, config_of


def main() -> None:
    samples = joined(recordings(speech_data() / "manifest.jsonl"))[0][: 600 * RATE]
    with reporting() as report:
        for minutes in (10, 180):
            with (
                tempfile.NamedTemporaryFile(suffix=".flac") as file,
                serve(config_of(TINY)) as server,
            ):
                with soundfile.SoundFile(file.name, "w", RATE, 1) as sound:
                    for _ in range(minutes // 10):
                        sound.write(samples)
                segments = sum(1 for _ in server.client.transcribe(file.name))
                family = [parent := psutil.Process(server.process.pid), *parent.children()]
                peak = peak_rss_bytes(process.pid for process in family)
            work = f"Peak memory for {minutes} minutes, whisper-tiny"
            report.figure(work, f"{peak / 1e6:.0f} MB", f"{segments} segments")


if __name__ == "__main__":
    main()
