"""Plain text, in which headings are known by their wording. Project Gutenberg's is the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import regex

from corestage.narration.book import Block, Book, Kind, with_chapters
from corestage.narration.numerals import CHAPTERS, PARTS, ROMAN, value

_WIDEST_WRAP = 120  # characters
_LONGEST_HEADING = 160
_ENDING = 8  # characters, in which a line shows whether it ends a sentence
_LINE = regex.compile(r"([^\r\n]*)(?:\r?\n|\Z)")
_BOOK_START = regex.compile(
    r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,400}\*\*\*", regex.I
)
_BOOK_END = regex.compile(
    r"(?:\*\*\* ?END OF TH(?:E|IS)|(?<=[\r\n] *)End of(?: the| this)?) PROJECT GUTENBERG", regex.I
)
_SCENE_BREAK = regex.compile(r"(?:[-*_=~•·#]\s*+){3,}+|[*#⁂§]")
_UNDERLINE = regex.compile(r"(?<=[\r\n] *)(?:={3,}+|-{3,}+)\Z")
_MARKED = regex.compile(r"(#{1,6})[ \t]+(?=\S)")

_SPELLED = (
    "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|first|second|third|fifth|"
    r"eighth|ninth|twelfth|last|(?:four|six|seven|ten|eleven)th|\w+teen(?:th)?|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y(?:-\w+)?|ieth)"
)
_ORDINAL = r"\w+(?:te[sr]|ième)|premi(?:er|ère)|primer[oa]"
# What may follow the number is a title, and not the rest of a sentence.
_THEN = r"(?=[ \t]*+(?:$|[\r\n]|--|—|[-.:–)]++\s*+(?:$|[^\p{Ll}\d])|[\p{Lu}\p{Pi}\x22]))"
_NUMBERED = regex.compile(
    rf"""(?=\p{{Lu}}) (?:
        (?P<word>(?i:{PARTS}|{CHAPTERS})) [ \t]+
        (?P<number> \d{{1,4}} | {ROMAN} | (?i:(?:the[ ])?(?:{_SPELLED}|{_ORDINAL})) )
      | (?P<number>(?i:{_ORDINAL})) [ \t]+ (?P<word>(?i:kapitel|buch|teil|partie))
    ) \b {_THEN}
    | 第 (?P<number>[\d〇零一二三四五六七八九十百千]+) (?P<word>[章回]) (?=\s|$)""",
    regex.VERBOSE,
)
_NAMED = regex.compile(
    r"(?=\p{Lu})(?P<word>(?i:prologue|epilogue|preface|foreword|afterword|introduction|conclusion|"
    r"appendix|prolog|epilog|vorwort|nachwort|préface|épilogue|prólogo|epílogo))(?:\.?$|:)"
)
_BARE = regex.compile(
    rf"""(?: \p{{Lu}}{{3,}}[ ](?={ROMAN}\.[ ]) )? (?P<number> {ROMAN} | \d{{1,3}}(?=\.?$) )
        (?: \.?[ \t]*(?:$|[\r\n]) | \.\s+\p{{Lu}} )""",
    regex.VERBOSE,
)
_TITLE = regex.compile(r"(?=[\p{Lu}_])(?:[^\n\p{Ll}]{2,80}|[^\n]{1,80}[\p{L}_])")
_PART = regex.compile(PARTS, regex.I)
# As it stands under "CHAPTER I".
_TITLE_LINE = regex.compile(r" *+(?:[^\n\p{Ll}]{1,80}|[^\n]{0,80}[^.\s])[ \t\r]*+\n[ \t\r]*+\n")
_SENTENCE_END = regex.compile(r"""(?r)[.!?…。！？][\p{Pf}"'_)]*\Z""")


def read_plain(text: str) -> Book:
    start = opening.end() if (opening := _BOOK_START.search(text)) else 0
    end = closing.start() if opening and (closing := _BOOK_END.search(text, start)) else len(text)
    blocks = [_classified(block) for block in _paragraphs(text, start, end)]
    blocks = with_chapters(_with_titles(_with_bare_numbers(list(_without_contents(blocks)))))
    return Book(blocks, _field("Title", text[:start]), _field("Author", text[:start]))


def _field(name: str, header: str) -> str:
    found = regex.search(rf"(?m)^[ \t]*{name}:(.+)", header)
    return found[1].strip() if found else ""


