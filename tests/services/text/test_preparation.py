"""From the caller's text to what a model is given, with no server."""

import sys
import unicodedata
from itertools import pairwise

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from corestage.text.lexicon import Lexicon, read_lexicon
from corestage.text.preparation import Preparer, spoken_lines, spoken_sentences, utterances
from corestage_stages import InvalidRequest, Request

UNREAD = {"read_numbers": "false"}


def prepared(pieces, language="en", **options):
    return list(utterances(pieces, Preparer(Request(options=options), language)))


def said(text, language="en", **options):
    lines = list(spoken_lines([text], language, UNREAD | options))
    assert list(spoken_lines(text, language, UNREAD | options)) == lines  # a character at a time
    return " / ".join(lines)


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (unicodedata.normalize("NFD", "Café, über, Việt, 한국, が"), "Café, über, Việt, 한국, が"),
        ("𝐃𝐫. 𝘞𝘩𝘰 is ℍ𝕖𝕣𝕖, ⓝⓞⓦ, ᴛᴏᴏ, n̶o̶t̶ 🅷🅸", "Dr. Who is Here, now, too, not hi"),
        ("The ＳＡＬＥ is ＄３．５０, ５％ ｶﾞｽ", "The SALE is $3.50, 5% ガス"),
        ("A ﬁne oﬃce, co\u2011op, zero\u200bwidth", "A fine office, co-op, zerowidth"),
        ("An exam\xad\nple is well-\r\nknown", "An example is well-known"),
        ("\x1b[1;31mError.\x1b[0m \x1b(BSee\x1b[K it", "Error. / See it"),
        ("\x1b]8;;https://example.org\x1b\\The site\x1b]8;;\x07", "The site"),
        ("①② 3️⃣ ➕ 4 ✔️ Go‼️", "1 2 3 + 4 Go!!"),
    ],
)
def test_pasted_text_reads_like_clean_text(written, spoken):
    assert said(written) == spoken


@pytest.mark.parametrize(
    "text",
    [
        "x² + ½ = H₂O™ © 5 µg №1 10³ 20℃ 1º",
        "你好，世界（真的）：是！",
        "if a<b and c>d, or x < 5 and y > 3",
        "P(A|B) is a || b, a === b, 2*x, 2**3, a * b, ~5 and C#",
        "A 5* hotel at AT&T; R&D",
        "Solve $a_1 * b_{2} | c$, \\(x_1*\\) and $$\\{*\\}$$",
        ">80% of [these] [pause: for effect]",
        "Then n! = 6",
        "|x| = 5 if x<y>z",
    ],
)
def test_what_carries_meaning_is_left_for_the_reading(text):
    assert said(text) == text


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("<think>One. <b>Two</b>.\n\nThree.</think> Hello.", "Hello."),
        ("Hello. <THINK>It never. Closes", "Hello."),
        ('<?xml version="1.0"?><speak xml:lang="en">A <break/> b.</speak>', "A b."),
        ('<mark name="a. B"/>It is <emphasis level=strong>open</emphasis>.', "It is open."),
        ("<answer>Yes. <amazon:effect x='1'>Go</amazon:effect>.</answer>", "Yes. / Go."),
        ("Press <kbd>Ctrl</kbd>, <Enter> or `<think>` now.", "Press Ctrl, Enter or think now."),
        ("<style>p { a: b. C }</style><!-- No. -->un<b>tie</b><|im_end|>", "untie"),
        ("<ul><li>One</li><li>Two<br>three</li></ul>", "One / Two / three"),
        ("A <odd> b. </odd> a<sup>n</sup>, $$\nx\n+ y\n- z\n$$", "A b. a^n, $$ x + y - z $$"),
        ("<tr><td>1</td><td>2</td></tr>", "1, 2"),
        ("10<sup>3</sup>, 1<sup>st</sup>, H<sub>2</sub>O &lt;b&gt;", "10³, 1st, H2O <b>"),
        ('<sub alias="World &amp; Web">WWW</sub>.', "World & Web."),
        ('A <phoneme alphabet="ipa" ph="təˈmɑː.təʊ">tomato</phoneme>.', "A [[təˈmɑː.təʊ]]."),
        ("<s>\n One\n <prosody rate='slow'>\n two\n </prosody>\n three\n</s>", "One two three"),
        ("**[[ bˈæt_mæn. ˈb2 ]]**'s [[wiki]] [[1, 2]]", "[[bˈæt_mæn. ˈb2z]] [wiki] [1, 2]"),
        ("![A map](a.png) at <https://example.org>[^1] \\*", "A map at https://example.org *"),
    ],
)
def test_tags_are_obeyed_or_dropped(written, spoken):
    assert said(written) == spoken


