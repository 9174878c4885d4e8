"""eSpeak NG as a Corestage voice: over a hundred languages, with no model to download."""

import io
import re
import subprocess
import wave
from dataclasses import replace

from corestage_stages import (
    Audio,
    Context,
    Description,
    GeneratorStage,
    Request,
    Sentence,
    StageSpec,
    StageType,
    Steps,
    Unavailable,
    Voice,
    hookimpl,
    not_found,
)

CORESTAGE_API = "1.1"  # for `describe`

_DEFAULT_VOICE = "en-us"
_WORDS_A_MINUTE = 175
# eSpeak reads control characters as commands, and double brackets as phonemes.
_NOT_TEXT = re.compile(r"[\x00-\x1f]|\[(?=\[)")


def _espeak(spec: StageSpec, *flags: str, text: str = "") -> bytes:
    program = spec.settings.get("program", "espeak-ng")
    try:
        done = subprocess.run([program, *flags], input=text.encode(), capture_output=True)
    except OSError as error:
        raise Unavailable(f"cannot run {program}: {error.strerror}; install eSpeak NG") from None
    if done.returncode:
        raise RuntimeError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _voice_files(spec: StageSpec) -> dict[str, str]:
    """By language tag: the default, then the others in eSpeak's order of preference."""
    # The columns are priority, language, gender, name and file.
    rows = [line.split() for line in _espeak(spec, "--voices").decode().splitlines()[1:]]
    files: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: (row[1] != _DEFAULT_VOICE, int(row[0]))):
        files.setdefault(row[1].lower(), row[4])
    return files


def describe(spec: StageSpec) -> Description:
    tags = tuple(_voice_files(spec))
    return Description(voices=tuple(Voice(tag, tag) for tag in tags), languages=tags)


class Espeak(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._spec, self._files = spec, _voice_files(spec)

    def describe(self) -> Description:
        return describe(self._spec)

    async def run(self, request: Request, context: Context) -> Steps:
        flags = ["--stdin", "--stdout", "-b", "1"]  # UTF-8 in, WAV out
        flags += ["-v", self._files[self._voice(request)]]
        flags += ["-s", str(round(_WORDS_A_MINUTE * request.speed))]
        flags += ["-p", str(request.integer("pitch", default=50, low=0, high=99))]
        async for sentence in context.inputs:
            if text := _NOT_TEXT.sub(" ", sentence.text).strip():
                with wave.open(io.BytesIO(_espeak(self._spec, *flags, text=text))) as file:
                    audio = Audio.from_pcm16(file.readframes(-1), file.getframerate())
                yield replace(audio, span=sentence.span)

    def _voice(self, request: Request) -> str:
        if request.voice and request.voice.lower() not in self._files:
            raise not_found("voice", request.voice, self._files)
        exact = (request.voice or request.language).strip().lower().replace("_", "-")
        for tag in (exact, request.base_language):
            if tag in self._files:
                return tag
        for tag in self._files:
            if request.base_language in ("", tag.partition("-")[0]):
                return tag
        raise not_found("language", request.language, self._files)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Sentence,),
            gives=(Audio,),
            load=Espeak,
            describe=describe,
            options={"pitch": "from 0 to 99; 50 by default"},
            settings={"program": "the path of espeak-ng, if it is not on the PATH"},
        )
    ]


@hookimpl
def corestage_claims(model: str) -> bool:
    return model == "espeak-ng"
