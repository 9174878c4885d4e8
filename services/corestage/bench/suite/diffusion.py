"""A denoising step at FLUX.2-klein-4B's width: one block of each kind, with random weights."""

from pathlib import Path

from corestage.bench.suite.diffusion_steps import Model, measure
from tests.support.diffusion import make_checkpoint
from tests.support.random_weights import resize

HEADS, WIDTH, TEXT_TOKENS = 24, 3072, 512


def make(folder: Path) -> None:
    make_checkpoint("klein", folder)
    resize(folder, "transformer", num_attention_heads=HEADS)


def multiply_adds(image_tokens: int) -> int:
    tokens = image_tokens + TEXT_TOKENS
    return 2 * tokens * (13 * WIDTH**2 + 2 * tokens * WIDTH)


KLEIN = Model("FLUX.2-klein-4B", "klein", make, multiply_adds, steps=3, rounds={512: 2, 1024: 1})

if __name__ == "__main__":
    measure(KLEIN)
