"""Open a book, by the reader that its file calls for."""

import re
from dataclasses import replace
from pathlib import Path

from corestage.narration.book import MAX_BYTES, Book, decoded, too_large
from corestage.narration.epub import read_epub
from corestage.narration.markdown import read_markdown
from corestage.narration.plain import read_plain
from corestage_stages import InvalidRequest

_MARKDOWN = (".md", ".markdown", ".mdown", ".mkd")
_UNREAD = (".azw", ".azw3", ".doc", ".docx", ".fb2", ".mobi", ".odt", ".pdf", ".rtf")


def read_book(path: Path) -> Book:
    try:
        book = _read(path, path.suffix.lower())
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error}") from None
    return replace(book, title=book.title or path.stem)


def _read(path: Path, suffix: str) -> Book:
    if suffix in _UNREAD:
        raise InvalidRequest("only text, Markdown and EPUB can be read; convert it to one of those")
    if suffix == ".epub":
        return read_epub(path)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise too_large()
    # CRLF stays, so that spans index the file as it is.
    text = re.sub(r"\r(?!\n)", "\n", decoded(data, "the file"))
    if "\0" in text:
        raise InvalidRequest("the file is not UTF-8 text, as it has zero bytes; save it as UTF-8")
    return read_markdown(text) if suffix in _MARKDOWN else read_plain(text)
