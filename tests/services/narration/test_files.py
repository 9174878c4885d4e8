import pytest

from corestage.narration.book import MAX_BYTES
from corestage.narration.files import read_book
from corestage.narration.script import Script
from corestage.text.preparation import spoken_lines
from corestage_stages import InvalidRequest
from tests.support.books import make_epub

GUTENBERG = """The Project Gutenberg eBook of Salt

Title: Salt

Author: Anonymous

*** START OF THE PROJECT GUTENBERG EBOOK SALT ***

Contents

CHAPTER I. The Shore

CHAPTER II. The Boat


CHAPTER I.
The Shore

The tide was out--far out--and the
sand lay _quite_ bare. See the next
Chapter II.
for more.

       *       *       *       *       *

Part of it was wet.

CHAPTER II.
The Boat

Chapter two of her life began.

End of the Project Gutenberg EBook of Salt

*** END OF THE PROJECT GUTENBERG EBOOK SALT ***

The licence.
"""
MARKDOWN = """---
title: "Salt: a history"
author: [Anonymous, Others]
---
Before.

The *Shore*
===========

A [gull][bird] cried.[^1] <!-- cut
this -->

```sh
# no heading
echo <script>
```

## Tides &amp; `moons` {#tides}

### Too deep

- one
- two

The Boat
========

It `</script>` leaked.

[bird]: https://example.org/gull
[^1]: Twice.
"""


def said(book):
    return list(spoken_lines([Script(book).text], "en", {"read_numbers": "false"}))


def chapters(book):
    return [passage.chapter for passage in Script(book).passages({}) if passage.chapter]


@pytest.fixture
def read(tmp_path):
    def read(text, name="book.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_book(tmp_path / name)

    return read


def test_a_gutenberg_text_loses_its_licence_and_its_contents_are_no_chapters(read):
    book = read(GUTENBERG)
    assert (book.title, book.author) == ("Salt", "Anonymous")
    assert chapters(book) == ["Salt", "CHAPTER I. The Shore", "CHAPTER II. The Boat"]
    assert (said(book)[0], said(book)[-1]) == ("Contents", "Chapter two of her life began.")
    assert "CHAPTER 2. The Boat" in " ".join(said(book))


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("I\n\nOne.\n\nII\n\nTwo.\n\nEPILOGUE\n\nEnd.", ["I", "II", "EPILOGUE"]),
        (
            "I\n\nIntroduction\n\nOne.\n\nII\n\nTHE END.\n\nTwo.",
            ["I. Introduction", "II. THE END."],
        ),
        (
            "TALE I. A\n\nI.\n\nOne.\n\nII.\n\nTwo.\n\nTALE II. B\n\nMore.",
            ["TALE I. A", "I.", "II.", "TALE II. B"],
        ),
        (
            "Book 1--a start\n\nChapter 1 A\nChapter 2 B\n\nBook 1--a start\n\nOne.",
            ["book", "Book 1--a start"],
        ),
        ("1.\n\nOne.\n\n2.\n\nTwo.\n\n17\n\nA page.", ["1.", "2."]),
        ("I. A Start\n\nOne.\n\nII. An End\n\nTwo.", ["I. A Start", "II. An End"]),
        ("Chapter One\nIt began.\nChapter Two\nIt ended.", ["Chapter One", "Chapter Two"]),
        (
            "BOOK I\n\nChapter 1\n\nOne.\n\nBOOK II\n\nChapter 1\n\nTwo.",
            ["BOOK I", "Chapter 1", "BOOK II", "Chapter 1"],
        ),
        (
            "Erstes Kapitel\n\nEins.\n\nKapitel 2: Ende\n\nZwei.",
            ["Erstes Kapitel", "Kapitel 2: Ende"],
        ),
        ("Shore\n=====\n\nOne.\n\n# Boat\nTwo.", ["Shore", "Boat"]),
        (
            f"Chapter 1: Go\n{'On and on. ' * 20}\nChapter 2: Stop\nEnd.",
            ["Chapter 1: Go", "Chapter 2: Stop"],
        ),
        ("Chapter 1 Go\nChapter 2 Stop\n\nChapter 1 Go\n\nOne.", ["book", "Chapter 1 Go"]),
        ("I\n\nsaid so.\n\nChapter 3 was dull.\n\nBook one, she said.\n\n1. Mix\n\n2. Bake", []),
    ],
)
def test_plain_headings_are_known_by_their_wording(read, text, titles):
    assert chapters(read(text)) == titles


def test_only_numerals_that_count_are_read_as_numbers(read):
    assert said(read("# I\n\n# II\n\n# I Am Born", "a.md")) == ["1", "2", "I Am Born"]
    assert said(read("# X\n\n# C", "a.md")) == ["X", "C"]


def test_markdown_has_chapters_from_its_two_highest_levels(read):
    book = read(MARKDOWN, "book.md")
    assert (book.title, book.author) == ("Salt: a history", "Anonymous, Others")
    assert chapters(book) == ["Salt: a history", "The Shore", "Tides & moons", "The Boat"]
    assert said(book) == [
        *("Before.", "The Shore", "A gull cried.", "no heading", "echo <script>"),
        *("Tides & moons", "Too deep", "one", "two", "The Boat", "It </script> leaked.", "Twice."),
    ]


