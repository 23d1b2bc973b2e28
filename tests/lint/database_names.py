"""Keep each database's name in its own package: `python -m tests.lint.database_names`.

Identifiers, imports and strings count. Comments and docstrings may say which database they mean.
"""

import ast
import re
import sys

from engine.warehouse.databases import DATABASES
from tests.manual.pages import ROOT

_OTHER_WORDS = {"postgres": (r"pg_\w",), "mysql": ("innodb",), "sqlite": ("pragma_",)}
_PATTERNS = {
    each.package: re.compile(
        "|".join((each.package, *each.other_schemes, *_OTHER_WORDS.get(each.package, ()))), re.I
    )
    for each in DATABASES.values()
}
_STATE = {each.package for each in DATABASES.values() if each.holds_state}
#: Besides each executor's own package.
_ALLOWED = {
    "engine/warehouse/databases.py": set(_PATTERNS),
    "engine/store/": _STATE,
    "engine/cli/state.py": _STATE,
    "engine/cli/arguments.py": _STATE,  # the help of `headrace state`
    # Not a warehouse: the scratch database in which a query over the history is answered.
    "engine/history/scratch.py": {"sqlite"},
}


def _words(tree):
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if id(node) not in docstrings or not isinstance(node, ast.Constant):
            texts = (value for _, value in ast.iter_fields(node) if isinstance(value, str))
            yield from ((node.lineno, text) for text in texts)


def strays(path, source):
    """List the names that the file at `path`, from the checkout's root, may not use."""
    allowed = {
        name for start, names in _ALLOWED.items() if path.startswith(start) for name in names
    }
    allowed |= {name for name in _PATTERNS if path.startswith(f"engine/executors/{name}/")}
    return [
        f'{path}:{line}: "{found[0]}" belongs in engine/executors/{name}. Ask for a capability.'
        for line, text in _words(ast.parse(source))
        for name, pattern in _PATTERNS.items()
        if name not in allowed and (found := pattern.search(text))
    ]


if __name__ == "__main__":
    files = (
        f
        for top in ("engine", "sinks", "triggers", "watchers")
        for f in ROOT.glob(f"{top}/**/*.py")
    )
    found = [
        each for f in files for each in strays(f.relative_to(ROOT).as_posix(), f.read_text("utf-8"))
    ]
    sys.exit("\n".join(sorted(found)) or None)
