"""Requests through our own clients."""

import asyncio
from contextlib import closing, contextmanager, suppress
from itertools import islice

from corestage import AsyncClient, Client, Commit, Respond, TurnReport
from corestage_stages import Audio, CorestageError, DeadlineExceeded
from tests.faults.cases import EXTRA, HANG, HEARD, SPEECH, TALK, Refused, kinds_on, speech_of

KINDS, using = kinds_on("grpc")
TOKENS = 150


@contextmanager
def connected(address):
    try:
        with Client(address) as client:
            yield client
    except CorestageError as error:
        raise Refused(str(error)) from error


def joined(speech):
    return b"".join(audio.pcm16() for audio in speech)


@using(*SPEECH)
def speak(address, case):
    with connected(address) as client:
        assert joined(client.speak(case.text, options=case.speaking)) == case.speech


@using(EXTRA, f"{EXTRA}-vocoder")
def speak_with_the_extra_model(address, case):
    with connected(address) as client:
        assert joined(client.speak(case.text, model=EXTRA, options=case.speaking)) == case.speech


@using(*SPEECH)
def speak_in_pieces(address, case):
    async def heard():
        async with AsyncClient(address) as client:
            return [audio async for audio in client.speak(iter(case.text), options=case.speaking)]

    with connected(address):
        assert joined(asyncio.run(heard())) == case.speech


@using(*SPEECH)
def speak_and_leave(address, case):
    with connected(address) as client:
        with closing(client.speak(case.text, options={"repeat": 10**6})) as speech:
            start = joined(islice(speech, 3))
        assert start == 3 * speech_of(case.text.split()[0])


@using(*SPEECH)
def speak_past_a_deadline(address, case):
    with connected(address) as client, suppress(DeadlineExceeded):
        list(client.speak(case.text, options={"repeat": 10**6} | case.speaking, timeout=0.1))
        raise AssertionError("endless speech has ended")


@using("the-asr", stores=True)
def transcribe_a_file(address, case):
    with connected(address) as client:
        *_, last = client.transcribe(case.recording)
        assert (last.text, round(last.end, 3)) == (HEARD, case.seconds)


@using("the-asr", *SPEECH)
def run_a_pipeline(address, case):
    with connected(address) as client:
        outputs = client.run([case.sound], pipeline="parrot", options=case.speaking)
        assert joined(o.item for o in outputs if isinstance(o.item, Audio)) == speech_of(HEARD)


@using("the-chat")
def chat(address, case):
    with connected(address) as client:
        reply = "".join(piece.text for piece in client.chat("Hi.", options=case.chatting))
        assert reply.strip() == case.text


@using("the-decoder")
def decode(address, case):
    """Random weights on the real engine, where each word that is read or written takes pages."""
    prompt = " ".join(f"w{ord(letter) % 90}" for letter in case.text)
    with connected(address) as client:
        reply = client.chat(prompt, pipeline="decode", options={"max_tokens": TOKENS})
        assert len("".join(piece.text for piece in reply).split()) == TOKENS


@using("the-diffusion")
def generate(address, case):
    with connected(address) as client:
        assert client.generate(case.text, options=case.drawing).data == case.picture


@using(*TALK)
def talk(address, case):
    options = case.chatting | {"turn_detection": "none"}
    with connected(address) as client:
        items = [o.item for o in client.talk([case.sound, Commit(), Respond()], options=options)]
    reports = [item for item in items if isinstance(item, TurnReport)]
    for report in reports:
        if report.error:
            raise Refused(report.error)
    assert [report.question for report in reports] == [HEARD, ""]
    assert joined(item for item in items if isinstance(item, Audio)) == case.speech


@using("the-diffusion", stores=True)
def run_a_job(address, case):
    with connected(address) as client:
        job = client.jobs.submit(case.text, options=case.drawing, timeout=HANG)
        *_, job = client.jobs.watch(job.id)
        if job.error:
            raise Refused(job.error)
        assert client.jobs.fetch(job.id).data == case.picture


@using("the-diffusion", stores=True)
def cancel_a_job(address, case):
    with connected(address) as client:
        job = client.jobs.submit(case.text, options={"steps": 10**6}, timeout=HANG)
        if (job := client.jobs.cancel(job.id)).error:
            raise Refused(job.error)
        assert job.state == "cancelled"


@using()
def ask_about_the_server(address, _):
    with connected(address) as client:
        assert set(TALK) <= client.describe().stages.keys()
        assert set(TALK) <= {stage.name for stage in client.status()}
        client.jobs.list()
