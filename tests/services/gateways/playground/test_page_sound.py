"""What depends on real models: words in time with their sound, dictation, and echo."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import downloaded, opened, part, playground, press, shoot
from tests.support.servers import STARTER, serve

pytestmark = pytest.mark.slow  # a browser plays and records in real time

REPLY = "The lamp in the living room is on now, and the curtains are closed."
# The microphone also hears all that the page plays, a little later. The browser's own echo
# cancellation never sees this sound, as with a loudspeaker that it cannot cope with.
ROOM = """
    const connect = AudioNode.prototype.connect;
    AudioNode.prototype.connect = function (target, ...more) {
        if (target instanceof AudioDestinationNode) window.loudspeaker = this;
        return connect.call(this, target, ...more);
    };
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (how) => {
        const { context } = loudspeaker;
        window.air = new MediaStreamAudioDestinationNode(context);
        window.echo = new GainNode(context, { gain: 0.6 });
        loudspeaker.connect(new DelayNode(context, { delayTime: 0.1 })).connect(echo).connect(air);
        context.createMediaStreamSource(await open(how)).connect(air);
        return air.stream;
    };
"""
# So that even a slow machine has heard the user before the reply is over.
LENGTHEN_REPLIES = """(reply) => {
    const { send } = WebSocket.prototype;
    WebSocket.prototype.send = function (data) {
        WebSocket.prototype.send = send;
        this.send(JSON.stringify({ type: "update", options: { reply } }));
        this.send(data);
    };
}"""
# The user says it every 6 s. On a slow machine, the first may come too soon.
SPEAK_OVER = """async (bytes) => {
    const { context } = air;
    const said = await context.decodeAudioData(new Uint8Array(bytes).buffer);
    const buffer = context.createBuffer(1, 6 * context.sampleRate, context.sampleRate);
    buffer.copyToChannel(said.getChannelData(0), 0);
    const voice = new AudioBufferSourceNode(context, { buffer, loop: true });
    const { start } = AudioBufferSourceNode.prototype;
    voice.connect(air);
    AudioBufferSourceNode.prototype.start = function (when) {
        AudioBufferSourceNode.prototype.start = start;
        this.start(when);
        voice.start(when + 3);
    };
}"""
NO_GATE = "export class EchoGate { passes() { return true; } }"


@pytest.fixture(scope="module")
def server():
    """The default models, but for a chat model whose reply is known."""
    chat = f'plugin = "toy-chat"\nmodel = "chatter"\noptions = {{ reply = "{REPLY}" }}'
    config, replaced = re.subn(r"(?<=\[stages.chat]\n)(\w+ = .*\n)+", f"{chat}\n", STARTER)
    assert replaced
    with serve(config) as server:
        yield server


def test_words_light_up_as_they_are_said_and_play_when_clicked(browser, server):
    with playground(browser, server) as page:
        view = opened(page, "Speak")
        part(view, "text").fill("😀 It costs $5.\nThat is all.")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("of speech")
        words = view.locator(".word")
        expect(words).to_have_text(["It", "costs", "$5", "That", "is", "all"], use_inner_text=True)
        expect(view.get_by_role("button", name="Play")).to_be_visible()  # it has come to its end
        page.evaluate(
            """() => {
                window.lit = new Set();
                const word = speak.getElementsByClassName("lit");
                const note = () => word.length && lit.add(word[0].textContent);
                new MutationObserver(note).observe(speak, { attributes: true, subtree: true });
            }"""
        )
        words.nth(2).click()
        expect(view.get_by_role("button", name="Play")).to_be_visible()
        lit = page.evaluate("[...lit]")
        assert lit[0] == "$5"
        assert len(lit) > 1
        assert lit == [word for word in ("$5", "That", "is", "all") if word in lit]


def test_dictation_shows_words_and_a_level_while_the_user_speaks(browser, server):
    with playground(browser, server) as page:
        view = opened(page, "Transcribe")
        page.evaluate(
            """() => {
                const meter = microphone.querySelector("meter");
                window.loudest = 0;
                const note = () => (loudest = Math.max(loudest, meter.value));
                new MutationObserver(note).observe(meter, { attributes: true });
            }"""
        )
        press(view, "Dictate")
        expect(part(view, "segments")).to_contain_text("living room", ignore_case=True)
        assert page.evaluate("loudest") > 0.5
        shoot(page, "dictation")
        press(view, "Stop")
        expect(part(view, "status")).to_contain_text("Dictated")
        assert b"living room lamp" in downloaded(view, "Download SRT subtitles")[1].lower()
        expect(view.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_a_reply_is_not_interrupted_by_its_own_sound_but_is_by_the_user(browser, server, speech):
    with playground(browser, server, ROOM) as page:
        view = opened(page, "Talk")
        questions = view.locator(".question:not(:empty)")
        press(view, "Start talking")
        expect(view.locator("small", has_text="piper-vocoder")).to_be_visible()  # its report
        expect(view.locator(".reply:not(:empty)")).to_have_text([REPLY])
        expect(view.locator("s")).to_have_count(0)
        expect(questions).to_have_text([re.compile("living room", re.I)])

        page.evaluate("echo.gain.value = 0.01")  # as when the browser has cancelled it
        page.evaluate(LENGTHEN_REPLIES, f"{REPLY} " * 8)
        page.evaluate(SPEAK_OVER, list((speech / "commands/what_time_is_it.wav").read_bytes()))
        view.get_by_label("Or type").fill("Again.")
        page.keyboard.press("Enter")
        expect(questions).to_contain_text(["living room", "Again.", "time"], ignore_case=True)
        expect(view.locator("s").first).to_be_visible()
        shoot(page, "interrupted")


def test_without_the_pages_own_gate_that_reply_would_interrupt_itself(browser, server):
    with playground(browser, server, ROOM) as page:
        page.route(
            "**/echo.js", lambda route: route.fulfill(body=NO_GATE, content_type="text/javascript")
        )
        page.reload()
        page.evaluate(LENGTHEN_REPLIES, f"{REPLY} " * 8)
        press(view := opened(page, "Talk"), "Start talking")
        expect(view.locator("s").first).to_be_visible()


def test_with_interruptions_off_nothing_passes_until_the_echo_has_died(browser, server):
    with playground(browser, server) as page:
        passed = page.evaluate(
            """async () => {
                const { EchoGate } = await import("./playground/echo.js");
                return [true, false].map((interruptible) => {
                    const gate = Object.assign(new EchoGate(), { interruptible });
                    const passing = (blocks, heard, played) =>
                        Array.from({ length: blocks }).filter(() => gate.passes(heard, played));
                    const stretches = [[100, 0.01, 0.5], [10, 0.9, 0.5], [50, 0.9, 0]];
                    return stretches.map((stretch) => passing(...stretch).length);
                });
            }"""
        )
    assert passed == [[0, 10, 50], [0, 0, 11]]
