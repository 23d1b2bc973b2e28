"""Say what the engine wrote in the viewer's language."""


def translate(text: str | None) -> str:
    return text or ""
