"""Remove what is there to be seen and not heard: Markdown, HTML tags and emoji."""

from functools import cache

import regex
from markdown_it import MarkdownIt

_UNSPOKEN_MARK = r"\#{1,6}[ \t] | [-*+•][ \t](?:\[[ xX]\][ \t])? | >[ \t] | \| | (?:```|~~~)[\w+-]*"
BLOCK_MARK = regex.compile(rf"[ \t]* (?: {_UNSPOKEN_MARK} | \d{{1,3}}[.)][ \t] )", regex.VERBOSE)
"""Starts a heading, list item, quotation, table row or fence."""

_LINE_MARKS = regex.compile(rf"^ (?: [ \t]* (?: {_UNSPOKEN_MARK} ) )+", regex.VERBOSE | regex.M)
# Marks that are left when a span of emphasis or a link runs over more than one sentence.
_LEFTOVERS = regex.compile(
    r"""\]\( [^\s)]* \) | (?<!\d[ ]?)\*+ | \*+(?![ ]?\d) | `+ | ~~ | (?<!\w)_+ | _+(?!\w)
      | [-=]{3,}""",
    regex.VERBOSE,
)
_TAG = regex.compile(
    r"</?(?:a|b|br|code|div|em|h[1-6]|hr|i|img|li|ol|p|pre|span|strong|sub|sup|table|tbody|"
    r"td|th|thead|tr|u|ul)(?:\s[^<>]*|/)?>",
    regex.IGNORECASE,
)
_UNSPOKEN = regex.compile(
    r"""[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}] [\u200d\ufe0f]*
      | [\U000e0020-\U000e007f\p{Cc}\ufe0f\u20e3\ufeff\u200b]""",
    regex.VERBOSE,
)
_TIMES = regex.compile(r"(?<=\d)\*(?=\d)")
_CELL_BREAK = regex.compile(r"\s*\|\s*(?=\S)")
_SPACED_STOP = regex.compile(r" (?=[.,](?: |$))")


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


def strip_markup(text: str) -> str:
    """The words of one sentence, on one line."""
    text = _LINE_MARKS.sub("", text.removeprefix("\ufeff").replace("\N{SOFT HYPHEN}", ""))
    text = _TIMES.sub(r"\\*", _TAG.sub(" ", _UNSPOKEN.sub(" ", text)))
    text = "".join(token.content for token in _parser().parseInline(text)[0].children or [])
    text = _CELL_BREAK.sub(", ", _LEFTOVERS.sub("", text)).replace("|", "")
    return _SPACED_STOP.sub("", " ".join(text.split()))
