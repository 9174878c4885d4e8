"""Abbreviations. Each section of the table says where its own may stand."""

from corestage.text.reading.rule import Found, rule

_NAME_BEFORE = r"(?:\b\p{Lu}[\p{L}']*\.?,?|\d(?:st|nd|rd|th)|&) "


@rule(r"({anywhere}|{before_name}|{after_name}|{before_number})(?:(?<=[./°º])|(?![\w'@/]|\.\w))")
def abbreviation(found: Found) -> str | None:
    language, short = found.language, found[1]
    if found.follows(r"\w[./']|\d"):
        return None
    title = language.section("before_name").get(short)
    suffix = language.section("after_name").get(short)
    has_title = title and found.precedes(r" ?(?:\p{Lu}|(?:and|&|und|van|von|de|med\.) )")
    if suffix and found.follows(_NAME_BEFORE) and not (has_title and _is_title(found)):
        return suffix
    if has_title:
        return title
    label = language.section("before_number").get(short)
    if label and found.precedes(r" ?(?:#?\d|[$€£]|[IVX]{2,}\b)"):
        return label
    return language.section("anywhere").get(short)


@rule(r"(\p{Lu}\p{L}+)str\.", only="de")
def german_street(found: Found) -> str:
    return found[1] + "straße"


def _is_title(found: Found) -> bool:
    """Between two capitals, `St.` is a saint or a street, and `Dr.` a doctor or a drive."""
    if found.follows(r"\d(?:st|nd|rd|th)? (?:\p{Lu}\p{L}*\.? ){0,3}"):  # a house number
        return found.precedes(" {saint}")
    if found[1].startswith("St"):
        opens = found.follows(r"^\w+ ") and not found.precedes(" {on_street}")
        return opens or found.precedes(" {saint}")
    return True
