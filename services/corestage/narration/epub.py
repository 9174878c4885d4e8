"""EPUB 2 and 3: the spine gives the order, and the table of contents the chapters."""

import posixpath
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace
from html.entities import name2codepoint
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import regex

from corestage.narration.book import (
    MAX_BYTES,
    Block,
    Book,
    Kind,
    decoded,
    literal,
    too_large,
    with_chapters,
)
from corestage.narration.xhtml import read_page
from corestage_stages import InvalidRequest

_ENCRYPTION = "META-INF/encryption.xml"
_EPUB_TYPE = "{http://www.idpf.org/2007/ops}type"
_ROLE = "{http://www.idpf.org/2007/opf}role"
_ORNAMENT = regex.compile(r"[\W_]+")
_DEPTH = 2  # of the entries in a table of contents that become chapters

_Entry = tuple[str, str, str]  # a title, a file and an id in it


def read_epub(path: Path) -> Book:
    try:
        with ZipFile(path) as file:
            return _read(_Archive(file))
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise InvalidRequest(f"this is not an EPUB, or it is damaged: {error}") from None


class _Archive:
    """Unpacks no more than a book may have, whatever sizes the archive claims."""

    def __init__(self, file: ZipFile) -> None:
        self._file, self._left = file, MAX_BYTES
        self._members = {normalize("NFC", member.filename): member for member in file.infolist()}
        self._locked: set[str] = set()
        if _ENCRYPTION in self._members:  # which lists only fonts in a book that is not locked
            listed = self.xml(_ENCRYPTION).iterfind(".//{*}CipherReference")
            self._locked = {_resolve("", item.get("URI", ""))[0] for item in listed}

    def check_size(self, names: list[str]) -> None:
        if sum(self._members[n].file_size for n in names if n in self._members) > self._left:
            raise too_large()

    def read(self, name: str) -> bytes:
        if not (member := self._members.get(name)):
            raise BadZipFile(f"it lacks {name!r}")
        if name in self._locked or member.flag_bits & 1:
            raise InvalidRequest("the book is encrypted (DRM); use a copy that is not")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile(f"{name!r} is compressed in a way that EPUB does not allow")
        self.check_size([name])
        self._left -= member.file_size
        with self._file.open(member) as opened:
            return opened.read(member.file_size)

    def xml(self, name: str) -> Element:
        def numbered(entity: regex.Match[bytes]) -> bytes:
            code = name2codepoint.get(entity[1].decode())
            return b"&#%d;" % code if code else entity[0]

        data = self.read(name).lstrip()
        if b"<!ENTITY" in data:  # they can multiply a file's size
            raise BadZipFile(f"{name!r} declares entities of its own")
        try:
            return ElementTree.fromstring(regex.sub(rb"&(\w+);", numbered, data))
        except (ElementTree.ParseError, LookupError) as error:
            raise BadZipFile(f"{name!r} is not XML: {error}") from None


def _read(archive: _Archive) -> Book:
    root = archive.xml("META-INF/container.xml").find(".//{*}rootfile")
    name = _resolve("", "" if root is None else root.get("full-path", ""))[0]
    package = archive.xml(name)
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    files = {key: _resolve(name, item.get("href", ""))[0] for key, item in items.items()}
    spine = []
    for reference in package.iterfind("{*}spine/{*}itemref"):
        if (key := reference.get("idref")) not in items:
            raise BadZipFile(f"its spine names {key!r}, which its manifest lacks")
        is_picture = items[key].get("media-type", "").startswith("image/")
        if reference.get("linear") != "no" and not is_picture:
            spine.append(files[key])
    archive.check_size(spine)
    blocks, places = _blocks(archive, spine)

    navs = [files[key] for key, i in items.items() if "nav" in i.get("properties", "").split()]
    navs += [files[key] for key, i in items.items() if "dtbncx" in i.get("media-type", "")]
    titles = {
        places[file, anchor]: title
        for title, file, anchor in _contents(archive, navs)
        if title and (file, anchor) in places
    }
    authors = package.iterfind("{*}metadata//{*}creator")
    return Book(
        # A table with one entry, often "Start", says less than the headings.
        [replace(block, chapter=titles.get(i, "")) for i, block in enumerate(blocks)]
        if len(titles) > 1
        else with_chapters(blocks),
        title=_text(package.find("{*}metadata//{*}title")),
        author=", ".join(_text(a) for a in authors if a.get(_ROLE, "aut") == "aut"),
    )


def _blocks(archive: _Archive, spine: list[str]) -> tuple[list[Block], dict[tuple[str, str], int]]:
    """Also gives the number of the block at each file and id."""
    blocks: list[Block] = []
    places: dict[tuple[str, str], int] = {}
    start = 0
    for file in spine:
        page = read_page(decoded(archive.read(file), repr(file)))
        places |= {(file, name): len(blocks) + i for name, i in ({"": 0} | page.anchors).items()}
        for paragraph in page.paragraphs:
            text, level = paragraph.text, paragraph.level
            if _ORNAMENT.fullmatch(text):
                blocks.append(Block("", start, Kind.SCENE_BREAK))
            elif level:
                blocks.append(Block(literal(text), start, Kind.HEADING, level, text))
            else:
                blocks.append(Block(literal(text), start))
            start += len(text) + 1
    return blocks, places


def _contents(archive: _Archive, files: list[str]) -> list[_Entry]:
    """From the first of the files that has any: EPUB 3's nav, or EPUB 2's NCX."""
    for file in files:
        try:
            root = archive.xml(file)
        except BadZipFile as error:
            warnings.warn(f"a table of contents was passed over, as {error}", stacklevel=1)
            continue
        navs = (n for n in root.iterfind(".//{*}nav") if "toc" in n.get(_EPUB_TYPE, "").split())
        tops = [*navs, *root.iterfind("{*}navMap")]
        if entries := [entry for top in tops for entry in _entries(top, file, _DEPTH)]:
            return entries
    return []


def _entries(parent: Element, file: str, depth: int) -> Iterator[_Entry]:
    for item in [*parent.iterfind("{*}ol/{*}li"), *parent.iterfind("{*}navPoint")]:
        if (link := item.find("{*}a")) is not None:
            yield _text(link), *_resolve(file, link.get("href", ""))
        elif (link := item.find("{*}content")) is not None:
            yield _text(item.find("{*}navLabel")), *_resolve(file, link.get("src", ""))
        below = depth if link is None else depth - 1  # a label that only groups is no level
        if below:
            yield from _entries(item, file, below)


def _resolve(base: str, href: str) -> tuple[str, str]:
    """The member of the archive, and the id in it, that a link in the file `base` leads to."""
    path, _, anchor = href.partition("#")
    name = posixpath.join(posixpath.dirname(base), unquote(path)) if path else base
    return normalize("NFC", posixpath.normpath(name).lstrip("/")), unquote(anchor)


def _text(element: Element | None) -> str:
    return "" if element is None else " ".join("".join(element.itertext()).split())
