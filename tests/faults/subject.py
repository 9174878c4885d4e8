"""The server under test: on a disk of its own, and able to say what it holds."""

import json
import os
import re
import signal
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.faults.cases import HANG
from tests.support.disks import as_seen_by, on_a_small_disk
from tests.support.servers import TOY_SITE, Server, serve, wait_for, with_constants

STAGES = {
    "the-asr": 'plugin = "toy"\nkind = "asr"\nmodel = "toy"',
    "the-ar": 'plugin = "toy"\nkind = "ar"\nmodel = "toy"',
    "the-vocoder": 'plugin = "toy"\nkind = "vocoder"\nmodel = "toy"',
    "the-chat": 'plugin = "toy-chat"\nmodel = "chatter"',
    "the-diffusion": 'plugin = "toy-film"\nmodel = "film"',
    "the-decoder": 'plugin = "chat"\nmodel = "{folder}/decoder"\nprecision = "float32"',
}
_PIPELINES = {
    "speak": ["the-ar", "the-vocoder"],
    "transcribe": ["the-asr"],
    "parrot": ["the-asr", "the-ar", "the-vocoder"],
    "chat": ["the-chat"],
    "talk": ["the-asr", "the-chat", "the-ar", "the-vocoder"],
    "generate": ["the-diffusion"],
    "decode": ["the-decoder"],
}
_PROGRAM = with_constants(
    {
        "corestage.server.supervisor._CHECK_EVERY": 0.3,
        "corestage.server.supervisor._ANSWER_WITHIN": 2,
        "corestage.server.supervisor._FIRST_BACK_OFF": 0.02,
        "corestage.server.supervisor._LONGEST_BACK_OFF": 0.02,
    }
)


def config_text(folder, editions):
    """Each edition of a stage has another block, so a reload must replace it."""
    tables = [f'[server]\njobs = "{folder}/disk/jobs"\nwyoming_chat = true']
    for name, block in STAGES.items():
        timeout = 10 * HANG + editions[name]
        tables.append(f"[stages.{name}]\n{block.format(folder=folder)}\nstep_timeout = {timeout}")
    tables += [f"[pipelines.{name}]\nstages = {stages}" for name, stages in _PIPELINES.items()]
    return "\n".join(tables)


def write_decoder(folder):
    """A Llama of one small layer, with random weights and no token that ends a reply."""
    width, words, rng = 64, 96, np.random.default_rng(0)
    config = {"model_type": "llama", "hidden_size": width, "intermediate_size": width}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": words}
    config |= {"rms_norm_eps": 1e-5, "max_position_embeddings": 4096, "tie_word_embeddings": True}
    layer = "model.layers.0"
    shapes = {"model.embed_tokens": (words, width), "model.norm": (width,)}
    shapes |= {f"{layer}.{name}_layernorm": (width,) for name in ("input", "post_attention")}
    shapes |= {f"{layer}.self_attn.{name}_proj": (width, width) for name in "qkvo"}
    shapes |= {f"{layer}.mlp.{name}_proj": (width, width) for name in ("gate", "up", "down")}
    weights = {
        f"{name}.weight": rng.random(shape, np.float32) / 8 for name, shape in shapes.items()
    }
    tokenizer = Tokenizer(models.WordLevel({f"w{i}": i for i in range(words)}, "w0"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Whitespace(), decoders.WordPiece()
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text('{"chat_template": "{{ messages[0].content }}"}')


@dataclass
class Subject:
    server: Server
    folder: Path

    @property
    def disk(self):
        """It holds the jobs and the temporary files."""
        return as_seen_by(self.server.process, self.folder / "disk")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def port_of(self, gateway):
        ports = {"grpc": self.server.address.split(":")[1], "wyoming": self.server.wyoming_port}
        return int(ports.get(gateway, self.server.http_port))

    def pids(self):
        """Of each stage, or None unless all are ready and no other is draining."""
        stages = self.server.client.status(timeout=HANG)
        if all(stage.state == "ready" for stage in stages):
            return {stage.name: stage.pid for stage in stages}
        return None

    def census(self, pids):
        """What the server and these stages hold, as counts of (who, what)."""
        everyone = {"server": self.server.process.pid} | pids
        for pid in everyone.values():
            os.kill(pid, signal.SIGUSR1)
        counts = Counter()
        for name, pid in everyone.items():
            wait_for((path := self.folder / "census" / str(pid)).exists, HANG)
            counts.update({(name, what): n for what, n in json.loads(path.read_text()).items()})
            path.unlink()
        counts["server", "processes"] = len(psutil.Process(everyone["server"]).children(True))
        for _, folders, files in os.walk(self.disk):
            counts.update(("disk", re.sub(r"\d+", "N", name)) for name in folders + files)
        return counts


@contextmanager
def subject_in(folder):
    for name in ("disk", "census"):
        (folder / name).mkdir()
    write_decoder(folder / "decoder")
    variables = {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("site")), str(TOY_SITE)]),
        "CENSUS": str(folder / "census"),
        "TMPDIR": str(folder / "disk"),
        "CORESTAGE_CACHE": str(folder / "cache"),
    }
    logging = ["sh", "-c", f'exec "$@" >{folder}/log 2>&1', "-"]
    prefix = [*on_a_small_disk(folder / "disk", "4m"), *logging]
    config = config_text(folder, Counter())
    with serve(config, prefix=prefix, env=variables, program=_PROGRAM) as server:
        yield Subject(server, folder)
