"""Kokoro's voices, phonemes and pieces, which need no weights."""

import sys
from pathlib import Path

import numpy as np
import pytest

from corestage_kokoro_tts import files, phonemes
from corestage_kokoro_tts.pieces import pieces
from corestage_kokoro_tts.voices import Voices
from corestage_runtime import model_files
from corestage_stages import InvalidRequest, Request, StageSpec, Unavailable

NAMES = ["af_bella", "af_heart", "bf_emma", "ef_dora"]


@pytest.fixture
def voices(tmp_path):
    """Each voice's styles are all its place in NAMES."""
    for place, name in enumerate(NAMES):
        np.full((510, 256), place, "<f4").tofile(tmp_path / f"{name}.bin")
    (tmp_path / "am_cut.bin").write_bytes(bytes(1000))
    return Voices(StageSpec(model=files.REPOSITORY, settings={"voices": str(tmp_path)}))


@pytest.mark.parametrize(
    ("voice", "asked", "style", "language"),
    [
        ("", "", 1, "en-US"),
        ("", "en_gb", 2, "en-GB"),
        ("", "es-MX", 3, "es"),
        ("bf_emma", "en", 2, "en-GB"),
        ("bf_emma", "fr", 2, "fr-FR"),
        ("af_heart:2+af_bella:1", "", 2 / 3, "en-US"),
        ("ef_dora + af_heart", "", 2, "es"),
        ("af_heart+af_heart+ef_dora:0.5+bf_emma:0", "", 1.4, "en-US"),
    ],
)
def test_a_request_gets_its_blend_and_language(voices, voice, asked, style, language):
    blend = voices.choose(Request(voice=voice, language=asked))
    assert blend.language == language
    np.testing.assert_allclose(voices.styles(blend), np.full((510, 256), style), rtol=1e-6)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"voice": "af_heart+af_bela"}, "did you mean 'af_bella'"),
        ({"voice": "../af_heart"}, "not found"),
        ({"voice": "af_heart:two"}, "weight of af_heart must be a number"),
        ({"voice": "af_heart:nan"}, "weight of af_heart must be a number"),
        ({"voice": "af_heart:-1+af_bella:2"}, "weight of af_heart must be a number"),
        ({"voice": "af_heart:0"}, "add up to a number above 0"),
        ({"voice": "af_heart:inf"}, "add up to a number above 0"),
        ({"voice": "+".join(["af_heart"] * 17)}, "16 voices at most"),
        ({"voice": "am_cut"}, r"am_cut\.bin is damaged"),
        ({"language": "fr"}, "language 'fr' not found"),
        ({"voice": "af_heart", "language": "de"}, "language 'de' not found"),
    ],
)
def test_what_is_not_on_offer_is_refused(voices, request_, message):
    with pytest.raises(InvalidRequest, match=message):
        voices.styles(voices.choose(Request(**request_)))


def test_a_folder_without_voices_is_named(tmp_path):
    with pytest.raises(InvalidRequest, match=f"no voices in {tmp_path}"):
        Voices(StageSpec(model=files.REPOSITORY, settings={"voices": str(tmp_path)}))


@pytest.mark.parametrize("settings", [{}, {"voices": "mine"}])
def test_a_pull_takes_only_the_float32_graph_and_any_voices_that_are_needed(monkeypatch, settings):
    listed = ["onnx/model_q8.onnx", "voices/af.bin", "voices/af_heart.bin", files.GRAPH]
    fetched = []
    monkeypatch.setattr(model_files, "published", lambda model: listed)
    monkeypatch.setattr(model_files, "fetch", lambda model, name: fetched.append(name) or Path())
    files.pull("nobody/kokoro", settings)
    assert fetched == ["voices/af_heart.bin"] * (not settings) + [files.TOKENIZER, files.GRAPH]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("My boy, go now!", "en-US", "mI bˈY, ɡˌO nˈW!"),
        ("Go there. Why?", "en-GB", "ɡˌQ ðˈɛː. wˈI?"),
        ("Mucho gusto.", "es", "mˈuʧo ɣˈusto."),
        ("Bonjour.", "fr-FR", "bɔ̃ʒˈuʁ."),
    ],
)
def test_phonemes_are_spelled_as_the_model_learned_them(text, language, expected):
    assert phonemes.phonemize(text, language) == expected


def test_ipa_in_double_brackets_is_spelled_as_the_model_learned_it():
    inline = phonemes.phonemize("Good [[ˈnaɪt]], [[ˈdʒeɪn]].", "en-US")
    assert inline == phonemes.phonemize("Good night, Jane.", "en-US")


def test_chinese_without_its_phonemizer_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "misaki.zh", None)
    with pytest.raises(Unavailable, match="`cjk`"):
        phonemes.phonemize("你好", "zh")


CLAUSE = "one two three four five,"


@pytest.mark.parametrize(
    ("text", "most", "early", "expected"),
    [
        (f"{CLAUSE} {CLAUSE} {CLAUSE}", 400, True, [CLAUSE, f"{CLAUSE} {CLAUSE}"]),
        (f"{CLAUSE} {CLAUSE} {CLAUSE}", 60, False, [f"{CLAUSE} {CLAUSE}", CLAUSE]),
        (f"{CLAUSE} {CLAUSE}", 400, False, [f"{CLAUSE} {CLAUSE}"]),
        (f"so, {CLAUSE} no", 400, True, [f"so, {CLAUSE} no"]),
        ("aaa bbb ccc ddd eee", 18, False, ["aaa bbb", "ccc ddd eee"]),
        ("a" * 25, 10, True, ["a" * 10, "a" * 7, "a" * 8]),
    ],
)
def test_pieces_end_at_clauses_and_else_between_words(text, most, early, expected):
    assert list(pieces(text, most, early)) == expected


@pytest.mark.parametrize("language", ["en-US", "en-GB"])
@pytest.mark.parametrize("word", ["because", "before", "although", "until", "while", "when", "but"])
def test_a_long_first_clause_ends_before_a_conjunction(language, word):
    start = "We stayed inside the little hut by the lake"
    spoken = phonemes.phonemize(f"{start} {word} the rain came down over all the hills.", language)
    first, rest = pieces(spoken, 400, early=True)
    assert first == phonemes.phonemize(f"{start},", language)
    assert f"{first[:-1]} {rest}" == spoken
    assert list(pieces(spoken, 400, early=False)) == [spoken]
