import base64
import json
import socket
from itertools import groupby

import av
import numpy as np
import pytest
import soxr
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from corestage.gateways.openai.realtime.audio import Decoder, Encoder
from corestage_stages import Audio
from tests.support.realtime import RATE, pcm, realtime
from tests.support.servers import Journal, serve, toy_config, wait_for

WORDS = "Aaaa bbbb cccc dddd. Eeee ffff gggg hhhh."  # the toy voice takes 0.1 s for each
LIGHT = {"type": "function", "name": "light", "parameters": {"type": "object"}}
TRANSCRIPTION = "conversation.item.input_audio_transcription"


@pytest.fixture
def line(toys, tmp_path):
    """A session with toy stages. Once it has closed, nothing may be left running."""
    with realtime(toys) as line:
        noted = tmp_path / "prompts"
        line.options = {"reply": WORDS, "prompts": str(noted)}
        line.prompt = lambda: json.loads(noted.read_text().splitlines()[-1])
        line.update(options=line.options, audio=heard(turn_detection={"type": "server_vad"}))
        yield line
    wait_for(lambda: not in_use(toys))


def heard(**choices):
    return {"input": choices}


def in_use(server):
    """An open session counts twice: it keeps the recogniser and the chat model loaded."""
    return sum(stage["active"] for stage in server.stages().values())


def transcript(response):
    return response.output[0].content[0].transcript.strip()


def test_a_spoken_question_gets_the_protocols_events_in_their_order(line, question):
    line.update(instructions="Be brief.", audio=heard(transcription={"model": "whisper-1"}))
    line.seen.clear()
    line.append(bytes(2 * RATE) + pcm(question, silence=1))
    response = line.until("response.done").response
    order = [kind for kind, _ in groupby(event.type for event in line.seen)]
    assert [kind for kind in order if not kind.endswith(".delta")] == [
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        f"{TRANSCRIPTION}.completed",
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.content_part.added",
        "response.output_audio.done",
        "response.output_audio_transcript.done",
        "response.content_part.done",
        "response.output_item.done",
        "conversation.item.done",
        "response.done",
    ]
    started, stopped, committed = line.seen[:3]
    assert 500 < started.audio_start_ms < 1100
    assert stopped.audio_end_ms == pytest.approx(1600 + 1000 * question.seconds, abs=300)
    asked, answered = line.of("conversation.item.added")
    assert {started.item_id, committed.item_id, asked.item.id} == {answered.previous_item_id}
    assert line.deltas(TRANSCRIPTION) == ["heard it"]
    assert "".join(line.deltas("response.output_audio_transcript")).strip() == WORDS
    assert (response.status, transcript(response)) == ("completed", WORDS)
    assert response.usage.output_tokens == 8
    assert len(line.audio()) == pytest.approx(2 * 0.8 * RATE, abs=RATE)
    assert line.prompt() == [["system", "Be brief."], ["user", "heard it"]]


def test_speech_cancels_a_response_and_truncating_keeps_what_was_played(line, question, tmp_path):
    journal = Journal(tmp_path / "journal")
    line.update(options=line.options | journal.option | {"repeat": 10})  # a second for each word
    line.append(pcm(question, silence=1))
    while len(line.audio()) < 2 * 2.5 * RATE:
        item = line.until("response.output_audio.delta").item_id
    line.update(options=line.options)
    line.append(pcm(question))
    line.until("input_audio_buffer.speech_started")
    sent = len(line.audio())
    response = line.until("response.done").response
    assert (response.status, response.status_details.reason) == ("cancelled", "turn_detected")
    assert (response.output[0].status, len(line.audio())) == ("incomplete", sent)
    wait_for(lambda: journal.count("vocoder open") == journal.count("vocoder close"))
    assert journal.count("vocoder output") < 80
    truncate = {"type": "conversation.item.truncate", "item_id": item, "content_index": 0}
    assert line.refusal(truncate | {"audio_end_ms": 9000}).param == "audio_end_ms"
    line.sdk.send(truncate | {"audio_end_ms": 1500})
    assert line.until("conversation.item.truncated").audio_end_ms == 1500
    line.sdk.conversation.item.retrieve(item_id=item)
    kept = line.until("conversation.item.retrieved").item.content[0].transcript
    assert kept and WORDS.startswith(kept) and len(kept) < 20
    line.append(bytes(2 * RATE))
    assert line.until("response.done").response.status == "completed"
    assert line.prompt() == [["user", "heard it"], ["assistant", kept], ["user", "heard it"]]


