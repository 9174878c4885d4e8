from concurrent.futures import ThreadPoolExecutor

import pytest

from corestage_stages import Unavailable
from tests.support.servers import corestage, free_port, serve, toy_config, wait_for

HUNG = r"loading made no progress for load_timeout \(3 s\)"


def lazy_listener(name, folder):
    block = f'plugin = "toy"\nkind = "asr"\nmodel = "{folder}"\nlazy = true\nload_timeout = 3'
    return f"[stages.{name}]\n{block}\n"


def test_a_stage_that_hangs_as_it_loads_fails_by_name_and_one_that_downloads_does_not(tmp_path):
    folders = {name: tmp_path / name for name in ("downloading", "hanging")}
    for folder in folders.values():
        folder.mkdir()
    (folders["downloading"] / "download").touch()
    config = toy_config() + "".join(lazy_listener(*pair) for pair in folders.items())
    with serve(config) as server, ThreadPoolExecutor() as pool:
        hearing = {}
        for name, folder in folders.items():  # so the download lasts longer than the hang
            hearing[name] = pool.submit(
                list, server.client.transcribe([], model=name, priority="live")
            )
            wait_for((folder / "asr.warming").exists)
        assert len(list(server.client.speak("two words"))) == 2
        assert not hearing["hanging"].done()
        with pytest.raises(Unavailable, match=f"'hanging'.*{HUNG}"):
            hearing["hanging"].result()
        assert not server.ready()
        for folder in folders.values():
            (folder / "go").touch()
        assert hearing["downloading"].result()[-1].text == "heard it"
        assert server.stages()["downloading"]["restarts"] == 0
        wait_for(server.ready)
        assert list(server.client.transcribe([], model="hanging"))[-1].text == "heard it"


def test_a_stage_that_runs_by_itself_keeps_to_it_too(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(toy_config(model=tmp_path, extra="load_timeout = 0.5", kinds=["asr"]))
    flags = [f"--config={config}", f"--listen=127.0.0.1:{free_port()}"]
    result = corestage("stage", "the-asr", *flags, env={})
    assert result.returncode == 1
    assert "load_timeout (0.5 s)" in result.stderr
