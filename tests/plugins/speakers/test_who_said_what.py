import numpy as np
import pytest

from corestage.bench.suite.mixtures import Turn
from corestage.bench.suite.speaker_error import diarization_error, right_words
from corestage_speakers import clustering
from corestage_speakers.attribution import Timeline, attributed
from corestage_speakers.naming import named
from corestage_speakers.pieces import Piece, unit
from corestage_stages import Segment, Word

VOICES = np.eye(8, 192)


def found(speakers, count=None, voices=VOICES):
    """Each piece's speaker, numbered by first appearance. A piece lasts a second."""
    noise = unit(np.random.default_rng(0).normal(size=(len(speakers), 192)))
    vectors = unit(voices[speakers] + 0.8 * noise)
    pieces = [Piece(i, i + 1, vector, vector) for i, vector in enumerate(vectors)]
    labels = clustering.speakers_of(pieces, count, 0.3)[0].tolist()
    return list(map(list(dict.fromkeys(labels)).index, labels))


@pytest.mark.parametrize("count", range(1, 7))
def test_the_number_of_speakers_is_found(count):
    speakers = [*range(count)] * 4 + [0] * 30
    assert found(speakers) == found(speakers, count) == speakers


def test_a_stray_sound_is_no_speaker_unless_the_count_says_so():
    speakers = [0] * 20 + [1]
    assert found(speakers) == [0] * 21
    assert found(speakers, count=2) == speakers


def test_a_count_is_kept_to_where_the_pieces_allow():
    assert len(set(found([0, 1, 2, 3] * 5, count=2))) == 2
    assert len(set(found([0] * 20, count=3))) == 3
    assert found([0], count=5) == [0]


def test_a_count_parts_similar_voices():
    similar = unit(VOICES[:2] + 1.3 * VOICES[7])
    assert found([0, 1] * 20, voices=similar) == [0] * 40
    assert found([0, 1] * 20, 2, similar) == [0, 1] * 20


def test_only_so_many_pieces_are_clustered_and_the_rest_follow(monkeypatch):
    monkeypatch.setattr(clustering, "_MOST_PIECES", 50)
    speakers = ([0] * 7 + [1] * 7 + [2] * 7) * 100
    assert found(speakers) == speakers


def split(text, words, *turns):
    """Each word lasts half a second, and each turn is a start, an end and a speaker."""
    timed = tuple(Word(word, i / 2, (i + 1) / 2, 1) for i, word in enumerate(words))
    pieces = [Piece(start, end, None, None) for start, end, _ in turns]
    timeline = Timeline(pieces, np.array([turn[2] for turn in turns]))
    parts = list(named(attributed([Segment(text, 0, 2, words=timed)], timeline), VOICES, {}))
    assert [word.text for part in parts for word in part.words] == words
    assert all(word.speaker == part.speaker for part in parts for word in part.words)
    return [(part.speaker, part.text, part.start, part.end) for part in parts]


@pytest.mark.parametrize(
    ("text", "words", "first", "second"),
    [
        ("Is it? It is.", ["Is", "it?", "It", "is."], "Is it?", "It is."),
        ('Is it? "It is."', [" Is", " it", " It", " is"], "Is it?", '"It is."'),
        ("你好。「再见」", ["你", "好", "再", "见"], "你好。", "「再见」"),
    ],
)
def test_a_change_of_speaker_splits_a_segment(text, words, first, second):
    assert split(text, words, (0, 1, 1), (1, 2, 0)) == [("A", first, 0, 1), ("B", second, 1, 2)]


def test_a_phrase_stays_with_its_speaker_through_an_interjection_or_a_gap():
    turns = (0, 0.8, 0), (0.5, 1, 1), (1, 1.4, 0), (9, 10, 1)
    assert split("a b c d", [*"abcd"], *turns) == [("A", "a b c d", 0, 2)]


@pytest.mark.parametrize("words", [[], ["other", "words"]])
def test_a_segment_without_words_of_its_own_stays_whole(words):
    assert split("1 2", words, (0, 0.5, 0), (0.5, 2, 1)) == [("A", "1 2", 0, 2)]


def test_letters_skip_known_names_and_an_absent_speaker_names_nobody():
    parts = [(speaker, Segment("x", 0, 1)) for speaker in (2, 1, 0, 2)]
    segments = named(parts, VOICES[:3], {"A": VOICES[1], "Absent": VOICES[5]})
    assert [segment.speaker for segment in segments] == ["B", "A", "C", "B"]


def test_the_benchmarks_scores_pair_each_name_with_one_other():
    truth = [Turn(0, 3, "x"), Turn(3, 4, "y")]
    words = [Turn(i, i + 1, speaker) for i, speaker in enumerate("AABC")]
    assert right_words(truth, words) == 3
    assert diarization_error(truth, words) == (100, 400)
    assert diarization_error(truth, [Turn(0, 2, "A")]) == (200, 400)
