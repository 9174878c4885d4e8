"""A request's choices, checked."""

from dataclasses import dataclass
from typing import Self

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
    vad: bool
    condition_on_previous_text: bool
    batch_size: int
    kept_padding: bool
    live: bool
    partials: bool
    pause: float
    max_lag: float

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
        live = request.flag("live", default=False)
        return cls(
            language=language if vocabulary.language_ids else "en",
            task=task,
            prompt=tuple(vocabulary.encode(f" {prompt}")) if prompt else (),
            beam_size=request.integer("beam_size", 1, 1, 10),
            temperature=request.number("temperature", 0, 0, 1),
            fallback=request.flag("fallback", default=True),
            seed=request.seed or 0,
            timestamps=request.flag("timestamps", default=True) and not live,
            word_timestamps=request.flag("word_timestamps", default=True),
            vad=request.flag("vad", default=True),
            condition_on_previous_text=request.flag("condition_on_previous_text", default=False),
            batch_size=request.integer("batch_size", 4, 1, 16),
            kept_padding=request.flag("kept_padding", default=True),
            live=live,
            partials=request.flag("partials", default=True),
            pause=request.number("pause", 0.6 if live else 2, 0.1, 10),
            max_lag=request.number("max_lag", 30, 1, 86_400),
        )
