"""Check a recipient, and spell it as services expect. Each names exactly one person."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from email.utils import parseaddr

from sinks.message import Person

_MAILBOX = re.compile(r"[\w!#$%&'*+/=?^`{}~.-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63}){0,8}")


def mailbox(text: str) -> str:
    """Return the bare address of `ops@example.com` or `Ops <ops@example.com>`."""
    address = parseaddr(text)[1] if text.endswith(">") and text.count("@") == 1 else text
    if not _MAILBOX.fullmatch(address) or not text.isprintable():
        raise ValueError(f'"{text[:80]}" is not one email address, such as "ops@example.com"')
    return address


def phone(text: str) -> str:
    """Return a number in E.164 form. Only a mobile in mainland China may lack its country code."""
    number = _dialled(text)
    if re.fullmatch("(86)?1[3-9][0-9]{9}", number):
        return "+86" + number[-11:]
    return international(text)


def international(text: str) -> str:
    """Return a number in E.164 form, insisting on its country code."""
    number = _dialled(text)
    if not re.fullmatch(r"\+[1-9][0-9]{6,14}", number):
        raise ValueError(
            f'"{text[:80]}" is not a phone number with a country code, such as "+8613800000000"'
        )
    return number


def user_id(text: str) -> str:
    """Check a WeCom or DingTalk user ID. A separator or "@all" would reach other people."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError(f'"{text[:80]}" is not a user ID of 1 to 64 letters, digits and "_-.@"')
    return text


def person_at(address: str) -> Person:
    """Tell from its form what kind of contact detail a bare address is."""
    if "@" in address:
        return Person(address, email=address)
    if _usable(phone, address):
        return Person(address, phone=address)
    return Person(address, wecom_id=address, dingtalk_id=address)


def mentions(people: Iterable[Person], id_field: str) -> tuple[list[str], list[str]]:
    """Return the IDs by which a robot mentions people, and the mobiles of those who have none."""
    ids, mobiles = [], []
    for person in people:
        if found := _usable(user_id, getattr(person, id_field)):
            ids.append(found)
        elif found := _usable(phone, person.phone):
            mobiles.append(found.removeprefix("+86"))
    return ids[:50], mobiles[:50]


def _dialled(text: str) -> str:
    number = re.sub(r"[\s().-]", "", unicodedata.normalize("NFKC", text).replace("(0)", ""))
    return re.sub("^00", "+", number)


def _usable(check: Callable[[str], str], text: str | None) -> str | None:
    with suppress(ValueError):
        return check(text or "")
    return None
