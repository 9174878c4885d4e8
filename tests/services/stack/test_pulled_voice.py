"""Piper's stages speak every voice that is downloaded, including one that comes as they run."""

import os

import pytest

from corestage_runtime import model_files
from corestage_stages import InvalidRequest
from corestage_stages.discovery import plugin_named
from tests.support.servers import serve

REPOSITORY, FIRST, SECOND = "rhasspy/piper-voices", "en_US-ljspeech-medium", "en_US-john-medium"


def pull_into(cache, voice):
    """From the usual cache, so that it is downloaded only once."""
    plugin_named("piper").pull(voice)
    for file in model_files.search(REPOSITORY, f"*/*/*/*/{voice}.onnx*"):
        (link := cache.joinpath(*file.parts[-8:])).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    os.utime(cache)


@pytest.mark.slow
def test_a_pulled_voice_is_listed_and_spoken_at_once_by_the_running_stages(tmp_path):
    pull_into(tmp_path, FIRST)
    with serve(f'model = "{FIRST}"', env={"HF_HUB_CACHE": str(tmp_path)}) as server:
        pids = [stage.pid for stage in server.client.status()]
        with pytest.raises(InvalidRequest, match="not found"):
            list(server.client.speak("Hello.", voice=SECOND))
        pull_into(tmp_path, SECOND)

        def said(**choices):
            return b"".join(a.pcm16() for a in server.client.speak("Hello.", seed=1, **choices))

        assert said(model=SECOND) == said(voice=SECOND) != said()
        assert [v["id"] for v in server.get("/v1/audio/voices")[1]["voices"]] == [FIRST, SECOND]
        assert server.openai.audio.speech.create(model=SECOND, voice="alloy", input="Hi.").content
        assert [stage.pid for stage in server.client.status()] == pids
