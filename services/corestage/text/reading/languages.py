"""Find a language by its tag. Those whose grammar needs only a few lines are here too."""

import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from corestage.text.reading.english import English
from corestage.text.reading.german import German
from corestage.text.reading.language import Language


class Romance(Language):
    def decimals(self, written: str) -> str:
        return self.integer(written) if len(written) <= 2 else self.digits(written)

    def plural_form(self, written: str) -> int:
        if self.code == "fr":
            return 0 if self.split(written)[0] in ("0", "1") else 1
        return super().plural_form(written)


class Slavic(Language):
    def plural_form(self, written: str) -> int:
        """One, a few, or many."""
        whole, decimals = self.split(written)
        last = int(whole[-2:])
        if last > 20 and self.code not in ("cs", "sk"):
            last %= 10
        if decimals or last in (2, 3, 4):
            return 1
        return 0 if whole == "1" or (last == 1 and self.code in ("ru", "uk")) else 2


class Unspaced(Language):
    spaced = False


class Chinese(Unspaced):
    """num2words has no Chinese."""

    _PLACES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))

    def cardinal(self, value: int) -> str:
        words = self._in_full(value)
        return words[1:] if words.startswith("一十") else words

    def _in_full(self, value: int) -> str:
        for size, name in self._PLACES:
            if value >= size:
                count, rest = divmod(value, size)
                gap = "零" if rest < size // 10 else ""
                return self._in_full(count) + name + (gap + self._in_full(rest) if rest else "")
        return "零一二三四五六七八九"[value]

    def year(self, value: int) -> str:
        return self.digits(str(value))


_CLASSES: dict[str, type[Language]] = {
    "en": English,
    "de": German,
    "zh": Chinese,
    "ja": Unspaced,
    **dict.fromkeys(("es", "fr", "it", "pt"), Romance),
    **dict.fromkeys(("cs", "pl", "ru", "sk", "uk"), Slavic),
}
_ABBREVIATED = {
    "anywhere",
    "before_name",
    "after_name",
    "before_number",
    "magnitudes",
    "currencies",
}


@lru_cache(maxsize=256)
def language_for(tag: str) -> Language | None:
    """For a tag such as `en`, `en-GB` or `en_US`. None if we have no table for it."""
    code, _, region = tag.strip().replace("_", "-").partition("-")
    table = _table(code.lower())
    if table is None:
        return None
    known = region.upper() in table.get("regions", {})
    return _language(code.lower(), region.upper() if known else "")


@cache
def _language(code: str, region: str) -> Language:
    table = _table(code) or {}
    regional = table.get("regions", {}).get(region, {})
    return _CLASSES.get(code, Language)(code, region, table | regional)


def _table(code: str) -> dict[str, Any] | None:
    return _file(code) if code in _codes() else _file("others").get(code)


@cache
def _codes() -> set[str]:
    names = (file.name for file in (files(__package__) / "tables").iterdir())
    return {name.removesuffix(".toml") for name in names} - {"others"}


@cache
def _file(name: str) -> dict[str, Any]:
    table = tomllib.loads((files(__package__) / "tables" / f"{name}.toml").read_text("utf-8"))
    for section in table.keys() & _ABBREVIATED:
        entries = table[section].items()
        table[section] = {form: words for short, words in entries for form in _spellings(short)}
    return table


def _spellings(short: str) -> set[str]:
    forms = {short[:-1], short[:-2]} if short.endswith(".?") else {short}
    return forms | {form.replace(". ", ".") for form in forms}
