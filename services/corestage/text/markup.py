"""Remove what is there to be seen and not heard: Markdown and emoji."""

import regex

from corestage.text.traced import Traced

RULE = r"(?:[-*_=~\#•·◆◇][ \t]*){3,}"
HEADING = regex.compile(r"[ \t\u200b]*#{1,6}[ \t]")
_UNSPOKEN_MARK = r"\#{1,6}[ \t] | [-*+•◦▪‣][ \t](?:\[[ xX]\][ \t])? | >[ \t] | (?:```|~~~)[\w+-]*"
BLOCK_MARK = regex.compile(
    rf"[ \t]* (?: {_UNSPOKEN_MARK} | \| | \d{{1,3}}[.)][ \t] | [*_]{{3,}}\r?\n )", regex.VERBOSE
)
"""Starts a heading, list item, quotation, table row or fence."""

_DISPLAYED = r"\$\$(?s:.+?)\$\$ | \\\[(?s:.+?)\\\]"
_BY_LINE = regex.VERBOSE | regex.MULTILINE
_ROW = r"\| (?= [ ] | .*[ ]\|[ ] | .*\|\s*$ )"  # and not |x|
_LINE_MARKS = rf"(?: [ \t\u200b]* (?: {RULE}(?=\r?$) | {_UNSPOKEN_MARK} | {_ROW} | >(?=>|\r?$) ) )+"
_OF_ANY_LINE = regex.compile(
    rf"(?: {_DISPLAYED} ) (*SKIP)(*FAIL) | ^ {_LINE_MARKS} | (?<=^\#.*[ ]) \#+(?=\s*\Z)", _BY_LINE
)
_OF_LATER_LINES = regex.compile(
    rf"(?: {_DISPLAYED} ) (*SKIP)(*FAIL) | (?<=\n) {_LINE_MARKS}", _BY_LINE
)

_FORMULA = _DISPLAYED + r" | \$[^\s$](?:[^$]*[^\s$])?\$(?!\d) | \\\(.+?\\\)"
_CODE = r"`[^`]+`"
_OPERATOR = r"""(?<=[A-Za-z0-9)]) \*(?=[A-Za-z0-9(]) | (?<=[a-z0-9)]) \*\*(?=[0-9(])
    | (?<=\S[ ]) \*\*?(?=[ ]\S) | (?<=^[^*]*\d) \*(?=[ ][^*]*$)"""
# Each mark is taken alone, as its partner may be in another sentence.
_INLINE_MARKS = regex.compile(
    rf"""(?: {_FORMULA} | {_CODE} | \\. | {_OPERATOR} ) (*SKIP)(*FAIL)
      | !?\[ (?= (?:[^\[\]]|\[[^\[\]]*\])*+ \]\( ) | \[\^\w+\]:?
      | \]\( (?:[^\s()]|\([^\s()]*\))*+ (?:[ ]"[^"]*")? (?:\)|$)
      | <(?=\S+[:@]\S+>) | (?<=<\S+[:@]\S+)>
      | \*+ | ~~ | (?<!\w)_+ | _+(?!\w)""",
    regex.VERBOSE,
)
_QUOTING = regex.compile(
    rf"(?: {_FORMULA} ) (*SKIP)(*FAIL) | `+ | \\(?=[*_\#$.!|<>~+-]) | \[(?=\[) | (?<=\])\]",
    regex.VERBOSE,
)
_CELL_BREAK = regex.compile(rf"(?: {_FORMULA} | {_CODE} ) (*SKIP)(*FAIL) | [ ]\|[ ]", regex.VERBOSE)
_OPENS_ROW = regex.compile(rf"\s* {_ROW}", regex.VERBOSE)
_BAR = regex.compile(r" ?(?<!\\)\|[ |]*")
_LAST_BAR = regex.compile(r"\|[\s|]*\Z")
_LINE = regex.compile(r"-{3,}|={4,}")
_EMOJI_SIGN = regex.compile(r"(?<=\d ?)[➕➖✖➗](?= ?\d)|(?<=\w ?)[➡↔](?= ?\w)")
_SIGNS = str.maketrans("➕➖✖➗➡↔", "+−×÷→⟷")
_UNSPOKEN = regex.compile(
    r"""(?V1) [\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}--[©®™]] \u200d*
      | [\p{Cc}\u200b\u2500-\u259f]""",
    regex.VERBOSE,
)
_SPACES = regex.compile(r"\s{2,}|[^\S ]")
_STRAY = regex.compile(r"^ | $| (?=[.,](?: |$))")


def strip_markup(sentence: Traced, at_line_start: bool = True) -> Traced:
    """The words of one sentence, on one line."""
    is_row = at_line_start and _OPENS_ROW.match(sentence.text)
    sentence = sentence.sub(_OF_ANY_LINE if at_line_start else _OF_LATER_LINES, "")
    sentence = sentence.sub(_EMOJI_SIGN, lambda sign: sign.translate(_SIGNS))
    sentence = sentence.sub(_UNSPOKEN, " ").sub(_SPACES, " ")
    sentence = sentence.sub(_LAST_BAR, "") if is_row else sentence
    sentence = sentence.sub(_BAR if is_row else _CELL_BREAK, ", ")
    sentence = sentence.sub(_INLINE_MARKS, "").sub(_QUOTING, "").sub(_LINE, " — ")
    return tidied(sentence)


def tidied(sentence: Traced) -> Traced:
    return sentence.sub(_SPACES, " ").sub(_STRAY, "")
