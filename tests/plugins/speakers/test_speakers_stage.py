import os
import pickle
import zipfile

import numpy as np
import pytest
import soundfile

from corestage_speakers import corestage_claims, corestage_pull, corestage_stages
from corestage_speakers.networks import WINDOW, Embedder, Segmenter
from corestage_speakers.torch_file import read_state_dict
from corestage_stages import Audio, InvalidRequest, Request, Segment, StageSpec, run_stage
from corestage_stages.testing import check_stage
from tests.support.campplus import random_weights, sound

(TYPE,) = corestage_stages()
# The network in PyTorch, with `random_weights`, on transformers' Kaldi features of `sound`.
EMBEDDINGS = {
    32_000: [0.3729, -0.09048, 0.04043, -0.33671, 0.15388, -0.75558, 0.05356, -0.37457],
    5_000: [0.44153, -0.02822, 0.1376, -0.25474, 0.16065, -0.7746, 0.03948, -0.30504],
}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    import torch

    folder = tmp_path_factory.mktemp("campplus")
    tensors = {name: torch.from_numpy(array) for name, array in random_weights().items()}
    torch.save(tensors | {"batches": torch.tensor(3)}, folder / "campplus_cn_common.bin")
    corestage_pull(str(folder), {})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORESTAGE_CACHE", str(folder / "cache"))
        yield StageSpec(model=str(folder), threads=2)


@pytest.fixture(scope="module")
def stage(spec):
    return TYPE.load(spec)


@pytest.fixture(scope="module")
def meeting(speech):
    """One speaker from 1.4 s to 13.3 s, and then another until 16.9 s."""
    return soundfile.read(speech / "meetings/dev00.flac", dtype="float32")[0]


def test_embeddings_equal_those_of_pytorch(spec):
    embed = Embedder(spec)
    for length, expected in EMBEDDINGS.items():
        np.testing.assert_allclose(embed(sound()[:length]), expected, atol=2e-5)


def test_the_segmentation_hears_speech_where_it_is_labelled(spec, meeting):
    speaking = Segmenter(spec)(meeting[:WINDOW]).any(axis=0)
    assert speaking[:16_000].mean() < 0.1
    assert speaking[32_000:].mean() > 0.7


def test_it_keeps_the_contract(spec, meeting):
    one, other = (
        [Audio(meeting[32_000:56_000], 16_000), Segment(text, 0, 1)] for text in ("One", "Other")
    )
    check_stage(TYPE, spec, one, other)


def test_a_known_voice_is_no_part_of_the_recording_and_gives_its_name(stage, meeting):
    voice = Audio(meeting[32_000:80_000], 16_000)
    inputs = [Segment("", 0, 0, speaker="Al"), voice, voice, Segment("Hi", 0, 3)]
    assert list(run_stage(stage, inputs)) == [Segment("Hi", 0, 3, speaker="Al")]
    inputs[1] = Audio(np.zeros(32_000, np.float32), 16_000)
    with pytest.raises(InvalidRequest, match="'Al' has no speech"):
        list(run_stage(stage, inputs))


def test_words_in_which_no_voice_is_found_are_kept_and_a_wrong_count_is_noticed(stage):
    inputs = [Audio(np.zeros(100, np.float32), 16_000), Segment("Hi", 0, 1)]
    segment, notice = run_stage(stage, inputs, Request(options={"speakers": "2"}))
    assert segment == Segment("Hi", 0, 1, speaker="A")
    assert "1 of the 2" in notice.text


@pytest.mark.parametrize(
    "options", [{"speakers": "0"}, {"speakers": "2.5"}, {"speakers": "many"}, {"live": "true"}]
)
def test_a_bad_option_is_refused_by_name(stage, options):
    with pytest.raises(InvalidRequest, match=next(iter(options))):
        list(run_stage(stage, [], Request(options=options)))


def test_a_folder_needs_a_checkpoint(spec, tmp_path):
    assert corestage_claims(spec.model)
    assert not corestage_claims(str(tmp_path))
    with pytest.raises(InvalidRequest, match="has no campplus_cn_en_common"):
        corestage_pull(str(tmp_path), {})


def test_a_checkpoint_holds_only_tensors(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"weight": os.getcwd}))
    with pytest.raises(InvalidRequest, match=r"it holds a posix\.getcwd"):
        read_state_dict(path)
    path.write_bytes(b"version https://git-lfs")
    with pytest.raises(InvalidRequest, match="not a PyTorch file"):
        read_state_dict(path)
