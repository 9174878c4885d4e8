"""Random weights: these prove the arithmetic, not the sound."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from loudness import integrated_loudness

from corestage_qwen3_tts import references
from corestage_qwen3_tts.audio_encoder import AudioEncoder
from corestage_qwen3_tts.talker import TalkerStage
from corestage_qwen3_tts.vocoder import VocoderStage
from corestage_qwen3_tts.waveform import Waveform
from corestage_shared.voices.limiter import CEILING
from corestage_shared.voices.loudness import SENTENCE, TARGET_LUFS, gain_for
from corestage_stages import (
    Audio,
    Frames,
    InvalidRequest,
    Overloaded,
    Request,
    Sentence,
    Span,
    StageSpec,
    run_stage,
)
from tests.support.qwen3_tts import cases
from tests.support.servers import corestage, serve
from tests.support.stepping import run_together, steps_of

pytestmark = pytest.mark.usefixtures("private_cache")

CUSTOM, BASE = "0.6B-CustomVoice", "0.6B-Base"
HELLO = [Sentence("Hello.")]
RECORDING = Audio(cases.reference_recording(), 24_000)


def talker(folder, precision="float32"):
    return TalkerStage(StageSpec(model=str(folder), precision=precision, threads=2))


def vocode(folder, frames):
    stage = VocoderStage(StageSpec(model=str(folder), threads=2))
    return np.concatenate([audio.samples for audio in run_stage(stage, only_frames(frames))])


def only_frames(outputs):
    return [output for output in outputs if isinstance(output, Frames)]


def codes(outputs, context=False):
    return [row for f in only_frames(outputs) if f.context == context for row in f.data.tolist()]


def calls_of(monkeypatch, owner, name):
    """A list that gains the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def speak(stage, inputs=HELLO, seed=0, **options):
    return list(run_stage(stage, inputs, Request(seed=seed, options=options)))


@pytest.mark.parametrize("name", cases.CASES)
def test_codes_and_audio_equal_the_makers(qwen, name):
    case, expected = cases.CASES[name], np.load(cases.RECORDED / f"{name}.npz")
    options = {"temperature": "0", "max_frames": str(case.frames), "instruction": case.instruction}
    options |= {"reference_text": case.transcript, "volume": "raw"}
    request = Request(voice=case.voice, language=case.language, options=options)
    recording = Audio(cases.reference_recording(case.samples), 24_000)
    inputs = [recording] * case.variant.endswith("Base") + [Sentence(case.text)]
    stage = talker(qwen(case.variant))
    stage.warm_up()
    for _ in ("fresh", "with its prefix reused"):
        outputs = list(run_stage(stage, inputs, request))
        assert codes(outputs) == expected["codes"].tolist()
        assert codes(outputs, context=True) == np.asarray(expected.get("reference", [])).tolist()
    assert outputs[-1].reason == ("stop" if name in ("ending", "continued") else "length")
    audio = vocode(qwen(case.variant), outputs)
    assert len(audio) == 1920 * len(expected["codes"])
    np.testing.assert_allclose(
        audio[: len(expected["audio"])], expected["audio"] / 32767, atol=1e-3
    )


def test_audio_is_the_same_for_any_chunking_and_exact_past_300_frames(qwen):
    (model, *_), long = speak(talker(qwen(CUSTOM)), volume="raw"), cases.long_codes()

    def decode(cuts):
        return vocode(qwen(CUSTOM), [replace(model, data=part) for part in np.split(long, cuts)])

    whole = decode([])
    np.testing.assert_allclose(
        whole[::31], np.load(cases.RECORDED / "long.npz")["every_31st"] / 32767, atol=1e-3
    )
    for cuts in (range(1, 330), [1, 2, 2, 7, 71, 72, 73, 150, 301]):
        np.testing.assert_allclose(decode(list(cuts)), whole, atol=1e-5)


@pytest.mark.parametrize("cuts", [[], [0], [3], [140], [100, 145]])
def test_context_primes_the_vocoder_as_hearing_it_would(qwen, cuts):
    (model, *_), long = speak(talker(qwen(CUSTOM)), volume="raw"), cases.long_codes()[:154]
    whole = vocode(qwen(CUSTOM), [replace(model, data=long)])
    context = [replace(model, data=part, context=True) for part in np.split(long[:150], cuts)]
    utterance = [*context, replace(model, data=long[150:], last=True)]
    first, second = np.split(vocode(qwen(CUSTOM), utterance * 2), 2)
    np.testing.assert_allclose(first, whole[150 * 1920 :], atol=1e-5)
    np.testing.assert_array_equal(second, first)