def _paragraphs(text: str, start: int, end: int) -> Iterator[Block]:
    """Blank lines part them. In a text that is not wrapped, every line is one."""
    lengths = [len(line[1].strip()) for line in _LINE.finditer(text, start, end)]
    wrapped = 2 * sum(n for n in lengths if n > _WIDEST_WRAP) < sum(lengths)
    first = last = start
    for line in _LINE.finditer(text, start, end):
        words = line[1].strip()
        before = text[max(first, last - _ENDING) : last]
        titled = bool(_TITLE_LINE.match(text, line.end()))
        alone = not (words and wrapped) or _stands_alone(words, before, titled)
        if alone and last > first:
            yield Block(text[first:last], first)
            first = last
        if words:
            at = line.start() + line[1].index(words)
            first, last = first if last > first else at, at + len(words)
        if alone and words:
            yield Block(words, first)
            first = last
    if last > first:
        yield Block(text[first:last], first)


def _stands_alone(line: str, before: str, titled: bool) -> bool:
    """Whether it is a heading even with no blank line around it."""
    if before and not _SENTENCE_END.search(before):
        return False
    numbered = None if titled else _NUMBERED.match(line)
    return bool(_MARKED.match(line) or (numbered and line[numbered.end() :] in ("", ".", ":")))


def _classified(block: Block) -> Block:
    text = block.text
    if _SCENE_BREAK.fullmatch(text):
        return Block("", block.start, Kind.SCENE_BREAK)
    if not _is_short(text):
        return block
    if marked := _MARKED.match(text):
        return _heading(Block(text[marked.end() :], block.start + marked.end()), len(marked[1]))
    if underline := _UNDERLINE.search(text):
        title = Block(text[: underline.start()].rstrip(), block.start)
        return _heading(title, 1 if "=" in underline[0] else 2)
    if found := _NUMBERED.match(text) or _NAMED.match(text):
        level = 1 if _PART.fullmatch(found["word"]) else 2
        return block if _lists_chapters(text) else _heading(block, level)
    return block


def _lists_chapters(text: str) -> bool:
    return sum(bool(_NUMBERED.match(line.strip())) for line in text.splitlines()) > 1


def _is_short(text: str) -> bool:
    return len(text) <= 2 * _LONGEST_HEADING and (
        len(" ".join(text.split())) <= _LONGEST_HEADING and len(text.splitlines()) <= 3
    )


def _heading(block: Block, level: int) -> Block:
    title = " ".join(block.text.replace("_", "").split())
    return replace(block, kind=Kind.HEADING, level=level, chapter=title)


def _without_contents(blocks: Sequence[Block]) -> Iterator[Block]:
    """Chapter headings with no text between them are a table of contents, until one repeats."""
    for _, group in groupby(blocks, lambda b: bool(b.level) or _lists_chapters(b.text)):
        run = list(group)
        labels = [_label(block) for block in run]
        in_a_row = any(one[0] and one[0] == other[0] for one, other in pairwise(labels))
        over_a_list = run[0].level == 1 and labels[0][0] and not all(b.level for b in run)
        if in_a_row or over_a_list:
            first = next(label for label in labels if label[0])
            again = [i for i, label in enumerate(labels) if label in (labels[0], first)]
            end = next((i for i in again if i > labels.index(first)), len(run))
            run[:end] = [Block(block.text, block.start) for block in run[:end]]
        yield from run


def _label(block: Block) -> tuple[str, str]:
    found = _NUMBERED.match(block.text) if block.level else None
    return (found["word"].lower(), found["number"].lower()) if found else ("", block.chapter)


def _with_bare_numbers(blocks: list[Block]) -> list[Block]:
    """Lines such as "IV" or "4." are headings if they count up from one, with text between."""
    if any(_label(block)[0] for block in blocks if block.level == 2):
        return blocks
    numbers = {
        i: value(found["number"])
        for i, block in enumerate(blocks)
        if not block.level and _is_short(block.text) and (found := _BARE.match(block.text))
    }
    runs: list[list[int]] = []
    for i, number in numbers.items():
        if numbers.get(i + 1) == number + 1 or numbers.get(i - 1) == number - 1:  # a list
            continue
        if number == 1:
            runs.append([i])
        elif run := next((run for run in runs[:-3:-1] if len(run) + 1 == number), None):
            run.append(i)  # to the latest run, or to the one that it lay within
    chosen = {i for run in runs if len(run) > 1 for i in run}
    return [_heading(block, 2) if i in chosen else block for i, block in enumerate(blocks)]


def _with_titles(blocks: list[Block]) -> list[Block]:
    """A heading that is only a number takes a short line below it for its title."""
    for i, (block, below) in enumerate(pairwise(blocks)):
        found = _NUMBERED.match(block.text) or _BARE.match(block.text)
        if not (block.chapter and found) or block.text[found.end() :].strip(".:"):
            continue
        if _TITLE.fullmatch(below.text) and not (_label(below)[0] or _BARE.match(below.text)):
            title = _heading(below, block.level)
            blocks[i] = replace(block, chapter=f"{block.chapter.rstrip('.:')}. {title.chapter}")
            blocks[i + 1] = replace(title, chapter="")
    return blocks
