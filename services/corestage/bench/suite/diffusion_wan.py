"""A denoising step at Wan2.1-1.3B's width, on one frame: two blocks, with random weights."""

from pathlib import Path

from corestage.bench.suite.diffusion_steps import Model, measure
from tests.support.diffusion import make_checkpoint
from tests.support.random_weights import resize

HEADS, WIDTH, INNER, TEXT_TOKENS, TEXT_WIDTH = 12, 1536, 8960, 512, 4096


def make(folder: Path) -> None:
    make_checkpoint("fast-wan", folder)
    index = folder / "model_index.json"  # FastWan's sampler has a fixed number of steps
    index.write_text(index.read_text().replace("WanDMDPipeline", "WanPipeline"))
    resize(folder, "text_encoder", d_model=TEXT_WIDTH)
    resize(folder, "transformer", num_attention_heads=HEADS, ffn_dim=INNER, text_dim=TEXT_WIDTH)


def multiply_adds(tokens: int) -> int:
    return 2 * tokens * WIDTH * (6 * WIDTH + 2 * INNER + 2 * (tokens + TEXT_TOKENS))


WAN = Model(
    "Wan2.1-T2V-1.3B",
    "fast-wan",
    make,
    multiply_adds,
    steps=4,
    rounds={512: 2, 1024: 1},
    options={"num_frames": "1", "guidance_scale": "1"},
)

if __name__ == "__main__":
    measure(WAN)
