"""What the names of GGUF files tell: which are parts of one model, and how each is quantised."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from corestage_stages import InvalidRequest

_GGUF_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_QUANTISATION = re.compile(
    r"(?<![A-Z\d])((?:UD-)?[IT]?Q\d(?:_[A-Z\d]{1,2})*|BF16|FP?16|FP?32|MXFP4)(?![A-Z\d])"
)


def gguf_parts(path: Path) -> list[Path]:
    """Every part of a split file, in order, or the file alone."""
    split = _GGUF_PART.search(path.name)
    if not split or not int(split[1]):
        return [path]
    stem, count = path.name[: split.start()], int(split[1])
    return [path.with_name(f"{stem}-{i:05}-of-{count:05}.gguf") for i in range(1, count + 1)]


def gguf_models(files: Iterable[str]) -> list[str]:
    """A file for each model: no later parts, vision projectors or importance matrices."""
    names = {str(gguf_parts(Path(name))[0]) for name in files if name.endswith(".gguf")}
    return sorted(n for n in names if not re.search(r"mmproj|(^|/)imatrix[^/]*$", n.lower()))


def choose_gguf(names: Sequence[str], wanted: str) -> str | None:
    wanted = wanted.lower()
    matches = [name for name in names if name.lower() == wanted] or [
        name for name in names if wanted in (Path(name).name.lower(), quantisation(name).lower())
    ]
    if len({_GGUF_PART.sub(".gguf", name) for name in matches}) > 1:
        raise InvalidRequest(
            f"{wanted!r} fits several files; put one of these after the colon: {', '.join(matches)}"
        )
    return min(matches, key=len, default=None)  # whole, if it is published both whole and split


def quantisation(name: str) -> str:
    """Such as `Q4_K_M`. A file whose name tells none goes by that name."""
    found: list[str] = _QUANTISATION.findall(name.upper())
    return found[-1] if found else name


def refuse_gguf_repository(repository: str, files: Sequence[str]) -> None:
    """A repository whose only weights are GGUF files needs one of them named."""
    names = gguf_models(files)
    if names and not any(name.endswith(".safetensors") for name in files):
        choices = ", ".join(sorted(set(map(quantisation, names))))
        raise InvalidRequest(
            f"{repository} holds GGUF files; name one as {repository}:QUANTISATION. "
            f"Available: {choices}"
        )


def gguf_names(repository: str, files: Iterable[str]) -> dict[str, str]:
    """The name that picks each GGUF model among a repository's files, by its first file."""
    tags = {file: quantisation(file) for file in gguf_models(files)}
    counts = Counter(tags.values())
    return {file: f"{repository}:{tag if counts[tag] == 1 else file}" for file, tag in tags.items()}
