import io
import json
import os
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from corestage_diffusers import layers
from corestage_diffusers.attention import HalfAttention
from corestage_diffusers.collectives import Group
from corestage_diffusers.order import Order
from corestage_diffusers.recipes import Recipe
from corestage_runtime import model_files
from corestage_runtime.diffusers_layout import Checkpoint, pull
from corestage_runtime.machine import instructions
from corestage_runtime.machine.instructions import chosen_precision
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.machine.topology import Core, share_out
from corestage_runtime.picture_input import read_image
from corestage_stages import InvalidRequest, Request


def saved(image, form, **how):
    file = io.BytesIO()
    image.save(file, form, **how)
    return file.getvalue()


def test_a_sideways_photo_is_turned_upright():
    image, exif = Image.new("RGB", (40, 21), "blue"), Image.Exif()
    image.paste("red", (0, 0, 20, 21))
    exif[0x0112] = 6
    upright = read_image(saved(image, "jpeg", exif=exif))
    assert upright.size == (21, 40)
    assert upright.getpixel((10, 2)) == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize(
    ("image", "form", "colour"),
    [
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("CMYK", (9, 9), (0, 255, 255, 0)), "jpeg", (255, 0, 0)),
        (Image.new("I;16", (9, 9), 32896), "png", (128, 128, 128)),
        (Image.new("RGB", (9, 9), "lime").convert("P"), "gif", (0, 255, 0)),
    ],
)
def test_any_colour_mode_becomes_rgb(image, form, colour):
    assert read_image(saved(image, form)).getpixel((4, 4)) == pytest.approx(colour, abs=2)


def test_what_is_no_picture_says_so():
    whole = saved(Image.effect_noise((99, 99), 50), "png")
    for data, message in ((b"", "none of JPEG"), (whole[:999], "damaged")):
        with pytest.raises(InvalidRequest, match=message):
            read_image(data)


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, (880, 1184)), ({"width": "480"}, (480, 640)), ({"height": "480"}, (352, 480))],
)
def test_the_size_follows_the_photos_shape(options, size):
    photo, recipe = Image.new("RGB", (303, 405)), Recipe("", images=range(2))
    order = Order.of(Request(options=options), "Night.", [photo], recipe)
    assert (order.width, order.height) == size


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


def test_bfloat16_is_used_only_where_the_cpu_has_it(monkeypatch):
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"amx_bf16"})
    assert instructions.chosen_precision("auto") == "bfloat16"
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"avx2"})
    assert instructions.chosen_precision("auto") == "float32"
    with pytest.raises(InvalidRequest, match="no bfloat16 instructions"):
        instructions.chosen_precision("bfloat16")


@pytest.mark.parametrize("size", [2, 3])
def test_every_rank_gets_the_same_sum_and_every_part(size):
    memory, bells = os.memfd_create("test"), [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(size)]
    parts, results = torch.randn(size, 3, 500_001), {}

    def rank(number):
        group = Group(number, memory, bells)
        results[number] = group.all_gather(parts[number]), group.all_reduce(parts[number].clone())

    threads = [threading.Thread(target=rank, args=[number]) for number in range(size)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for number in range(size):
        assert torch.equal(results[number][0], parts)
        assert torch.equal(results[number][1], results[0][1])
    np.testing.assert_allclose(results[0][1], parts.sum(0), atol=1e-5)


def test_ranks_keep_to_their_nodes():
    cores = [Core(cpu // 5, (cpu,)) for cpu in range(10)]
    assert [{core.node for core in share} for share in share_out(cores, 4)] == [{0}, {0}, {1}, {1}]
    with pytest.raises(InvalidRequest, match="tp_size is 11, but the stage has 10"):
        share_out(cores, 11)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job", {"job/memory.max": "5000", "job/memory.stat": "file 900\nanon 1000"}),
        (
            "4:memory:/job",
            {"memory/memory.limit_in_bytes": "5000", "memory/memory.stat": "total_rss 1000"},
        ),
    ],
)
def test_a_cgroup_limits_the_memory_that_counts_as_free(tmp_path, line, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (
        files | {"proc/self/cgroup": line, "proc/meminfo": "MemAvailable: 9 kB"}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 4000


@pytest.mark.parametrize(
    "index", [{"_class_name": ["mine", "Mine"]}, {"_class_name": "A", "unet": ["mine", "Mine"]}]
)
def test_a_checkpoints_own_code_is_refused(tmp_path, index):
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    with pytest.raises(InvalidRequest, match="needs code of its own"):
        Checkpoint(str(tmp_path))


def test_pickled_weights_are_not_read(tmp_path):
    (tmp_path / "model_index.json").write_text('{"_class_name": "A", "vae": ["diffusers", "B"]}')
    (tmp_path / "vae").mkdir()
    (tmp_path / "vae/config.json").write_text('{"_class_name": "B"}')
    (tmp_path / "vae/diffusion_pytorch_model.bin").touch()
    with pytest.raises(InvalidRequest, match=r"has no vae/\*.safetensors"):
        Checkpoint(str(tmp_path)).check_whole()


def test_a_pull_takes_only_the_components_and_only_once(tmp_path, monkeypatch):
    wanted = {
        "model_index.json": '{"_class_name": "A", "vae": ["diffusers", "B"], "x": [null, null]}',
        "vae/config.json": '{"_class_name": "B"}',
        "vae/model.safetensors": "",
    }
    others = ["whole.safetensors", "vae/model.bin", "vae/model.fp16.safetensors", "vae/code.py"]
    fetched = []

    def fetch(model, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(wanted[name])
        fetched.append(name)
        return tmp_path / name

    monkeypatch.setattr(model_files, "fetch", fetch)
    monkeypatch.setattr(model_files, "published", lambda _: [*others, *reversed(wanted)])
    monkeypatch.setattr(
        model_files, "find", lambda _, name: tmp_path / name if name in fetched else None
    )
    pull("some/model")
    assert (set(fetched), fetched[-1]) == (set(wanted), "vae/model.safetensors")
    monkeypatch.delattr(model_files, "published")
    pull("some/model")


@pytest.mark.skipif(chosen_precision("auto") != "bfloat16", reason="the CPU has no bfloat16")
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
