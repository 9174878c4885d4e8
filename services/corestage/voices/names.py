"""A voice's name is any text that its user likes."""

import hashlib
import re
import unicodedata

from corestage_stages import InvalidRequest

LONGEST = 64  # characters
SUFFIX = ".voice"


def checked_name(given: str) -> str:
    """As it is shown."""
    name = unicodedata.normalize("NFC", " ".join(given.split()))
    if not 1 <= len(name) <= LONGEST:
        raise InvalidRequest(f"a voice's name must have 1 to {LONGEST} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidRequest(f"a voice's name must be printable Unicode, and {name!r} is not")
    return name


def name_key(name: str) -> str:
    """The same for names that differ only in case, spacing, or how their letters are encoded."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def file_name(name: str) -> str:
    """The digest tells names apart. The letters before it are for whoever looks in the folder."""
    key = name_key(name)
    letters = "-".join(re.findall(r"[a-z0-9]+", key))[:32]
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{letters or 'voice'}-{digest}{SUFFIX}"


def leading_voice(name: str) -> str:
    """A blend, such as `af_heart:2+af_bella:1`, has the model and the language of its first."""
    return name.partition("+")[0].partition(":")[0].strip()
