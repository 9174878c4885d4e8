import shutil
from dataclasses import replace
from functools import lru_cache

import numpy as np
import onnx
import pytest
from loudness import integrated_loudness
from piper import PiperVoice, SynthesisConfig

import corestage_piper
from corestage_piper.acoustic import AcousticStage
from corestage_piper.catalogue import Catalogue
from corestage_piper.vocoder import VocoderStage
from corestage_shared.voices.loudness import TARGET_LUFS
from corestage_stages import (
    Context,
    InvalidRequest,
    Priority,
    Request,
    Sentence,
    StageSpec,
    State,
    run_stage,
)
from tests.support.piper_voices import make_voice

VOICE, OTHER, HIGH = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
TEXT = (
    "When the kettle had finally boiled, she poured the water over the leaves and carried the "
    "heavy tray out into the garden. Was anyone there? No."
)
NO_NOISE = {"noise_scale": "0", "noise_w": "0", "volume": "raw"}


class Piper:
    def __init__(self, model, precision="float32"):
        spec = StageSpec(model=str(model), threads=2, precision=precision)
        self.acoustic, self.vocoder = AcousticStage(spec), VocoderStage(spec)

    def frames(self, text, **request):
        return list(run_stage(self.acoustic, [Sentence(text)], Request(**request)))

    def vocode(self, frames, **request):
        chunks = run_stage(self.vocoder, frames, Request(**request))
        return np.concatenate([chunk.samples for chunk in chunks])

    def say(self, text, **request):
        return self.vocode(self.frames(text, **request), **request)


@lru_cache(1)
def makers_voice(model):
    return PiperVoice.load(Catalogue(str(model)).default.graph)


def whole_decode(model, text, noise_scale=0, **settings):
    """What piper-tts makes of the unsplit graph."""
    noise = {"noise_scale": noise_scale, "noise_w_scale": 0}
    chunks = makers_voice(model).synthesize(
        text, SynthesisConfig(normalize_audio=False, **noise, **settings)
    )
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


@pytest.fixture(scope="module")
def piper():
    for voice in (VOICE, OTHER, HIGH):
        corestage_piper.corestage_pull(voice)
    return Piper(VOICE)


@pytest.fixture(scope="module")
def local_voice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voice")
    make_voice(folder / "my voice.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORESTAGE_CACHE", str(folder / "cache"))
        yield folder / "my voice.onnx"


@pytest.mark.parametrize("voice", [VOICE, pytest.param(HIGH, marks=pytest.mark.slow)])
def test_joined_windows_equal_the_whole_decode(voice, caplog):
    corestage_piper.corestage_pull(voice)
    streamed = Piper(voice).say(TEXT, options=NO_NOISE)
    np.testing.assert_allclose(streamed, whole_decode(voice, TEXT), atol=1e-4)
    assert "ONNX Runtime" not in caplog.text


def steps_of(stage, inputs, priority):
    context = Context(priority=priority)
    for item in inputs:
        context.inputs.put(item)
    context.inputs.ended = True
    session = stage.open(Request(seed=1), context)
    while (step := stage.step([session])[0]).state is not State.DONE:
        assert not step.error
        yield step


def test_in_the_background_the_same_speech_is_made_in_many_more_steps(piper):
    def work(priority):
        ar = list(steps_of(piper.acoustic, [Sentence("The kettle is on.")], priority))
        vocoder = list(steps_of(piper.vocoder, [f for s in ar for f in s.outputs], priority))
        before_frames = next(i for i, step in enumerate(ar) if step.outputs)
        return before_frames, len(vocoder), [a.samples for s in vocoder for a in s.outputs]

    usual, background = work(Priority.NORMAL), work(Priority.BACKGROUND)
    assert background[0] >= usual[0] + 16 + 5  # the flow's layers, and the prior's sections
    assert background[1] > 10 * usual[1]
    np.testing.assert_allclose(np.hstack(background[2]), np.hstack(usual[2]), atol=1e-5)


def test_in_bfloat16_the_timing_is_the_same_and_the_error_25_decibels_down(piper):
    exact, rounded = (own.say(TEXT, seed=1) for own in (piper, Piper(VOICE, "bfloat16")))
    assert 1e-4 < (rounded - exact).std() / exact.std() < 10 ** (-25 / 20)


def test_voices_are_equally_loud_and_volume_changes_that(piper):
    def lufs(voice, **options):
        samples = piper.say(TEXT, voice=voice, seed=1, options=options)
        assert np.abs(samples).max() < 1
        return integrated_loudness(samples, 22_050)

    assert lufs(VOICE) == pytest.approx(TARGET_LUFS, abs=1.5)
    assert lufs(OTHER) == pytest.approx(TARGET_LUFS, abs=1.5)
    assert lufs(VOICE, volume="0.25") == pytest.approx(lufs(VOICE, volume="0.5") - 6.02, abs=0.05)
    assert lufs(VOICE, volume="4") > lufs(VOICE) + 2


def test_noise_has_the_strength_that_piper_gives_it(piper):
    """The two draw different numbers, so compare how far noise moves each from no noise."""
    quiet = piper.say(TEXT, options=NO_NOISE)
    ours = piper.say(TEXT, seed=1, options={**NO_NOISE, "noise_scale": "0.05"})
    theirs = whole_decode(VOICE, TEXT, noise_scale=0.05)
    assert 0.5 < np.abs(ours - quiet).mean() / np.abs(theirs - quiet).mean() < 2


