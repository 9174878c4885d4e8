"""The Python side of GEMMs. tests/native holds the kernels to their reference."""

import numpy as np
import pytest

from corestage_runtime.native import Pool, kernel_names, lib
from corestage_runtime.ops.builder import Builder
from corestage_runtime.ops.gemm import GemmBuilder, GemmLayer, flash_attention
from corestage_runtime.ops.kv_cache import KVCache, KVLayout
from corestage_runtime.ops.program import Rows
from corestage_runtime.weights.matrices import Matrix
from corestage_runtime.weights.spans import Int8Spans
from corestage_stages import InvalidRequest, StageSpec


def pool(**settings):
    return Pool(StageSpec(model="", threads=2, settings=settings))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f")


def multiply(arithmetic, x, matrix):
    ops, out = GemmBuilder(arithmetic), np.empty((len(x), matrix.outputs), "f")
    ops.gemm([ops.argument(x.shape[1])], GemmLayer([matrix]), out=ops.argument(matrix.outputs))
    ops.build(pool()).run([x, out])
    return out


@pytest.mark.parametrize("kernels", kernel_names())
def test_every_cpu_packs_the_spans_that_the_header_describes(kernels):
    weight, inputs = normal(32, 256), np.arange(256)
    (chunk,) = Int8Spans.packed(Matrix.of(weight), pool(kernels=kernels)).data[0]
    codes = chunk[:8192].view("i1").reshape(64, 32, 4).transpose(1, 0, 2).reshape(32, 256)
    scales, sums = chunk[8192:8320].view("f"), chunk[8320:].view("i4")
    signs = 1 - 2 * (inputs**2 * lib.CS_SIGN_HASH >> 31 & 1)
    hadamard = (-1.0) ** np.bitwise_count(inputs[:, None] & inputs)
    assert np.abs(weight * signs @ hadamard / scales[:, None] - codes).max() < 0.501
    assert np.array_equal(codes.sum(axis=1), sums)


def test_int8_withstands_channels_far_larger_than_the_rest():
    weight, x = normal(96, 1024), normal(50, 1024)
    x[:, ::300] *= 100
    weight[:, ::300] /= 100
    error = multiply("int8", x, Matrix.of(weight)) - x @ weight.T
    assert np.linalg.norm(error) < 0.08 * np.linalg.norm(x @ weight.T)


def test_some_columns_of_a_matrix_are_read_in_place():
    weight, x = normal(40, 96)[:, 16:64], normal(5, 48)
    assert np.allclose(multiply("float32", x, Matrix.in_place(weight)), x @ weight.T, atol=1e-5)


def test_a_model_described_for_products_runs_as_gemms():
    def run(ops):
        x, (kv,) = ops.argument(64), ops.cache(layout := KVLayout(1, 2, 32, exact=True))
        layers = [Matrix.of(normal(64, 64 + 16 * i)[:, :64] / 8) for i in range(4)]
        queries, keys = ops.linears(x, layers[0].with_bias(normal(64)), layers[1])
        ops.store(keys, x, kv)
        ops.add_half(
            ops.gated(ops.attend(queries, kv, causal=True), *layers[2:], "silu"), layers[0], x
        )
        ops.build(pool()).run([rows := normal(20, 64)], [Rows(20, [KVCache(layout, 20)])])
        return rows

    assert np.allclose(run(GemmBuilder("float32")), run(Builder()), atol=1e-5)


def test_attending_to_all_rows_is_as_through_a_cache():
    def run(attend, batch=()):
        ops = GemmBuilder("float32")
        x, keys, values, column = (ops.argument(width) for width in (64, 64, 64, 1))
        mixed = attend(ops, ops.linear(x, Matrix.of(normal(64, 64) / 8)), keys, values, column)
        ops.linear(mixed, Matrix.of(np.eye(64, dtype="f")), out=x)
        ops.build(pool()).run([*(rows := normal(3, 300, 64)), bias[:, None]], batch)
        return rows[0]

    def cached(ops, queries, keys, values, _):
        ops.store(keys, values, *(kv := ops.cache(layout)))
        return ops.attend(queries, *kv, causal=False)

    bias, layout = normal(300), KVLayout(1, 2, 32, exact=True)
    expected = run(cached, [Rows(300, [KVCache(layout, 300, bias)])])
    found = run(lambda ops, *parts: ops.attend_to_all(*parts, head_size=32))
    assert np.allclose(found, expected, atol=1e-5)


def test_wrong_shapes_never_reach_the_c_core():
    matrix = Matrix.of(normal(8, 32))
    with pytest.raises(InvalidRequest, match="does not take 48"):
        multiply("int8", normal(2, 48), matrix)
    with pytest.raises(InvalidRequest, match="needs int8 arithmetic"):
        multiply("float32", normal(2, 32), Int8Spans.packed(matrix, pool()))
    with pytest.raises(ValueError, match="32 wide"):
        flash_attention(pool(), "int8", 16, normal(2, 32), normal(3, 32), normal(4, 32))
    with pytest.raises(InvalidRequest, match="heads of 24"):
        flash_attention(pool(), "int8", 24, normal(2, 48), normal(3, 48), normal(3, 48))
