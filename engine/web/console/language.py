"""The console's two languages. Text is written in English, which is its key in the catalogue."""

from contextvars import ContextVar
from functools import cache
from importlib.resources import files

LANGUAGES = {"en": "English", "zh": "简体中文"}

#: The language of the request being answered.
current: ContextVar[str] = ContextVar("language", default="en")


def _(text: str, /, **values: object) -> str:
    """Translate text, and fill in its {names}."""
    return (chinese().get(text, text) if current.get() == "zh" else text).format(**values)


def later(text: str) -> str:
    """Mark text for the catalogue. It is translated where it is shown."""
    return text


def choose(preferred: str | None, accepted: str) -> str:
    """Take the viewer's own choice, or else the first that their browser accepts."""
    offers = [preferred, *(offer.strip()[:2].lower() for offer in accepted.split(","))]
    return next((offer for offer in offers if offer and offer in LANGUAGES), "en")


@cache
def chinese() -> dict[str, str]:
    from babel.messages.pofile import read_po

    texts: dict[str, str] = {}
    for path in (files("engine.web.console") / "locale" / "zh").iterdir():
        with path.open("rb") as file:
            texts |= {str(each.id): str(each.string) for each in read_po(file) if each.id}
    return texts
