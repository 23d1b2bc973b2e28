"""Small pieces of the sentences that users read."""

_SHOWN = 200


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: object) -> str:
    """Shorten a value for a message, and make it text that any database or terminal takes."""
    text = str(value)
    text = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"
    return text.replace("\0", "␀").encode(errors="backslashreplace").decode()
