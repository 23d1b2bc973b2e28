"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest

from tests.manual.pages import PAGES, text_of


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/\w+/([\w-]+)\.md", text_of("README"))) == PAGES.keys() - {
        "README"
    }
