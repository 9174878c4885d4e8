import io
import json
import struct

import av
import numpy as np
import pytest
import soundfile

from corestage.media.audio_files import count_channels, read_audio
from corestage_stages import Audio, InvalidRequest, Notice
from tests.support.media import RATE, tone, video, wav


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


@pytest.mark.parametrize("channels", [1, 2, 6, 12, 65])
def test_channels_are_averaged(channels):
    samples, file = (
        np.random.default_rng(0).uniform(-1, 1, (200_000 if channels < 65 else 20_000, channels)),
        io.BytesIO(),
    )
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


def read(data, **how):
    """The samples, and the notices."""
    items = list(read_audio(io.BytesIO(data), **how))
    samples = np.concatenate([item.samples for item in items if isinstance(item, Audio)])
    return samples, " ".join(item.text for item in items if isinstance(item, Notice))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "DOUBLE"])
@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_each_channel_of_any_sample_type_can_be_read_alone(subtype, endian):
    data = wav(tone(1), tone(1, 300), subtype=subtype, endian=endian)
    assert count_channels(io.BytesIO(data)) == 2
    for channel, hertz in enumerate([440, 300]):
        np.testing.assert_allclose(read(data, channel=channel)[0], tone(1, hertz), atol=0.01)


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.7), (0, 1, -1), (1, -1, -1, 1)], ids=str)
def test_inverted_channels_do_not_cancel(gains):
    noise = np.random.default_rng(0).normal(0, 0.01, (len(gains), 10 * RATE))
    samples, notices = read(wav(*(np.outer(gains, tone(10)) + noise)))
    np.testing.assert_allclose(samples, np.abs(gains).mean() * tone(10), atol=0.05)
    assert not notices


def test_polarity_is_followed_through_a_recording():
    signs = np.repeat([1, -1, 1], 3 * RATE)
    samples, _ = read(wav(tone(9), signs * tone(9)))
    assert np.mean(np.abs(samples - tone(9)) > 1e-6) < 1 / 9


@pytest.mark.parametrize("stray", [1e30, -1e300, 5000, np.nan, np.inf])
@pytest.mark.parametrize("gain", [1, 0])
def test_a_stray_float_is_silenced_and_reported(stray, gain):
    clean = gain * tone(2).astype(float)
    clean[5000] = 0
    damaged = clean.copy()
    damaged[5000] = stray
    samples, notices = read(wav(damaged, clean, subtype="DOUBLE"))
    np.testing.assert_allclose(samples, clean, atol=1e-6)
    assert "silenced 1 sample" in notices


def test_a_burst_of_garbage_harms_only_its_own_moment():
    damaged = tone(6)
    damaged[RATE : RATE + 4000] = np.frombuffer(np.random.default_rng(0).bytes(16_000), "f4")
    samples, notices = read(wav(damaged))
    np.testing.assert_array_equal(samples[2 * RATE :], tone(6)[2 * RATE :])
    assert np.abs(samples).max() <= 2
    assert "silenced" in notices


@pytest.mark.parametrize("bits", [16, 24, 32])
def test_floats_at_the_scale_of_integers_are_scaled_back(bits):
    sound = np.concatenate([np.zeros(RATE), tone(10), tone(1) / 100])
    samples, notices = read(wav(np.rint(sound * 2 ** (bits - 1))))
    np.testing.assert_allclose(samples, sound, atol=1e-4)
    assert notices == "the samples go far past full scale, so the sound was turned down"


@pytest.mark.parametrize("gain", [12, 32767])
def test_floats_of_any_other_scale_are_turned_down(gain):
    samples, notices = read(wav(tone(3) * gain))
    np.testing.assert_allclose(samples, tone(3) * 1.25, atol=0.01)
    assert "turned down" in notices


def test_the_overshoot_of_a_lossy_codec_is_left_alone():
    samples, notices = read(wav(tone(1) * 3))
    np.testing.assert_array_equal(samples, tone(1) * 3)
    assert not notices


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_an_absurd_header_is_refused_before_the_sound_is_read(endian):
    class Counted(io.BytesIO):
        taken = 0

        def read(self, size=-1):
            self.taken += size
            return super().read(size)

    file = Counted(wav(tone(60), rate=1, subtype="PCM_32", endian=endian))
    with pytest.raises(InvalidRequest, match=r"4000 to 384000, not 1$"):
        next(read_audio(file))
    assert file.taken < 400_000


@pytest.mark.parametrize("channels", [257, 600])
def test_too_many_channels_are_named(channels):
    data = bytearray(wav(tone(1), subtype="PCM_16"))
    struct.pack_into("<HIIH", data, 22, channels, RATE, 2 * channels * RATE, 2 * channels)
    with pytest.raises(InvalidRequest, match=f"1 to 256 channels, not {channels}"):
        decode(bytes(data))


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_the_default_track_is_read_unless_another_is_picked(container):
    data = video(1, {"eng": tone(1), "deu": tone(1, 300)}, "deu", container)
    samples, notices = read(data)
    np.testing.assert_allclose(samples, tone(1, 300), atol=1e-3)
    assert "2 sound tracks (1: eng, 2: deu), and track 2 was used" in notices
    samples, notices = read(data, track=1)
    np.testing.assert_allclose(samples, tone(1), atol=1e-3)
    assert not notices
    with pytest.raises(InvalidRequest, match="no track 3: the file has 2"):
        read(data, track=3)


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_a_whole_video_may_outlast_its_sound(container):
    samples, notices = read(video(20, {"eng": tone(3)}, container=container))
    assert (len(samples), notices) == (3 * RATE, "")


def test_half_a_video_is_cut_short():
    data = video(8, {"eng": tone(8)})
    assert "cut short" in read(data[: len(data) // 2])[1]
