"""References and stored voices, on every route. The toy says its reference back."""

import asyncio
import json

import numpy as np
import openai
import pytest
import soundfile
from wyoming.audio import AudioChunk
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeVoice

from corestage import AsyncClient, InputWarning, TurnReport
from corestage_stages import Audio, InvalidRequest
from tests.services.gateways.wyoming.test_session import exchange
from tests.support.servers import corestage, serve, toy_config, wait_for
from tests.support.voices import add, tone, wav

ANNA = tone()


def pcm(audios):
    return b"".join(audio.pcm16() for audio in audios)


class Requests:
    """What the cloning stage was asked, by the requests that carry its `option`."""

    def __init__(self, path):
        self.path, self.option = path, {"requests": str(path)}

    def __getitem__(self, field):
        return [json.loads(line)[field] for line in self.path.read_text().splitlines()]


@pytest.fixture
def asked(tmp_path):
    return Requests(tmp_path / "requests")


def recognitions(server):
    return server.metrics().get(("requests_total", "the-asr"), 0)


@pytest.mark.parametrize(("given", "passed"), [(None, "heard it"), ("Hi.", "Hi."), ("", "")])
def test_a_reference_is_transcribed_unless_its_words_are_given(cloning, asked, given, passed):
    how = {"reference": wav(ANNA), "reference_text": given, "options": asked.option}

    async def asynchronously():
        async with AsyncClient(cloning.address) as client:
            return [audio async for audio in client.speak("Hello.", pipeline="clone", **how)]

    assert pcm(cloning.client.speak("Hello.", pipeline="clone", **how)) == ANNA.pcm16()
    assert pcm(asyncio.run(asynchronously())) == ANNA.pcm16()
    assert (asked["reference_text"], asked["text"]) == ([passed] * 2, ["Hello."] * 2)


def test_the_command_passes_its_flags_and_needs_no_recogniser(cloning, asked, tmp_path):
    (tmp_path / "me.wav").write_bytes(wav(ANNA))
    command = ["speak", "Hello.", "-o", "out.wav", "--model=cloner", "-O", f"requests={asked.path}"]
    there = [*command, "--reference=me.wav", f"--server={cloning.address}"]
    for flags in (there, [*there, "--reference-text=Hi."], [*there, "--reference-text="]):
        assert corestage(*flags, cwd=tmp_path).returncode == 0
    assert corestage(*command, "--reference=me.wav", cwd=tmp_path).returncode == 0
    assert asked["reference_text"] == ["heard it", "Hi.", "", None]
    assert "needs --reference" in corestage(*command, "--reference-text=Hi.", cwd=tmp_path).stderr


def test_a_recording_is_recognised_once_however_often_it_is_used(cloning):
    add("anna", audio=tone(301))
    before = recognitions(cloning)
    for _ in range(3):
        assert pcm(cloning.client.speak("Hello.", voice="anna")) == tone(301).pcm16()
    assert recognitions(cloning) == before + 1


def test_a_reference_past_the_limit_is_left_whole_for_the_stage_to_judge(cloning, asked):
    long = tone(seconds=75)
    said = cloning.client.speak("Hi.", pipeline="clone", reference=wav(long), options=asked.option)
    assert pcm(said) == long.pcm16()
    assert asked["reference_text"] == [None]


def test_a_recogniser_that_fails_leaves_the_recording_alone_with_a_warning(asked):
    broken = toy_config("toy-unloadable", "lazy = true", kinds=("asr",))
    how = {"reference": ANNA, "options": asked.option}
    with serve(f'{broken}[stages.cloner]\nmodel = "cloner"\nlazy = true') as server:
        with pytest.warns(InputWarning, match="from the recording alone.*the-asr"):
            assert pcm(server.client.speak("Hello.", **how)) == ANNA.pcm16()
        assert asked["reference_text"] == [None]


def test_a_running_server_follows_each_change(cloning):
    def listed():
        stages = cloning.client.describe().stages
        info = Info.from_event(*exchange(cloning, Describe(), "info"))
        assert [v.name for v in stages["the-ar"].description.voices] == ["ada", "uwe"]
        return (
            [(v.name, v.language) for v in stages["the-cloner"].description.voices],
            [(v["id"], v["model"]) for v in cloning.get("/v1/audio/voices")[1]["voices"]][2:],
            [(v.name, v.languages) for v in info.tts[0].voices if v.name == "Anna"],
        )

    assert listed() == ([], [], [])
    add("Anna", "--language=de")
    grpc, http, wyoming = listed()
    assert (grpc, http[0], wyoming) == ([("Anna", "de")], ("Anna", "cloner"), [("Anna", ["de"])])
    assert pcm(cloning.client.speak("Hello.", voice="anna")) == ANNA.pcm16()
    add("Anna", "--replace", audio=tone(330))
    assert pcm(cloning.client.speak("Hello.", voice="anna")) == tone(330).pcm16()
    corestage("voices", "remove", "anna")
    assert listed() == ([], [], [])
    add("Hanna")
    with pytest.raises(InvalidRequest, match="voice 'anna' not found; did you mean 'Hanna'"):
        list(cloning.client.speak("Hello.", voice="anna", pipeline="clone"))


