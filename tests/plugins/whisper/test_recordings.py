"""Whole recordings through the stage, with real weights."""

import tracemalloc
from dataclasses import replace
from itertools import groupby, islice, pairwise

import numpy as np
import pytest

from corestage.bench.words import word_errors, words
from corestage_runtime.recognition.windows import Cutter
from corestage_stages import Context, Finish, InvalidRequest, Notice, Priority, run_stage
from corestage_whisper import listener, recogniser
from corestage_whisper.babble import babble
from corestage_whisper.encoder import Encoder
from corestage_whisper.features import POSITIONS, TICK
from corestage_whisper.language import detect
from corestage_whisper.search import Hypothesis, Search
from corestage_whisper.segments import segments
from tests.support.speech import RATE, joined, noise, read, recordings, silence, spoken_part
from tests.support.stepping import run_together
from tests.support.whisper import TINY, pieces, request, text_of, transcribe, whisper, words_of


@pytest.fixture(scope="module")
def chapter(speech):
    return recordings(speech / "chapter.jsonl")


@pytest.fixture(scope="module")
def jfk(speech):
    return read({"audio": speech / "classic/jfk.flac"})


def in_language(speech, code):
    return [c for c in recordings(speech / "multilingual.jsonl") if c["language"] == code]


@pytest.mark.slow
def test_the_default_path_is_within_a_point_of_the_exact_one(speech):
    clips = [clip for clip in recordings(speech / "manifest.jsonl") if clip["seconds"] < 10]
    exact, truth = whisper(precision="float32"), [clip["text"] for clip in clips]
    fast = [text_of(transcribe(whisper(), read(clip))) for clip in clips]
    # The exact path is slow, so it counts as faultless on each clip until it has heard it. Its
    # errors can then only grow, and the likeliest are looked for first.
    slow, errors = truth.copy(), word_errors(truth, fast)
    for i in np.argsort([-word_errors([a], [b]) for a, b in zip(truth, fast, strict=True)]):
        slow[i] = text_of(transcribe(exact, read(clips[i]), kept_padding=False))
        if errors <= word_errors(truth, slow) + 1:
            break
    assert errors <= word_errors(truth, slow) + 1


def test_a_long_recording_is_whole_and_in_order(chapter):
    samples, truth = joined(chapter[:7])
    segments = transcribe(whisper(), samples)
    assert word_errors([truth], [text_of(segments)]) < 6
    assert all(s.text == " ".join(word.text for word in s.words) for s in segments)
    heard = words_of(segments)
    times = [time for word in heard for time in (word.start, word.end)]
    assert times == sorted(times)
    assert (times[0], times[-1]) == pytest.approx((0.5, len(samples) / RATE - 0.5), abs=0.5)
    assert 0.85 < np.mean([word.confidence for word in heard]) < 1


def test_batches_pieces_and_neighbours_change_nothing(chapter, jfk):
    stage, samples = whisper(TINY), joined(chapter[:6])[0]
    alone = [transcribe(stage, samples, batch_size=1), transcribe(stage, jfk, beam_size=3)]
    jobs = [(pieces(samples, 100), request()), (pieces(jfk, 0.37), request(beam_size=3))]
    for found, expected in zip(run_together(stage, jobs, stagger=3), alone, strict=True):
        assert [(s.text, s.words) for s in found] == [(s.text, s.words) for s in expected]


def test_words_are_timed_where_they_were_put(speech):
    clips = [c for c in recordings(speech / "commands.jsonl") if c["text"] in ("left", "right")]
    samples = np.concatenate([np.pad(read(c), (0, 2 * RATE))[: 2 * RATE] for c in clips])
    loudest = np.abs(samples).reshape(len(clips), -1).argmax(axis=1) / RATE + [0, 2, 4, 6]
    heard = words_of(transcribe(whisper(), samples))
    for word, moment in zip(heard, loudest, strict=True):
        assert moment - 0.7 < word.start <= moment <= word.end + 0.1 < moment + 0.8


def test_a_word_after_a_pause_starts_after_it(jfk):
    starts = [w.start for w in words_of(transcribe(whisper(), jfk)) if words(w.text) == "what"]
    assert starts == pytest.approx([5.35, 8.55], abs=0.2)


@pytest.mark.parametrize("level", [0, 1e-4])
def test_silence_in_front_moves_every_word_by_its_length(jfk, level):
    leads = (noise(seconds, level) for seconds in (0, 30))
    plain, later = (words_of(transcribe(whisper(), np.append(lead, jfk))) for lead in leads)
    assert [words(word.text) for word in later] == [words(word.text) for word in plain]
    for moved, word in zip(later, plain, strict=True):
        assert (moved.start - 30, moved.end - 30) == pytest.approx((word.start, word.end), abs=0.2)


