import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corestage.text.preparation import spoken_lines
from corestage.text.sentences import MAX_CHARACTERS, SentenceSplitter
from corestage_stages import Text


def split(pieces):
    splitter = SentenceSplitter()
    texts = [*map(Text, pieces), Text("", flush=True)]
    return [sentence for text in texts for sentence in splitter.feed(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee came at 9 a.m. today (she paid 3.50.) ", "Fine"],
        ["It works. ", "Really? ", '"Yes!" she said. ', "Good."],
        ["J. R. R. Tolkien lived in the U.K. Midlands, at No. 4 by St. Mary's."],
        ["Wir kommen am 3. Oktober an. ", "Gut."],
        ["I am 25. ", "He is 3 ft. 2 in. tall."],
        ["你好。", "“真的吗？”", "是的"],
        ["A line that was\r\nwrapped by hand\r\n\r\n", "and a new paragraph"],
        ["# Title\n", "Steps:\n", "1. Boil water\n", "2. Wait\n", "- done"],
        ["**It is bold.** ", "Then plain."],
    ],
)
def test_sentences_are_the_same_whole_or_a_character_at_a_time(sentences):
    text = "".join(sentences)
    assert [sentence.text for sentence in split([text])] == sentences
    assert split(text) == split([text])


def test_a_sentence_is_given_as_soon_as_the_next_begins_or_on_flush():
    splitter = SentenceSplitter()
    assert [s.text for s in splitter.feed(Text("One. T"))] == ["One. "]
    assert [s.text for s in splitter.feed(Text("wo", flush=True))] == ["Two"]


def test_a_sentence_with_no_end_is_cut_at_clauses():
    text = "and then we walked a little further, " * 20
    sentences = [sentence.text for sentence in split([text])]
    assert "".join(sentences) == text
    assert len(sentences) == 2
    assert sentences[0].endswith("further, ")


PARTS = [*'.!?。,)"*#-|1 \n\ra', "Dr", "Yes", ". ", "\n\n", "```", "word " * 50, "x" * 150]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40))
def test_any_pieces_give_the_same_sentences_and_spans_cover_the_text(pieces):
    text, sentences = "".join(pieces), split(pieces)
    assert sentences == split([text]) == split(text)
    assert "".join(sentence.text for sentence in sentences) == text
    for sentence in sentences:
        assert text[sentence.span.start : sentence.span.end] == sentence.text
        assert len(sentence.text) <= MAX_CHARACTERS


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("## A **bold** and _subtle_ `plan` 🎉", "A bold and subtle plan"),
        ("- [x] See [the docs](https://example.org/a_b) 👩🏽‍🚀🇬🇧.", "See the docs."),
        ("**It starts here.", "It starts here."),
        ("and ends](https://example.org) here.**", "and ends here."),
        ("> ~~Old~~ <b>fish</b> &amp; chips", "Old fish & chips"),
        ("<table><tr><td>One</td></tr><img src=a.png>", "One"),
        ("```python\n", ""),
        ("| Name | Age |", "Name, Age"),
        ("2 * 3 < 7, in snake_case, for <name>", "2 * 3 < 7, in snake_case, for name"),
        ("2*3*4 is 24", "2*3*4 is 24"),
        ("-3.5°C", "-3.5°C"),
        ("1. Boil", "1. Boil"),
        ("\ufeffhy\u00adphen\0ated\ttext", "hyphen ated text"),
    ],
)
def test_markup_is_not_read_aloud(written, spoken):
    options = {"read_numbers": "false"}
    assert " ".join(spoken_lines([written], "en", options)) == spoken


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Well, the kettle is on, and it is loud, too. Yes.", "Well, the kettle is on, "),
        ("It costs 3,497 pounds. Or, so they say.", "It costs 3,497 pounds. "),
        ("word " * 30, "word " * 16),
    ],
)
def test_only_the_first_clause_is_given_early_however_the_text_arrives(text, first):
    for pieces in ([text], text):
        splitter = SentenceSplitter(first_clause=True)
        found = [s.text for piece in pieces for s in splitter.feed(Text(piece))]
        found += (s.text for s in splitter.feed(Text("", flush=True)))
        assert (found[0], "".join(found)) == (first, text)
        assert not any(sentence.endswith(", ") for sentence in found[1:])
