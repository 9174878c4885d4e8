"""Plain letters for those that only look different. What carries meaning stays: x², ½ and ™."""

import unicodedata
from functools import partial

import regex

from corestage.text.traced import Traced

_STYLED = regex.compile(
    r"""[\U0001d400-\U0001d7ffℂℊ-ℎℐ-ℓℕℙ-ℝℤℨ\u212a\u212bℬℭℯ-ℱℳℴⅅ-ⅉ]  # bold, italic, script
      | [０-９Ａ-Ｚａ-ｚ＃-＇＊＋－／＜-＞＠＿￠￡￥￦\uff61-\uff9f]  # full and half width
      | [\ufb00-\ufb17ĲĳſǄ-ǌ\ufb1d-\ufdfb\ufe70-\ufefc\u2e9f\u2f00-\u2fd5]  # typeset, as in PDFs
      | [Ⓐ-ⓩ\U0001f130-\U0001f149Ⅰ-ⅿ]""",
    regex.VERBOSE,
)
# Unicode gives these no plain form, but each one's name ends with its letter.
_NAMED = regex.compile(r"[ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ\U0001f150-\U0001f169\U0001f170-\U0001f189]")
_CIRCLED_NUMBER = regex.compile(r"[①-⑳⓪❶-➓]")
_INVISIBLE = regex.compile(
    r"""[\u034f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]
      | [\u0332\u0333\u0335\u0336\u20e3\p{Variation_Selector}\U000e0020-\U000e007f\p{Co}]""",
    regex.VERBOSE,
)
_HYPHEN = regex.compile(r"[\u2010\u2011]")
_WRAPPED = regex.compile(r"\xad(?:\r?\n)?|(?<=\p{Ll}-)\r?\n(?=\p{Ll})")  # within a word
_EXCLAMATION = regex.compile(r"[‼⁇-⁉]")
_DECOMPOSED = regex.compile(r"\P{M}\p{M}+|[\u1100-\u11ff]+")
_WIDE_POINT = regex.compile(r"(?<=[0-9])(?:[．：](?=[0-9])|，(?=[0-9]{3}(?![0-9])))")

_compatible = partial(unicodedata.normalize, "NFKC")


def plain_characters(text: Traced) -> Traced:
    """Each character is judged alone, so the text may have been cut anywhere."""
    if text.text.isascii():
        return text
    text = text.sub(_INVISIBLE, "").sub(_HYPHEN, "-")
    text = text.sub(_STYLED, _compatible).sub(_EXCLAMATION, _compatible)
    text = text.sub(_NAMED, lambda letter: unicodedata.name(letter)[-1].lower())
    return text.sub(_CIRCLED_NUMBER, lambda number: f" {unicodedata.numeric(number):g} ")


def composed(sentence: Traced) -> Traced:
    """With accents joined to their letters, and words and full-width numbers made whole."""
    sentence = sentence.sub(_WRAPPED, "")
    if sentence.text.isascii():
        return sentence
    sentence = sentence.sub(_DECOMPOSED, partial(unicodedata.normalize, "NFC"))
    return sentence.sub(_WIDE_POINT, _compatible)