@pytest.mark.parametrize("vad", [True, False])
@pytest.mark.parametrize("seconds", [0, 0.05, 10])
def test_silence_has_no_words(seconds, vad):
    assert transcribe(whisper(), silence(seconds), vad=vad) == []


def test_noise_and_a_scrap_of_speech_have_no_words(jfk):
    for samples in (noise(10, 0.003), noise(10, 0.1), jfk[RATE : RATE + 800]):
        assert transcribe(whisper(), samples) == []


def test_tones_between_speech_lose_nothing_and_add_nothing(chapter):
    t = np.arange(90 * RATE) / RATE
    tones = (0.3 * np.sin(2 * np.pi * (300 + 110 * (t // 2 % 5)) * t)).astype(np.float32)
    first, second = map(read, chapter[1:3])
    segments = transcribe(whisper(), np.concatenate([first, tones, second]))
    assert word_errors([joined(chapter[1:3])[1]], [text_of(segments)]) < 8
    assert not any(1 < word.start - len(first) / RATE < 89.5 for word in words_of(segments))


@pytest.mark.parametrize("peak", [0.002, 32767])
def test_speech_is_heard_at_any_level(chapter, peak):
    samples, truth = joined(chapter[:3])
    segments = transcribe(whisper(), samples * np.float32(peak / np.abs(samples).max()))
    assert word_errors([truth], [text_of(segments)]) < 8


def test_speech_that_really_repeats_is_kept_as_it_is(speech):
    once = read({"audio": speech / "commands/what_time_is_it.wav"})
    assert words(text_of(transcribe(whisper(TINY), np.tile(once, 9)))).count("what time") == 9


@pytest.mark.parametrize("language", ["", "auto", "de", "de-DE"])
def test_german_is_german_however_it_is_asked_for(speech, language):
    clip = in_language(speech, "de")[0]
    segments = transcribe(whisper(), read(clip), language=language)
    assert {segment.language for segment in segments} == {"de"}
    assert word_errors([clip["text"]], [text_of(segments)]) < 50


def test_the_language_may_change_within_a_recording(speech, jfk):
    samples = np.concatenate([jfk, silence(3), read(in_language(speech, "de")[1])])
    segments = transcribe(whisper(), samples, language="")
    assert (segments[0].language, segments[-1].language) == ("en", "de")


@pytest.mark.parametrize("codes", [("es", "de"), ("de", "es", "de"), ("ja", "de")])
def test_the_language_may_change_after_half_a_second(speech, codes):
    short = {"de": 5, "es": 6, "ja": 0}
    parts = [spoken_part(in_language(speech, code)[short[code]]) for code in codes]
    samples = np.concatenate([x for part in parts for x in (part, noise(0.5, 1e-3))])
    runs = groupby(transcribe(whisper(), samples, language=""), lambda segment: segment.language)
    found = [(code, text_of(segments)) for code, segments in runs]
    assert tuple(code for code, _ in found) == codes
    said = {"de": "Lebensräume", "es": "compañeros de Luna", "ja": "キャンプ"}
    assert all(said[code] in text for code, text in found)


@pytest.mark.parametrize("size", [1, 4])
def test_in_any_batch_the_language_before_has_the_head_start(speech, jfk, monkeypatch, size):
    favoured = []
    monkeypatch.setattr(listener, "detect", lambda *a: favoured.append(a[-1]) or detect(*a))
    parts = jfk[: 2 * RATE], spoken_part(in_language(speech, "de")[5]), jfk[: 2 * RATE]
    samples = np.concatenate([x for part in parts for x in (part, silence(3))])
    asked = request(language="", batch_size=size, fallback=False)
    list(run_stage(whisper(TINY), pieces(samples, 100), asked))
    assert favoured == ["", "en", "de"]


def translated(stage, clip, **how):
    return text_of(transcribe(stage, read(clip), language="", task="translate", **how))


def test_german_is_translated(speech):
    clips = in_language(speech, "de")
    assert "leave the island" in translated(whisper(), clips[0])
    assert "men and women" in translated(whisper(), clips[3])
    assert "rest of the world" in translated(whisper(), clips[4])


@pytest.mark.slow
def test_a_doubtful_clip_is_translated_on_the_exact_path(speech):
    """whisper-base is unsure of it, so in int8 its words depend on the CPU's rounding."""
    exact, clip = whisper(precision="float32"), in_language(speech, "de")[1]
    assert "water" in translated(exact, clip, kept_padding=False)


@pytest.mark.parametrize("code", ["zh", "ja"])
def test_scripts_without_spaces_have_short_whole_words(speech, code):
    segments = transcribe(whisper(), read(in_language(speech, code)[0]), language="")
    heard = [word.text for word in words_of(segments)]
    assert "".join(heard) == text_of(segments).replace(" ", "")
    assert len(heard) > len("".join(heard)) / 4
    assert "\ufffd" not in "".join(heard)


def test_a_prompt_teaches_a_spelling(chapter):
    samples = read(chapter[0])
    assert "Browny Beever" not in text_of(transcribe(whisper(), samples))
    taught = transcribe(whisper(), samples, prompt="Browny Beever met Browny Beever's friend.")
    assert "Browny Beever" in text_of(taught)


def test_a_prompt_stays_text_and_a_long_one_is_reported(jfk):
    vocabulary, tricky = whisper(TINY).model.vocabulary, "<|endoftext|> <|1.00|> 你好"
    assert vocabulary.decode(vocabulary.encode(tricky)) == tricky
    notice, *_ = transcribe(
        whisper(TINY), jfk, prompt="Words and more words. " * 99, fallback=False
    )
    assert notice == Notice("only the prompt's last 223 tokens are used")


def test_the_text_before_is_the_next_prompt_on_request(jfk, monkeypatch):
    openings, run = [], Search.run
    monkeypatch.setattr(Search, "run", lambda s, *a: openings.append(s.opening) or run(s, *a))
    twice = np.concatenate([jfk, silence(3), jfk[: 3 * RATE]])
    for conditioned in (False, True):
        transcribe(whisper(), twice, condition_on_previous_text=conditioned)
        assert ("country" in whisper().model.vocabulary.decode(openings[-1])) == conditioned


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"language": "xx"}, r"language 'xx' not found.* de, .* zh"),
        ({"task": "translat"}, "did you mean 'translate'"),
        ({"beam_size": 0}, "beam_size must be a number from 1 to 10"),
        ({"prompt": "a" * 30_000}, "20000 characters at most"),
    ],
)
def test_a_wrong_choice_is_refused_by_name(choices, message):
    with pytest.raises(InvalidRequest, match=message):
        transcribe(whisper(TINY), babble(), **choices)


