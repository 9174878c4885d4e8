"""Follow a reply as it is played, to tell which of its words were heard."""

import time

from corestage_stages import Audio, Span

_CHARACTERS_PER_SECOND = 15  # of ordinary speech
_LAST_SOUND = 0.1  # seconds that a player's resampler and rounding can leave out of a whole reply


class Playback:
    def __init__(self) -> None:
        self.text = ""
        self.whole = False
        """All of the reply's audio has been sent."""
        self.played: float | None = None
        """The seconds after which it was stopped, if it was."""
        self._sentences: dict[Span, float] = {}  # with their seconds
        self._runs_dry = 0.0  # on the monotonic clock

    @property
    def sent(self) -> float:
        """In seconds."""
        return sum(self._sentences.values())

    @property
    def ahead(self) -> float:
        """The seconds that a player which keeps to the clock has yet to play."""
        return max(0.0, self._runs_dry - time.monotonic())

    @property
    def kept(self) -> str:
        """The words that have been heard, or will be unless it is stopped."""
        return self.heard(self.sent if self.played is None else self.played)

    def follow(self, before: "Playback") -> None:
        self._runs_dry = before._runs_dry

    def stop(self) -> None:
        """Unless the player has said otherwise, it is taken to have kept to the clock."""
        if self.played is None:
            self.played = max(0.0, self.sent - self.ahead)
        self._runs_dry = 0.0

    def add(self, audio: Audio) -> None:
        self._sentences[audio.span] = self._sentences.get(audio.span, 0) + audio.seconds
        self._runs_dry = max(self._runs_dry, time.monotonic()) + audio.seconds

    def heard(self, played: float) -> str:
        """The words that had ended after so many seconds, taking a sentence's pace to be even."""
        if self.whole and played >= max(self.sent - _LAST_SOUND, self.sent / 2):
            return self.text.strip()
        end = 0
        for number, (span, seconds) in enumerate(self._sentences.items(), 1):
            length, lasts = span.end - span.start, seconds
            if number == len(self._sentences) and not self.whole:  # more of it was to come
                lasts = max(seconds, length / _CHARACTERS_PER_SECOND)
            if played > 0 and lasts:
                end = span.start + round(length * min(played, seconds) / lasts)
            played -= seconds
        if end < len(self.text) and " " in self.text:
            end = self.text.rfind(" ", 0, end + 1) + 1
        return self.text[:end].strip()
