"""Peak memory for ten minutes of speech and for three hours, through the running stack."""

import tempfile
import time
from pathlib import Path

import psutil
import soundfile

from benchmarks.measuring import print_machine, speech_data
from tests.support.servers import serve
from tests.support.speech import RATE, joined, recordings
from tests.support.whisper import TINY, config_of


def peak_megabytes(pid: int) -> float:
    processes = [psutil.Process(pid), *psutil.Process(pid).children()]
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def main() -> None:
    samples = joined(recordings(speech_data() / "manifest.jsonl"))[0][: 600 * RATE]
    print_machine()
    for minutes in (10, 180):
        with tempfile.NamedTemporaryFile(suffix=".flac") as file, serve(config_of(TINY)) as server:
            with soundfile.SoundFile(file.name, "w", RATE, 1) as sound:
                for _ in range(minutes // 10):
                    sound.write(samples)
            began = time.monotonic()
            times = [time.monotonic() - began for _ in server.client.transcribe(file.name)]
            print(
                f"{minutes} minutes: peak {peak_megabytes(server.process.pid):.0f} MB; "
                f"{len(times)} segments, from {times[0]:.1f} s to {times[-1]:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
