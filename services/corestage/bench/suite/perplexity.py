"""What rounding the weights costs SmolLM2-360M, beside llama.cpp's own files."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import corestage_chat
from corestage.bench.suite.chat_models import SMOLLM, peer_file
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.places import PROSE, program
from corestage.bench.suite.report import Row, reporting
from corestage_chat.model import Model
from corestage_runtime.arrays import Array
from corestage_runtime.decoding.decoder import Feed
from corestage_stages import StageSpec

CHUNK = 512  # tokens. As in llama-perplexity, each stands alone and its second half is scored
SCORED = slice(CHUNK // 2, CHUNK - 1)
CHUNKS, COMPARED_CHUNKS = 20, 2


def load(model: str | Path, precision: str) -> Model:
    return Model(StageSpec(model=str(model), precision=precision, threads=THREADS))


def log_probabilities(model: Model, chunks: Array) -> Iterator[Array]:
    for tokens in chunks:
        feed = Feed(model.decoder.new_cache(CHUNK), model.embed(tokens.tolist()))
        logits = model.head(model.decoder.step([feed])[SCORED])
        logits -= logits.max(axis=1, keepdims=True)
        yield logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def perplexity(model: Model, chunks: Array) -> float:
    pairs = zip(log_probabilities(model, chunks), chunks[:, 1:][:, SCORED], strict=True)
    return float(np.exp(-np.mean([own[range(len(own)), following] for own, following in pairs])))


def peer(file: Path, chunks: int, *flags: str) -> str:
    command = [program("llama.cpp", "llama-perplexity"), "-m", file, "-f", PROSE, "-c", CHUNK]
    command += ["--chunks", chunks, "-t", THREADS, "--no-escape", *flags]
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stderr


def peer_log_probabilities(file: Path) -> tuple[Array, Array]:
    """Its tokens, and what it makes of them. It saves each row as an offset and a scale."""
    with tempfile.TemporaryDirectory() as folder:
        peer(file, COMPARED_CHUNKS, "--kl-divergence-base", saved := f"{folder}/logits")
        _, vocabulary, chunks = np.fromfile(saved, np.int32, 3, offset=8)
        tokens = np.fromfile(saved, np.int32, chunks * CHUNK, offset=20).reshape(chunks, CHUNK)
        row = np.dtype([("scale", "f4"), ("offset", "f4"), ("codes", "u2", vocabulary)])
        rows = np.fromfile(saved, row, offset=20 + tokens.nbytes)
    return tokens, rows["codes"] * rows["scale"][:, None] + rows["offset"][:, None]


def agreement(file: Path, chunks: Array) -> str:
    tokens, theirs = peer_log_probabilities(file)
    assert np.array_equal(tokens, chunks[:COMPARED_CHUNKS]), "the tokenizers differ"
    ours = np.concatenate(list(log_probabilities(load(file, "float32"), tokens)))
    divergence = (np.exp(ours) * (ours - theirs)).sum(axis=1).mean()
    same = np.mean(ours.argmax(axis=1) == theirs.argmax(axis=1))
    return f"{divergence:.4f} nats apart, with the same likeliest token in {same:.1%}"


def main() -> None:
    corestage_chat.corestage_pull(SMOLLM)
    exact = load(SMOLLM, "float32")
    tokens = exact.prompter.encode(PROSE.read_text(encoding="utf-8"))
    chunks = np.array(tokens[: CHUNKS * CHUNK]).reshape(CHUNKS, CHUNK)
    work = f"Perplexity over {chunks.size:,} tokens"
    with reporting() as report:
        base = perplexity(exact, chunks)

        def add(who: str, found: float, size: int) -> None:
            note = f"{found / base - 1:+.2%}, {size / 1e6:.0f} MB"
            report.add(Row(work, who, f"{found:.3f}", note=note))

        for precision in ("float32", "int8", "int4"):
            model = load(SMOLLM, precision)
            size = sum(m.data.nbytes for m in [*model.decoder.matrices, model.head.matrix])
            found = base if precision == "float32" else perplexity(model, chunks)
            add(f"Corestage, {precision}", found, size)
        files = {kind: peer_file(SMOLLM, kind) for kind in ("F16", "Q8_0", "Q4_0", "Q4_K_M")}
        for kind in ("Q8_0", "Q4_0"):
            (estimate,) = re.findall(r"estimate: PPL = ([\d.]+)", peer(files[kind], CHUNKS))
            add(f"llama.cpp, {kind}", float(estimate), files[kind].stat().st_size)
        for kind, file in files.items():
            report.figure(f"Our logits and llama.cpp's from {kind}", agreement(file, chunks))


if __name__ == "__main__":
    main()
