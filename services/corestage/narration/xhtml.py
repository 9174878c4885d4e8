"""The text of one of an EPUB's documents, without what a narrator would pass over."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

import regex

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *_HEADINGS,
    *("address", "article", "aside", "blockquote", "body", "caption", "dd", "div", "dt"),
    *("figcaption", "figure", "footer", "header", "hr", "li", "p", "pre", "section", "table", "tr"),
}
_EMPTY = {
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "source",
    "wbr",
}
_UNSPOKEN_TAGS = {"annotation", "head", "nav", "rp", "rt", "script", "style", "svg"}
_UNSPOKEN_ROLES = {  # in `epub:type`, `role` or `class`
    *("backlink", "endnote", "endnotes", "footnote", "footnotes", "noteref", "pagebreak"),
    *("pagenum", "pg-boilerplate", "rearnote", "rearnotes"),
}
_NOTE_MARK = regex.compile(r"\[\w{1,3}\]|[*†‡]{1,3}|\[[*†‡]\]")
_RAISED_NOTE_MARK = regex.compile(r"\(?(?:\d{1,3}|[a-z])\)?")


@dataclass
class Paragraph:
    text: str
    level: int = 0
    """Of a heading."""


@dataclass
class Page:
    paragraphs: list[Paragraph] = field(default_factory=list)
    """A rule between two is one of asterisks."""
    anchors: dict[str, int] = field(default_factory=dict)
    """For each id, the number of the paragraph that has or follows it."""


def read_page(document: str) -> Page:
    reader = _Reader()
    reader.feed(document)
    reader.close()
    reader.end_paragraph()
    return reader.page


class _Reader(HTMLParser):
    """Books in the wild are not always XML, and use HTML's entities without declaring them."""

    def __init__(self) -> None:
        super().__init__()
        self.page = Page()
        self._pieces: list[str] = []
        self._level = 0
        self._skipping, self._depth = "", 0  # an element's name, and how many of those are open
        self._link: int | None = None  # the first piece of the link that is open
        self._in_superscript = self._raised = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if not self._skipping:
            self._open(tag, attributes)
        elif tag == self._skipping:
            self._depth += 1
        for anchor in filter(None, (attributes.get("id"), attributes.get("name"))):
            self.page.anchors.setdefault(anchor, len(self.page.paragraphs))

    def handle_endtag(self, tag: str) -> None:
        if self._skipping:
            self._depth -= tag == self._skipping
            self._skipping = self._skipping if self._depth else ""
        elif tag in _BLOCKS:
            self.end_paragraph()
            self._level = 0 if tag in _HEADINGS else self._level
        elif tag == "sup":
            self._in_superscript = False
        elif tag == "a" and self._link is not None:
            words = "".join(self._pieces[self._link :]).strip()
            if _NOTE_MARK.fullmatch(words) or (self._raised and _RAISED_NOTE_MARK.fullmatch(words)):
                del self._pieces[self._link :]
            self._link = None

    def handle_data(self, data: str) -> None:
        if not self._skipping:
            self._pieces.append(data)

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))

    def end_paragraph(self) -> None:
        if text := " ".join("".join(self._pieces).split()):
            self.page.paragraphs.append(Paragraph(text, self._level))
        self._pieces, self._link = [], None

    def _open(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _BLOCKS:
            self.end_paragraph()
            self._level = _HEADINGS.get(tag, self._level)
        if tag not in _EMPTY and _is_unspoken(tag, attributes):
            self._skipping, self._depth = tag, 1
        elif tag == "hr":
            self.page.paragraphs.append(Paragraph("* * *"))
        elif tag == "br":
            self._pieces.append(" ")
        elif tag in ("td", "th") and (row := "".join(self._pieces).strip()):
            self._pieces = [row, " " if row[-1] in ",.:;!?" else ", "]
        elif tag == "sup":
            self._in_superscript = self._raised = True
        elif tag == "a" and "href" in attributes:
            self._link, self._raised = len(self._pieces), self._in_superscript


def _is_unspoken(tag: str, attributes: dict[str, str]) -> bool:
    roles = " ".join(attributes.get(name, "") for name in ("epub:type", "role", "class")).split()
    named = any(role.removeprefix("doc-") in _UNSPOKEN_ROLES for role in roles)
    return named or tag in _UNSPOKEN_TAGS or "hidden" in attributes
