"""A public name as Markdown, from its source: signatures, fields and their docstrings."""

import ast
import inspect
import re
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

_PLAIN_BASES = ("ABC", "Generic", "NamedTuple")
_NOTES = {
    "abstractmethod": "A subclass must define it.",
    "contextmanager": "Use it in a `with` statement.",
    "property": "It is a property.",
}


@cache
def statements(module):
    return ast.parse(Path(find_spec(module).origin).read_text()).body


def homes(path):
    """The module from which a file imports each name."""
    imports = (
        line for line in ast.parse(path.read_text()).body if isinstance(line, ast.ImportFrom)
    )
    return {alias.name: line.module for line in imports for alias in line.names}


def line_of(module, name):
    node, _ = dict(_definitions(statements(module)))[name]
    return node.lineno


def section(module, name, hidden=(), prefix=""):
    """`hidden` has the members to leave out, each as `Class.member`."""
    node, doc = dict(_definitions(statements(module)))[name]
    parts = [f"### `{prefix}{name}`"]
    if isinstance(node, ast.ClassDef):
        members = [
            _bullet(name, member, *definition)
            for member, definition in _members(node)
            if f"{name}.{member}" not in hidden
        ]
        parts += [doc, _construction(node), "\n".join(members)]
    elif isinstance(node, ast.FunctionDef):
        parts += [f"`{_signature(node, name)}`", doc]
    else:
        parts += [_value(node), doc]
    return "\n\n".join(filter(None, parts))


def _definitions(body):
    """Each name that a block defines, with its statement and its docstring."""
    for node, following in pairwise([*body, None]):
        match node:
            case ast.ClassDef() | ast.FunctionDef():
                yield node.name, (node, ast.get_docstring(node) or "")
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                match following:
                    case ast.Expr(value=ast.Constant(value=str(doc))):
                        yield ast.unparse(target), (node, inspect.cleandoc(doc))
                    case _:
                        yield ast.unparse(target), (node, "")


def _members(cls):
    """With the attributes that `__init__` sets."""
    for name, (node, doc) in _definitions(cls.body):
        if not name.startswith("_") or name in ("__init__", "__call__"):
            yield name, (node, doc)
        for targets, (line, about) in _definitions(node.body) if name == "__init__" else ():
            for own in re.findall(r"self\.([a-z]\w*)", targets):
                typed = isinstance(line, ast.AnnAssign)
                code = f"{own}: {ast.unparse(line.annotation)}" if typed else own
                yield own, (ast.parse(code), about)


def _construction(cls):
    bases = [ast.unparse(base).partition("[")[0] for base in cls.bases]
    notes = [f"It extends `{base}`." for base in bases if base not in _PLAIN_BASES]
    if any("kw_only" in ast.unparse(decorator) for decorator in cls.decorator_list):
        notes.append("Its fields are given by name.")
    return " ".join(notes)


def _bullet(cls, name, node, doc):
    notes = []
    if isinstance(node, ast.FunctionDef):
        marks = list(map(ast.unparse, node.decorator_list))
        notes = [_NOTES[mark] for mark in marks if mark in _NOTES]
        if "property" in marks or "cached_property" in marks:
            code = f"{name}: {ast.unparse(node.returns)}"
        elif "classmethod" in marks:
            code = _signature(node, f"{cls}.{name}")
        else:
            code = _signature(node, cls if name == "__init__" else name)
    else:
        code = ast.unparse(node).removesuffix(" = auto()").removesuffix(f" = {name}")
        code = re.sub(r"field\(default_factory=(\w+)\)", r"\1()", code)
    about = " ".join([*doc.split(), *notes])
    return f"- `{code}`" + f" — {about}" * bool(about)


def _signature(function, name):
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returned = ast.unparse(function.returns)
    return f"{name}({arguments})" + f" -> {returned}" * (returned != "None")


def _value(node):
    """A type alias is spelled out. Other values may change."""
    if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
        return f"`{ast.unparse(node.value)}`"
    return ""