def test_prose_between_rules_is_no_front_matter(read):
    assert said(read("---\nIt began.\n\n---\nIt ended.", "a.md")) == ["It began.", "It ended."]


def test_a_tag_that_is_never_closed_silences_nothing(read):
    book = read("<think>\n\nNo.\n\n</think>\n\nYes.\n\n<style>\n\nStill here.")
    assert (said(book)[0], said(book)[-1]) == ("Yes.", "Still here.")
    assert "No." not in said(book)


@pytest.mark.parametrize(
    ("text", "name"), [(GUTENBERG, "a.txt"), (MARKDOWN, "a.md")], ids=["txt", "md"]
)
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n"])
def test_the_way_a_file_was_saved_makes_no_difference(read, text, name, ending):
    clean, saved = read(text, name), read("\ufeff\n" + text.replace("\n", ending), name)
    assert (saved.title, saved.author) == (clean.title, clean.author)
    assert (said(saved), chapters(saved)) == (said(clean), chapters(clean))


BODIES = {
    "z first.xhtml": """<h1>The<br/>Shore</h1>
        <p>Caf&eacute;&nbsp;doors<a epub:type="noteref" href="#n">1</a>
        <i>ope</i>ned<sup><a href="n.xhtml">2</a></sup> at <a href="#x">6</a><a href="#y">[3]</a>.
        <span epub:type="pagebreak" id="p"/><span role="doc-pagebreak">17</span></p>
        <aside epub:type="footnote"><aside>A note.</aside><p>More of it.</p></aside>
        <hr/><h2 id="é">Later</h2><p>Use &lt;style&gt;, [pause: long] and &lt;/style&gt;.</p>""",
    "notes.xhtml": "<p>Answers.</p>",
    "a.xhtml": "<p>The Boat</p><table><tr><td>oars</td><td>two</td></tr></table>",
}
NAV = """<li><a href="../text/z%20first.xhtml">One&nbsp;<b>A</b></a>
    <ol><li><a href="../text/z%20first.xhtml#%C3%A9">One B</a></li></ol></li>
    <li><a href="../text/notes.xhtml">Notes</a></li><li><a href="../text/a.xhtml">Two</a></li>"""
POINT = '<navPoint><navLabel><text>{}</text></navLabel><content src="text/{}"/>{}</navPoint>'
NCX = POINT.format(
    "One A", "z%20first.xhtml", POINT.format("One B", "z%20first.xhtml#é", "")
) + POINT.format("Two", "a.xhtml", "")


@pytest.mark.parametrize(
    ("contents", "titles"),
    [
        ({"nav": NAV}, ["One A", "One B", "Two"]),
        ({"ncx": NCX}, ["One A", "One B", "Two"]),
        ({"ncx": POINT.format("Start", "a.xhtml", "")}, ["The Shore", "Later"]),
    ],
    ids=["nav", "ncx", "headings"],
)
def test_an_epub_is_read_in_the_order_of_its_spine(tmp_path, contents, titles):
    book = read_book(make_epub(tmp_path / "a.epub", BODIES, asides=["notes.xhtml"], **contents))
    assert (book.title, book.author, chapters(book)) == ("Salt & Smoke", "Anonymous", titles)
    assert said(book) == [
        *("The Shore", "Café doors opened at 6.", "Later"),
        *("Use <style>, (pause: long] and </style>.", "The Boat", "oars, two"),
    ]


def encrypted(name):
    data = f'<e:CipherReference xmlns:e="http://www.w3.org/2001/04/xmlenc#" URI="{name}"/>'
    return {"META-INF/encryption.xml": f"<encryption>{data}</encryption>"}


def test_scrambled_fonts_and_a_broken_table_of_contents_do_not_stop_a_book(tmp_path):
    path = make_epub(tmp_path / "a.epub", BODIES, nav="<li>", extra=encrypted("OPS/font.otf"))
    with pytest.warns(UserWarning, match="table of contents was passed over"):
        assert chapters(read_book(path)) == ["The Shore", "Later"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (encrypted("OPS/text/z%20first.xhtml"), r"encrypted \(DRM\)"),
        ({"OPS/text/a.xhtml": None}, "lacks 'OPS/text/a.xhtml'"),
        ({"OPS/text/a.xhtml": b"\xe9"}, "not UTF-8"),
        ({"OPS/book.opf": "<package>"}, "is not XML"),
        ({"OPS/book.opf": '<!DOCTYPE p [<!ENTITY a "b">]><p/>'}, "declares entities"),
    ],
)
def test_an_epub_that_cannot_be_read_says_why(tmp_path, extra, message):
    with pytest.raises(InvalidRequest, match=f"a.epub: .*{message}"):
        read_book(make_epub(tmp_path / "a.epub", BODIES, extra=extra))


def test_an_epub_that_unpacks_past_the_limit_is_refused(tmp_path):
    path = make_epub(tmp_path / "a.epub", BODIES, extra={"OPS/text/a.xhtml": bytes(MAX_BYTES)})
    with pytest.raises(InvalidRequest, match="64 MiB of text at most"):
        read_book(path)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.epub", b"text", "not an EPUB"),
        ("a.pdf", b"%PDF", "only text, Markdown and EPUB"),
        ("a.txt", "é".encode("latin-1"), "not UTF-8"),
        ("a.txt", "abc".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_other_files_are_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidRequest, match=message):
        read_book(tmp_path / name)
