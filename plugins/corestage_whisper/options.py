"""A request's choices, checked."""

from dataclasses import dataclass
from typing import Self

from corestage_runtime import WindowOptions
from corestage_stages import InvalidRequest, Request, not_found
from corestage_whisper.vocabulary import Vocabulary

_TASKS = ("transcribe", "translate")
_ALIASES = {"nb": "no", "jv": "jw", "fil": "tl"}  # standard codes for which Whisper has its own
_LONGEST_PROMPT = 20_000  # characters


@dataclass(frozen=True)
class Options:
    language: str
    """Empty to detect it."""
    task: str
    prompt: tuple[int, ...]
    beam_size: int
    temperature: float
    fallback: bool
    seed: int
    timestamps: bool
    word_timestamps: bool
    kept_padding: bool
    windows: WindowOptions

    @classmethod
    def of(cls, request: Request, vocabulary: Vocabulary) -> Self:
        language = _ALIASES.get(request.base_language, request.base_language)
        if language not in ("", *vocabulary.languages):
            raise not_found("language", request.language, vocabulary.languages)
        if (task := request.options.get("task", _TASKS[0])) not in _TASKS:
            raise not_found("task", task, _TASKS)
        if task == "translate" and not vocabulary.language_ids:
            raise InvalidRequest("this model knows only English, so it cannot translate")
        if len(prompt := request.options.get("prompt", "").strip()) > _LONGEST_PROMPT:
            raise InvalidRequest(f"a prompt may have {_LONGEST_PROMPT} characters at most")
        windows = WindowOptions.of(request)
        return cls(
            language=language if vocabulary.language_ids else "en",
            task=task,
            prompt=tuple(vocabulary.encode(f" {prompt}")) if prompt else (),
            beam_size=request.integer("beam_size", 1, 1, 10),
            temperature=request.number("temperature", 0, 0, 1),
            fallback=request.flag("fallback", default=True),
            seed=request.seed or 0,
            timestamps=request.flag("timestamps", default=True) and not windows.live,
            word_timestamps=request.flag("word_timestamps", default=True),
            kept_padding=request.flag("kept_padding", default=True),
            windows=windows,
        )
