"""Statements that show and test sinks, and send again what they did not deliver."""

from dataclasses import dataclass

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind
from engine.language.syntax.statement import Page, Rule, Show, Statement, read_like, read_page
from engine.model.names import Name
from engine.model.notifications import Delivery


class ShowSinks(Show): ...


@dataclass(frozen=True, slots=True)
class ShowNotifications(Statement):
    status: Delivery | None
    task: Name | None
    sink: str | None
    page: Page


@dataclass(frozen=True, slots=True)
class TestSink(Statement):
    name: str
    user: str | None


@dataclass(frozen=True, slots=True)
class ResendNotification(Statement):
    id: str


@dataclass(frozen=True, slots=True)
class ResendForSink(Statement):
    name: str


def _show_sinks(cursor: Cursor) -> ShowSinks:
    cursor.expect("SHOW", "SINKS")
    return ShowSinks(read_like(cursor))


def _show_notifications(cursor: Cursor) -> ShowNotifications:
    cursor.expect("SHOW")
    status = None if cursor.at("NOTIFICATIONS") else Delivery(cursor.take().word)
    cursor.expect("NOTIFICATIONS")
    task = sink = None
    if cursor.accept("FOR"):
        if _accept_kind(cursor, "SINK"):
            sink = cursor.identifier("a sink's name")
        else:
            _accept_kind(cursor, "TASK")
            task = cursor.name("a task's name")
    return ShowNotifications(status, task, sink, read_page(cursor))


def _accept_kind(cursor: Cursor, word: str) -> bool:
    """Take TASK or SINK, unless it is itself the name."""
    after = cursor.peek(1)
    is_name = after.kind is Kind.END or after.word in ("LIMIT", "OFFSET", ".")
    return not is_name and cursor.accept(word)


def _test_sink(cursor: Cursor) -> TestSink:
    cursor.expect("TEST", "SINK")
    name, user = cursor.identifier("a sink's name"), None
    if cursor.accept("TO"):
        cursor.expect("USER")
        user = cursor.identifier("a user's name")
    return TestSink(name, user)


def _resend_one(cursor: Cursor) -> ResendNotification:
    cursor.expect("RESEND", "NOTIFICATION")
    return ResendNotification(cursor.string("a notification's id, in quotes"))


def _resend_all(cursor: Cursor) -> ResendForSink:
    cursor.expect("RESEND", "NOTIFICATIONS", "FOR", "SINK")
    return ResendForSink(cursor.identifier("a sink's name"))


RULES = [
    Rule("SHOW SINKS", _show_sinks),
    Rule("SHOW NOTIFICATIONS", _show_notifications),
    *(Rule(f"SHOW {status} NOTIFICATIONS", _show_notifications) for status in Delivery),
    Rule("TEST SINK", _test_sink),
    Rule("RESEND NOTIFICATION", _resend_one),
    Rule("RESEND NOTIFICATIONS", _resend_all),
]
