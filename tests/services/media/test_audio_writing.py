import av
import numpy as np
import pytest
import soundfile

from corestage.media.audio_writing import Chapter, Contents, audio_file
from corestage_stages import Audio

CHAPTERED = ["mp3", "opus", "m4a", "m4b"]


def write_tone(path, seconds, rate=22_050, contents=None):
    tone = 0.5 * np.sin(2 * np.pi * 220 * np.arange(seconds * rate, dtype=np.float32) / rate)
    with audio_file(path, contents) as write:
        for piece in np.array_split(tone, 7):
            write(Audio(piece, rate))


@pytest.mark.parametrize("rate", [16_000, 22_050, 20_000])
@pytest.mark.parametrize("suffix", CHAPTERED)
def test_pieces_join_without_a_gap_at_any_rate(tmp_path, suffix, rate):
    write_tone(path := tmp_path / f"a.{suffix}", 2, rate)
    with av.open(path) as file:
        heard = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
        rate = file.streams.audio[0].rate
    assert 0 <= len(heard) - 2 * rate < 1024  # AAC fills its last frame
    tone = 0.5 * np.sin(2 * np.pi * 220 * np.arange(2 * rate) / rate)
    assert np.abs(heard[: 2 * rate] - tone)[rate // 10 : -rate // 10].max() < 0.1


@pytest.mark.parametrize("suffix", CHAPTERED)
def test_tags_and_chapters_stay_text(tmp_path, suffix):
    titles = ["a=b; #1 \\ <i>", "two\n[CHAPTER]\0lines", "é" * 300]
    chapters = list(map(Chapter, titles, [0, 1.75, 2.25]))
    contents = Contents("Ça & 猫", "A.\r\nB.", chapters, 3)
    write_tone(path := tmp_path / f"a.{suffix}", 3, contents=contents)
    with av.open(path) as file:
        tags = file.metadata | file.streams.audio[0].metadata
        found = [(c["metadata"]["title"], c["start"] * c["time_base"]) for c in file.chapters()]
    assert (tags["title"], tags["artist"]) == ("Ça & 猫", "A. B.")
    assert found == [(titles[0], 0), ("two [CHAPTER] lines", 1.75), ("é" * 127, 2.25)]


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
def test_formats_without_chapters_have_the_tags(tmp_path, suffix):
    write_tone(path := tmp_path / f"a.{suffix}", 1, contents=Contents("Ça", "Me", seconds=1))
    with soundfile.SoundFile(path) as file:
        assert (file.title, file.artist, file.frames) == ("Ça", "Me", 22_050)


def test_a_wav_too_long_for_its_header_is_rf64(tmp_path):
    write_tone(path := tmp_path / "a.wav", 1, contents=Contents(seconds=30 * 3600))
    assert soundfile.info(path).format == "RF64"
