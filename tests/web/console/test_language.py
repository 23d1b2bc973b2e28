import re
import shutil
from string import Formatter

import pytest

from engine.web.console import language
from tests.web.console.catalogues import CONSOLE, TEMPLATES, texts_in_use, update


def blanks(text):
    return {name for _text, name, _spec, _conversion in Formatter().parse(text) if name}


def test_the_chinese_catalogue_has_every_text_and_no_other():
    """If it has not, run `make translations` and fill in what that lists."""
    assert set(language.chinese()) == set(texts_in_use())


def test_each_translation_has_the_blanks_of_its_original():
    catalogue = language.chinese()
    assert [text for text in catalogue if blanks(text) != blanks(catalogue[text])] == []


def test_an_update_keeps_translations_adds_new_texts_and_drops_unused_ones(tmp_path):
    path = shutil.copy(CONSOLE, tmp_path / "console.po")
    assert update(path, ["Save", "Brand new"]) == ["Brand new"]
    assert 'msgid "Brand new"' in path.read_text(encoding="utf-8")
    assert language.read_catalogue(path) == [(None, "Save", "保存")]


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
