from contextlib import suppress

import gguf
import numpy as np
import pytest

from corestage_runtime.weights.tensors import BFLOAT16, widened
from corestage_shared.gguf_file import GgufFile
from corestage_stages import InvalidRequest
from tests.support.gguf_files import random, stored, write

FORMATS = {
    "Q8_0": "int8",
    "Q5_0": "int5",
    "Q4_0": "int4",
    "Q4_K": "q4_k",
    "Q5_K": "q5_k",
    "Q6_K": "q6_k",
}
METADATA = {"name": "é", "sizes": [1, 2, 3], "words": ["a", "", "ü"], "rate": 0.5, "on": True}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_quantised_matrix_is_unpacked_without_loss(kind, path):
    tensor = stored(random(5, 768), kind)
    found = GgufFile(write(path, tensors={"w": tensor})).tensor("w")
    matrix = found.read()
    assert (matrix.format, matrix.codes.shape) == (FORMATS[kind], (5, 768))
    np.testing.assert_array_equal(matrix.floats(), gguf.dequantize(*tensor))
    np.testing.assert_array_equal(found.dequantize(found.mapped()[[4, 1]]), matrix.floats()[[4, 1]])


@pytest.mark.parametrize(("kind", "dtype"), [("F32", "f4"), ("F16", "f2"), ("BF16", BFLOAT16)])
def test_floats_stay_as_they_are_stored(kind, dtype, path):
    tensor = stored(random(3, 40), kind)
    values = GgufFile(write(path, tensors={"w": tensor})).tensor("w").read()
    assert values.dtype == dtype
    np.testing.assert_array_equal(widened(values), gguf.dequantize(*tensor))


def test_metadata_is_what_the_package_s_own_reader_finds(path):
    file = GgufFile(write(path, metadata=METADATA))
    assert METADATA.items() <= file.metadata.items()
    assert file.metadata == {k: f.contents() for k, f in gguf.GGUFReader(path).fields.items()}


def test_a_key_that_is_missing_or_of_the_wrong_type_is_named(path):
    file = GgufFile(write(path, metadata=METADATA))
    assert file.optional("absent", int) is None
    with pytest.raises(InvalidRequest, match="has no absent"):
        file.require("absent", int)
    with pytest.raises(InvalidRequest, match="sizes of type list, not int"):
        file.require("sizes", int)


def test_another_type_is_named_with_its_tensor(path):
    file = GgufFile(write(path, tensors={"w": stored(random(2, 32), "Q4_1")}))
    with pytest.raises(InvalidRequest, match=r"stores w as Q4_1.*Q4_0"):
        file.tensor("w").read()


def test_a_scale_that_is_not_a_number_is_refused(path):
    blocks, qtype = stored(random(2, 32), "Q8_0")
    blocks[1, :2] = 0xFF
    with pytest.raises(InvalidRequest, match="a scale of w is not finite"):
        GgufFile(write(path, tensors={"w": (blocks, qtype)})).tensor("w").read()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", "not a GGUF file"),
        (b"<!doctype html>", "not a GGUF file"),
        (b"GGUF\x09" + bytes(19), "version 9"),
        (b"GGUF\0\0\0\x03" + bytes(16), "big-endian"),
    ],
)
def test_a_file_of_another_format_is_refused(content, error, path):
    path.write_bytes(content)
    with pytest.raises(InvalidRequest, match=error):
        GgufFile(path)


def test_a_file_cut_anywhere_is_called_truncated(path):
    whole = write(path, metadata=METADATA, tensors={"w": random(2, 8)}).read_bytes()
    for size in range(4, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidRequest, match="truncated"):
            GgufFile(path)


@pytest.mark.parametrize("byte", [0, 9, 255])
def test_a_wrong_byte_anywhere_gives_no_other_error(byte, path):
    tensors = {"w": stored(random(2, 32), "Q4_0"), "b": random(2)}
    whole = write(path, metadata=METADATA, tensors=tensors).read_bytes()
    read = 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
        with suppress(InvalidRequest):
            for tensor in GgufFile(path).tensors.values():
                tensor.read()
            read += 1
    assert 0 < read < len(whole)


def test_a_split_file_is_read_whole_and_a_lost_part_is_named(path):
    tensors = {"a": random(2, 8), "b": random(3, 8)}
    write(path, metadata=METADATA, tensors=tensors, split_max_tensors=1)
    first, second = sorted(path.parent.glob("*-of-00002.gguf"))
    file = GgufFile(second)
    assert file.require("name", str) == "é"
    np.testing.assert_equal({name: t.floats() for name, t in file.tensors.items()}, tensors)
    second.unlink()
    with pytest.raises(InvalidRequest, match=second.name):
        GgufFile(first)
    with pytest.raises(InvalidRequest, match="one of 2 parts"):
        GgufFile(first.rename(path))
