"""Say what the engine wrote in the viewer's language.

The engine writes English, and the state keeps it, so a message is translated as it is shown.
"""

from functools import cache

import anyio

from engine.web.console import language
from engine.web.console.phrasebook import SENTENCE, Phrasebook


def translate(text: str | None, context: str = SENTENCE) -> str:
    """What a database, a provider or a user wrote stays as it is.

    `context` names a msgctxt, for a text as plain as "added x", which elsewhere could be theirs.
    """
    if not text or language.current.get() != "zh":
        return text or ""
    return phrasebook().translate(text, context)


@cache
def phrasebook() -> Phrasebook:
    return Phrasebook(language.read_catalogue(language.MESSAGES))


async def load() -> None:
    """Read the viewer's catalogues in a thread, so that the scheduler does not wait for them."""
    if language.current.get() == "zh" and not phrasebook.cache_info().currsize:
        await anyio.to_thread.run_sync(language.chinese)
        await anyio.to_thread.run_sync(phrasebook)