def test_a_stored_voices_words_and_language_are_defaults(cloning, asked):
    add("uta", "--language=de-AT", "--reference-text=Servus.")
    add("quiet", "--reference-text=")
    add("aino", "--language=fi")  # which the model does not list
    for how in (
        {"voice": "uta"},
        {"voice": "uta", "language": "en", "reference_text": ""},
        {"voice": "quiet"},
        {"voice": "aino"},
    ):
        list(cloning.client.speak("5", options=asked.option, **how))
    assert asked["reference_text"] == ["Servus.", "", "", "heard it"]
    assert asked["language"] == ["de-AT", "en", "", ""]
    assert asked["text"] == ["fünf", "five", "five", "five"]
    assert set(asked["voice"]) == {""}


def test_a_config_may_choose_a_stored_voice_or_turn_transcription_off(cloning, asked):
    add("Herald")
    for how in ({"pipeline": "announce"}, {"pipeline": "plain-cloner", "voice": "herald"}):
        assert pcm(cloning.client.speak("Hello.", options=asked.option, **how)) == ANNA.pcm16()
    assert asked["reference_text"] == ["heard it", ""]


def test_a_stored_voice_sounds_as_its_file_does_at_any_rate(cloning):
    add("anna", audio=(recording := tone(seconds=60, rate=44_100)))
    stored = pcm(cloning.client.speak("Hello.", voice="anna"))
    given = pcm(cloning.client.speak("Hello.", reference=wav(recording), pipeline="clone"))
    assert len(stored) == 2 * 60 * 24_000 and stored == given


def test_the_command_speaks_in_a_stored_voice_with_no_server(tmp_path):
    add("Anna")
    corestage("speak", "Hello.", "--model=cloner", "--voice=anna", "-o", tmp_path / "out.wav")
    assert soundfile.read(tmp_path / "out.wav", dtype="int16")[0].tobytes() == ANNA.pcm16()


def test_openai_clients_name_a_stored_voice(cloning, asked):
    add("Anna")
    add("alloy", audio=tone(330))

    def speak(voice, model="tts-1", **options):
        how = {"response_format": "pcm", "extra_body": {"options": asked.option | options}}
        return cloning.openai.audio.speech.create(
            model=model, voice=voice, input="Hi.", **how
        ).read()

    assert speak("anna") == speak({"id": "Anna"}, "clone", reference_text="") == ANNA.pcm16()
    assert asked["reference_text"] == ["heard it", ""]
    assert speak("alloy") == tone(330).pcm16()
    with pytest.raises(openai.BadRequestError, match="cannot clone"):
        cloning.openai.audio.speech.create(model="speak", voice="anna", input="Hi.")


def test_wyoming_names_a_stored_voice(cloning):
    add("Anna")
    events = exchange(cloning, Synthesize("Hello.", SynthesizeVoice("Anna")), "audio-stop")
    assert b"".join(AudioChunk.from_event(e).audio for e in events[1:-1]) == ANNA.pcm16()


def test_a_later_stage_clones_while_the_only_place_in_the_recogniser_is_wanted(cloning, asked):
    add("anna", audio=(recording := tone(302, rate=16_000)))
    outputs = cloning.client.run([ANNA], pipeline="mimic", voice="anna", options=asked.option)
    said = [output.item for output in outputs if isinstance(output.item, Audio)]
    assert sum(audio.seconds for audio in said) == recording.seconds
    assert (asked["reference_text"], asked["text"]) == (["heard it"], ["heard it"])


def test_a_conversation_answers_in_a_stored_voice(cloning, question):
    add("anna", audio=(recording := tone(303)))
    pause = Audio(np.zeros(question.sample_rate, np.float32), question.sample_rate)
    items = [output.item for output in cloning.client.talk([question, pause], voice="anna")]
    assert [item.error for item in items if isinstance(item, TurnReport)] == [""]
    assert pcm(item for item in items if isinstance(item, Audio)) == recording.pcm16()


def test_a_job_whose_pipeline_speaks_takes_a_stored_voice(cloning, asked):
    add("anna", "--reference-text=Hi.")
    job = cloning.client.jobs.submit("Hello.", voice="anna", options=asked.option)
    wait_for(
        lambda: [j for j in cloning.client.jobs.list() if j.id == job.id and j.state == "done"]
    )
    assert asked["reference_text"] == ["Hi."]


def test_a_models_own_voice_wins_unless_a_model_that_clones_is_named(cloning):
    own = pcm(cloning.client.speak("Hello.", voice="ada"))
    add("ada")
    how = {"voice": "ada", "input": "Hello.", "response_format": "pcm"}
    assert pcm(cloning.client.speak("Hello.", voice="ada")) == own
    assert cloning.openai.audio.speech.create(model="tts-1", **how).read() == own
    assert pcm(cloning.client.speak("Hello.", voice="ada", model="cloner")) == ANNA.pcm16()
    assert cloning.openai.audio.speech.create(model="clone", **how).read() == ANNA.pcm16()


def test_what_cannot_be_done_with_a_stored_voice_says_why(cloning, folder):
    add("bob")
    next(folder.iterdir()).write_text("damaged")
    add("anna")
    for how, cause in (
        ({"voice": "anna", "pipeline": "speak"}, "'anna' is a stored voice.*cannot clone"),
        ({"voice": "anna", "reference": ANNA}, "or a recording, not both"),
        ({"voice": "bob"}, "the stored voice 'bob' is damaged"),
    ):
        with pytest.raises(InvalidRequest, match=cause):
            list(cloning.client.speak("Hello.", **how))
    offered = cloning.client.describe().stages["the-cloner"].description.voices
    assert [voice.name for voice in offered] == ["anna"]