@pytest.mark.parametrize("size", [1, 37, 10_000])
@pytest.mark.parametrize("marks_the_end", [True, False])
def test_audio_does_not_depend_on_how_frames_arrive(piper, size, marks_the_end):
    frames = piper.frames(TEXT.partition(".")[0], seed=3)
    latents = np.concatenate([piece.data for piece in frames])
    pieces = [
        replace(
            frames[0], data=latents[i : i + size], last=marks_the_end and i + size >= len(latents)
        )
        for i in range(0, len(latents), size)
    ]
    np.testing.assert_allclose(piper.vocode(pieces), piper.vocode(frames), atol=1e-5)


def test_a_seed_repeats_the_audio_and_another_changes_it(piper):
    first, again, other = (piper.say("The kettle is on.", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_speed_means_what_length_scale_means_to_piper(piper):
    fast = piper.say("The kettle is on.", speed=2, options=NO_NOISE)
    np.testing.assert_allclose(
        fast, whole_decode(VOICE, "The kettle is on.", length_scale=0.5), atol=1e-4
    )


def test_a_voice_loads_before_the_steps_by_which_a_streams_cost_is_measured(piper):
    for stage in vars(Piper(VOICE)).values():
        session = stage.open(Request(voice=OTHER), Context())
        assert stage._load.cache_info().misses == 1
        stage.step([session])
        assert stage._load.cache_info().misses == 1
        session.close()


def test_one_voices_frames_never_reach_anothers_decoder(piper):
    with pytest.raises(InvalidRequest, match=f"come from {OTHER}@.*, not {VOICE}@"):
        piper.vocode(piper.frames("Hello.", voice=OTHER))


@pytest.mark.parametrize("ipa", ["bɪɡˈɪn", " bɪˈgɪn ", "bɪ.'gɪn"])
def test_ipa_in_double_brackets_is_said_as_the_word_is(piper, ipa):
    texts = ("Now begin, please.", f"Now [[{ipa}]], please.", f"[[{ipa}]].", "Begin.")
    word, inline, alone, plain = (piper.acoustic.tokenize(text, Request()) for text in texts)
    assert (inline, alone) == (word, plain)


def test_a_sound_that_the_voice_lacks_is_named(piper):
    with pytest.raises(InvalidRequest, match="no phoneme 'ж'"):
        piper.frames("Say [[ˈжa]].")


def test_a_very_long_utterance_is_spoken_in_bounded_parts(piper):
    frames = piper.frames("onwards " * 120, options=NO_NOISE)
    assert sum(piece.last for piece in frames) == 3
    assert sum(piece.seconds for piece in frames) > 120 * 0.3


def test_a_language_chooses_a_voice_that_speaks_it(piper):
    catalogue = Catalogue(VOICE)
    assert catalogue.choose(Request(language="en")).name == VOICE
    assert catalogue.choose(Request(language="en_gb")).language == "en-GB"


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"voice": "en_US-jon-medium"}, f"did you mean '{OTHER}'"),
        ({"voice": "/etc/voice.onnx"}, "not found"),
        ({"voice": VOICE, "language": "de"}, "no voice for language 'de'"),
        ({"speaker": "7"}, "speaker '7' not found"),
    ],
)
def test_what_is_not_on_offer_is_refused(piper, request_, message):
    with pytest.raises(InvalidRequest, match=message):
        piper.frames("Hello.", **request_)


def test_a_local_voice_with_several_speakers_equals_the_whole_decode(local_voice, caplog):
    piper = Piper(local_voice)
    assert piper.acoustic.describe().voices[0].speakers == ("anna", "bert", "cleo")
    by_name, by_number, default = (
        piper.say(TEXT, speaker=s, options=NO_NOISE) for s in ("cleo", "2", "")
    )
    np.testing.assert_allclose(by_name, whole_decode(local_voice, TEXT, speaker_id=2), atol=1e-5)
    assert np.array_equal(by_name, by_number)
    assert np.abs(by_name[:4000] - default[:4000]).max() > 1e-3
    assert "ONNX Runtime" not in caplog.text


def test_a_voice_that_is_not_quite_vits_runs_on_onnx_runtime(local_voice, tmp_path, caplog):
    model, changed = onnx.load(local_voice), tmp_path / "odd.onnx"
    for node in model.graph.node:
        if node.op_type == "LeakyRelu":
            node.attribute[0].f = 0.3
        node.op_type = "Softsign" if node.op_type == "Sigmoid" else node.op_type
    onnx.save(model, changed)
    shutil.copy(f"{local_voice}.json", f"{changed}.json")
    ours = Piper(changed).say(TEXT, options=NO_NOISE)
    np.testing.assert_allclose(ours, whole_decode(changed, TEXT), atol=1e-5)
    for part in ("flow", "decoder"):
        assert f"the {part} of odd is not VITS's own" in caplog.text


def test_a_damaged_voice_is_named(local_voice, tmp_path):
    shutil.copy(f"{local_voice}.json", tmp_path / "cut.onnx.json")
    (tmp_path / "cut.onnx").write_bytes(local_voice.read_bytes()[:5000])
    with pytest.raises(InvalidRequest, match=r"cut\.onnx is not a Piper voice"):
        Piper(tmp_path).acoustic.warm_up()
