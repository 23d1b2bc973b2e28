"""The texts that the source holds. `make translations` runs this to bring console.po up to date."""

import ast
from pathlib import Path

from babel.messages.pofile import read_po, write_po
from jinja2.ext import extract_from_ast

import engine.web
from engine.web.console.assets import templates
from engine.web.console.language import CONSOLE

WEB = Path(engine.web.__file__).parent
TEMPLATES = sorted((WEB / "console" / "templates").rglob("*.html"))


def texts_in_use():
    # Babel's own extractor misses a call inside an f-string on Python 3.11.
    for path in WEB.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            marked = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("_", "later")
            if marked and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value
    for path in TEMPLATES:
        tree = templates().parse(path.read_text(encoding="utf-8"))
        for _line, _function, found in extract_from_ast(tree, ["_"]):
            if text := found[0] if isinstance(found, tuple) else found:
                yield text


def update(path, texts):
    """Make a catalogue hold these texts and no others. Return those that are still to translate."""
    with path.open("rb") as file:
        catalogue = read_po(file)
    earlier = {each.id: each for each in catalogue if each.id}
    for text in earlier:
        catalogue.delete(text)
    for text in sorted(set(texts), key=lambda text: (text.casefold(), text)):
        if text in earlier:  # with its translator's comments and flags
            catalogue[text] = earlier[text]
        else:
            catalogue.add(text, "")
    with path.open("wb") as file:
        write_po(file, catalogue, width=100)
    return [each.id for each in catalogue if each.id and (each.fuzzy or not each.string)]


if __name__ == "__main__":
    for text in update(CONSOLE, texts_in_use()):
        print(f"To translate in {CONSOLE.name}: {text}")
