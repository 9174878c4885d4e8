import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corestage_stages import Unavailable
from tests.support.servers import corestage, free_port, serve, toy_config, wait_for

HUNG = r"loading made no progress for load_timeout \(3 s\)"


def lazy_listener(folder):
    keys = "lazy = true\nload_timeout = 3"
    return toy_config(model=folder, extra=keys, kinds=["asr"])


def test_a_stage_that_hangs_as_it_loads_fails_by_name_and_holds_up_no_other(tmp_path):
    with serve(toy_config() + lazy_listener(tmp_path)) as server, ThreadPoolExecutor() as pool:
        hearing = pool.submit(list, server.client.transcribe([], priority="live"))
        wait_for((tmp_path / "asr.warming").exists)
        assert len(list(server.client.speak("two words"))) == 2
        assert not hearing.done()
        with pytest.raises(Unavailable, match=f"'the-asr'.*{HUNG}"):
            hearing.result()
        assert not server.ready()
        (tmp_path / "go").touch()
        wait_for(server.ready)
        assert list(server.client.transcribe([]))[-1].text == "heard it"


def test_a_download_that_makes_progress_is_not_a_hang(tmp_path):
    (tmp_path / "download").touch()
    with serve(lazy_listener(tmp_path)) as server, ThreadPoolExecutor() as pool:
        hearing = pool.submit(list, server.client.transcribe([]))
        wait_for((tmp_path / "asr.warming").exists)
        time.sleep(4)
        (tmp_path / "go").touch()
        assert hearing.result()[-1].text == "heard it"
        assert server.stages()["the-asr"]["restarts"] == 0


def test_a_stage_that_runs_by_itself_keeps_to_it_too(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(toy_config(model=tmp_path, extra="load_timeout = 0.5", kinds=["asr"]))
    flags = [f"--config={config}", f"--listen=127.0.0.1:{free_port()}"]
    result = corestage("stage", "the-asr", *flags, env={})
    assert result.returncode == 1
    assert "load_timeout (0.5 s)" in result.stderr
