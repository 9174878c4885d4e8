import json
import os
import socket
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from corestage_diffusers import layers
from corestage_diffusers.attention import HalfAttention
from corestage_diffusers.channel import Channel
from corestage_diffusers.collectives import Group
from corestage_diffusers.recipes import Recipe, recipe_for
from corestage_diffusers.request import RenderRequest
from corestage_runtime.machine.instructions import chosen_precision
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import Request
from tests.support.hardware import only_if


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, (880, 1184)), ({"width": "480"}, (480, 640)), ({"height": "480"}, (352, 480))],
)
def test_the_size_follows_the_photos_shape(options, size):
    photo, recipe = Image.new("RGB", (303, 405)), Recipe("", images=range(2))
    order = RenderRequest.of(Request(options=options), "Night.", [photo], recipe)
    assert (order.width, order.height) == size


def test_a_repainted_photo_stays_within_the_models_area():
    photo, recipe = Image.new("RGB", (400, 300)), Recipe("", images=range(2), mask_pipeline="P")
    order = RenderRequest.of(Request(options={"strength": "1"}), "Night.", [photo], recipe)
    assert (order.width, order.height) == (1168, 880)


@pytest.mark.parametrize(
    ("pipeline", "shrinks", "expected"),
    [
        ("WanPipeline", 8, (832, 480, 16, 81, 16, 50)),
        ("WanPipeline", 16, (1280, 704, 32, 121, 24, 50)),
        ("WanDMDPipeline", 8, (832, 448, 16, 61, 16, 3)),
        ("WanDMDPipeline", 16, (1280, 704, 32, 121, 24, 3)),
    ],
)
def test_a_wan_recipe_follows_the_checkpoint(tmp_path, pipeline, shrinks, expected):
    (tmp_path / "vae").mkdir()
    (tmp_path / "vae/config.json").write_text(json.dumps({"scale_factor_spatial": shrinks}))
    (tmp_path / "model_index.json").write_text(json.dumps({"_class_name": pipeline}))
    how = recipe_for(Checkpoint(str(tmp_path)))
    assert (how.width, how.height, how.multiple, how.frames, how.fps, how.steps) == expected


def test_int8_withstands_channels_far_larger_than_the_rest():
    torch.manual_seed(0)
    weight, bias, x = torch.randn(96, 1024), torch.randn(96), torch.randn(2, 50, 1024)
    x[..., ::300] *= 100
    weight[:, ::300] /= 100
    expected = torch.nn.functional.linear(x, weight, bias)
    assert (layers.Int8Linear(weight, bias)(x) - expected).norm() < 0.12 * expected.norm()
    scales = x.abs().amax(-1, keepdim=True) / 127
    unrotated = torch.nn.functional.linear((x / scales).round() * scales, weight, bias)
    assert (unrotated - expected).norm() > 0.25 * expected.norm()


@pytest.mark.parametrize(
    ("kind", "error"), [(layers.Float32Linear, 1e-6), (layers.Bfloat16Linear, 0.01)]
)
def test_mapped_layers_compute_from_the_stored_type(kind, error, monkeypatch):
    monkeypatch.setattr(layers, "_WIDENED", 16)
    weight, bias, x = torch.randn(50, 64).bfloat16(), torch.randn(50), torch.randn(3, 64)
    expected = torch.nn.functional.linear(x, weight.float(), bias)
    assert (kind(weight, bias)(x) - expected).norm() < error * expected.norm()


@pytest.mark.parametrize("size", [2, 3])
def test_every_rank_gets_the_same_sum_and_every_part(size):
    memory, semaphores = (
        os.memfd_create("test"),
        [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(size)],
    )
    parts, results = torch.randn(size, 3, 500_001), {}

    def rank(number):
        group = Group(number, memory, semaphores)
        results[number] = group.all_gather(parts[number]), group.all_reduce(parts[number].clone())

    threads = [threading.Thread(target=rank, args=[number]) for number in range(size)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for number in range(size):
        assert torch.equal(results[number][0], parts)
        assert torch.equal(results[number][1], results[0][1])
    np.testing.assert_allclose(results[0][1], parts.sum(0), atol=1e-5)


def test_a_large_message_passes_in_pieces_and_neither_end_waits_for_the_other():
    ours, theirs = (Channel(end.detach(), blocking=False) for end in socket.socketpair())
    ours.send(photo := os.urandom(5 << 20))
    ours.send("cancel")
    assert theirs.receive() is None
    received = []
    while Channel.wait([ours, theirs], 0):
        received.append(theirs.receive())
    assert [message for message in received if message] == [photo, "cancel"]
    ours.send(photo)
    ours.close()
    with pytest.raises(EOFError):
        theirs.receive()
    theirs.close()


@only_if(chosen_precision("auto") == "bfloat16")
@pytest.mark.parametrize("keys", [7, 9000])
def test_attention_in_halves_is_no_further_from_exact_than_torchs_own(keys):
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, 3, length, 64) for length in (150, keys, keys))
    mask = torch.rand(150, keys) < 2
    attend = torch.nn.functional.scaled_dot_product_attention
    exact = attend(query, key, value, scale=0.3)
    theirs = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), scale=0.3)
    with HalfAttention():
        ours = attend(query, key, value, scale=0.3)
        masked = attend(query, key, value, attn_mask=mask, scale=0.3)
    assert 0 < (ours - exact).norm() < (theirs - exact).norm()
    assert torch.allclose(masked, exact, atol=1e-5)
