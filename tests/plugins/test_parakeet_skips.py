import numpy as np
import pytest

from corestage_parakeet.skips import all_words
from corestage_runtime.recognition.windows import Window
from corestage_stages import Word

WORDS = [Word(str(i), i + 0.1, i + 0.9, 1) for i in range(24)]


def heard(choose, speech=True):
    """The words found in 24 s, and how many windows that took."""
    windows = []

    def hear(window):
        windows.append(window)
        yield from ()
        end = window.start + window.seconds
        return choose([word for word in WORDS if window.start <= word.start + 0.4 < end])

    whole = Window(0, np.zeros(750 * 512, np.float32), np.full(750, speech))
    with pytest.raises(StopIteration) as stop:
        next(all_words(hear, whole))
    return stop.value.value, len(windows)


@pytest.mark.parametrize(
    "choose", [lambda words: words[:3] + words[3:][-3:], lambda words: words * (len(words) < 9)]
)
def test_skipped_speech_is_heard_again(choose):
    assert heard(choose)[0] == WORDS


def test_nothing_else_is_heard_twice():
    assert heard(lambda words: words) == (WORDS, 1)
    assert heard(lambda _: [], speech=False) == ([], 1)
