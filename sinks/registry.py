"""Find the class behind a sink's `kind`. Nothing is imported until a config asks for it."""

import time
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from sinks.addresses import person_at
from sinks.base import Sink
from sinks.settings import SinkSettings

ENTRY_POINT_GROUP = "headrace.sinks"

_BUILT_IN = {
    "dingtalk_app": "sinks.dingtalk:DingTalkApp",
    "dingtalk_robot": "sinks.dingtalk:DingTalkRobot",
    "email": "sinks.email:Email",
    "feishu": "sinks.feishu:Feishu",
    "slack": "sinks.slack:Slack",
    "sms": "sinks.sms.providers:Sms",
    "webhook": "sinks.webhook:Webhook",
    "wecom_app": "sinks.wecom:WeComApp",
    "wecom_robot": "sinks.wecom:WeComRobot",
}


class UnusableKind(ValueError):
    """A table's `kind` is missing or unknown, or its plug-in does not load."""


def kinds() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names})


def settings_model(table: Mapping[str, Any]) -> type[SinkSettings]:
    """Return the model that validates a `[sinks.NAME]` table, its `kind` included."""
    return _sink_class(table).Settings


def create_sink(settings: SinkSettings, clock: Callable[[], float] = time.time) -> Sink[Any]:
    """Build a sink. It connects when it first sends."""
    return _sink_class(dict(settings))(settings, clock)


def reaches(settings: SinkSettings, address: str) -> bool:
    """Say whether a sink has any use for a bare address, to send to or to mention."""
    return create_sink(settings).reaches(person_at(address))


def _sink_class(table: Mapping[str, Any]) -> type[Sink[Any]]:
    kind = str(table.get("kind", ""))
    if kind in _BUILT_IN:
        point = EntryPoint(kind, _BUILT_IN[kind], ENTRY_POINT_GROUP)
    elif installed := entry_points(group=ENTRY_POINT_GROUP, name=kind):
        point = installed[kind]
    else:
        problem = f'"{kind[:60]}" is not a kind of sink' if kind else "a sink needs a kind"
        raise UnusableKind(f"{problem}. The kinds are {', '.join(kinds())}.")
    try:
        found = point.load()
    except Exception as error:
        raise UnusableKind(f'the kind "{kind}" does not load ({point.value}): {error}') from error
    if not (isinstance(found, type) and issubclass(found, Sink)):
        raise UnusableKind(f'the kind "{kind}" names {point.value}, which is not a Sink class.')
    return found.select(table)
