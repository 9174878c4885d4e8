"""Wrong shapes never reach the C core."""

import numpy as np
import pytest

from corestage_runtime.native import Pool
from corestage_runtime.ops.builder import Builder, Norm
from corestage_runtime.ops.kv_cache import KVCache, KVLayout
from corestage_runtime.ops.program import Rows
from corestage_runtime.weights.matrices import Matrix
from corestage_runtime.weights.quantizing import quantize
from corestage_stages import InvalidRequest, StageSpec

LAYOUT = KVLayout(1, 2, 16, exact=True)
IDENTITY = np.eye(32, dtype="f")


@pytest.fixture(scope="module")
def pool():
    return Pool(StageSpec(model="", threads=2))


def attention(pool, window=0):
    ops = Builder()
    x, (kv,) = ops.argument(32), ops.cache(LAYOUT)
    ops.store(x, x, kv)
    ops.linear(ops.attend(x, kv, causal=True, window=window), Matrix.of(IDENTITY), out=x)
    return ops.build(pool)


def signal(rows, width=32):
    return np.random.default_rng(0).normal(size=(rows, width)).astype("f")


@pytest.mark.parametrize(
    ("x", "rows", "message"),
    [
        (signal(65), Rows(65, [KVCache(LAYOUT, 64)]), "do not fit"),
        (signal(65), Rows(65, [KVCache(LAYOUT, 128, np.zeros(10))]), "do not fit"),
        (signal(1), Rows(1, [KVCache(KVLayout(1, 1, 16, exact=True), 64)]), "do not fit"),
        (signal(1, 16), Rows(1, [KVCache(LAYOUT, 64)]), "32 wide"),
        (signal(1).astype(float), Rows(1, [KVCache(LAYOUT, 64)]), "float32"),
        (signal(2, 64)[:, ::2], Rows(2, [KVCache(LAYOUT, 64)]), "contiguous"),
        (signal(2), Rows(1, [KVCache(LAYOUT, 64)]), "do not have"),
    ],
)
def test_a_run_is_checked(pool, x, rows, message):
    with pytest.raises(ValueError, match=message):
        attention(pool).run([x], [rows])


@pytest.mark.parametrize(
    "describe",
    [
        lambda ops, x: ops.linear(x, Matrix.of(signal(8, 64))),
        lambda ops, x: ops.linear(x, Matrix.of(signal(8)), add_to=ops.argument(16)),
        lambda ops, x: ops.linear(x, Matrix.of(IDENTITY), out=x),
        lambda ops, x: ops.gated(x, Matrix.of(signal(8)), Matrix.of(signal(9)), "silu"),
        lambda ops, x: ops.norm(x, Norm(np.ones(48), 1e-5)),
        lambda ops, x: ops.rotate(x, ops.argument(32), 16),
        lambda ops, x: ops.store(x, ops.argument(16), ops.cache(LAYOUT)[0]),
        lambda ops, x: ops.attend(ops.argument(48), ops.cache(LAYOUT)[0], causal=False),
    ],
)
def test_a_description_is_checked(describe):
    ops = Builder()
    with pytest.raises(InvalidRequest, match="do not fit together"):
        describe(ops, ops.argument(32))


def test_a_window_frees_the_pages_behind_it_and_nothing_that_it_sees(pool):
    program, whole, pieces = attention(pool, window=70), signal(400), signal(400)
    program.run([whole], [Rows(400, [KVCache(LAYOUT, 400)])])
    cache = KVCache(LAYOUT)
    for piece in np.split(pieces, 40):
        cache.forget_before(cache.length + 1 - 70)
        cache.reserve(cache.length + 10)
        program.run([piece], [Rows(10, [cache])])
        cache.length += 10
        assert len(cache.pages) <= 3
    np.testing.assert_array_equal(pieces, whole)
    cache.forget_before(384)
    with pytest.raises(ValueError, match="forgotten"):
        program.run([signal(1)], [Rows(1, [cache])])


def test_sections_of_two_runs_can_interleave(pool):
    ops, matrix = Builder(), Matrix.of(quantize(signal(32) / 8, "int8"))
    x = ops.argument(32)
    for _ in range(3):
        ops.linear(ops.linear(x, matrix, "gelu"), matrix, add_to=x)
        ops.mark()
    program, whole, parts = ops.build(pool), signal(5), [signal(5), signal(9) * 2]
    program.run([whole])
    for section in range(program.sections):
        for part in parts:
            program.run([part], section=section)
    assert not np.allclose(whole, signal(5))
    np.testing.assert_array_equal(parts[0], whole)


def test_only_arguments_outlive_a_section(pool):
    ops = Builder()
    x = ops.argument(32)
    hidden = ops.linear(x, Matrix.of(IDENTITY))
    ops.mark()
    ops.linear(hidden, Matrix.of(IDENTITY), out=x)
    with pytest.raises(ValueError, match="outlive"):
        ops.build(pool)
