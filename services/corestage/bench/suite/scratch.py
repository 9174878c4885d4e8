"""A place for random checkpoints."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is the cache as well, so that packed weights go with their checkpoints."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, CORESTAGE_CACHE=folder):
        yield Path(folder)