def test_a_call_in_mid_reply_is_answered_and_the_reply_goes_on(line):
    scripted = {
        "preamble": "One moment.",
        "arguments": '{"on": true}',
        "thought": "Hmm",
        "pause": 0.1,
    }
    assert line.update(tools=[LIGHT], options=line.options | scripted).tools[0].name == "light"
    line.type("The light, please.")
    line.sdk.response.create()
    call = line.until("response.function_call_arguments.done")
    assert (call.name, call.arguments) == ("light", '{"on": true}')
    assert "".join(line.deltas("response.function_call_arguments")) == call.arguments
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "lit"}
    line.sdk.conversation.item.create(item=result)
    line.sdk.response.create(response={"options": line.options})  # while the first still speaks
    first, second = (line.until("response.done").response for _ in range(2))
    assert [(item.type, item.status) for item in first.output] == [
        ("message", "completed"),
        ("function_call", "completed"),
    ]
    assert (transcript(first), transcript(second)) == ("One moment.", f"{WORDS} lit")
    spoken = [event.response_id for event in line.of("response.output_audio.delta")]
    assert [id for id, _ in groupby(spoken)] == [first.id, second.id]
    assert line.prompt()[1:] == [
        ["assistant", "One moment.", [[call.call_id, "light", call.arguments]]],
        ["tool", "lit", call.call_id],
    ]
    forced = line.respond(tool_choice={"type": "function", "name": "light"}, options={})
    assert [item.type for item in forced.output] == ["function_call"]


def test_manual_turns_are_committed_cleared_and_answered_when_asked(line, question):
    session = line.update(audio=heard(turn_detection=None, transcription={}))
    assert session.audio.input.turn_detection is None
    commit = {"type": "input_audio_buffer.commit", "event_id": "mine"}
    line.append(pcm(question, silence=1))
    line.sdk.input_audio_buffer.clear()
    line.until("input_audio_buffer.cleared")
    empty = line.refusal(commit)
    assert (empty.code, empty.event_id) == ("input_audio_buffer_commit_empty", "mine")
    line.append(pcm(question, silence=1))
    line.sdk.send(commit)
    seconds = line.until(f"{TRANSCRIPTION}.completed").usage.seconds
    assert seconds == pytest.approx(question.seconds + 1, abs=0.01)
    response = line.respond(metadata={"client_event_id": "7"}, output_modalities=["text"])
    assert response.output[0].content[0].text.strip() == WORDS
    (created,) = line.of("response.created")
    assert created.response.metadata == {"client_event_id": "7"}
    assert not line.audio() and not line.of("input_audio_buffer.speech_started")
    assert line.prompt() == [["user", "heard it"]]
    assert transcript(line.respond()) == WORDS


def test_detection_can_leave_responses_to_the_client(line, question):
    quiet = {"type": "semantic_vad", "create_response": False, "interrupt_response": False}
    told = line.update(audio=heard(turn_detection=quiet | {"eagerness": "high"}))
    assert told.audio.input.turn_detection.model_dump() == quiet | {"eagerness": "high"}
    line.sdk.response.create(response={"options": line.options | {"word_seconds": 0.1}})
    line.until("response.output_audio_transcript.delta")
    line.append(pcm(question, silence=1.5))
    while not (line.of("response.done") and line.of("input_audio_buffer.committed")):
        line.next()
    assert line.of("response.done")[0].response.status == "completed"
    line.respond()
    assert len(line.of("response.created")) == 2
    assert [role for role, _ in line.prompt()] == ["user", "assistant", "user"]


