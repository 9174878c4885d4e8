import os
import sys
from functools import cache
from pathlib import Path

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", GRPC_VERBOSITY="NONE")
# Threads that spin as they wait would take the cores from the other worker.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")

import huggingface_hub.constants
import hypothesis
import pytest

from corestage.bench.conversation import recorded
from tests.support.qwen3_tts.checkpoints import make_checkpoint
from tests.support.servers import TOY_CHAT, TOY_SITE, TOY_SPEAKERS, serve, toy_config
from tests.support.speech import VARIABLE, speech_folder

sys.path.append(str(TOY_SITE))
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def hub_stays_as_it_was():
    """A stage turns the hub off for its process, which in some tests is this one."""
    yield
    os.environ["HF_HUB_OFFLINE"] = str(int(huggingface_hub.constants.HF_HUB_OFFLINE))


@pytest.fixture(scope="session")
def speech():
    if not (folder := speech_folder()):
        pytest.skip(f"{VARIABLE} does not name a folder of recordings")
    return folder


@pytest.fixture(scope="session")
def toys():
    """A server of toy stages. Tests that kill a stage start their own."""
    config = toy_config(kinds=("asr", "ar", "vocoder", "diffusion")) + TOY_CHAT
    with serve(f'{config}[pipelines.generate]\nstages = ["the-diffusion"]') as server:
        yield server


@pytest.fixture(scope="session")
def toy_speakers():
    """A toy recogniser, and a toy stage that tells its speakers apart."""
    with serve(TOY_SPEAKERS) as server:
        yield server


@pytest.fixture(scope="session")
def starter():
    """A server of the default preset, with real models."""
    with serve() as server:
        yield server


@pytest.fixture(scope="session")
def question(starter):
    """Three seconds of speech, with no silence around it."""
    return recorded(starter.client, "Please tell me what the capital of France is called.")


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    """Gives the folder of a tiny random Qwen3-TTS checkpoint of any variant."""
    return cache(
        lambda variant: make_checkpoint(tmp_path_factory.mktemp("qwen") / variant, variant)
    )


@pytest.fixture
def private_cache(tmp_path_factory, monkeypatch):
    """Keeps what is derived from throwaway models out of the user's cache."""
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


def pytest_collection_modifyitems(items):
    """The files beside this one are long. Were they last, one worker would end them alone."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """`.ci/run` provides every tool and all the data, so a skip there is a check that was lost."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"not allowed in CI: {report.longrepr[2]}"
    return report
