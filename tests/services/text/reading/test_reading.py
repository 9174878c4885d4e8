import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corestage.text.reading import Reading, read, readings, say_as, scan

HERE = Path(__file__).parent
LANGUAGES = ["en", "en-GB", "de", "fr", "es", "it", "pt", "ru", "cs", "zh", "ja", "ko", "pl", "th"]


def words(text):
    """Without case and punctuation, but with any sign that was left unread."""
    return re.findall(r"\w+|[^\w\s.,:;!?'\"()“”„’-]", text.lower())


def examples():
    lines = (HERE / "examples.txt").read_text().splitlines()
    return [line.split(" | ") for line in lines if line and not line.startswith("#")]


@pytest.mark.parametrize(("language", "written", "spoken"), examples())
def test_a_sentence_is_read_as_a_person_would(language, written, spoken):
    assert words(read(written, language)) == words(spoken)


def test_readings_index_the_text_and_are_narrow():
    assert readings("Take seat 14C on March 3-5, <$10.", "en_US") == [
        Reading(10, 13, "fourteen C"),
        Reading(23, 24, "third"),
        Reading(24, 25, " to "),
        Reading(25, 26, "fifth"),
        Reading(28, 29, "less than"),
        Reading(29, 32, " ten dollars"),
    ]


def test_an_abbreviation_leaves_the_stop_that_ends_the_sentence_and_no_other():
    assert read("Dr. Li left at 5 p.m.", "en") == "Doctor Li left at five P M."


def test_the_letter_a_is_marked_so_that_it_is_not_said_as_the_article():
    assert read("9A is on AA7 at 6am, by 8A.", "en") == (
        "nine A, is on A, A-seven at six A-M, by eight A."
    )


@pytest.mark.parametrize("language", ["xx", "", "others", "../en"])
def test_a_language_without_a_table_keeps_its_text(language):
    assert readings("21 km", language) == []


PLAIN = ["sun", "sat", "wed", "mar", "may", "march", "in", "no", "am", "min", "sec", "fig", "art"]
PLAIN += ["us", "it", "mix", "did", "I", "a", "second", "miles", "xx"]
PIECES = [*"0123456789", *"$€£%°<>=+-–−/:.,'\"#&@~^×½²()\\{}_ ", "1", "12", "000", "1999", "٣"]
PIECES += [" ", " ", "km", "m", "s", "h", "pm", "st", "er", "e", "II", "IV", "A", "T", "Z", "x"]
PIECES += ["March ", "Mai", "Jan", "Mon", "St.", "Uhr", "seat ", "call ", "\\frac", "年", "개"]
jumbles = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(jumbles | st.text(max_size=30), st.sampled_from(LANGUAGES))
def test_readings_are_in_order_and_in_range(text, language):
    position = 0
    for reading in readings(text, language):
        assert position <= reading.start < reading.end <= len(text)
        position = reading.end


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PLAIN) | st.just("kettle,"), min_size=1), st.booleans())
def test_words_that_look_like_abbreviations_are_left_alone(plain, capital):
    text = " ".join(plain) + "."
    assert readings(text.capitalize() if capital else text, "en") == []


NUMBERS = ["7", "1", "30", "2019", "3.5", "$5", "5%", "UA212", "9:30", "4-6", "1/2", "<10", "80s"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*NUMBERS, *PLAIN]), max_size=12))
def test_a_plain_word_is_never_dropped_or_altered(tokens):
    tokens = [token for token in tokens if token not in ("am", "min", "sec")]  # units, after 7
    spoken = iter(words(read(" ".join([*tokens, "today"]), "en")))
    assert all(token.lower() in spoken for token in [*tokens, "today"] if token in PLAIN)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(jumbles, st.sampled_from(["en", "de", "fr", "es"]))
def test_no_digit_is_left_unread(text, language):
    assert not re.search("[0-9]", read(text, language))


@pytest.mark.parametrize(
    "piece", ["9", "1,000", "1.", "1-", "1/", "$", "\\frac{", "a@", "1h ", "("]
)
def test_rules_see_a_bounded_window_so_time_is_linear(piece, monkeypatch):
    windows, rules = [], scan._rules

    class Watched:
        def match(self, window, position):
            windows.append(len(window))

    monkeypatch.setattr(scan, "_rules", lambda *key: [(Watched(), None), *rules(*key)])
    text = piece * (3000 // len(piece))
    assert not re.search("[0-9]", read(text, "en"))
    assert 0 < len(windows) <= len(text)
    assert max(windows) <= 2 * scan.REACH


@pytest.mark.parametrize(
    ("text", "kind", "language", "format", "spoken"),
    [
        ("ab-1", "characters", "en", "", "A B dash one"),
        ("NASA", "spell-out", "de", "", "N A S A"),
        ("1204", "digits", "en", "", "one two zero four"),
        ("1999", "cardinal", "en", "", "one thousand nine hundred ninety nine"),
        ("-1.204,5", "number", "de", "", "minus eintausendzweihundertvier Komma fünf"),
        ("XIV", "cardinal", "en", "", "fourteen"),
        ("22", "ordinal", "en", "", "twenty second"),
        ("80", "ordinal", "fr", "", "quatre-vingtième"),
        ("9/11", "fraction", "en", "", "nine elevenths"),
        ("1+1/2", "fraction", "en", "", "one and one half"),
        ("03/04/2025", "date", "en", "dmy", "April third twenty twenty five"),
        ("20250304", "date", "en-GB", "yyyymmdd", "the fourth of March twenty twenty five"),
        ("3/4", "date", "en", "md", "March fourth"),
        ("3/1999", "date", "de", "my", "März neunzehnhundertneunundneunzig"),
        ("2025-03-04", "date", "en", "", "March fourth twenty twenty five"),
        ("7.05", "time", "en", "", "seven oh five"),
        ("2:30pm", "time", "en", "hms12", "two thirty P M"),
        ("+1 555-12", "telephone", "en", "", "plus one, five five five, one two"),
        ("$4.05", "currency", "en", "", "four dollars and five cents"),
        ("12 in", "unit", "en", "", "twelve inches"),
        ("1000000000000", "ordinal", "es", "", "un billón"),
        ("3 cats", "ordinal", "en", "", "three cats"),
        ("5 km", "whisper", "en", "", "five kilometers"),
        ("12", "digits", "xx", "", "1 2"),
    ],
)
def test_say_as_reads_a_text_as_the_kind_it_is_told(text, kind, language, format, spoken):
    assert words(say_as(text, kind, language, format)) == words(spoken)


KINDS = ["characters", "digits", "cardinal", "ordinal", "fraction", "date", "time", "telephone"]
KINDS += ["currency", "unit"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(jumbles, st.sampled_from(KINDS), st.sampled_from(LANGUAGES), st.text("dmy", max_size=3))
def test_say_as_takes_any_text(text, kind, language, format):
    assert words(say_as(text, kind, language, format)) or not re.search("[0-9]", text)


def test_the_manual_shows_what_is_said():
    page = (HERE.parents[3] / "docs/reading.md").read_text()
    rows = re.findall(r"^\| (.+) \| `(.+)` \| (.+) \|$", page, re.MULTILINE)
    assert len(rows) > 20
    for kind, written, spoken in rows:
        named = re.match(r"`(\w+)`", kind)
        assert words(say_as(written, named[1] if named else "", "en", "dmy")) == words(spoken)
