"""The console's part of the application."""

from engine.web.console.pages import (
    actions,
    audit,
    event_editor,
    events,
    live,
    login,
    monitors,
    overview,
    people,
    runs,
    schedules,
    sinks,
    streams,
    task_editor,
    tasks,
    warehouses,
    wizard,
    worksheet,
)
from engine.web.console.pages import event_editor as event_windows

_PAGES = (
    actions,
    audit,
    event_editor,
    event_windows,
    events,
    live,
    login,
    monitors,
    overview,
    people,
    runs,
    schedules,
    sinks,
    streams,
    task_editor,
    tasks,
    warehouses,
    wizard,
    worksheet,
)
ROUTES = [route for page in _PAGES for route in page.ROUTES]
