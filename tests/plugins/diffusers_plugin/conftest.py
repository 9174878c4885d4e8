from functools import cache

import pytest

from tests.support.diffusion import make_checkpoint


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives a model's folder and its plain pipeline."""
    root = tmp_path_factory.mktemp("diffusion")
    return cache(lambda name: (root / name, make_checkpoint(name, root / name)))
