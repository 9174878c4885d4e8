import pytest

from corestage_diffusers import footprint
from corestage_runtime.weights.tensors import Tensors
from corestage_shared.pictures.diffusers_layout import Checkpoint


@pytest.fixture
def needed(monkeypatch):
    """Gives the bytes that loading a model is thought to need."""
    monkeypatch.setattr(footprint, "kernel_names", lambda: ["avx2"])

    def estimate(files, precision):
        asked = []
        monkeypatch.setattr(footprint, "_require", lambda size, _: asked.append(size))
        footprint.check_model(files, precision, 1)
        return asked[0]

    return estimate


def test_only_weights_that_torch_rounds_count(checkpoint, needed):
    mapped, copied = (Checkpoint(str(checkpoint(name)[0])) for name in ("klein", "sd-turbo"))
    matrices = [t for t in Tensors.stored(copied.weights("unet")).values() if t.ndim == 2]
    assert needed(mapped, "int4") == needed(mapped, "float32")
    assert needed(copied, "int4") - needed(copied, "float32") == sum(t.size for t in matrices)


def test_a_gguf_file_is_not_read_as_safetensors(checkpoint, needed, tmp_path):
    folder = str(checkpoint("klein")[0])
    (path := tmp_path / "a.gguf").write_bytes(b"GGUF")
    replaced = Checkpoint(folder, {"transformer": str(path)})
    assert needed(replaced, "int4") <= needed(Checkpoint(folder), "int4")