def test_a_reference_is_encoded_and_vocoded_once(qwen, monkeypatch):
    embedded = calls_of(monkeypatch, references, "embed_speaker")
    encoded = calls_of(monkeypatch, AudioEncoder, "encode")
    primed = calls_of(monkeypatch, Waveform, "prime")
    stage, inputs = talker(qwen(BASE)), [RECORDING, Sentence("A."), Sentence("B.")]
    speak(stage, inputs, max_frames="1")
    assert (len(embedded), len(encoded)) == (1, 0)

    request = Request(seed=0, options={"reference_text": "A sweep."})
    halves = [Audio(half, 24_000) for half in np.split(RECORDING.samples, 2)]
    one, other = run_together(stage, [(inputs, request), ([*halves, *inputs[1:]], request)])
    assert codes(one) == codes(other)
    assert len(codes(one, context=True)) == 2 * 13  # before each sentence
    assert len(vocode(qwen(BASE), one)) == 1920 * len(codes(one))
    assert (len(embedded), len(encoded), len(primed)) == (1, 1, 1)

    quieter = Audio(RECORDING.samples / 2, 24_000)
    changed = speak(stage, [quieter, *HELLO], max_frames="1", **request.options)
    assert codes(changed, context=True) != codes(one, context=True)[:13]


def test_a_long_reference_is_encoded_in_steps_that_may_be_the_last(qwen):
    stage, inputs = talker(qwen(BASE)), [RECORDING] * 10 + HELLO
    request = Request(seed=0, options={"reference_text": "Sweeps.", "max_frames": "2"})
    abandoned = steps_of(stage, inputs, request)
    assert not any(next(abandoned).outputs for _ in range(20))
    abandoned.close()
    fresh = list(run_stage(talker(qwen(BASE)), inputs, request))
    assert codes(list(run_stage(stage, inputs, request))) == codes(fresh)


def test_a_voice_is_measured_once_in_steps_and_then_has_the_common_loudness(
    qwen, monkeypatch, tmp_path
):
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path))
    stage, said = talker(qwen(CUSTOM)), [Sentence(SENTENCE)]
    request = Request(voice="eric", seed=0, options={"max_frames": "64"})
    first = list(steps_of(stage, said, request))
    again = list(steps_of(talker(qwen(CUSTOM)), said, request))
    outputs = [output for step in first for output in step.outputs]
    assert len(first) - len(again) > len(codes(outputs))
    assert again[-2].outputs[0].gain == outputs[0].gain != speak(stage)[0].gain

    audio = vocode(qwen(CUSTOM), outputs)
    assert len(audio) == 1920 * len(codes(outputs))
    assert integrated_loudness(audio, 24_000) == pytest.approx(TARGET_LUFS, abs=0.5)


def test_volume_scales_a_clones_gain_and_never_clips(qwen):
    stage, inputs = talker(qwen(BASE)), [Audio(RECORDING.samples / 10, 24_000), *HELLO]
    plain, loud, raw = (speak(stage, inputs, max_frames="5", volume=v) for v in ("1", "4", "raw"))
    assert [o[0].gain for o in (plain, loud, raw)] == [g := gain_for(inputs[0]), 4 * g, 1]
    assert np.abs(vocode(qwen(BASE), raw)).max() * 4 * g > 1
    assert np.abs(vocode(qwen(BASE), loud)).max() <= CEILING

    sounding = [replace(frames, last=False) for frames in only_frames(loud)]
    ended_later = [*sounding, replace(sounding[0], data=sounding[0].data[:0], last=True)]
    for frames in (sounding, ended_later):
        np.testing.assert_array_equal(vocode(qwen(BASE), frames), vocode(qwen(BASE), loud))


@pytest.mark.parametrize("precision", ["int8", "int4", "float32"])
def test_codes_do_not_depend_on_the_batch(qwen, precision):
    jobs = [
        (
            [Sentence(text)] * 2,
            Request(voice=voice, seed=seed, options={"max_frames": str(9 + seed)}),
        )
        for seed, (text, voice) in enumerate(
            [
                ("One.", "ryan"),
                ("Long. " * 30, "eric"),
                ("Three!", "ryan"),
                ("4", "eric"),
                ("Five?", ""),
            ]
        )
    ]
    alone = [codes(list(run_stage(talker(qwen(CUSTOM), precision), *job))) for job in jobs]
    for stagger in (0, 2):
        together = run_together(talker(qwen(CUSTOM), precision), jobs, stagger)
        assert list(map(codes, together)) == alone


def test_seeds_repeat_and_differ(qwen):
    stage = talker(qwen(CUSTOM), "int8")
    first, again, other = (codes(speak(stage, seed=seed, max_frames="5")) for seed in (1, 1, 2))
    assert first == again != other


def test_chunks_start_small_and_grow(qwen):
    stage = talker(qwen(CUSTOM))
    sizes = [len(frames.data) for frames in only_frames(speak(stage, max_frames="13", top_k="1"))]
    assert sizes == [3, 3, 3, 4]
    chosen = only_frames(speak(stage, max_frames="8", top_k="1", chunks="1, 3"))
    assert [(len(f.data), f.last) for f in chosen] == [
        (1, False),
        (3, False),
        (3, False),
        (1, True),
    ]


