"""The reference pages say what the code does."""

import ast
from pathlib import Path
from typing import get_args

import pytest

import corestage
import corestage_runtime
import corestage_stages
from corestage_runtime import model_files
from corestage_stages import Kind
from tests.support import plugin_reference as reference

# The calls by which commands and gateways turn their parameters into options.
MAKERS = ("request", "parse_options", "chain", "_scoped")
# What those calls take besides: their own arguments, options that the server reads, and settings.
NOT_FOR_STAGES = """
    pipeline model priority request_id deadline language channels track transformer transformer_2
    tiny_decoder compile tp_size lora
"""


@pytest.mark.parametrize("path", reference.PAGES, ids=lambda path: path.name)
def test_the_page_is_current(path):
    assert path.read_text() == reference.PAGES[path](), (
        "run python -m tests.support.plugin_reference"
    )


def test_every_public_name_has_a_section():
    pages = "".join(path.read_text() for path in reference.PAGES)
    names = {*corestage_stages.__all__, *corestage_runtime.__all__} - {"model_files"}
    names |= {f"model_files.{name}" for name in model_files.__all__}
    assert {name for name in names if f"### `{name}`\n" not in pages} == set()


def options_in(source):
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        called = ast.unparse(call.func).rpartition(".")[2]
        if called in MAKERS:
            yield from (keyword.arg for keyword in call.keywords if keyword.arg)
        elif called in ("reads", "as_followed_by"):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            yield from (value.value for value in given if isinstance(value, ast.Constant))


def test_the_options_that_commands_and_gateways_send_are_listed():
    root = Path(corestage.__file__).parent
    files = [*root.glob("cli/*.py"), *root.glob("gateways/**/*.py")]
    sent = {option for path in files for option in options_in(path.read_text())}
    listed = {option for _, options, *_ in reference.SENT for option in options.split()}
    assert {"task", "prompt", "word_timestamps"} <= sent
    assert sent - set(NOT_FOR_STAGES.split()) <= listed


@pytest.mark.parametrize("kind", get_args(Kind))
def test_a_built_in_plugin_declares_each_listed_option(kind):
    listed = " ".join(options for own, options, *_ in reference.SENT if own == kind)
    assert set(listed.split()) <= reference.built_in_options(kind).keys()
