"""Whatever tokens a model prefers, what a constraint lets through fits the schema."""

import json

import numpy as np
import pytest
from tokenizers.decoders import DecodeStream

from corestage.bench.suite.structured import fits
from corestage.bench.suite.structured_cases import CASES
from corestage_chat.constraint import Grammars
from corestage_chat.gguf.tokenizer import read_tokenizer
from corestage_chat.schemas import json_rule
from corestage_shared.gguf_file import GgufFile
from tests.support.gguf_files import byte_level, sentencepiece, write

VOCABULARIES = {
    "byte level": byte_level(),
    "sentencepiece": sentencepiece({"▁": -1, '"': -2, '▁"': -3, "}": -4, '"}': -5}),
}


@pytest.fixture(scope="module", params=VOCABULARIES)
def vocabulary(request, tmp_path_factory):
    path = write(tmp_path_factory.mktemp("gguf") / "a.gguf", metadata=VOCABULARIES[request.param])
    tokenizer = read_tokenizer(GgufFile(path))
    end = max(tokenizer.get_added_tokens_decoder())
    return tokenizer, Grammars(tokenizer, tokenizer.get_vocab_size() + 5, {end}), end


@pytest.mark.parametrize("steps", [0, 7, 40])
def test_random_tokens_and_then_the_ending_fit(vocabulary, steps):
    (tokenizer, grammars, end), rng = vocabulary, np.random.default_rng(steps)
    schemas = [schema for _, schema in CASES] + [{"type": "string", "format": "uri"}]
    for schema in schemas:
        constraint, tokens = grammars.constraint(f"start: {json_rule(schema)}", "it"), []
        while len(tokens) < steps and not constraint.complete:
            allowed = np.flatnonzero(constraint.allowed())
            tokens += (step := constraint.forced() or [int(rng.choice(allowed[allowed != end]))])
            constraint.consume(step)
        stream, ending = DecodeStream(skip_special_tokens=True), constraint.ending(200)
        assert ending is not None, schema
        text = "".join(stream.step(tokenizer, token) or "" for token in tokens + ending)
        assert fits(text, schema), text


@pytest.mark.parametrize(
    ("more", "open_"),
    [({}, False), ({"additionalProperties": True}, True), ({"required": ["b"]}, True)],
)
def test_an_object_gets_unlisted_properties_only_if_its_schema_asks(vocabulary, more, open_):
    _, grammars, _ = vocabulary
    schema = {"type": "array", "items": {"type": "object", "properties": {"a": {}}} | more}
    constraint = grammars.constraint(f"start: {json_rule(schema)}", "it")
    assert constraint.accepts(grammars.encode(json.dumps([{"a": 1, "b": 2}]))) == open_