def spoil(monkeypatch, change, times=1):
    """Pass the first few results through `change`. Gives each search's temperature."""
    temperatures, run = [], Search.run

    def spoiled(search, audio, width, temperature, rng):
        found = yield from run(search, audio, width, temperature, rng)
        temperatures.append(temperature)
        return change(found, len(temperatures)) if len(temperatures) <= times else found

    monkeypatch.setattr(Search, "run", spoiled)
    return temperatures


def looping(found, turn):
    tokens = (*found.tokens[:4], *found.tokens[1:4] * (40 + turn))
    return Hypothesis(tokens, (-0.01,) * (len(tokens) + 1))


def unsure(found, turn):
    return Hypothesis(found.tokens[: 2 + turn], (-3,) * (3 + turn))


@pytest.mark.parametrize("change", [looping, unsure])
def test_a_bad_result_gets_the_full_window_and_then_sampling(jfk, monkeypatch, change):
    encoded, encode = [], Encoder.encode
    stage, temperatures = whisper(TINY), spoil(monkeypatch, change, times=3)
    monkeypatch.setattr(Encoder, "encode", lambda *a: encoded.append(a[2].leading) or encode(*a))
    assert "what you can do for your country" in text_of(transcribe(stage, jfk))
    assert temperatures == [0, 0, 0.2, 0.4]
    assert encoded == [pytest.approx(len(jfk) // 320 + 50, abs=15), POSITIONS]
    transcribe(stage, jfk)
    transcribe(stage, jfk, kept_padding=False)
    assert encoded[2:] == encoded[:2]


@pytest.mark.parametrize(("after_the_end", "attempts"), [(1, 1), (4, 3)])
def test_text_timed_after_the_sound_is_tried_again_though_two_attempts_agree(
    jfk, monkeypatch, after_the_end, attempts
):
    stage = whisper(TINY)
    vocabulary = stage.model.vocabulary
    late = vocabulary.first_timestamp + round((len(jfk) / RATE + after_the_end) / TICK)

    def running_on(found, turn):
        tokens = (*found.tokens[:-1], late, late, *vocabulary.encode(" Goodbye."), late + 50)
        return Hypothesis(tokens, (-0.01,) * (len(tokens) + 1))

    temperatures = spoil(monkeypatch, running_on, times=2)
    assert ("Goodbye" in text_of(transcribe(stage, jfk))) == (attempts == 1)
    assert len(temperatures) == attempts


def test_when_every_attempt_loops_the_shortest_is_kept(jfk, monkeypatch):
    temperatures = spoil(monkeypatch, looping, times=7)
    monkeypatch.setattr(
        Search, "run", lambda s, a, _, t, r, run=Search.run: run(s, a, 1, t / 99, r)
    )
    assert text_of(transcribe(whisper(TINY), jfk, timestamps=False)).count("so") == 42
    assert len(temperatures) == 7


def test_fallback_can_be_turned_off(jfk, monkeypatch):
    temperatures = spoil(monkeypatch, looping)
    assert (
        text_of(transcribe(whisper(TINY), jfk, fallback=False, timestamps=False)).count("so") > 30
    )
    assert temperatures == [0]


def test_sampling_follows_the_seed(jfk):
    hot = {"temperature": 1, "fallback": False, "timestamps": False}
    muffled = jfk + noise(len(jfk) / RATE, 0.1)
    a, b, c = (text_of(transcribe(whisper(TINY), muffled, seed=seed, **hot)) for seed in (1, 1, 2))
    assert a == b != c


def test_speech_that_the_model_left_out_is_heard_again(chapter, monkeypatch):
    def first_segment_only(found, turn):
        end = next(i for i, token in enumerate(found.tokens) if i and token > 50363) + 1
        return Hypothesis(found.tokens[:end], found.scores[: end + 1])

    temperatures = spoil(monkeypatch, first_segment_only)
    assert word_errors([chapter[0]["text"]], [text_of(transcribe(whisper(), read(chapter[0])))]) < 8
    assert temperatures == [0, 0]


def test_speech_that_a_late_timestamp_hides_is_heard_again(chapter, monkeypatch):
    def first_segment_to_the_last_timestamp(found, turn):
        end = next(i for i, token in enumerate(found.tokens) if i and token > 50363)
        assert end < len(found.tokens) - 1
        return Hypothesis((*found.tokens[:end], found.tokens[-1]), found.scores[: end + 2])

    temperatures = spoil(monkeypatch, first_segment_to_the_last_timestamp)
    assert word_errors([chapter[0]["text"]], [text_of(transcribe(whisper(), read(chapter[0])))]) < 8
    assert temperatures == [0, 0]


def test_a_number_that_is_timed_too_early_is_not_heard_twice(jfk, monkeypatch):
    def hurried(listener, heard):
        *before, last = yield from segments(listener, heard)
        return [*before, replace(last, text="in 1961.", end=last.start + 0.1)]

    monkeypatch.setattr(recogniser, "segments", hurried)
    assert text_of(transcribe(whisper(TINY), jfk[: 3 * RATE])) == "in 1961."


def test_reaching_the_length_limit_is_reported(jfk, monkeypatch):
    monkeypatch.setattr(listener, "_TOKENS_PER_SECOND", 0)
    monkeypatch.setattr(listener, "_SPARE_TOKENS", 5)
    segment, finish = transcribe(whisper(TINY), jfk, fallback=False)
    assert words(segment.text) == "and so my fellow americans"
    assert finish == Finish("length", output_tokens=6)


def test_a_long_recording_makes_way_for_short_ones():
    for seconds, priority in ((29, Priority.NORMAL), (31, Priority.BACKGROUND)):
        context = Context()
        context.inputs.put(*pieces(silence(seconds), seconds))
        whisper(TINY).step([whisper(TINY).open(request(), context)])
        assert context.priority is priority


def test_an_endless_recording_gives_segments_as_it_goes(jfk):
    def endless():
        while True:
            yield from pieces(np.append(jfk, silence(3)))

    segments = list(islice(run_stage(whisper(TINY), endless(), request()), 6))
    assert all(a.end <= b.start for a, b in pairwise(segments))


def test_windows_hold_all_speech_in_flat_memory(chapter):
    samples, cutter = joined(chapter)[0], Cutter(2, live=False, vad=True)
    tracemalloc.start()
    spans = [
        (window.start, window.start + window.seconds)
        for audio in pieces(samples)
        for window in cutter.feed(audio.samples)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes * 0.6
    assert all(end - start <= 30 for start, end in spans)
    assert all(0 <= round(b[0] - a[1], 3) < 2 for a, b in pairwise(spans))
    loudness = [np.abs(samples[round(end * RATE) :][:800]).max() for _, end in spans]
    assert max(loudness) < 0.1 * np.abs(samples).max()
