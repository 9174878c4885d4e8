"""Markdown, cut into blocks by a CommonMark parser. Their inline marks are the server's to read."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import regex
import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from corestage.narration.book import Block, Book, Kind, literal, with_chapters

_FRONT_MATTER = regex.compile(
    r"\s*+(---|\+\+\+)[ \t]*+\r?\n(?=[ \t]*+[\w#])(.{0,20000}?)\n(?:\1|\.\.\.)[ \t]*+(?:\r?\n|\Z)",
    regex.DOTALL,
)
_TOML_FIELD = regex.compile(r"""(?m)^(\w+) *= *(["'])(.*)\2""")
_COMMENT = regex.compile(r"<!--.*?(?:-->|\Z(*SKIP)(*FAIL))", regex.DOTALL)
_NOTE_MARK = regex.compile(r"\[\^[^\[\]\s]{1,40}\]:?")
_HEADING_ID = regex.compile(r"\{[#.][^{}]*\}$")


def read_markdown(text: str) -> Book:
    fields, start = _front_matter(text)
    blocks = with_chapters(list(_blocks(text[start:], start)))
    tops = [block.chapter for block in blocks if block.level == 1]
    title = _name(fields.get("title")) or (tops[0] if len(tops) == 1 else "")
    return Book(blocks, title, _name(fields.get("author") or fields.get("authors")))


def _front_matter(text: str) -> tuple[dict[str, Any], int]:
    """Its fields, and where it ends. Prose between two rules is not front matter."""
    if not (found := _FRONT_MATTER.match(text)):
        return {}, 0
    if found[1] == "+++":
        return {name: value for name, _, value in _TOML_FIELD.findall(found[2])}, found.end()
    try:
        fields = yaml.load(found[2], yaml.BaseLoader)  # every value stays a string
    except (yaml.YAMLError, RecursionError):  # as for "title: Dune: Messiah"
        fields = dict(regex.findall(r"(?m)^(\w+): +(.*\S)", found[2]))
    return (fields, found.end()) if fields and isinstance(fields, dict) else ({}, 0)


def _name(field: object) -> str:
    names = field if isinstance(field, list) else [field]
    names = [name.get("name") if isinstance(name, dict) else name for name in names]
    return ", ".join(name for name in names if isinstance(name, str))


def _blocks(text: str, offset: int) -> Iterator[Block]:
    lines = [0, *(end.end() for end in regex.finditer("\n", text)), len(text)]
    parser = MarkdownIt("commonmark").enable("strikethrough")
    definitions: dict[str, Any] = {}
    # Without footnotes' marks, or a note of one word would be taken for a link's address.
    tokens = (
        MarkdownIt("commonmark").disable("inline").parse(_blank(_NOTE_MARK, text, "x"), definitions)
    )
    for token, following in pairwise([*tokens, Token("", "", 0)]):
        if not token.map:
            continue
        first, last = token.map
        if token.type == "fence":
            first, last = first + 1, first + 1 + len(regex.findall(".*\n|.+", token.content))
        start, source = lines[first], text[lines[first] : lines[min(last, len(lines) - 1)]]
        if token.type == "hr":
            yield Block("", offset + start, Kind.SCENE_BREAK)
        elif token.type == "heading_open":
            words = _HEADING_ID.sub("", following.content)
            at = max(0, _blank(_NOTE_MARK, source, "x").find(words.partition("\n")[0]))
            words = _blank(_NOTE_MARK, source[at : at + len(words)]).rstrip()
            title = _plain(parser.parseInline(words, definitions)[0])
            yield Block(
                _with_literal_code(words),
                offset + start + at,
                Kind.HEADING,
                int(token.tag[1]),
                title,
            )
        elif token.type in ("fence", "code_block"):
            yield Block(literal(source.rstrip()), offset + start)
        elif token.type in ("paragraph_open", "html_block"):
            source = _blank(_NOTE_MARK, _blank(_COMMENT, _with_literal_code(source)))
            source = _without_labels(source, definitions)
            yield Block(source.rstrip(), offset + start)


def _blank(pattern: regex.Pattern[str], text: str, filler: str = " ") -> str:
    """What is left keeps its place in the file."""
    return pattern.sub(lambda found: filler * len(found[0]), text)


def _with_literal_code(text: str) -> str:
    return regex.sub("`[^`]+`", lambda code: literal(code[0]), text)


def _without_labels(text: str, definitions: dict[str, Any]) -> str:
    """Of links whose addresses are given elsewhere: `[words][label]`."""
    known = definitions.get("references", {})

    def words(link: regex.Match[str]) -> str:
        defined = " ".join((link[2] or link[1]).split()).upper() in known
        return f" {link[1]}".ljust(len(link[0])) if defined else link[0]

    return regex.sub(r"\[([^\[\]]+)\]\[([^\[\]]*)\]", words, text)


def _plain(inline: Token) -> str:
    words = (
        t.content or " " * ("break" in t.type)
        for t in inline.children or ()
        if t.type != "html_inline"
    )
    return " ".join("".join(words).split())
