"""Runs the manual's commands and Python as they are written, a page at a time.

The commands, servers and stage processes are real. The models are stand-ins without weights
(`support/manual/stand_ins.py`), so this shows that an example works, and not how well.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby

import pytest

from tests.support import programs
from tests.support.manual.inputs import make_input
from tests.support.manual.reader import keeps_running, new_reader
from tests.support.manual.stand_ins import HEARD, REPLY
from tests.support.pages import PAGES, ROOT, blocks, commands, tokens, write_files


@dataclass
class Page:
    given: str = ""
    """The files that the reader has."""
    served: bool = False
    """Whether it expects `corestage serve` to be running already."""
    makes: str = ""
    prints: tuple = ()


RUN = {
    "README.md": Page(served=True, makes="out.wav", prints=(f"{HEARD}\n{HEARD}\n{REPLY}",)),
    "docs/agents.md": Page(
        served=True,
        makes="reply.wav assistant.toml",
        prints=(f"Corestage: {REPLY}", f"{HEARD} -> {REPLY}"),
    ),
    "docs/chat.md": Page(served=True, prints=("{}", "name='Ann' age=31", f"{REPLY}\n{REPLY}")),
    "docs/clients.md": Page(
        served=True, makes="kettle.mp3", prints=(f'"text": "{REPLY}"', f"{HEARD}\n{REPLY}")
    ),
    "docs/commands.md": Page(prints=(HEARD,)),
    "docs/configuration.md": Page(given="german.wav speech.wav", makes="english.wav picture.png"),
    "docs/deploying.md": Page(makes="compose.override.yaml"),
    "docs/diffusion.md": Page(given="flux-2-klein-4b-Q4_0.gguf", makes="outputs/*.png"),
    "docs/engines.md": Page(prints=("pictures",)),
    "docs/http.md": Page(served=True, prints=(HEARD,)),
    "docs/integrations.md": Page(),
    "docs/loading.md": Page(served=True, prints=("started whisper-small", "stopped whisper-small")),
    "docs/meetings.md": Page(
        given="meeting.mp4 maria.wav", makes="meeting.txt", prints=(REPLY, f"Maria {HEARD}")
    ),
    "docs/models.md": Page(
        given="call.mp3 SmolLM2-360M-Instruct-Q4_K_M.gguf", makes="out.wav", prints=(REPLY, HEARD)
    ),
    "docs/narration.md": Page(given="book.epub", makes="said.txt try.wav book.m4b"),
    "docs/operating.md": Page(prints=("removed openai/whisper-small",)),
    "docs/own-model.md": Page(makes="out.wav bench-results/**/*.json", prints=(HEARD, REPLY)),
    "docs/pictures.md": Page(
        given="water.png ink.safetensors detail.safetensors",
        makes="heron.png heron.mp4 now.jpg boat.png dawn.png",
        prints=("done",),
    ),
    "docs/realtime.md": Page(served=True, prints=(REPLY,)),
    "docs/speaking.md": Page(
        given="brief.txt",
        makes="out.wav out.json",
        prints=("Doctor Lee paid five dollars.", "fünf Euro"),
    ),
    "docs/transcripts.md": Page(
        given="meeting.m4a meeting.mp4 film.mp4 film.mkv talk.mp3 call.wav interviews/may/ana.m4a",
        makes="film.srt subtitles/talk.vtt minutes/may/ana.srt minutes/may/ana.json",
        prints=(f"Channel 2: {HEARD}", f"A: {HEARD}"),
    ),
    "docs/troubleshooting.md": Page(served=True, prints=("ready", "noise_scale")),
    "docs/voices.md": Page(
        given="anna.m4a",
        served=True,
        makes="out.wav again.wav",
        prints=("en_US-ljspeech-medium", "de_DE-thorsten-medium"),
    ),
}

# Pages that install a plugin, and the test that follows each.
FOLLOWED_ELSEWHERE = {
    "docs/engine-tutorial.md": "test_engine_tutorial.py",
    "docs/plugins.md": "test_tutorial.py",
    "examples/espeak/README.md": "examples/test_espeak.py",
    "examples/wav2vec2/README.md": "large/test_wav2vec2.py",
}

# By how a command or a block of Python starts: why it is not run, and what covers it instead.
NOT_RUN = {
    ("make install", ". .venv/bin/activate", "make test"): ("they build this environment", None),
    ("make serve",): ("it is `make install` and `corestage serve`", None),
    ("useradd", "mkdir /etc/", "/opt/corestage/", "install --mode", "systemctl"): (
        "they need root and systemd",
        "deploy/test_systemd.py",
    ),
    ("docker ", "CORESTAGE_BIND=", "CORESTAGE_WYOMING_BIND="): (
        "they need Docker",
        "deploy/test_compose.py",
    ),
    ("kubectl ",): ("it needs a cluster", "deploy/test_kubernetes.py"),
    ("corestage talk --system", "corestage talk --config", "python examples/assistant.py"): (
        "they need a microphone",
        "examples/test_assistant.py",
    ),
    ("corestage transcribe --live", "ffmpeg "): (
        "they need a microphone or FFmpeg",
        "services/cli/test_transcribe.py",
    ),
    ("corestage bench roundtrip",): ("it fails without a real voice", "test_round_trip.py"),
    ("OPENAI_API_", "AUDIO_"): ("they configure Open WebUI", "real_clients/test_open_webui.py"),
    ("OPENAI_BASE_URL=", "from livekit", "from pipecat"): (
        "they need other people's frameworks",
        "real_clients/test_frameworks.py",
    ),
    ("# LiveKit Agents",): (
        "it needs three frameworks",
        "real_clients/test_realtime_frameworks.py",
    ),
}
UNRUN_STARTS = sum(NOT_RUN, ())


def examples(page):
    """Its commands, and its blocks of Python."""
    script = "".join(blocks(page, "sh"))
    return commands(script), blocks(page, "python")


def runnable(texts):
    return [text for text in texts if not text.startswith(UNRUN_STARTS)]


def test_every_example_is_run_or_listed():
    for page in PAGES:
        if any(map(runnable, examples(page))):
            assert str(page.relative_to(ROOT)) in RUN | FOLLOWED_ELSEWHERE
        languages = {token.info for token in tokens(page) if token.type == "fence"}
        assert languages <= {"sh", "python", "toml", "json", "text"}, page.name


def test_what_is_listed_exists():
    shown = [text for page in PAGES for texts in examples(page) for text in texts]
    for start in UNRUN_STARTS:
        assert any(text.startswith(start) for text in shown), start
    for test in (*FOLLOWED_ELSEWHERE.values(), *(test for _, test in NOT_RUN.values() if test)):
        assert (ROOT / "tests" / test).is_file()


@pytest.fixture(scope="module")
def reader(speech, tmp_path_factory):
    programs.run("grpcurl", "-version")
    with new_reader(home := tmp_path_factory.mktemp("reader")) as reader:
        reader.run(["corestage pull"], home)
        yield reader


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RUN if not RUN[name].served])
def test_a_page_that_starts_what_it_needs(name, reader, tmp_path):
    follow(name, reader, tmp_path)


@pytest.mark.slow
class TestBesideTheDefaultServer:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def server(cls, reader, tmp_path_factory):
        with reader.in_another_terminal("corestage serve", tmp_path_factory.mktemp("server")):
            yield

    @pytest.mark.parametrize("name", [name for name in RUN if RUN[name].served])
    def test_a_page(self, name, reader, tmp_path):
        follow(name, reader, tmp_path)


def follow(name, reader, folder):
    expected, printed = RUN[name], ""
    script, python = map(runnable, examples(ROOT / name))
    write_files((ROOT / name).read_text(), folder)
    for file in expected.given.split():
        make_input(folder / file)
    if python:  # a later block may use an earlier one's names
        (folder / "page.py").write_text(reader.local("\n".join(python)))
        script.append("python page.py")
    for number, config in enumerate(blocks(ROOT / name, "toml")):
        if "[stages." in config:  # planning holds it to its plugins' options, and checks its chains
            (folder / f"{number}.toml").write_text(config)
            script.append(f"corestage plan --config {number}.toml")

    with ExitStack() as stages, ExitStack() as server:
        for in_background, group in groupby(script, keeps_running):
            if not in_background:
                printed += reader.run(group, folder)
                continue
            for command in group:
                server.close()  # the next one takes its ports
                terminal = stages if "corestage stage" in command else server
                terminal.enter_context(reader.in_another_terminal(command, folder))

    for pattern in expected.makes.split():
        assert any(file.stat().st_size for file in folder.glob(pattern)), pattern
    for text in expected.prints:
        assert text in printed
