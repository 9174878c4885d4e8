import io
import json

import av
import numpy as np
import pytest
import soundfile

from corestage.media.audio_files import read_audio
from corestage_stages import Audio, InvalidRequest, Notice


def decode(data):
    return [item for item in read_audio(io.BytesIO(data)) if isinstance(item, Audio)]


def test_every_sample_format_decodes_at_its_true_length(speech):
    listed = list(map(json.loads, (speech / "formats/formats.jsonl").read_text().splitlines()))
    found = {
        row["audio"]: sum(
            a.seconds for a in decode((speech / "formats" / row["audio"]).read_bytes())
        )
        for row in listed
    }
    assert found == pytest.approx(
        {row["audio"]: row["decoded_seconds"] for row in listed}, abs=1e-3
    )


@pytest.mark.parametrize("channels", [1, 2, 6, 12])
def test_channels_are_averaged(channels):
    samples, file = np.random.default_rng(0).uniform(-1, 1, (200_000, channels)), io.BytesIO()
    soundfile.write(file, samples, 8000, format="WAV", subtype="FLOAT")
    decoded = np.concatenate([audio.samples for audio in decode(file.getvalue())])
    np.testing.assert_allclose(decoded, samples.mean(axis=1), atol=1e-6)


def silent_video():
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", width=16, height=16)
        container.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode())
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"Dear diary,\n" * 50, "not audio or video"),
        (silent_video(), "no sound"),
    ],
    ids=["empty", "text", "video"],
)
def test_a_file_without_sound_says_why(data, message):
    with pytest.raises(InvalidRequest, match=message):
        decode(data)


def test_a_playlist_cannot_make_us_read_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", np.ones(8000) / 2, 8000)
    with pytest.raises(InvalidRequest):
        decode(b"ffconcat version 1.0\nfile private.wav\n")


def encoded(kind):
    file = io.BytesIO()
    soundfile.write(file, np.random.default_rng(0).uniform(-0.5, 0.5, 160_000), 16_000, format=kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["FLAC", "MP3"])
def test_half_a_file_gives_its_sound_and_a_notice(kind):
    data = encoded(kind)
    whole, half = (list(read_audio(io.BytesIO(d))) for d in (data, data[: len(data) // 2]))
    assert not any(isinstance(item, Notice) for item in whole)
    assert "cut short" in half[-1].text
    assert sum(item.seconds for item in half if isinstance(item, Audio)) == pytest.approx(
        5, abs=0.5
    )


def test_joined_mp3s_decode_whole(speech):
    data = (speech / "formats/mp3_stereo_32k.mp3").read_bytes()
    assert sum(audio.seconds for audio in decode(data * 2)) == pytest.approx(20, abs=0.2)
