"""Sentences of the kinds that speech servers misread, through the whole preparation."""

import json
import re
from pathlib import Path

import pytest

from corestage.text.preparation import spoken_sentences
from corestage.text.reading.languages import language_for

LINES = Path(__file__).with_name("reported.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def plain(text):
    return " " + " ".join(re.findall(r"\w+", text.lower())) + " "


@pytest.mark.parametrize("case", CASES, ids=[case["input"] for case in CASES])
def test_the_meaning_is_kept(case):
    spoken = plain(" ".join(spoken_sentences(case["input"], case["language"])))
    for phrase in case["must_say"]:
        assert plain(phrase) in spoken
    for phrase in case.get("must_not_say", []):
        assert plain(phrase) not in spoken
    if choices := case.get("must_say_one_of"):
        assert any(plain(phrase) in spoken for phrase in choices)


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "it", "pt"])
def test_no_title_is_split_from_its_name(language):
    for short, words in language_for(language).section("before_name").items():
        assert spoken_sentences(f"- {short} Rossi", language) == [f"{words} Rossi"]