def test_say_as_is_obeyed_even_when_numbers_are_not_read():
    assert said('<say-as interpret-as="digits">42</say-as> 42') == "four two 42"


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", "Heute ist Dienstag, 5. Januar. / Er ist 25. / Danach kam sein 3. Versuch."),
        ("de", "Vom 1. - 3. Mai, also ab 1. 5. 2024, inkl. Essen."),
        ("de", "Peter kam um 5. / Maria spielt 2. Bundesliga."),
        ("en", "He was 5. / April came."),
        ("en", "No. / See No. 4 on Sat. Jan. 5, with Jan. / She knows."),
    ],
)
def test_a_full_stop_ends_a_sentence_only_on_evidence(language, sentences):
    assert said(sentences.replace("/ ", ""), language) == sentences


@pytest.mark.parametrize(
    ("text", "pauses"),
    [
        ("One. Two\nwrapped.\r\n \r\nThree.\n\n", [0, 0, 0.5]),
        ("\n# One. Two\nThree.\n\n## Four\n\nFive.", [0, 0, 1, 1, 1]),
        ("One.\n\nTwo\n===\nThree.", [0, 1, 1]),
        ("One.\n\n* * *\n\nTwo.\n---\nThree.\n\n⁂\n\nFour.", [0, 1.5, 1.5, 1.5]),
        ("<h1>One</h1><p>Two.</p><p>Three.</p><hr>Four.", [0, 1, 0.5, 1.5]),
        ("[pause:1s]One [Pause: 250 ms] two.[pause:1][pause:0.5s]", [1, 0.25, 1.5]),
        ('One.\n\n<break time="0s"/>Two<break strength="strong"/>three', [0, 0, 1]),
        ("<think>[pause:9s]\n\n</think>\n\nOne.", [0]),
    ],
)
def test_pauses_follow_the_layout_unless_they_are_written(text, pauses):
    found = [u.pause.seconds for u in prepared([text]) if u.spoken.text or u.pause.seconds]
    assert found == pauses


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("[pause:61s]", {}, "60 s at most"),
        ("[pause:-1s]", {}, "like 2s or 500ms"),
        ('<break time="nan"/>', {}, "like 2s or 500ms"),
        ('<break strength="mighty"/>', {}, "x-strong"),
        ('<phoneme alphabet="x-sampa" ph="@">a</phoneme>', {}, "must be ipa"),
        ("A.", {"scene_pause": "99"}, "scene_pause must be a number from 0 to 60"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(text, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        prepared([text], **options)


LEXICON = """# Names
nginx = engine x
US\tU S
New York = /nuː ˈjɔːk/
york = yorrk
C# = C sharp
don = dawn
Zoë = [[zˈoʊi]]
东京 = 東京
"""


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("**Nginx**, NGINX, nginxes", "engine x, engine x, nginxes"),
        ("Tell us of the US", "Tell us of the U S"),
        ("NEW\nYORK's York", "[[nuː ˈjɔːks]] yorrk"),
        ("Don, don’t use C or C#", "dawn, don’t use C or C sharp"),
        ("Zoe\u0308 去东京了", "[[zˈoʊi]] 去東京了"),
    ],
)
def test_a_lexicon_changes_whole_words(written, spoken):
    assert said(written, lexicon=LEXICON) == spoken


