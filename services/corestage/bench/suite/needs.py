"""The benchmarks in the order in which they run, and what each needs before it can."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import corestage_speakers
from corestage.bench.suite.measuring import speaker_model, turn_model_name
from corestage.bench.suite.places import PROSE, QWEN, program
from corestage.deployment import turn_model
from corestage_kokoro_tts import files
from corestage_stages import CorestageError
from tests.support import kokoro
from tests.support.speech import VARIABLE, speech_folder

Need = Callable[[], str | None]
"""Gives what to do, if it is not met."""

_MAKE = "`make bench-peers` makes it"


def _file(path: Path, advice: str = _MAKE) -> Need:
    return lambda: None if path.exists() else f"{path} is missing; {advice}"


def _speech() -> str | None:
    names = ("commands.jsonl", "manifest.jsonl", "chapter.jsonl", "multilingual.jsonl", "meetings")
    if (folder := speech_folder()) and all((folder / name).exists() for name in names):
        return None
    return f"Set {VARIABLE} to a folder with {', '.join(names)}; see docs/development.md"


def _download(variable: str, pull: Callable[[], None]) -> str | None:
    try:
        pull()
    except CorestageError as error:
        return f"Set {variable} to a folder with a copy of the model: {error}"
    return None


def _kokoro_voices(*patterns: str) -> str | None:
    variable = "CORESTAGE_KOKORO_VOICES"
    problem = _download(variable, partial(files.pull, kokoro.MODEL, kokoro.SETTINGS))
    voices = files.voices(kokoro.MODEL, kokoro.SETTINGS)
    lacking = [own for own in patterns if not any(Path(voice).match(own) for voice in voices)]
    return problem or (f"Put {', '.join(lacking)} in {variable}'s folder" if lacking else None)


def _cjk() -> str | None:
    return None if find_spec("misaki") else f"The extra `cjk` is missing; {_MAKE}"


def _disk() -> str | None:
    enough = shutil.disk_usage(folder := tempfile.gettempdir()).free > 20e9
    return None if enough else f"Free 20 GB in {folder}"


_turns = partial(_download, "CORESTAGE_TURN_MODEL", lambda: turn_model.pull(turn_model_name()))
_speakers = partial(
    _download,
    "CORESTAGE_SPEAKER_MODEL",
    lambda: corestage_speakers.corestage_pull(speaker_model(), {}),
)
_heart, _accents = partial(_kokoro_voices, "af_heart"), partial(_kokoro_voices, "e*", "j*", "z*")
_prose, _qwen = _file(PROSE, "see docs/benchmarks.md"), _file(QWEN)
_peers, _llama = _file(program("peers")), _file(program("llama.cpp", "llama-server"))
_painters = _file(program("sglang")), _file(program("stable_diffusion_cpp_python"))

BENCHMARKS: dict[str, tuple[Need, ...]] = {
    "transcribe": (_speech, _peers),
    "turbo": (_speech, _peers),
    "parakeet": (_speech, _peers),
    "speak": (_peers,),
    "kokoro": (_heart, _peers),
    "chat": (_llama, _peers),
    "conversation": (_speech, _turns, _llama, _file(program("clients")), _file(program("earlier"))),
    "qwen3_tts": (_qwen, _file(program("qwen"))),
    "diffusion": _painters,
    "diffusion_wan": _painters,
    "vae": (),
    "all_reduce": (),
    "diffusion_full_size": (_disk,),
    "qwen3_tts_limits": (_qwen,),
    "engines": (_speech, _file(program("vllm"))),
    "structured": (),
    "overhead": (),
    "sharing": (),
    "live": (_speech,),
    "narration": (_prose,),
    "read_along": (_heart,),
    "speakers": (_speech, _speakers),
    # The rest time nothing.
    "kept_padding": (_speech,),
    "whisper_precision": (_speech,),
    "live_accuracy": (_speech,),
    "long_recording": (_speech,),
    "long_meeting": (_speech, _speakers),
    "voice_precision": (_speech, _prose, _heart, _accents, _cjk),
    "perplexity": (_prose, _llama),
    "early_replies": (_speech, _turns),
    "diffusion_precision": (),
}


def missing(names: Iterable[str]) -> list[str]:
    """A line for each need that is not met, with the benchmarks that have it."""
    users = defaultdict(list)
    for name in names:
        for need in BENCHMARKS[name]:
            users[need].append(name)
    return [f"{problem} ({', '.join(own)})" for need, own in users.items() if (problem := need())]
