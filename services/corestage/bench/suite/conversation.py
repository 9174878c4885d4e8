"""From a question's last sound to the reply's first audio, beside Pipecat and an earlier commit.

CORESTAGE_TURN_MODEL may name a copy of Smart Turn.
"""

import warnings
from functools import partial

import numpy as np

from corestage import TruncatedWarning
from corestage.bench import conversation
from corestage.bench.suite.measuring import speech_data, turn_model_name
from corestage.bench.suite.pipecat_peer import Ask, pipecat
from corestage.bench.suite.places import BUILD, program
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.turns import in_turn, ratio
from corestage.deployment import turn_model
from corestage_runtime.audio.smart_turn import REPOSITORY
from corestage_stages import Audio
from tests.support.servers import STARTER, serve
from tests.support.speech import RATE, read

PEER = "Pipecat, faster-whisper, llama.cpp and Piper"
EARLIER = f"{OURS} at 3a9015f"
QUESTIONS = (
    *conversation.QUESTIONS,
    "Where does the next train to Glasgow leave from?",
    "How long should I boil an egg?",
    "Remind me to water the plants on Friday.",
    "Which planet is closest to the sun?",
    "Do you know a good name for a dog?",
    "I need a recipe for tomato soup.",
    "Are bananas good for you?",
)


def smart_turn() -> str:
    turn_model.pull(model := turn_model_name())
    return model


def main() -> None:
    warnings.simplefilter("ignore", TruncatedWarning)
    (folder := BUILD / "conversation").mkdir(parents=True, exist_ok=True)
    its_cache = {"CORESTAGE_CACHE": str(folder / "cache")}
    with (
        pipecat(folder, conversation.REPLY_TOKENS) as (peer, versions),
        serve(program=[program("earlier"), "-m", "corestage"], env=its_cache) as earlier,
        serve(STARTER.replace(REPOSITORY, smart_turn())) as ours,
    ):
        questions = [conversation.recorded(ours.client, text) for text in QUESTIONS]
        command = read({"audio": speech_data() / "commands/turn_on_living_room_lamp.wav"})
        questions.append(conversation.trimmed(Audio(command, RATE)))
        contenders: dict[str, Ask] = {
            PEER: peer,
            EARLIER: partial(conversation.time_turn, earlier.client),
            OURS: partial(conversation.time_turn, ours.client),
        }
        hello = conversation.recorded(ours.client, "What is your name?")
        turns = in_turn(contenders, questions, warm_up=hello)

    def figures(who: str, name: str) -> list[float]:
        return [turn[name] for turn in turns[who] if turn[name] is not None]

    def median(who: str, name: str) -> str:
        return f"{np.median(figures(who, name)):.0f} ms"

    costs = {who: figures(who, "from_last_sound_ms") for who in turns}
    assert min(costs[OURS]) > 0, "a reply came before the end of its question"
    notes = {
        PEER: f"The transcript takes until {median(PEER, 'transcript_ms')}",
        EARLIER: f"{median(EARLIER, 'silence_ms')} of it is silence",
        OURS: f"{ratio(costs[OURS], costs[EARLIER]):.2f} of the time at 3a9015f",
    }
    with reporting(**versions) as report:
        report.compare(
            "From a question's last sound to the spoken reply", "ms", costs, 0, notes, OURS
        )
        stops = {who: figures(who, "stop_ms") for who in (EARLIER, OURS)}
        report.compare("From speaking over a reply to silence", "ms", stops)


if __name__ == "__main__":
    main()