def test_a_lexicon_is_the_same_however_it_was_saved(tmp_path):
    untidy = (
        unicodedata.normalize("NFD", LEXICON).replace("\n", " \t\r\n\r\n  ").replace(" = ", "=")
    )
    (path := tmp_path / "names.txt").write_bytes(untidy.encode("utf-8-sig"))
    assert Lexicon.parse(read_lexicon(path)) == Lexicon.parse(LEXICON)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a = b\nnginx\n", "names.txt: lexicon line 2, 'nginx': write `word = respelling`"),
        (b"a = //", "line 1"),
        (b"\x1b[32ma = b", "control character"),
        (b"a = b\na = c", "line 2.*another way"),
        (b"caf\xe9 = b", "not UTF-8"),
        (b"\n" * 500_001, "500000 characters at most"),
    ],
    ids=range(6),
)
def test_a_bad_lexicon_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(InvalidRequest, match=cause):
        read_lexicon(path)


WORDS = st.text("abcdefghijklmnopqrstuvwxyzéßжω", min_size=1, max_size=9).map("zq{}".format)
WRAPPINGS = ["{}", "**{}**", "_{}_", "`{}`", "<b>{}</b>", "[{}](a.b)", "\x1b[1m{}\x1b[0m", '"{}"']
GAPS = [" ", ", ", ". ", "? ", "\n", "\n\n", "\n- ", "\n# ", " 12 ", " $5 ", " < ", " 🎉 ", " | "]
GAPS += [" [pause:1s] ", "<br>", " <think>no</think> ", " 3:30 ", " - ", " 1/2 ", " [[ ə ]] "]


@settings(max_examples=300)
@given(
    st.lists(st.tuples(WORDS, st.sampled_from(WRAPPINGS), st.sampled_from(GAPS)), max_size=60),
    st.sampled_from(["en", "de", "fr", "es"]),
)
def test_no_plain_word_is_dropped_or_altered_and_each_knows_its_place(parts, language):
    text = "".join(wrapping.format(word) + gap for word, wrapping, gap in parts)
    found = []
    for utterance in prepared([text], language):
        for word in regex.finditer(r"\w*zq\w*", utterance.spoken.text):
            span = utterance.spoken.source(*word.span())
            assert text[span.start : span.end] == word[0]
            found.append(word[0])
    assert found == [word for word, _, _ in parts]


PARTS = [
    *'<>/[]&;"=.,:!。*#|`- \n\r5a\x1b\u0301𝐀ﬁ\xad',
    "Dr",
    "No",
    "Mai",
    "Der",
    ". ",
    "\n\n",
    "---",
]
PARTS += [
    "<think>",
    "</think>",
    "<b>",
    "<x>",
    "<p>",
    "<br>",
    "<sub alias='A. B'>",
    "</sub>",
    "<!--",
]
PARTS += [
    "-->",
    "[pause:1s]",
    "[[",
    "ə",
    "]]",
    "&amp",
    "[31m",
    "$$",
    "# ",
    "word " * 50,
    "x" * 1990,
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PARTS), max_size=30), st.sampled_from(["en", "de"]), st.booleans())
def test_pieces_make_no_difference_and_spans_cover_the_source(pieces, language, early):
    text, options = "".join(pieces), {"first_clause": str(early)}
    whole = prepared([text], language, **options)
    assert prepared(pieces, language, **options) == whole
    if len(text) < 500:
        assert prepared(text, language, **options) == whole
    assert (whole[0].span.start, whole[-1].span.end) == (0, len(text))
    assert all(a.span.start <= a.span.end == b.span.start for a, b in pairwise(whole))


def work(text):
    """The characters that each call has in reach: a measure that no clock disturbs."""
    total = 0

    def count(frame, event, _):
        nonlocal total
        if event == "call" and "corestage/text/" in frame.f_code.co_filename:
            held = getattr(frame.f_locals.get("self"), "__dict__", {})
            values = (getattr(v, "text", v) for v in (*frame.f_locals.values(), *held.values()))
            total += 1 + sum(len(v) for v in values if isinstance(v, str) and v is not text)

    sys.setprofile(count)
    try:
        spoken_sentences(text, "en")
    finally:
        sys.setprofile(None)
    return total


@pytest.mark.parametrize(
    "unit",
    ["It is 5 km. ", "word ", "x", "<b>", "<a b='", "[[", "<!--", "<sub>", "<think>", "*_", "\n"],
)
def test_work_is_linear_in_length(unit):
    short, middle, long = (work(unit * (n * 2000 // len(unit))) for n in (2, 3, 5))
    assert long - middle < 2.3 * (middle - short)
