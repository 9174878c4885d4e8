"""Decode a window in its language, and try again while the result looks wrong."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from corestage_runtime import Script, Window
from corestage_whisper.encoder import Encoded
from corestage_whisper.features import TICK
from corestage_whisper.language import detect, split
from corestage_whisper.model import Whisper
from corestage_whisper.options import Options
from corestage_whisper.rules import Rules, log_total
from corestage_whisper.search import NOTHING, Hypothesis, Search

# The thresholds and schedule of the Whisper paper, section 4.5.
_LOW_LOG_PROBABILITY = -1.0
_NO_SPEECH = 0.6
_REPETITIVE = 2.4  # how far the text compresses
_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_SAMPLES = 5

_LATE = 2.0  # seconds by which the timestamp of real speech may lie after the sound's end

_CLEAR_LEAD = 0.5  # nats between two languages, which the kept padding's error does not bridge
_FEW_WORDS = 5.0  # seconds. In longer windows, near ties are too common to be worth a second pass

_SHORT = 3.0  # seconds. The text before helps a live utterance under this, and harms longer ones
_RECENT = 48  # tokens of that text

_TOKENS_PER_SECOND = 25  # more than anyone says, even in scripts that take a token for each byte
_SPARE_TOKENS = 24


@dataclass(frozen=True)
class Sound:
    """A window that is ready to be decoded."""

    window: Window
    audio: Encoded
    language: str
    expected: str | None
    """The language, if any, that had a head start in detection. None if it was given."""


@dataclass(frozen=True)
class Heard:
    window: Window
    audio: Encoded
    language: str
    hypothesis: Hypothesis
    """Empty when nothing was said."""


class Listener:
    """What one request carries from window to window."""

    def __init__(self, model: Whisper, options: Options) -> None:
        self.model, self.options = model, options
        self._rules = Rules(model.vocabulary, model.generation)
        self._language = ""  # of the last window
        self._earlier: Sequence[int] = ()
        self._earlier_language = ""

    @property
    def prompt_room(self) -> int:
        return self.model.context // 2 - 1

    def sounds(
        self, window: Window, language: str = "", draft: bool = False
    ) -> Script[list[Sound]]:
        """The next window, in a part for each stretch of one language. It opens in `language`."""
        if self.options.language:
            return [(yield from self.sound(window, self.options.language))]
        shorten = self.options.kept_padding
        if language:
            whole = yield from self.sound(window, language)
        else:
            whole = yield from self._detected(window, self._language, shorten, draft)
        sounds = []
        if len(parts := split(self.model, window, whole.audio, whole.language)) > 1:
            for part in parts:
                sounds.append((yield from self._detected(part, whole.language, shorten, draft)))
        if all(sound.language == whole.language for sound in sounds):
            sounds = [whole]
        if not (draft or window.brief):
            self._language = sounds[-1].language
        return sounds

    def sound(self, window: Window, language: str) -> Script[Sound]:
        audio = yield from self.model.encode(window.samples, self.options.kept_padding)
        return Sound(window, audio, language, None)

    def hear(self, sound: Sound, start: Hypothesis = NOTHING, draft: bool = False) -> Script[Heard]:
        """The text begins with `start`. A `draft` is one greedy attempt."""
        options, window, audio, language = self.options, sound.window, sound.audio, sound.language
        rng = np.random.default_rng([options.seed, window.first])

        attempts: list[Heard] = []
        temperatures = [0] if draft else self._temperatures(audio.shortened)
        for turn, temperature in enumerate(temperatures):
            if turn and audio.shortened:
                audio = yield from self.model.encode(window.samples, shorten=False)
                if sound.expected is not None:
                    language, _ = detect(self.model, audio, window.seconds, sound.expected)
            width = 1 if draft else _SAMPLES if temperature else options.beam_size
            search = self._search(window, language, start, draft)
            found = yield from search.run(audio, width, temperature, rng)
            unsure = found.mean < _LOW_LOG_PROBABILITY
            closest_look = not audio.shortened or len(temperatures) == 1
            suspect = (unsure and closest_look) or window.brief
            if suspect and not start.tokens and (yield from self._silent(audio)):
                return Heard(window, audio, language, Hypothesis(scores=(0,)))
            if found.near_tie and window.seconds < _FEW_WORDS and not closest_look:
                continue  # the padding may have tipped it
            attempts.append(best := Heard(window, audio, language, found))
            # Speech can really be repetitive or unclear. Then two attempts tend to agree.
            agreed = self._plain(best) in map(self._plain, attempts[:-1])
            if self._ended(best) and (agreed or not (unsure or self._repetition(best))):
                break
        else:
            best = min((a for a in attempts if a.language == language), key=self._faults)
        if not draft:
            self._carry_over(best, trusted=len(attempts) == 1)
        return best

    def _detected(self, window: Window, expected: str, shorten: bool, draft: bool) -> Script[Sound]:
        """If the language is not clear, the full window decides it."""
        audio = yield from self.model.encode(window.samples, shorten)
        language, lead = detect(self.model, audio, window.seconds, expected)
        if lead < _CLEAR_LEAD and audio.shortened and not draft:
            return (yield from self._detected(window, expected, shorten=False, draft=False))
        return Sound(window, audio, language, expected)

    def _search(self, window: Window, language: str, start: Hypothesis, draft: bool) -> Search:
        most_tokens = _SPARE_TOKENS + int(_TOKENS_PER_SECOND * window.seconds)
        opening = self._opening(language, self._context(window, language, draft), len(start.tokens))
        return Search(self.model, self._rules, opening, self.options.timestamps, most_tokens, start)

    def _temperatures(self, shortened: bool) -> list[float]:
        """A window that was encoded in part gets a second try at the first, encoded in full."""
        first = self.options.temperature
        if not self.options.fallback:
            return [first]
        return [*[first] * (1 + shortened), *(t for t in _TEMPERATURES if t > first)]

    def _plain(self, heard: Heard) -> str:
        return self.model.vocabulary.letters(heard.hypothesis.tokens)

    def _ended(self, heard: Heard) -> bool:
        """The model stopped by itself, and began no stretch of text after the sound was over."""
        vocabulary, found = self.model.vocabulary, heard.hypothesis
        latest = vocabulary.first_timestamp + (heard.window.seconds + _LATE) / TICK
        overran = any(a > latest and b < vocabulary.end for a, b in pairwise(found.tokens))
        return found.complete and not overran

    def _repetition(self, heard: Heard) -> float:
        """Zero for ordinary text."""
        text = self.model.vocabulary.decode(heard.hypothesis.tokens).encode()
        return max(0, len(text) / len(zlib.compress(text)) - _REPETITIVE)

    def _faults(self, heard: Heard) -> tuple[bool, float, float]:
        """Repetition counts before probability, as a loop is very sure of itself."""
        return not self._ended(heard), self._repetition(heard), -heard.hypothesis.mean

    def _context(self, window: Window, language: str, draft: bool) -> Sequence[int]:
        """The text before the window that it is prompted with."""
        if self.options.windows.condition_on_previous_text:
            return self._earlier
        short = self.options.windows.live and not draft and window.seconds < _SHORT
        return self._earlier[-_RECENT:] if short and language == self._earlier_language else ()

    def _opening(self, language: str, context: Sequence[int], taken: int) -> list[int]:
        vocabulary = self.model.vocabulary
        prompt = [*self.options.prompt, *context]
        prompt = prompt[max(0, len(prompt) - max(0, self.prompt_room - taken)) :]
        before = [vocabulary.previous, *prompt] if prompt else []
        return [*before, *vocabulary.opening(language, self.options.task, self.options.timestamps)]

    def _carry_over(self, heard: Heard, trusted: bool) -> None:
        """A doubtful text is forgotten with all before it, as prompts pass loops on."""
        text = [token for token in heard.hypothesis.tokens if token < self.model.vocabulary.end]
        self._earlier = [*self._earlier, *text][-self.prompt_room :] if trusted else ()
        self._earlier_language = heard.language

    def _silent(self, audio: Encoded) -> Script[bool]:
        model, vocabulary = self.model, self.model.vocabulary
        logits = yield from model.feed(audio, model.decoder.new_cache(1), [vocabulary.start])
        return bool(np.exp(logits[vocabulary.no_speech] - log_total(logits)) > _NO_SPEECH)
