"""However a stream is cut, it comes to the same."""

import asyncio
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corestage.orchestrator.audio_in import resampled
from corestage.v1.orchestrator_pb2 import RunRequest
from corestage.wire import codec
from corestage_stages import Audio, Frames, InvalidRequest, Media, Text

SIZES = st.integers(16, 200)


def across_the_wire(item, most_bytes):
    with patch.object(codec, "MAX_PIECE_BYTES", most_bytes):
        sent = [codec.pack(RunRequest, piece).SerializeToString() for piece in codec.pieces(item)]
    return [codec.unpack(RunRequest.FromString(message)) for message in sent]


@given(st.text(max_size=300), st.booleans(), SIZES)
def test_text_is_whole_and_only_its_last_piece_flushes(text, flush, size):
    pieces = across_the_wire(Text(text, flush), size)
    assert "".join(piece.text for piece in pieces) == text
    assert [piece.flush for piece in pieces] == [False] * (len(pieces) - 1) + [flush]
    assert all(len(piece.text.encode()) <= size for piece in pieces)


@given(st.binary(max_size=1000), SIZES)
def test_a_file_is_whole_and_only_its_last_piece_ends_it(data, size):
    pieces = across_the_wire(Media(data), size)
    assert b"".join(piece.data for piece in pieces) == data
    assert [piece.more for piece in pieces] == [True] * (len(pieces) - 1) + [False]
    assert all(len(piece.data) <= size for piece in pieces)


@given(st.integers(0, 100), st.integers(1, 4), st.sampled_from(["int32", "float32"]), SIZES)
def test_frames_are_never_cut_through(count, width, dtype, size):
    data = np.arange(count * width, dtype=dtype).reshape(count, width)
    pieces = across_the_wire(Frames(data, "f", "m", 10, last=True), size)
    assert np.array_equal(np.concatenate([piece.data for piece in pieces]), data)
    assert [piece.last for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert all(piece.data.nbytes <= size and piece.data.dtype == dtype for piece in pieces)


@pytest.mark.parametrize(("context", "gain", "seconds"), [(True, 2.5, 0), (False, 0, 2)])
def test_every_piece_of_frames_keeps_its_context_and_gain(context, gain, seconds):
    frames = Frames(np.zeros((20, 2), np.float32), "f", "m", 10, context=context, gain=gain)
    pieces = across_the_wire(frames, 80)
    assert [(piece.context, piece.gain) for piece in pieces] == [(context, gain)] * 2
    assert sum(piece.seconds for piece in pieces) == seconds


def test_frames_from_an_older_peer_are_spoken_at_a_gain_of_one():
    frames = codec.unpack(RunRequest(frames={"data": bytes(4), "width": 1, "frames_per_second": 1}))
    assert (frames.context, frames.gain) == (False, 1)


@pytest.mark.parametrize("gain", [-1, 1e300, float("nan")])
def test_a_senseless_gain_is_refused(gain):
    with pytest.raises(InvalidRequest, match="gain of frames must be from 0 to 1000"):
        across_the_wire(Frames(np.zeros((1, 1)), "f", "m", 10, gain=gain), 80)


@given(st.sampled_from([8000, 16_000, 22_050, 48_000]), st.lists(st.integers(0, 6000), max_size=8))
def test_resampling_does_not_depend_on_the_cuts(rate, cuts):
    async def through(parts):
        async def items():
            for part in parts:
                yield Audio(part, rate)

        return np.concatenate([audio.samples async for audio in resampled(items(), 16_000)])

    samples = np.sin(np.arange(6000, dtype=np.float32) / 9)
    whole, cut = (asyncio.run(through(np.split(samples, sorted(at)))) for at in ([], cuts))
    assert abs(len(whole) - 6000 * 16_000 / rate) <= 1
    np.testing.assert_allclose(cut, whole, atol=1e-6)
