"""Random weights: these prove the arithmetic, not the sound."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from corestage_qwen3_tts.talker import TalkerStage
from corestage_qwen3_tts.vocoder import VocoderStage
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
from tests.support.stepping import run_together

pytestmark = pytest.mark.usefixtures("private_cache")

CUSTOM = "0.6B-CustomVoice"
HELLO = [Sentence("Hello.")]
RECORDING = Audio(cases.reference_recording(), 24_000)


def talker(folder, precision="float32"):
    return TalkerStage(StageSpec(model=str(folder), precision=precision, threads=2))


def vocode(folder, frames):
    stage = VocoderStage(StageSpec(model=str(folder), threads=2))
    return np.concatenate([audio.samples for audio in run_stage(stage, only_frames(frames))])


def only_frames(outputs):
    return [output for output in outputs if isinstance(output, Frames)]


def codes(outputs):
    return np.concatenate([frames.data for frames in only_frames(outputs)]).tolist()


def speak(stage, inputs=HELLO, seed=0, **options):
    return list(run_stage(stage, inputs, Request(seed=seed, options=options)))


@pytest.mark.parametrize("name", cases.CASES)
def test_codes_and_audio_equal_the_makers(qwen, name):
    case, expected = cases.CASES[name], np.load(cases.RECORDED / f"{name}.npz")
    options = {"temperature": "0", "max_frames": str(case.frames), "instruction": case.instruction}
    request = Request(voice=case.voice, language=case.language, options=options)
    inputs = [RECORDING] * case.variant.endswith("Base") + [Sentence(case.text)]
    stage = talker(qwen(case.variant))
    stage.warm_up()
    for _ in ("fresh", "with its prefix reused"):
        outputs = list(run_stage(stage, inputs, request))
        assert codes(outputs) == expected["codes"].tolist()
    assert outputs[-1].reason == ("stop" if name == "ending" else "length")
    audio = vocode(qwen(case.variant), outputs)
    assert len(audio) == 1920 * len(expected["codes"])
    np.testing.assert_allclose(
        audio[: len(expected["audio"])], expected["audio"] / 32767, atol=1e-3
    )


def test_audio_is_the_same_for_any_chunking_and_exact_past_300_frames(qwen):
    (model, *_), long = speak(talker(qwen(CUSTOM))), cases.long_codes()

    def decode(cuts):
        return vocode(qwen(CUSTOM), [replace(model, data=part) for part in np.split(long, cuts)])

    whole = decode([])
    np.testing.assert_allclose(
        whole[::31], np.load(cases.RECORDED / "long.npz")["every_31st"] / 32767, atol=1e-3
    )
    for cuts in (range(1, 330), [1, 2, 2, 7, 71, 72, 73, 150, 301]):
        np.testing.assert_allclose(decode(list(cuts)), whole, atol=1e-5)


@pytest.mark.parametrize("precision", ["int8", "float32"])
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


def test_chunks_start_at_one_frame_and_grow(qwen):
    stage = talker(qwen(CUSTOM))
    sizes = [len(frames.data) for frames in only_frames(speak(stage, max_frames="13", top_k="1"))]
    assert sizes == [1, 1, 2, 2, 3, 4]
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
        ("0.6B-Base", [RECORDING], {"options": {"reference_text": "Hi."}}, "from a transcript"),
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
    flags += ["-O", "temperature=0", "-O", "max_frames=10", "-o", "out.wav"]
    result = corestage("speak", case.text, *flags, "--reference=me.wav", cwd=tmp_path)
    assert result.stderr.endswith("warning: the result reached the model's length limit\n")
    expected = np.load(cases.RECORDED / "cloned.npz")["audio"] / 32767
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.wav")[0], expected, atol=1e-3)
    assert (
        corestage("speak", case.text, *flags, "--reference=other.flac", cwd=tmp_path).returncode
        == 0
    )
