"""Voices come out equally loud, and never clip."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corestage_shared.voices.limiter import CEILING, PeakLimiter
from corestage_shared.voices.loudness import TARGET_LUFS, VoiceGains, gain_for, requested_volume
from corestage_stages import Audio, InvalidRequest, Request

RATE = 16_000
AHEAD = 64  # 4 ms


def tone(amplitude, seconds=1.0, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return Audio((amplitude * np.sin(2 * np.pi * 997 * time)).astype(np.float32), rate)


def unspoken():
    raise AssertionError("measured again")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("rate", [16_000, 22_050, 24_000])
@pytest.mark.parametrize("seconds", [0.05, 2])
def test_a_gain_reaches_the_target(rate, seconds):
    amplitude = 0.1 * gain_for(tone(0.1, seconds, rate))
    # BS.1770 puts a full-scale tone of 997 Hz at -3.01 LUFS.
    assert 20 * np.log10(amplitude) - 3.01 == pytest.approx(TARGET_LUFS, abs=0.15)


def test_silence_is_left_alone_and_a_gain_is_bounded():
    assert [gain_for(audio) for audio in (tone(0), tone(1, 0), tone(1e-4), tone(np.nan))] == [1] * 4
    assert (gain_for(tone(0.005)), gain_for(tone(10))) == (10, 0.1)


def test_a_gain_is_measured_once_for_each_model_and_voice():
    gain = VoiceGains("model").get("../a/b", lambda: tone(0.1))
    assert VoiceGains("model").get("../a/b", unspoken) == gain == gain_for(tone(0.1))
    assert VoiceGains("model").lookup("other") is VoiceGains("other").lookup("../a/b") is None


def test_replicas_that_measure_at_once_agree():
    one, other = VoiceGains("model"), VoiceGains("model")
    assert one.lookup("ada") is other.lookup("ada") is None
    assert one.store("ada", tone(0.1)) == other.store("ada", tone(0.2)) == other.lookup("ada")


@pytest.mark.parametrize("damage", [b"", b'{"gain": 2', b"[]", b"\xff", b'{"gain": NaN}'])
def test_a_damaged_gain_is_measured_again(cache, damage):
    VoiceGains("model").store("ada", tone(0.1))
    (file,) = cache.glob("loudness/*.json")
    file.write_bytes(damage)
    gain = VoiceGains("model").get("ada", lambda: tone(0.2))
    assert VoiceGains("model").lookup("ada") == gain == gain_for(tone(0.2))


def test_a_gain_that_cannot_be_written_lasts_for_the_process(cache):
    cache.write_text("not a folder")
    gains = VoiceGains("model")
    assert gains.store("ada", tone(0.1)) == gains.get("ada", unspoken)


def test_volume_is_a_factor_or_raw():
    def volume(**options):
        return requested_volume(Request(options=options))

    assert (volume(), volume(volume="0.5"), volume(volume=" Raw")) == (1, 0.5, None)
    for wrong in ("loud", "", "-1", "5", "nan"):
        with pytest.raises(InvalidRequest, match="volume must be raw or a number from 0 to 4"):
            volume(volume=wrong)


@given(
    st.integers(0, 3000),
    st.lists(st.integers(0, 3000), max_size=12),
    st.sampled_from([0, 0.5, 3, 1000]),
)
def test_limited_audio_is_whole_and_under_the_ceiling_however_it_is_cut(length, cuts, gain):
    samples = np.random.default_rng(length).laplace(0, 0.1, length).astype(np.float32)
    limiter = PeakLimiter(RATE)
    whole = limiter.process(samples, gain, last=True)
    parts = [limiter.process(part, gain) for part in np.split(samples, sorted(cuts))]
    parts.append(limiter.flush())
    assert len(parts[-1]) == min(length, AHEAD)
    assert np.array_equal(np.concatenate(parts), whole)
    assert (whole.dtype, len(whole)) == (np.float32, length)
    assert np.abs(whole).max(initial=0) <= CEILING


def test_only_the_surroundings_of_a_peak_are_turned_down_and_smoothly():
    samples = np.full(RATE, 0.25, np.float32)
    samples[4000] = CEILING
    factors = PeakLimiter(RATE).process(samples, 2, last=True) / samples
    assert np.all(factors[: 4000 - AHEAD] == 2) and np.all(factors[6000:] == 2)
    assert factors[4000] == pytest.approx(1)
    assert np.abs(np.diff(factors)).max() < 1 / AHEAD


def test_a_gain_of_one_touches_and_delays_nothing():
    samples, limiter = tone(1.5).samples, PeakLimiter(RATE)
    assert np.array_equal(limiter.process(samples, 1), samples)
    limiter.process(samples, 0.5)
    after = limiter.process(samples, 1)
    assert np.array_equal(after, np.concatenate([samples[-AHEAD:] / 2, samples]))
    assert len(limiter.flush()) == 0
