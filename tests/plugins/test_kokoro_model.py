"""Kokoro on its real weights. The voices are the hub's, or those in CORESTAGE_KOKORO_VOICES."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

import corestage_kokoro_tts
from corestage.bench.words import word_errors
from corestage_kokoro_tts import files
from corestage_kokoro_tts.acoustic import AcousticStage
from corestage_kokoro_tts.decoder import Decoder
from corestage_kokoro_tts.vocoder import VocoderStage
from corestage_runtime.model_files import require
from corestage_runtime.native import Pool
from corestage_stages import InvalidRequest, Request, Sentence, StageSpec, run_stage
from corestage_stages.testing import check_stage
from tests.support.kokoro import MODEL, SETTINGS, config
from tests.support.servers import serve

pytestmark = pytest.mark.slow  # 325 MB to download, and seconds to pack

TEXT = "When the kettle had boiled, she poured the water over the leaves."
SPEC = StageSpec(model=MODEL, threads=2, precision="auto", settings=SETTINGS)
WHOLE = {"whole_sentences": "true"}


@pytest.fixture(scope="module")
def acoustic():
    corestage_kokoro_tts.corestage_pull(MODEL, SETTINGS)
    return AcousticStage(SPEC)


@pytest.fixture(scope="module")
def vocoder(acoustic):
    return VocoderStage(SPEC)


def frames_of(acoustic, text, **request):
    return list(run_stage(acoustic, [Sentence(text)], Request(**request)))


def result_of(work):
    try:
        while True:
            next(work)
    except StopIteration as ended:
        return ended.value


@pytest.fixture(scope="module")
def published(acoustic):
    """Our frames for TEXT, and the audio and the excitation's spectra of the published graph."""
    model = ir.load(require(MODEL, files.GRAPH))
    excitation = model.graph.node("/decoder/decoder/generator/Concat_3").outputs[0]
    excitation.dtype = ir.DataType.FLOAT
    model.graph.outputs.append(excitation)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = SPEC.threads
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)
    ids = acoustic.tokenize(TEXT, Request())
    styles = np.fromfile(files.voices(MODEL, SETTINGS)["af_heart"], "<f4").reshape(-1, 1, 256)
    inputs = {"input_ids": [[0, *ids, 0]], "style": styles[len(ids)], "speed": [1.25]}
    audio, spectra = session.run(None, inputs)
    frames = np.concatenate([f.data for f in frames_of(acoustic, TEXT, speed=1.25, options=WHOLE)])
    return frames, audio[0], spectra[0].T.copy()


def decoder(precision):
    return Decoder(require(MODEL, files.GRAPH), Pool(replace(SPEC, precision=precision)))


def test_in_float32_the_same_excitation_gives_the_published_graphs_audio(published):
    frames, audio, spectra = published
    ours = result_of(decoder("float32").generate(frames, spectra))
    np.testing.assert_allclose(ours, audio, atol=1e-4)


def test_in_bfloat16_the_error_is_30_decibels_down(published):
    frames, audio, spectra = published
    error = result_of(decoder("bfloat16").generate(frames, spectra)) - audio
    assert 1e-4 < error.std() / audio.std() < 10 ** (-30 / 20)


def test_without_noise_our_excitation_is_the_published_graphs(published):
    """That one sums its phase in float32, which is good to a hundredth of a radian."""
    frames, audio, spectra = published
    ours = decoder("float32").excite(frames, np.zeros_like(audio))
    ours, theirs = (s[:, :11] * np.exp(1j * s[:, 11:]) for s in (ours, spectra))
    np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())


def test_a_seed_repeats_the_audio_and_another_changes_it(acoustic, vocoder):
    frames = frames_of(acoustic, "Yes.")
    first, again, other = (
        np.concatenate([a.samples for a in run_stage(vocoder, frames, Request(seed=seed))])
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_only_the_first_sentence_is_cut_at_a_clause(acoustic):
    frames = run_stage(acoustic, [Sentence(TEXT), Sentence(TEXT)])
    assert sum(piece.last for piece in frames) == 3


def test_slow_endless_text_comes_in_utterances_that_the_vocoder_takes(acoustic):
    frames = frames_of(acoustic, "onwards " * 40, speed=0.25)
    ends = np.cumsum([piece.seconds for piece in frames])[[piece.last for piece in frames]]
    assert ends[-1] > 60 > np.diff(ends, prepend=0).max()


def test_an_endless_utterance_is_refused(acoustic, vocoder):
    piece = replace(frames_of(acoustic, TEXT)[0], last=False)
    with pytest.raises(InvalidRequest, match="60 s at most"):
        list(run_stage(vocoder, [piece] * 100))


def test_both_stages_pass_the_kit(acoustic):
    first, second = corestage_kokoro_tts.corestage_stages()
    sentences = [Sentence("Yes."), Sentence("Tea?")], [Sentence("No.")]
    check_stage(first, SPEC, *sentences, Request(seed=1), streams=True)
    frames = [list(run_stage(acoustic, own)) for own in sentences]
    check_stage(second, SPEC, *frames, Request(seed=1), streams=True)


def test_a_damaged_graph_is_named(acoustic, tmp_path, private_cache):
    (tmp_path / "onnx").mkdir()
    (tmp_path / files.GRAPH).write_bytes(require(MODEL, files.GRAPH).read_bytes()[:5000])
    with pytest.raises(InvalidRequest, match=r"model\.onnx is not Kokoro's float32 graph"):
        VocoderStage(replace(SPEC, model=str(tmp_path)))


def test_one_block_speaks_through_both_front_doors(acoustic):
    with serve(f'stages.whisper.model = "openai/whisper-base"\n{config()}') as server:
        text, voice = "Good morning, everyone. The weather is fine today.", "af_heart:2+af_heart:1"
        mp3 = server.openai.audio.speech.create(model="tts-1", voice=voice, input=text).read()
        for speech in (mp3, list(server.client.speak(text))):
            heard = " ".join(segment.text for segment in server.client.transcribe(speech))
            assert word_errors([text], [heard]) == 0


def test_word_times_cover_the_sound_across_cuts_and_ipa(acoustic, vocoder):
    text = "When the kettle had boiled, [[ʃɪˈvɔːn]] poured the water over the leaves."
    timings, *frames = frames_of(acoustic, text, options={"timings": "true"})
    assert [text[word.span.start : word.span.end] for word in timings.words] == text.split()
    assert sum(piece.last for piece in frames) == 2
    samples = np.concatenate([audio.samples for audio in run_stage(vocoder, frames)])
    loud = np.flatnonzero(np.abs(samples) > 0.02) / 24_000
    assert timings.words[0].start == pytest.approx(loud[0], abs=0.15)
    assert timings.words[-1].end == pytest.approx(loud[-1], abs=0.15)
    with pytest.raises(InvalidRequest, match="no phoneme 'ж'"):
        frames_of(acoustic, "[[ˈжa]]")
