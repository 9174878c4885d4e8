import os
import sys

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", GRPC_VERBOSITY="NONE")

import pytest

from tests.support.servers import TOY_SITE, serve, toy_config
from tests.support.speech import VARIABLE, speech_folder

sys.path.append(str(TOY_SITE))


@pytest.fixture(scope="session")
def speech():
    if not (folder := speech_folder()):
        pytest.skip(f"{VARIABLE} does not name a folder of recordings")
    return folder


@pytest.fixture(scope="session")
def toys():
    """A server of toy stages. Tests that kill a stage start their own."""
    with serve(toy_config(kinds=("asr", "ar", "vocoder", "diffusion"))) as server:
        yield server


@pytest.fixture(scope="session")
def starter():
    """A server of the default preset, with real models."""
    with serve() as server:
        yield server
