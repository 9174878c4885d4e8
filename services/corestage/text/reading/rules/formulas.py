"""LaTeX, as chat models write it."""

import re

from corestage.text.reading.language import Language
from corestage.text.reading.rule import Found, rule

_TOKEN = re.compile(r"\\[A-Za-z]+|\\\D|[0-9]+(?:(?:\.|\{,\}|,(?=[0-9]{3}))[0-9]+)*|[^\W\d_]+|\S")
_TEXT = {"text", "textbf", "textit", "textrm", "mathrm", "operatorname", "mbox"}
_UNSPOKEN = {"left", "right", "big", "Big", "bigg", "quad", "qquad", "displaystyle", "limits"}
_UNSPOKEN |= {"mathbf", "mathbb", "mathcal", "mathit", "boldsymbol", "boxed", ",", ";", "!", " "}
_ACCENTS = {"hat", "bar", "tilde", "dot", "overline"}
_RANGED = {r"\sum", r"\prod", r"\int"}
_DEEPEST = 20  # groups within groups

# Between single dollars, as in Pandoc: no space just inside them, and no digit just after.
_DELIMITED = (
    r"\$\$(?P<body>[^$]+)\$\$|\\\((?P<body>.+?)\\\)|\\\[(?P<body>.+?)\\\]"
    r"|(?<![\w$])\$(?P<body>(?! )(?:\\\$|[^$])+(?<![ (/–-]))\$(?![\w{])"
)
_GROUP = r"(?P<group>\{(?:[^{}]|(?&group))*+\})"


@rule(_DELIMITED, only="en de")
def formula(found: Found) -> str | None:
    body = found["body"]
    is_prose = re.search(r"\b[^\W\d]{2,} [^\W\d]{2,}", body) and not re.search(r"[\\^_=]", body)
    return None if is_prose else _Formula(body, found.language).words()


@rule(
    rf"(?<![\w:\\])\\(?:{{commands}}|[dt]?frac|sqrt|text|boxed)(?![A-Za-z]){_GROUP}*|\$\$(?!\$)",
    "en de",
)
def command(found: Found) -> str:
    """What is left of a formula whose delimiters were lost, or lie in another sentence."""
    return _Formula(found[0].strip("$"), found.language).words()


class _Formula:
    def __init__(self, source: str, language: Language) -> None:
        self._tokens = _TOKEN.findall(source)[::-1]
        self._language = language
        self._names = language.signs | language.section("operators")
        self._depth = 0

    def words(self, closer: str = "") -> str:
        words: list[str] = []
        while self._tokens and (token := self._tokens.pop()) != closer:
            words.append(self._say(token))
        return re.sub(r"[ ,]*,", ",", " ".join(filter(None, words))).strip(", ")

    def _argument(self) -> str:
        if not self._tokens:
            return ""
        token = self._tokens.pop()
        if len(token) > 1 and token.isalpha():  # x^nm raises x to n alone
            self._tokens.append(token[1:])
            token = token[0]
        return self._say(token)

    def _next_is(self, token: str) -> bool:
        return self._tokens[-1:] == [token]

    def _say(self, token: str) -> str:
        if self._depth > _DEEPEST:
            return ""
        self._depth += 1
        words = self._command(token) if token.startswith("\\") else self._atom(token)
        self._depth -= 1
        return words

    def _atom(self, token: str) -> str:
        language, words = self._language, self._language.words
        if token == "{":
            return self.words("}")
        if token == "(":
            return f", {self.words(')')},"
        if token == "^":
            return self._exponent()
        if token == "_":
            return f"{words['index']} {self._argument()}"
        if token[0] in "0123456789":
            written = token.replace("{,}", ",")
            return language.number(written.replace(".", language.decimal_mark, 1))
        if token in ("f", "g", "h", "P") and self._next_is("("):
            self._tokens.pop()
            return f"{token} {words['of']} {self.words(')')}"
        if token.isalpha() and token.isascii():
            is_word = len(token) > 3 or token in language.section("commands")
            return (
                language.section("commands").get(token, token)
                if is_word
                else language.letters(token)
            )
        return "" if token in "})&" else self._names.get(token, token)

    def _exponent(self) -> str:
        language, words = self._language, self._language.words
        exponent = self._argument()
        short = {language.cardinal(2): words["squared"], language.cardinal(3): words["cubed"]}
        short[language.section("commands")["circ"]] = language.signs["°"]
        return short.get(exponent, f"{words['power']} {exponent}")

    def _command(self, token: str) -> str:
        language, words, name = self._language, self._language.words, token[1:]
        if name in ("frac", "dfrac", "tfrac"):
            return self._fraction()
        if name == "sqrt":
            if not self._next_is("["):
                return words["square_root"].format(self._argument())
            self._tokens.pop()
            return words["root"].format(self.words("]"), self._argument())
        if name in _TEXT or name in ("begin", "end"):
            text = self._verbatim()
            return text if name in _TEXT else ""
        if name in _ACCENTS:
            return f"{self._argument()} {name.replace('overline', 'bar')}"
        said = language.section("commands").get(name) or self._names.get(name, name)
        if token in (*_RANGED, r"\lim") and self._next_is("_"):
            self._tokens.pop()
            said += f" {words['from' if token in _RANGED else 'as']} {self._argument()}"
            if self._next_is("^"):
                self._tokens.pop()
                said += f" {words['to']} {self._argument()}"
            return f"{said} {words['of']}"
        return "" if name in _UNSPOKEN or name in "{}" else "," if name == "\\" else said

    def _fraction(self) -> str:
        language = self._language
        simple = re.match(r"\{([1-9])\}\{([2-9])\}", "".join(self._tokens[:-7:-1]))
        above, below = self._argument(), self._argument()
        if simple and simple[1] < simple[2]:
            return language.fraction(int(simple[1]), int(simple[2]))
        pause = "," if " " in above + below else ""
        return f"{above}{pause} {language.words['over']} {below}{pause}"

    def _verbatim(self) -> str:
        words = []
        while self._tokens and (token := self._tokens.pop()) != "}":
            words.append(self._say(token) if not (token.isalpha() or token == "{") else token)
        return " ".join(word for word in words if word != "{")
