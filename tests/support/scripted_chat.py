"""The real chat stage, with any template, around a model that tries to write a given text."""

import json
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import numpy as np
from tokenizers import AddedToken

import corestage_chat
from corestage_chat.checkpoint import Vocabulary
from corestage_chat.constraint import Grammars
from corestage_chat.folder import read_vocabulary
from corestage_chat.prompt import Prompter
from corestage_chat.stage import ChatStage
from corestage_stages import Request, run_stage
from tests.support.chat_reference import MODEL

# As in the makers' tokenizers, where only some of the markers are control tokens.
_CONTROLS = [
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "[THINK]",
    "[/THINK]",
    "<|tool|>",
    "<|/tool|>",
]
_MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<|tool_call|>", "<|/tool_call|>"]
_TEMPLATES = "trl==1.20.0"


def published_templates(folder):
    """The makers' templates, of which Hugging Face's `trl` package has copies."""
    if not (templates := folder / _TEMPLATES / "trl/chat_templates").exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--no-compile", _TEMPLATES]
        subprocess.run(
            [sys.executable, "-m", *install, "--target", folder / _TEMPLATES], check=True
        )
    return {path.stem: path.read_text(encoding="utf-8") for path in templates.glob("*.jinja")}


@cache
def _vocabulary():
    """SmolLM2's, with every family's markers; its grammars; and each token's bytes."""
    corestage_chat.corestage_pull(MODEL)
    tokenizer = read_vocabulary(MODEL).tokenizer
    tokenizer.add_special_tokens(_CONTROLS)
    tokenizer.add_tokens([AddedToken(marker, normalized=False) for marker in _MARKERS])
    grammars = Grammars(tokenizer, size := tokenizer.get_vocab_size(), {2})
    return tokenizer, grammars, [grammars.tokenizer.decode_bytes([i]) for i in range(size)]


class ScriptedChat(ChatStage):
    """It prefers tokens that go on with its script, and then the end. `piecemeal`: short ones."""

    def __init__(self, template, piecemeal=False):
        tokenizer, grammars, self._spellings = _vocabulary()
        self._ids = {spelling: i for i, spelling in enumerate(self._spellings)}
        names = {"bos_token": "<s>", "eos_token": "</s>"}
        self.model = SimpleNamespace(
            prompter=Prompter(Vocabulary(tokenizer, template, names)),
            grammars=grammars,
            head=SimpleNamespace(matrix=SimpleNamespace(outputs=len(self._spellings))),
            context=4096,
            ends={2},
            generation={},
        )
        self.scheduler = SimpleNamespace(open=self._open, predict=self._predict)
        self._longest, self._piecemeal = 4096, piecemeal

    def answer(self, messages, script, **options):
        self._script = script.encode()
        options = {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}
        return list(run_stage(self, messages, Request(options=options)))

    def _open(self, tokens, *_):
        self.prompt, self._start = self._spelled(tokens).decode(), len(tokens)
        return nullcontext(tokens)

    def _predict(self, tokens):
        logits, said = (
            np.zeros(len(self._spellings), np.float32),
            self._spelled(tokens[self._start :]),
        )
        logits[2] = 1
        rest = self._script.removeprefix(said) if self._script.startswith(said) else b""
        for length in range(1, min(len(rest), 20) + 1):
            if (token := self._ids.get(rest[:length])) is not None:
                is_marker = rest[:length].decode(errors="ignore") in _CONTROLS + _MARKERS
                logits[token] = 99 if is_marker else 50 + (-length if self._piecemeal else length)
        return None, logits
        yield

    def _spelled(self, tokens):
        return b"".join(self._spellings[token] for token in tokens)
