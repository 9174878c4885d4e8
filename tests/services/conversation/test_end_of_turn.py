import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from corestage import TurnReport
from corestage.conversation.end_of_turn import is_backchannel, silence_needed
from corestage.conversation.turn_options import TurnDetection, turn_detection
from corestage.deployment.config import ServerConfig
from corestage.orchestrator.chain import Hop
from corestage_stages import Audio, InvalidRequest, Request
from tests.support.servers import TOY_CHAT, serve, toy_config
from tests.support.smart_turn import stand_in

SEMANTIC = TurnDetection("semantic", silence=2)


@pytest.mark.parametrize(
    ("text", "finished", "seconds"),
    [
        ("Is it raining?", 0.85, 0.2),
        ("Hello. Set an alarm for 7 am.", 0.85, 0.2),
        ("今何時ですか？", 0.95, 0.2),
        ("Is it raining?", 0.6, 0.6),
        ("It was raining.", 0.95, 0.6),
        ("Stop.", 0.05, 0.6),
        ("It was raining.", 0.05, 1),
        ("Can you book a flight to", 0.05, 2),
        ("I want a pizza and, um.", 0.99, 2),
        ("Can you tell me...", 0.99, 2),
        ("Is it raining?", None, 0.6),
        ("Is it raining, or", None, 2),
        ("", None, 0.6),
    ],
)
def test_the_wait_follows_from_the_words_and_the_sound(text, finished, seconds):
    assert silence_needed(text, finished, SEMANTIC) == seconds
    assert silence_needed(text, finished, replace(SEMANTIC, silence=0.3)) == min(seconds, 0.3)


def test_eagerness_shortens_the_wait():
    waits = [
        silence_needed("It was raining.", 0.95, detection_of(turn_eagerness=eagerness))
        for eagerness in ("high", "auto", "low")
    ]
    assert waits == [0.2, 0.6, 1]


@pytest.mark.parametrize(
    "text", ["No.", "Wait!", "Um, stop.", "Yeah, but", "Are you sure?", "等等"]
)
def test_words_that_ask_for_the_turn_are_no_backchannel(text):
    assert not is_backchannel(text)


def detection_of(model="", **options):
    stage = SimpleNamespace(plan=SimpleNamespace(server=ServerConfig(turn_model=str(model))))
    options = options and {"turn_detection": "semantic"} | options
    return turn_detection(Hop(stage, Request(options=options)))


def test_detection_is_semantic_by_default_only_where_the_model_is(tmp_path):
    assert detection_of() == detection_of("nobody/absent") == TurnDetection("silence", 0.6)
    assert detection_of(stand_in(tmp_path, 0.9)).mode == "semantic"
    assert detection_of(turn_detection="semantic") == SEMANTIC


@pytest.mark.parametrize("option", ["detection", "eagerness", "silence", "threshold", "lead_in"])
def test_a_wrong_option_is_named(option):
    with pytest.raises(InvalidRequest, match=f"turn_{option} must be .*, not 'soon'"):
        detection_of(**{f"turn_{option}": "soon"})


def test_a_server_with_the_model_answers_before_the_silence_rule_would(question, tmp_path):
    config = f'server.turn_model = "{stand_in(tmp_path, 0.99)}"\n'
    config += toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT
    quiet = Audio(np.zeros(question.sample_rate // 2, np.float32), question.sample_rate)
    eager = {"turn_eagerness": "high"}
    answered, waited = threading.Event(), []

    def microphone():
        yield from (question, quiet)
        waited.append(answered.wait(30))

    with (
        serve(config) as server,
        closing(server.client.talk(microphone(), options=eager)) as outputs,
    ):
        report = next(output.item for output in outputs if isinstance(output.item, TurnReport))
        answered.set()
    assert report.reply and all(waited)
    assert 0.19 <= report.silence_seconds < 0.55
