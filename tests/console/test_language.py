import ast
import re
from pathlib import Path
from string import Formatter

import pytest
from jinja2.ext import extract_from_ast

import engine.web
from engine.web.console import language
from engine.web.console.assets import templates

WEB = Path(engine.web.__file__).parent
TEMPLATES = sorted((WEB / "console" / "templates").rglob("*.html"))


def texts_in_use():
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


def blanks(text):
    return {name for _text, name, _spec, _conversion in Formatter().parse(text) if name}


def test_the_chinese_catalogue_has_every_text_and_no_other():
    assert set(language.chinese()) == set(texts_in_use())


def test_each_translation_has_the_blanks_of_its_original():
    catalogue = language.chinese()
    assert [text for text in catalogue if blanks(text) != blanks(catalogue[text])] == []


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.name)
def test_no_template_has_words_that_bypass_the_catalogue(path):
    source = re.sub(r"(?s){{.*?}}|{%.*?%}|{#.*?#}", "", path.read_text(encoding="utf-8"))
    between_tags = re.sub(r'<[^>]*>|[\w-]+="[^"]*"|data-\w+', "", source)
    assert set(re.findall(r"[A-Za-z]{2,}", between_tags)) <= {"Headrace", "NULL"}


@pytest.mark.parametrize(
    ("chosen", "accepted", "expected"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        (None, "fr-FR, en;q=0.8, zh;q=0.5", "en"),
        ("en", "zh-CN", "en"),
        ("klingon", "", "en"),
    ],
)
def test_the_viewers_choice_comes_before_the_browsers(chosen, accepted, expected):
    assert language.choose(chosen, accepted) == expected
