"""Statements that show and test sinks, and send again what they did not deliver."""

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.statement import Page, Rules, Show, Statement, read_page
from engine.model.names import Name
from engine.model.notifications import Delivery


class ShowSinks(Show): ...


class ShowNotifications(Statement):
    status: Delivery | None
    #: A task's.
    name: Name | None
    sink: str | None
    page: Page


class TestSink(Statement):
    name: str
    user: str | None


class ResendNotification(Statement):
    id: str


class ResendForSink(Statement):
    name: str


def _show_notifications(cursor: Cursor) -> ShowNotifications:
    status = Delivery(cursor.tokens[1].word) if cursor.index == 3 else None
    task = sink = None
    if cursor.accept("FOR"):
        if cursor.accept_noun("SINK"):
            sink = cursor.identifier("a sink's name")
        else:
            cursor.accept_noun("TASK")
            task = cursor.name("a task's name")
    return ShowNotifications(status, task, sink, read_page(cursor))


def _test_sink(cursor: Cursor) -> TestSink:
    name, user = cursor.identifier("a sink's name"), None
    if cursor.accept("TO"):
        cursor.expect("USER")
        user = cursor.identifier("a user's name")
    return TestSink(name, user)


def _resend_one(cursor: Cursor) -> ResendNotification:
    return ResendNotification(cursor.string("a notification's id, in quotes"))


def _resend_all(cursor: Cursor) -> ResendForSink:
    cursor.expect("FOR", "SINK")
    return ResendForSink(cursor.identifier("a sink's name"))


RULES: Rules = {
    "SHOW SINKS": ShowSinks.read,
    "SHOW NOTIFICATIONS": _show_notifications,
    **{f"SHOW {status} NOTIFICATIONS": _show_notifications for status in Delivery},
    "TEST SINK": _test_sink,
    "RESEND NOTIFICATION": _resend_one,
    "RESEND NOTIFICATIONS": _resend_all,
}
