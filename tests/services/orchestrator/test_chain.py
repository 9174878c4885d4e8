import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from corestage import AsyncClient, Client, TruncatedWarning
from corestage_stages import (
    Audio,
    CorestageError,
    DeadlineExceeded,
    Frames,
    InvalidRequest,
    Media,
    Progress,
    Segment,
    Text,
    Unavailable,
)
from tests.support.servers import Journal, free_port, wait_for

ENDLESS = {"repeat": 10**9}
# The most items between the first stage and the reader: three windows of four, one in each of the
# orchestrator's two relays, three leaving each stage, and five entering the vocoder.
IN_FLIGHT = 3 * 4 + 2 + 2 * 3 + 5
SECOND = Audio(np.zeros(8000, np.float32), 8000)


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


def word_lengths(chunks):
    return [round(chunk.samples[0] * 128) for chunk in chunks]


def test_text_in_pieces_is_spoken_in_order_with_its_spans(toys):
    text = "**Hello** there. 😀 Bye"
    chunks = list(toys.client.speak(iter(text)))
    assert word_lengths(chunks) == [5, 6, 3]
    spans = [text[chunk.span.start : chunk.span.end] for chunk in chunks]
    assert spans == ["**Hello** there. ", "**Hello** there. ", "😀 Bye"]


def test_speech_starts_before_the_text_has_ended(toys):
    heard = threading.Event()

    def pieces():
        yield Text("One", flush=True)
        assert heard.wait(60)
        yield "Three"

    chunks = toys.client.speak(pieces())
    first = next(chunks)
    heard.set()
    assert word_lengths([first, *chunks]) == [3, 5]


def test_numbers_are_read_in_the_voices_language_unless_turned_off(toys):
    assert word_lengths(toys.client.speak("8")) == [len("eight")]
    assert word_lengths(toys.client.speak("8", voice="uwe")) == [len("acht")]
    british = toys.client.speak("101", language="en-GB")
    assert word_lengths(british) == [len(word) for word in ("one", "hundred", "and", "one")]
    assert word_lengths(toys.client.speak("8", options={"read_numbers": False})) == [1]


def test_only_final_transcripts_flow_onward(toys):
    outputs = list(toys.client.run([SECOND], pipeline="draw"))
    assert [(output.stage, output.item) for output in outputs] == [
        ("the-diffusion", Progress(1, 1, "steps")),
        ("the-diffusion", Media(b"heard it", "image/toy")),
    ]


def test_intermediate_outputs_come_when_asked_for(toys):
    outputs = list(toys.client.run([SECOND], pipeline="parrot", intermediate=True))
    kinds = {(output.stage, type(output.item)) for output in outputs}
    assert kinds == {("the-asr", Segment), ("the-ar", Frames), ("the-vocoder", Audio)}


def test_large_inputs_and_outputs_fit_default_message_limits(toys):
    five_minutes = Audio(np.zeros(300 * 44_100, np.float32), 44_100)
    assert list(toys.client.transcribe([five_minutes, SECOND]))[-1].end == pytest.approx(301)
    _, *pieces = toys.client.run([SECOND], pipeline="draw", options={"repeat": 10**6})
    assert b"".join(piece.item.data for piece in pieces) == b"heard it" * 10**6
    assert [piece.item.more for piece in pieces] == [True] * 7 + [False]


def test_concurrent_requests_do_not_mix(toys):
    def speak(length):
        return word_lengths(toys.client.speak(f"{'x' * length} " * 30))

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(speak, range(1, 25))) == [[length] * 30 for length in range(1, 25)]


def test_a_slow_reader_holds_back_the_first_stage(toys, journal):
    chunks = toys.client.speak("word", options=ENDLESS | journal.option)
    next(chunks)
    held_at = journal.settled_count("ar output")
    assert held_at <= 1 + IN_FLIGHT
    assert word_lengths(toys.client.speak("others go on")) == [6, 2, 2]
    assert len(list(itertools.islice(chunks, 100))) == 100
    assert 101 <= journal.settled_count("ar output") <= 101 + IN_FLIGHT
    chunks.close()


def test_a_slow_reader_holds_back_the_callers_own_input(toys):
    sent = []

    def pieces():
        while True:
            sent.append(None)
            yield "Word. "

    chunks = toys.client.speak(pieces())
    next(chunks)
    time.sleep(1)
    assert len(sent) <= 48
    chunks.close()


def test_leaving_mid_stream_stops_every_stage(toys, journal):
    chunks = toys.client.speak("word", options=ENDLESS | journal.option | {"pause": 0.2})
    next(chunks)
    made = journal.count("ar output")
    chunks.close()
    wait_for(lambda: journal.count("ar close") and journal.count("vocoder close"))
    assert journal.count("ar output") <= made + 2  # the step under way, and one for the news
    assert word_lengths(toys.client.speak("next")) == [4]


