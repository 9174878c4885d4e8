"""Holds the README and docs/ to the product: their links, commands, configs, Python and paths.

test_manual_examples.py runs the commands and the Python. These checks also cover those it cannot.
"""

import ast
import re
import shlex
import subprocess
import tomllib
from functools import cache
from importlib import import_module
from itertools import dropwhile, groupby
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer

from corestage import cli
from corestage.bench import commands as bench
from corestage.deployment.config import load_config
from tests.support.pages import PAGES, ROOT, blocks, commands, tokens

OUR_PACKAGES = ("corestage", "corestage_stages", "corestage_runtime")
SOURCE_SUFFIXES = (".py", ".pyi", ".proto", ".c", ".h", ".sh")
SOURCE_FOLDERS = (
    "services",
    "stages",
    "plugins",
    "native",
    "protos",
    "tests",
    "deploy",
    "examples",
)

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def inline(page, *types):
    return [part for token in tokens(page) for part in token.children or () if part.type in types]


def anchors(page):
    """As GitHub makes them of the headings."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def targets(page):
    """The file and anchor of each relative link and image."""
    for link in inline(page, "link_open", "image"):
        url = urlsplit(link.attrs.get("href") or link.attrs["src"])
        if not url.scheme:
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def command_lines(script):
    """The arguments of each `corestage` command in a shell script."""
    for line in commands(script):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for _, command in groupby(words, key=lambda word: word[:1] in tuple("|&;<>()")):
            program, *arguments = [*dropwhile(re.compile(r"\w+=").match, command)] or [""]
            if Path(program).name == "corestage":
                yield arguments


@cache
def root_command():
    root = typer.main.get_command(cli.app)
    root.add_command(typer.main.get_command(bench.app), "bench")
    return root


def subcommand(arguments):
    """The command that the arguments name, and those that are left for it."""
    command, rest = root_command(), list(arguments)
    while rest and hasattr(command, "commands") and re.fullmatch(r"[a-z]+", rest[0]):
        assert rest[0] in command.commands, f"no such command: corestage {shlex.join(arguments)}"
        command = command.commands[rest.pop(0)]
    if command.name == "voices":  # alone, it stands for `voices list`
        command = command.commands["list"]
    return command, rest


@cache
def source_files():
    listed = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True)
    return [f"/{name}/" for name in listed.splitlines()]


def test_the_readme_leads_to_the_page(page):
    linked = {file / "README.md" if file.is_dir() else file for file, _ in targets(PAGES[0])}
    assert page in {PAGES[0], *linked}


def test_links_resolve(page):
    for file, anchor in targets(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name} has no #{anchor}"


def test_commands_in_scripts_parse(page):
    for script in blocks(page, "sh"):
        for arguments in command_lines(script):
            command, rest = subcommand(arguments)
            # Only the parser, since the files that the arguments name do not exist.
            context = command.context_class(command)
            _, left_over, _ = command.make_parser(context).parse_args(rest)
            assert not left_over, f"too many arguments: corestage {shlex.join(arguments)}"


def test_commands_in_sentences_exist_with_their_flags(page):
    for code in inline(page, "code_inline"):
        if code.content.startswith("corestage "):
            command, rest = subcommand(code.content.split()[1:])
            flags = {flag for param in command.params for flag in param.opts + param.secondary_opts}
            shown = re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", " ".join(rest))
            assert set(shown) <= flags | {"--help"}, code.content


def test_configs_load(page, tmp_path):
    for config in blocks(page, "toml"):
        tables = tomllib.loads(config)
        if "project" in tables:  # a plugin's pyproject.toml
            continue
        if "stages" not in tables:  # a part of a config
            config += '[stages.any]\nmodel = "any"\n'
        (tmp_path / "config.toml").write_text(config)
        load_config(tmp_path / "config.toml")


def test_python_parses_and_imports_names_that_we_have(page):
    for source in blocks(page, "python"):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module in OUR_PACKAGES:
                assert {alias.name for alias in node.names} <= {*import_module(node.module).__all__}


def test_source_paths_exist(page):
    """A page may give only the end of a path, as in `wire/credits.py`."""
    readers_own = re.findall(r"^# (\w+\.py)$", page.read_text(), re.MULTILINE)
    for code in inline(page, "code_inline"):
        path = code.content.rstrip("/")
        is_ours = path.endswith(SOURCE_SUFFIXES) or path.partition("/")[0] in SOURCE_FOLDERS
        if is_ours and re.fullmatch(r"\w[\w./-]*[./][\w-]+", path) and path not in readers_own:
            assert any(f"/{path}/" in file for file in source_files()), f"there is no {path}"
