from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.support.diffusion import make_checkpoint
from tests.support.rank_threads import stage_in_threads


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives a model's folder and its plain pipeline."""
    root = tmp_path_factory.mktemp("diffusion")
    return cache(lambda name: (root / name, make_checkpoint(name, root / name)))


@pytest.fixture(scope="session")
def stages(checkpoint):
    """Gives the stage of a model, in a precision, with a number of ranks."""
    with ExitStack() as loaded:

        @cache
        def load(name, precision, ranks):
            stage = stage_in_threads(checkpoint(name)[0], precision, ranks)
            return loaded.enter_context(closing(stage))

        yield load


@pytest.fixture
def small_qwen_edits(monkeypatch):
    """Its pipelines enlarge every photo to a megapixel. With this, ours and diffusers' do not."""
    for module in ("pipeline_qwenimage_edit", "pipeline_qwenimage_edit_inpaint"):
        where = f"diffusers.pipelines.qwenimage.{module}.calculate_dimensions"
        monkeypatch.setattr(where, lambda *_: (96, 64, None))
