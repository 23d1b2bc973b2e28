"""The console's two languages. Text is written in English, which is its key in the catalogue.

The engine writes English too, and the state keeps it, so its messages are translated when shown.
"""

from contextvars import ContextVar
from functools import cache
from pathlib import Path

import anyio

from engine.web.console.phrasebook import SENTENCE, Phrasebook

LANGUAGES = {"en": "English", "zh": "简体中文"}
#: The catalogues of the console's own text, and of the engine's sentences.
CONSOLE = Path(__file__).parent / "locale" / "zh" / "console.po"
MESSAGES = CONSOLE.with_name("messages.po")

#: The language of the request being answered.
current: ContextVar[str] = ContextVar("language", default="en")


def _(text: str, /, **values: object) -> str:
    """Translate text, and fill in its {names}."""
    return (chinese().get(text, text) if current.get() == "zh" else text).format(**values)


def later(text: str) -> str:
    """Mark text for the catalogue, as gettext_noop does. It is translated where it is shown."""
    return text


def choose(preferred: str | None, accepted: str) -> str:
    """Take the viewer's own choice, or else the first that their browser accepts."""
    offers = [preferred, *(offer.strip()[:2].lower() for offer in accepted.split(","))]
    return next((offer for offer in offers if offer and offer in LANGUAGES), "en")


def read_catalogue(path: Path) -> list[tuple[str | None, str, str]]:
    """Return the context, the English and the Chinese of each finished entry."""
    from babel.messages.pofile import read_po

    with path.open("rb") as file:
        entries = [each for each in read_po(file) if each.id and each.string and not each.fuzzy]
    return [(each.context, str(each.id), str(each.string)) for each in entries]


@cache
def chinese() -> dict[str, str]:
    return {english: text for _context, english, text in read_catalogue(CONSOLE)}


def translate(text: str | None, context: str = SENTENCE) -> str:
    """Translate a message of the engine. What a database or a user wrote in it stays as it is.

    `context` names a msgctxt, for a text as plain as "added x", which elsewhere could be theirs.
    """
    if not text or current.get() != "zh":
        return text or ""
    return phrasebook().translate(text, context)


@cache
def phrasebook() -> Phrasebook:
    return Phrasebook(read_catalogue(MESSAGES))


async def load() -> None:
    """Read the viewer's catalogues in a thread, so that the scheduler does not wait for them."""
    if current.get() == "zh" and not phrasebook.cache_info().currsize:
        await anyio.to_thread.run_sync(chinese)
        await anyio.to_thread.run_sync(phrasebook)
