"""The flags of `corestage speak` that concern its text: how it is said, and when."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from corestage_stages import InvalidRequest, Request, Timings, not_found

ShowText = Annotated[
    bool, typer.Option("--show-text", help="Print what would be said, and load no model.")
]
Lexicon = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Lines of `word = respelling` or `word = /IPA/`."),
]
TimingsFile = Annotated[
    Path | None,
    typer.Option("--timings", metavar="FILE", help="Write word times as .json, .srt or .vtt."),
]

_LOCALE = re.compile(r"\b([a-z]{2,3})_([A-Z]{2})-")  # as in de_DE-thorsten-medium


def lexicon_option(path: Path | None) -> dict[str, str]:
    """The file's text travels with the request, since a server may be on another machine."""
    from corestage.text.lexicon import read_lexicon

    return {"lexicon": read_lexicon(path)} if path else {}


def show_text(pieces: Iterable[str], language: str, voice: str, options: Mapping[str, str]) -> None:
    """Without a `language`, it is the one in the name of the voice or model, or else English."""
    from corestage.text.preparation import spoken_lines

    named = _LOCALE.search(voice)
    usual = "-".join(named.groups()) if named else "en"
    language = language.strip().lower() if Request(language=language).base_language else usual
    said = False
    for line in spoken_lines(pieces, language, options):
        print(line, flush=True)
        said = True
    if not said:
        raise InvalidRequest("there is nothing to say: the text has no words")


def timings_writer(path: Path) -> Callable[[Iterable[Timings]], Iterator[str]]:
    from corestage.transcripts.timings import WRITERS

    if not (writer := WRITERS.get(path.suffix.lower())):
        raise not_found("timings format", path.suffix, WRITERS)
    return writer


@contextmanager
def timings_output(path: Path | None) -> Iterator[Callable[[Timings], None] | None]:
    """Gives a client's `on_timings`. The file appears when the block ends."""
    from corestage.media.whole_file import draft_of

    if not path:
        yield None
        return
    writer = timings_writer(path)
    sentences: list[Timings] = []
    with draft_of(path) as draft:
        yield sentences.append
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(writer(sentences))
