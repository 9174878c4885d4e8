import json
from dataclasses import replace
from itertools import pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from corestage.transcripts import formats
from corestage.transcripts.cues import cues, live_cues
from corestage_stages import Segment, Word


def spoken(text, start=0.0, pace=0.3, joiner=" "):
    """A segment whose words each take `pace` seconds."""
    words = [
        Word(word, start + i * pace, start + (i + 1) * pace, 0.9)
        for i, word in enumerate(text.split(" "))
    ]
    return Segment(text.replace(" ", joiner), start, words[-1].end, "en", words=tuple(words))


def shown(*segments):
    return ["|".join(cue.lines) for cue in cues(segments)]


@given(
    st.lists(
        st.tuples(
            st.lists(st.text("ab.,?好", min_size=1, max_size=60), min_size=1, max_size=30),
            st.floats(0, 9),
            st.floats(0, 3),
            st.booleans(),
        )
    )
)
def test_any_transcript_gives_readable_cues_and_loses_no_text(parts):
    segments, at = [], 0
    for words, pace, pause, timed in parts:
        segment = spoken(" ".join(words), at + pause, pace)
        segments.append(segment if timed else Segment(segment.text, segment.start, segment.end))
        at = segment.end
    found = list(cues(segments))
    for cue in found:
        assert 0 < cue.end - cue.start <= 7 + 1e-6
        assert 1 <= len(cue.lines) <= 2
        assert all(0 < cell_len(line) <= 42 for line in cue.lines)
    assert all(a.end <= b.start for a, b in pairwise(found))
    text = "".join(line for cue in found for line in cue.lines)
    assert text.replace(" ", "") == "".join(s.text for s in segments).replace(" ", "")


def test_cues_break_at_sentences_and_clauses_but_not_after_a_title():
    first = spoken("Yes. We met Mr. Crow at the station in the morning, and he")
    second = spoken(
        "told us everything that had happened during the week. Then he left.", first.end
    )
    assert shown(first, second) == [
        "Yes. We met Mr. Crow|at the station in the morning,",
        "and he told us everything that|had happened during the week.",
        "Then he left.",
    ]


def test_a_pause_is_empty_and_a_short_cue_lingers():
    before, after = cues([spoken("and so"), spoken("it goes on from here", start=5.6)])
    assert (before.end, after.start) == (1, 5.6)


def test_chinese_keeps_its_lack_of_spaces():
    segment = spoken("今天 天气 很好, 我们 一起 去 公园 散步, 然后 回家 吃饭 休息。", joiner="")
    assert shown(segment) == ["今天天气很好,我们一起去公园散步,|然后回家吃饭休息。"]


def test_segments_are_joined_as_their_script_is_written():
    assert formats.joined(["Hello.", "你好。", "再见", "Bye."]) == "Hello. 你好。再见 Bye."


def test_live_cues_wait_for_nothing_and_never_overlap():
    segments = iter([spoken("Yes"), spoken("No", 0.9), None])
    found = live_cues(segments)
    assert [(cue.start, cue.end) for cue in (next(found), next(found))] == [(0, 1), (1, 1.9)]
    assert list(segments) == [None]


def test_partial_and_withdrawn_segments_are_left_out():
    segments = [Segment("Gues", 0, 1, partial=True), Segment("", 0, 1), spoken("Guess", 2)]
    assert shown(*segments) == ["Guess"]
    assert "".join(formats.text(segments)) == "Guess\n"
    assert json.loads(next(formats.json_record(segments, "a.wav")))["segments"] == [
        {
            "start": 2,
            "end": 2.3,
            "text": "Guess",
            "language": "en",
            "words": [{"text": "Guess", "start": 2, "end": 2.3, "confidence": 0.9}],
        }
    ]


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_ffmpeg_reads_the_times_and_finds_no_markup(kind, tmp_path):
    tricky = "a <i>b</i> --> &lt;\n\nc"
    path = tmp_path / f"a.{kind}"
    segments = [Segment("Fine.", 59.9996, 62), Segment(tricky, 3725.5, 3727)]
    path.write_text("".join(getattr(formats, kind)(cues(segments))))
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        assert [(p.pts, p.duration) for p in packets] == [(60_000, 2000), (3_725_500, 1500)]
        (event,) = packets[1].decode()
    assert event.ass.decode().replace("\u2060", "").endswith(",," + " ".join(tricky.split()))


def said_by(speaker, segment):
    words = tuple(replace(word, speaker=speaker) for word in segment.words)
    return replace(segment, speaker=speaker, words=words)


def test_every_format_names_the_speakers_and_no_cue_holds_two():
    segments = [said_by("Ann", spoken("and so")), said_by("Bo", spoken("it goes", 0.6))]
    assert shown(*segments) == ["Ann: and so", "Bo: it goes"]
    assert "".join(formats.text(segments)) == "Ann: and so\nBo: it goes\n"
    last = json.loads(next(formats.json_record(segments, "a.wav")))["segments"][-1]
    assert [last["speaker"], *(word["speaker"] for word in last["words"])] == ["Bo"] * 3


@given(
    st.text("a 好\n", max_size=80), st.lists(st.text("ab.", min_size=1, max_size=60), min_size=1)
)
def test_a_name_counts_towards_a_cues_width(name, words):
    for cue in cues([said_by(name, spoken(" ".join(words)))]):
        assert 1 <= len(cue.lines) <= 2
        assert all(0 < cell_len(line) <= 42 and "\n" not in line for line in cue.lines)


def test_a_speakers_name_stays_text():
    segments = [said_by("<b>\n\n--> &", spoken("Hi"))]
    assert "".join(formats.text(segments)) == "<b> --> &: Hi\n"
    assert "".join(formats.vtt(cues(segments))).endswith("\n&lt;b&gt; --&gt; &amp;: Hi\n\n")
    assert "".join(formats.srt(cues(segments))).endswith("\n<\u2060b> --\u2060> &: Hi\n\n")


def test_no_speech_is_still_a_valid_vtt_file():
    assert "".join(formats.vtt([])) == "WEBVTT\n\n"


def test_a_reply_within_anothers_segment_gets_a_cue_in_its_place():
    long = Segment("One two three four five. Six seven eight nine ten.", 0, 12, speaker="A")
    reply = Segment("Yes.", 3, 4, speaker="B")
    first, second = cues([long])
    assert list(cues([long, reply])) == [first, *cues([reply]), second]