def test_a_deadline_reaches_every_stage(toys, journal):
    options = ENDLESS | journal.option | {"pause": 0.05}
    with pytest.raises(DeadlineExceeded):
        list(toys.client.run([SECOND], pipeline="parrot", options=options, timeout=2))
    for kind in ("asr", "ar", "vocoder"):
        assert journal.count(f"{kind} open-with-deadline") == 1
        wait_for(lambda kind=kind: journal.count(f"{kind} close"))


@pytest.mark.parametrize("kind", ["ar", "vocoder"])
def test_a_failing_stage_is_named_even_while_input_is_flowing(toys, journal, kind):
    options = journal.option | {"fault": f"{kind}:raise"}
    for _ in range(10):
        with pytest.raises(
            CorestageError, match=f"stage 'the-{kind}': RuntimeError: out of cheese"
        ):
            list(toys.client.speak(itertools.repeat("Word. "), options=options))
    wait_for(lambda: journal.count("ar close") == journal.count(f"{kind} close") == 10)
    # When the first stage fails at once, the vocoder may be cancelled before it opens a session.
    wait_for(lambda: journal.count("vocoder close") == journal.count("vocoder open"))


def test_a_cap_in_an_earlier_stage_is_reported(toys):
    with pytest.warns(TruncatedWarning):
        assert len(list(toys.client.speak("a b c d", options={"fault": "ar:cap"}))) == 2


def test_the_callers_own_error_comes_back_and_is_not_an_end_of_input(toys):
    def pieces():
        yield "Half a sen"
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        list(toys.client.speak(pieces()))


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("", {}, "nothing to say"),
        (" ... ?! 🎉", {}, "nothing to say"),
        ("a\udcff", {}, "not valid Unicode"),
        ("a", {"speed": 0}, "speed must be from 0.25 to 4"),
        ("a", {"seed": -1}, "seed must be"),
        ("a", {"options": {"repeet": 2}}, "did you mean 'repeat'"),
        ("a", {"options": {"repeat": "x"}}, "stage 'the-ar': repeat must be a number"),
        ("a", {"pipeline": "speek"}, "did you mean 'speak'"),
        ("a", {"pipeline": "transcribe"}, "pipeline 'transcribe' cannot speak"),
        ("a", {"model": "other"}, "model 'other' not found. Available: toy"),
    ],
)
def test_bad_requests_say_what_is_wrong(toys, text, choices, message):
    with pytest.raises(InvalidRequest, match=message):
        list(toys.client.speak(text, **choices))


def test_describe_gives_models_voices_and_pipelines(toys):
    info = toys.client.describe()
    talker = info.stages["the-ar"]
    assert (talker.kind, talker.model, talker.description.languages) == ("ar", "toy", ("en", "de"))
    assert [voice.name for voice in talker.description.voices] == ["ada", "uwe"]
    assert info.pipelines["draw"] == ("the-asr", "the-diffusion")


def test_a_missing_server_is_named():
    address = f"127.0.0.1:{free_port()}"
    with (
        Client(address) as client,
        pytest.raises(Unavailable, match=f"no server answers at {address}"),
    ):
        list(client.speak("hello"))


def test_the_async_client_streams_fails_and_cancels_alike(toys, journal):
    async def pieces():
        for piece in ("Hel", "lo you"):
            yield piece

    async def run():
        async with AsyncClient(toys.address) as client:
            assert word_lengths([chunk async for chunk in client.speak(pieces())]) == [5, 3]
            assert [segment.end async for segment in client.transcribe(SECOND)] == [0, 1]
            assert "speak" in (await client.describe()).pipelines
            with pytest.raises(CorestageError, match=r"the-ar.*out of cheese"):
                async for _ in client.speak(
                    itertools.repeat("A b. "), options={"fault": "ar:raise"}
                ):
                    pass
            chunks = client.speak("word", options=ENDLESS | journal.option)
            await anext(chunks)
            await chunks.aclose()
            await asyncio.to_thread(wait_for, lambda: journal.count("ar close"))

    asyncio.run(run())


def test_the_async_client_reads_past_none_and_fails_once_closed(toys):
    async def run():
        async with AsyncClient(toys.address) as client:
            assert word_lengths([chunk async for chunk in client.speak(["a ", None, "bc"])]) == [
                1,
                2,
            ]
            chunks = client.speak("word", options=ENDLESS)
            await anext(chunks)
        with pytest.raises(Unavailable):
            async for _ in chunks:
                pass

    asyncio.run(run())