def test_each_sentence_is_an_utterance_unless_the_whole_text_is_asked_for(qwen):
    stage, sentences = (
        talker(qwen(CUSTOM)),
        [Sentence("A.", Span(0, 3)), Sentence("B.", Span(3, 5))],
    )
    apart = speak(stage, sentences)
    assert [f.span for f in only_frames(apart) if f.last] == [Span(0, 3), Span(3, 5)]
    second = [f for f in only_frames(apart) if f.span.start == 3]
    audio = vocode(qwen(CUSTOM), second)
    np.testing.assert_array_equal(vocode(qwen(CUSTOM), apart)[-len(audio) :], audio)
    joined = speak(stage, sentences, whole_text="true")
    assert codes(joined) == codes(speak(stage, [Sentence("A. B.")]))


@pytest.mark.parametrize(
    ("variant", "inputs", "request_", "message"),
    [
        (CUSTOM, [], {"voice": "rian"}, "did you mean 'ryan'"),
        (CUSTOM, [], {"language": "xx"}, "language 'xx' not found. Available: de, en, zh"),
        (CUSTOM, [], {"speed": 2}, "no speed control"),
        (CUSTOM, [], {"options": {"instruction": "Shout."}}, "only the 1.7B"),
        (CUSTOM, [], {"options": {"chunks": "0"}}, "chunks must be"),
        (CUSTOM, [RECORDING], {}, "only the Base models"),
        ("1.7B-VoiceDesign", [], {}, "needs the option `instruction`"),
        ("0.6B-Base", [], {}, "needs a reference recording"),
        ("0.6B-Base", [RECORDING] * 61, {}, "60 s at most"),
        (BASE, [RECORDING], {"options": {"reference_text": "Hi. " * 1001}}, "4000 char"),
        (BASE, [], {"options": {"reference_text": "Hi."}}, "needs a reference recording"),
        (CUSTOM, [], {"options": {"reference_text": "Hi."}}, "only the Base models"),
        (CUSTOM, [], {"options": {"volume": "loud"}}, "volume must be raw or a number"),
    ],
)
def test_what_a_model_cannot_do_is_refused(qwen, variant, inputs, request_, message):
    with pytest.raises(InvalidRequest, match=message):
        list(run_stage(talker(qwen(variant)), [*inputs, Sentence("Hello.")], Request(**request_)))


@pytest.mark.parametrize(
    "data", [np.full((1, 16), 2048), np.full((1, 16), -1), np.zeros((1, 8), int), np.zeros((1, 16))]
)
def test_the_vocoder_refuses_what_is_not_a_frame_of_codes(qwen, data):
    frames, *_ = speak(talker(qwen(CUSTOM)), max_frames="1")
    with pytest.raises(InvalidRequest, match="16 integer codes from 0 to 2047"):
        vocode(qwen(CUSTOM), [replace(frames, data=data)])


@pytest.mark.filterwarnings("ignore::corestage.TruncatedWarning")
def test_requests_past_the_budget_wait_their_turn_or_are_refused(qwen):
    # One page of 64 positions: room for one of these requests at a time.
    config = f"""
    stages.talker = {{ model = "{qwen(CUSTOM)}", kind = "ar", settings.kv_bytes = 61440 }}
    stages.vocoder = {{ model = "{qwen(CUSTOM)}", kind = "vocoder" }}
    pipelines.speak.stages = ["talker", "vocoder"]
    """
    with serve(config) as server, ThreadPoolExecutor(10) as pool:

        def say(frames):
            chunks = server.client.speak("Hello.", seed=1, options={"max_frames": frames})
            return b"".join(audio.pcm16() for audio in chunks)

        assert set(pool.map(say, [20] * 10)) == {say(20)}
        with pytest.raises(Overloaded, match=r"stage 'talker'.*room for 64.*kv_bytes is 61440"):
            list(server.client.speak("One long sentence " * 30))


def test_the_command_clones_a_voice_from_a_file_and_reports_the_cap(qwen, tmp_path):
    case = cases.CASES["cloned"]
    soundfile.write(tmp_path / "me.wav", RECORDING.samples, 24_000, subtype="FLOAT")
    soundfile.write(tmp_path / "other.flac", RECORDING.samples, 16_000)
    flags = ["--model", qwen(case.variant), "--precision=float32", "--language=en"]
    flags += ["-O", "temperature=0", "-O", "max_frames=10", "-O", "volume=raw", "-o", "out.wav"]
    result = corestage("speak", case.text, *flags, "--reference=me.wav", cwd=tmp_path)
    assert result.stderr.endswith("warning: the result reached the model's length limit\n")
    expected = np.load(cases.RECORDED / "cloned.npz")["audio"] / 32767
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.wav")[0], expected, atol=1e-3)

    case = cases.CASES["continued"]
    recording = cases.reference_recording(case.samples)
    soundfile.write(tmp_path / "me.wav", recording, 24_000, subtype="FLOAT")
    flags += ["--reference-text", case.transcript]
    assert corestage("speak", case.text, *flags, "--reference=me.wav", cwd=tmp_path).returncode == 0
    expected = np.load(cases.RECORDED / "continued.npz")["audio"] / 32767
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.wav")[0], expected, atol=1e-3)
    assert (
        corestage("speak", case.text, *flags, "--reference=other.flac", cwd=tmp_path).returncode
        == 0
    )