def test_a_response_can_be_cancelled_cut_short_or_fail(line, toys):
    line.type("Go on.")
    line.sdk.response.create(response={"options": line.options | {"repeat": 100}})
    line.until("response.output_audio.delta")
    busy = line.refusal({"type": "response.create"})
    assert busy.code == "conversation_already_has_active_response"
    line.sdk.response.cancel()
    assert line.until("response.done").response.status_details.reason == "client_cancelled"
    assert in_use(toys) == 2
    assert line.refusal({"type": "response.cancel"}).code == "response_cancel_not_active"
    short = line.respond(max_output_tokens=2)
    assert (short.status, short.status_details.reason) == ("incomplete", "max_output_tokens")
    failed = line.respond(options=line.options | {"fault": "vocoder:raise"})
    assert failed.status == "failed" and "out of cheese" in failed.status_details.error.message
    assert line.respond().status == "completed"


def test_items_are_placed_deleted_and_kept_out_of_the_conversation(line, question):
    line.update(output_modalities=["text"], instructions="Be brief.")
    line.type("Second.", id="second")
    line.type("Wrong.", id="wrong")
    assert line.type("First.", previous="root", id="first").previous_item_id is None
    assert line.type("Yes?", "assistant", previous="first").previous_item_id == "first"
    line.type("Be kind.", "system", previous="root")
    line.sdk.conversation.item.delete(item_id="wrong")
    assert line.until("conversation.item.deleted").item_id == "wrong"
    aside = line.respond(conversation="none", input=[{"type": "item_reference", "id": "second"}])
    assert (aside.conversation_id, line.prompt()[1:]) == (None, [["user", "Second."]])
    recording = {"type": "input_audio", "audio": base64.b64encode(pcm(question)).decode()}
    line.add({"type": "message", "role": "user", "content": [recording]})
    line.respond()
    assert line.prompt() == [
        ["system", "Be brief.\n\nBe kind."],
        ["user", "First."],
        ["assistant", "Yes?"],
        ["user", "Second. heard it"],
    ]


def test_a_malformed_event_gets_an_error_and_changes_nothing(line):
    def session(**fields):
        return {"type": "session.update", "session": {"instructions": "Never."} | fields}

    def item(**fields):
        return {"type": "conversation.item.create", "item": fields}

    line.type("Hello.", id="taken")
    picture = [{"type": "input_image", "image_url": "data:,"}]
    for event, code, named in [
        ("{", "invalid_json", "not valid JSON"),
        (b"\xff\x00", "invalid_json", "not valid JSON"),
        ("[]", "invalid_json", "object"),
        ("[" * 100_000, "invalid_json", "not valid JSON"),
        (session(instructions="\ud800"), "invalid_json", "surrogate"),
        ({}, "invalid_value", "type"),
        ({"type": ["session.update"], "event_id": 1}, "invalid_value", "type"),
        ({"type": "input_audio_buffer.append"}, "missing_required_parameter", "audio"),
        ({"type": "input_audio_buffer.append", "audio": "é!"}, "invalid_value", "base64"),
        (session(modalities=["text"]), "unknown_parameter", "session.modalities"),
        (session(audio=7), "invalid_value", "session.audio"),
        (session(audio=heard(format={"rate": 16_000})), "invalid_value", "24000"),
        (session(audio={"output": {"voice": "adda"}}), "voice_not_found", "'ada'"),
        (session(tools=[{"type": "mcp"}]), "invalid_value", "session.tools.0.type"),
        (session(options={"turn_silense": 1}), "option_not_found", "turn_silence"),
        (session(model="nobody"), "model_not_found", "nobody"),
        (item(type="message", role="user", content=picture), "invalid_value", "content.0.type"),
        (item(type="message"), "invalid_value", "role"),
        (item(type="message", role="user", id="taken"), "item_create_duplicate_item_id", "taken"),
        (item(type="function_call_output", call_id="c"), "invalid_value", "call 'c'"),
        (
            {"type": "conversation.item.retrieve", "item_id": "x"},
            "item_retrieve_invalid_item_id",
            "x",
        ),
    ]:
        error = line.refusal(event)
        assert (error.type, error.code) == ("invalid_request_error", code), event
        assert named in error.message
    assert line.refusal({"type": "nothing", "event_id": "mine"}).event_id == "mine"
    assert line.respond().status == "completed"
    assert line.prompt() == [["user", "Hello."]]


