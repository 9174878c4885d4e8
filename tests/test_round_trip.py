"""Real models, through real processes."""

import socket

import pytest

from corestage.bench.words import word_errors, words
from tests.support.servers import corestage

SENTENCES = [
    "The kettle is on.",
    "Please close the window before you leave the house.",
    "We walked along the river, and then we had dinner with some old friends.",
]


@pytest.fixture(scope="module", autouse=True)
def second_voice():
    assert corestage("pull", "en_US-john-medium").stdout == "en_US-john-medium is ready\n"


def heard(client, text, **choices):
    return " ".join(
        segment.text for segment in client.transcribe(client.speak(text, seed=1, **choices))
    )


def test_spoken_sentences_are_transcribed_back(starter):
    assert word_errors(SENTENCES, [heard(starter.client, text) for text in SENTENCES]) < 5


def test_text_in_pieces_sounds_the_same_as_whole(starter):
    text = "Dr. Lee came at 9 a.m. today (she paid 3.50.) Fine"
    whole, pieces = (list(starter.client.speak(given, seed=1)) for given in (text, iter(text)))
    assert b"".join(a.pcm16() for a in whole) == b"".join(a.pcm16() for a in pieces)
    assert len({audio.span for audio in whole}) == 2


def test_every_clause_of_an_endless_sentence_is_spoken(starter):
    things = [
        "doctor",
        "teacher",
        "farmer",
        "children",
        "captain",
        "president",
        "baker",
        "soldiers",
    ]
    text = ", ".join(
        f"and later in the morning we went down the long road to have a talk with the {t}"
        for t in things
    )
    assert len(text) > 600
    assert set(things) <= set(words(heard(starter.client, text)).split())


def test_the_readme_commands_work_without_a_server_or_any_connection(starter, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        how = {"cwd": tmp_path, "env": {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}}
        assert corestage("speak", SENTENCES[0], "-o", "out.wav", "--seed=1", **how).returncode == 0
        assert words(corestage("transcribe", "out.wav", **how).stdout) == "the kettle is on"
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()


def test_a_voice_flag_alone_chooses_the_model(starter, tmp_path):
    voice = ["--voice", "en_US-john-medium", "--seed=1"]
    assert corestage("speak", SENTENCES[1], "-o", tmp_path / "a.wav", *voice).returncode == 0
    assert corestage("speak", SENTENCES[1], "-o", tmp_path / "b.wav", "--seed=1").returncode == 0
    assert (tmp_path / "a.wav").read_bytes() != (tmp_path / "b.wav").read_bytes()
    (segment,) = starter.client.transcribe(tmp_path / "a.wav")
    assert words(segment.text) == words(SENTENCES[1])


def test_the_starter_preset_chats(starter):
    reply = starter.client.chat("What is the capital of France?", options={"temperature": 0})
    assert "Paris" in "".join(piece.text for piece in reply)


def test_the_round_trip_command_passes_a_real_voice(starter, tmp_path):
    (tmp_path / "prompts.txt").write_text("\ufeff" + "\r\n\r\n".join(SENTENCES))
    result = corestage("bench", "roundtrip", "--prompts", tmp_path / "prompts.txt")
    assert result.returncode == 0
    assert "word errors: " in result.stdout
