"""The recordings that `corestage transcribe` is given, and where their transcripts go."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Self

from corestage.media.whole_file import is_stream
from corestage_stages import InvalidRequest

_RECORDING_SUFFIXES = """
    .3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .dsf .dss .dts
    .dv .eac3 .f4v .flac .flv .gsm .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg
    .mpga .mts .mxf .oga .ogg .ogv .opus .qta .ra .rf64 .rm .rmvb .sph .spx .ts .tta .vob .voc .w64
    .wav .wave .weba .webm .wma .wmv .wv
""".split()  # noqa: SIM905
_KINDS_LISTED = 8


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"

    @property
    def suffix(self) -> str:
        return ".txt" if self is Format.TEXT else f".{self}"


@dataclass(frozen=True)
class Recording:
    name: str
    """A path, or - for standard input."""
    targets: Mapping[Format, Path | None]
    """None is standard output."""

    def without_existing(self) -> Self:
        missing = {k: t for k, t in self.targets.items() if not (t and os.path.isfile(t))}
        return replace(self, targets=missing)


def plan(
    names: Sequence[str],
    kinds: Sequence[Format],
    file: Path | None,
    folder: Path | None,
    on_error: Callable[[OSError], None],
) -> list[Recording]:
    """Each recording once, with its transcripts in `file`, under `folder`, or else printed."""
    file = None if file == Path("-") else file
    if file and folder:
        raise InvalidRequest("give -o or --output-dir, not both")
    if len(kinds) > 1 and not folder:
        raise InvalidRequest("several formats need a file each: give --output-dir FOLDER")
    found = [pair for name in names for pair in _named_by(name, len(names) > 1, on_error)]
    if not found:
        raise InvalidRequest(f"found no recordings in {', '.join(names)}")
    if folder:
        recordings = [
            Recording(name, {kind: folder / f"{stem}{kind.suffix}" for kind in kinds})
            for name, stem in dict.fromkeys(found)
        ]
    elif len(found) > 1 and (file or kinds[0] in (Format.SRT, Format.VTT)):
        raise InvalidRequest("several recordings need a file each: give --output-dir FOLDER")
    else:
        recordings = [Recording(name, {kinds[0]: file}) for name, _ in found]
    _refuse_clashes(recordings)
    return recordings


def is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)


def _named_by(
    name: str, among_others: bool, on_error: Callable[[OSError], None]
) -> Iterator[tuple[str, str]]:
    """Recordings, each with its place under the output folder, less the suffix."""
    if not is_folder(name):
        yield name, "stdin" if name == "-" else Path(name).stem
        return
    top = Path(os.path.abspath(name)).name if among_others else ""
    for folder, files in _walk(name, on_error):
        for file, stem in zip(files, _stems(files), strict=True):
            yield str(folder / file), str(top / folder.relative_to(name) / stem)


def _walk(root: str, on_error: Callable[[OSError], None]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder's recordings, in order. What is hidden is left out without a word."""
    others: Counter[str] = Counter()
    for path, folders, files in os.walk(root, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for link in filter(os.path.islink, (Path(path, name) for name in folders)):
            warnings.warn(f"{link} is a link to a folder, and was not followed", stacklevel=1)
        recordings = []
        for name in sorted(name for name in files if not name.startswith(".")):
            suffix = Path(name).suffix.lower()
            if suffix in _RECORDING_SUFFIXES and not is_stream(Path(path, name)):
                recordings.append(name)
            elif not any(suffix == kind.suffix for kind in Format):
                others[suffix or "no suffix"] += 1
        yield Path(path), recordings
    if others:
        kinds = ", ".join(suffix for suffix, _ in others.most_common(_KINDS_LISTED))
        warnings.warn(
            f"passed over {others.total()} file(s) in {root} as not recordings ({kinds})",
            stacklevel=1,
        )


def _stems(files: Sequence[str]) -> list[str]:
    """A file keeps its suffix where its stem would clash, on a disk that ignores case too."""
    uses = Counter(part.casefold() for file in files for part in (file, Path(file).stem))
    return [file if uses[Path(file).stem.casefold()] > 1 else Path(file).stem for file in files]


def _refuse_clashes(recordings: Sequence[Recording]) -> None:
    sources = {os.path.realpath(recording.name) for recording in recordings}
    taken: dict[Path, str] = {}
    for recording in recordings:
        for target in filter(None, recording.targets.values()):
            if os.path.realpath(target) in sources:
                raise InvalidRequest(f"{target} is the recording itself")
            if (first := taken.setdefault(target, recording.name)) != recording.name:
                raise InvalidRequest(
                    f"{first} and {recording.name} would both be written to {target}"
                )
