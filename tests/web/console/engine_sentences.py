"""The strings of the engine's source, in the form in which messages.po is compared with them."""

import ast
import re
from functools import cache
from pathlib import Path
from string import Formatter

import engine

ROOT = Path(engine.__file__).parent.parent
_BLANK = "\0"


def _shape(text):
    """A message is often joined to others, so blanks and spaces at its ends do not count."""
    text = re.sub(r"{\w+}", _BLANK, text)  # a string may be one for str.format
    return re.sub(f"{_BLANK}+", "{}", text.strip(f"{_BLANK} \n"))


def shape_of(msgid):
    parts = Formatter().parse(msgid)
    return _shape("".join(words + (_BLANK if blank else "") for words, blank, *_ in parts))


def _never_shown(node):
    """Return the nodes within this one that are no message of their own."""
    match node:
        case ast.Expr(value=ast.Constant() as docstring):
            return [docstring]
        case ast.JoinedStr(values=parts):
            return parts
        case ast.Call(func=ast.Attribute(value=ast.Name(id="log" | "re")), args=arguments):
            return arguments
        case ast.Compare(left=sought):
            return [sought]
    return []


@cache
def shapes_in(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    left_out = {inner for node in nodes for inner in _never_shown(node)}
    shapes = set()
    for node in (node for node in nodes if node not in left_out):
        match node:
            case ast.Constant(value=str(text)):
                shapes.add(_shape(text))
            case ast.JoinedStr(values=parts):
                words = (part.value if isinstance(part, ast.Constant) else _BLANK for part in parts)
                shapes.add(_shape("".join(words)))
    return shapes


def shapes_under(*patterns):
    paths = {path for pattern in patterns for path in ROOT.glob(pattern)}
    paths -= set(ROOT.glob("engine/web/console/**/*.py"))
    return {shape for path in paths for shape in shapes_in(path)}


def is_prose(shape):
    """Tell words for a reader from SQL, and from names such as a column's."""
    has_words = re.search(r"(?<![\w.$])[A-Za-z][a-z]+[,.:]? [a-z{\"'A-Z]|[}\"] [a-z]{2,}\b", shape)
    is_sql = re.search(
        r"\b(SELECT|WHERE|JOIN|VALUES|IS NULL|PRIMARY KEY|ORDER BY)\b|[=<>] \?", shape
    )
    return bool(has_words) and (not is_sql or shape.endswith("."))
