import pytest

from tests.support.diffusion import config_of, make_checkpoint
from tests.support.servers import serve


@pytest.fixture(scope="session")
def studio(tmp_path_factory):
    """A server of tiny random models: one for video, and after it one for pictures."""
    root, models = tmp_path_factory.mktemp("studio"), {}
    for name in ("wan-ti2v", "klein"):
        make_checkpoint(name, root / name)
        models[name] = (root / name, 'precision = "float32"')
    with serve(config_of(**models), env={"XDG_STATE_HOME": str(root)}) as server:
        yield server