def test_a_dropped_socket_leaves_nothing_running(toys, question, tmp_path):
    journal = Journal(tmp_path / "journal")
    with realtime(toys) as line:
        line.update(options=journal.option | {"reply": WORDS, "repeat": 1000})
        line.append(pcm(question, silence=3))
        line.until("response.output_audio.delta")
        assert in_use(toys) > 2
        line.sdk._connection.socket.shutdown(socket.SHUT_RDWR)  # with no closing handshake
        wait_for(lambda: not in_use(toys))
    for kind in ("asr", "ar", "vocoder"):
        wait_for(lambda k=kind: journal.count(f"{k} open") == journal.count(f"{k} close") > 0)


def test_a_server_that_only_transcribes_has_sessions_and_holds_them_to_its_limits(question):
    limits = "[limits]\nstreams = 1\naudio_seconds = 10\ntext_characters = 100\n"
    with serve(limits + toy_config(kinds=("asr",))) as server:
        with pytest.raises(InvalidStatus, match="404"), realtime(server, model="nobody"):
            pass
        with realtime(server) as line:
            assert line.seen[0].session.type == "transcription"
            assert "only listens" in line.refusal({"type": "response.create"}).message
            line.type("x" * 60)
            with pytest.raises(AssertionError, match="text_characters = 100"):
                line.type("x" * 60)
            with pytest.raises(AssertionError, match="streams = 1"), realtime(server):
                pass
            line.append(bytes(2 * 11 * RATE), piece=1 << 20)
            assert "audio_seconds = 10" in line.until("error").error.message
            with pytest.raises(ConnectionClosedError):
                line.next()
        with realtime(server) as line:
            line.append(pcm(question, silence=3))
            assert line.until(f"{TRANSCRIPTION}.completed").transcript == "heard it"


@pytest.mark.parametrize(("encoding", "codec"), [("audio/pcmu", "mulaw"), ("audio/pcma", "alaw")])
def test_g711_is_read_as_ffmpeg_reads_it_and_written_to_the_nearest_level(encoding, codec):
    decoder = av.CodecContext.create(f"pcm_{codec}", "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    levels = frame.to_ndarray()[0] / 32768
    ours = Decoder().decode(base64.b64encode(bytes(range(256))).decode(), encoding)
    assert np.array_equal(ours.samples, levels)
    ramp = np.linspace(-1, 1, 5001, dtype=np.float32)
    again = Decoder().decode(Encoder(encoding).encode(Audio(ramp, 8000)), encoding).samples
    assert abs(again - ramp) == pytest.approx(abs(ramp[:, None] - levels).min(axis=1), abs=1e-6)


def test_a_real_model_makes_a_call_that_fits_and_reads_its_result(starter):
    switch = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    with realtime(starter) as line:
        line.update(tools=[LIGHT | {"parameters": switch}, {"type": "function", "name": "clock"}])
        line.type("Turn on the light.")
        forced = {"tool_choice": {"type": "function", "name": "light"}}
        (call,) = line.respond(**forced, options={"chat.temperature": 0}).output
        assert json.loads(call.arguments)["on"] in (True, False)
        line.add({"type": "function_call_output", "call_id": call.call_id, "output": "It is on."})
        before = line.of("response.done")[0].response.usage.input_tokens
        after = line.respond(max_output_tokens=3, output_modalities=["text"]).usage.input_tokens
        assert after > before


def test_real_models_hold_a_telephone_call_and_transcribe_its_reply(starter, question):
    telephone = {"format": {"type": "audio/pcmu"}}
    samples = np.pad(soxr.resample(question.samples, question.sample_rate, 8000), (0, 24_000))
    with realtime(starter) as line:
        audio = {"input": telephone | {"transcription": {"language": "en"}}, "output": telephone}
        line.update(audio=audio, options={"chat.temperature": 0}, max_output_tokens=12)
        line.sdk.input_audio_buffer.append(audio=Encoder("audio/pcmu").encode(Audio(samples, 8000)))
        assert "capital of France" in line.until(f"{TRANSCRIPTION}.completed").transcript
        assert "Paris" in transcript(line.until("response.done").response)
        reply = line.audio()
    with realtime(starter, model="gpt-4o-transcribe", intent="transcription") as line:
        line.update(audio=heard(turn_detection=None, **telephone))
        line.append(reply)
        line.sdk.input_audio_buffer.commit()
        words = line.until(f"{TRANSCRIPTION}.completed")
        assert "Paris" in words.transcript and words.languages[0].code == "en"
