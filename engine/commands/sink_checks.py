"""What `headrace check` says of sinks. It sends nothing."""

from collections.abc import AsyncIterator

from engine.config.config import Config
from engine.executors.warehouses import Warehouses
from engine.model.results import Finding
from sinks.registry import create_sink


async def check_sinks(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    for definition in config.sinks.values():
        sink = create_sink(definition.settings)
        where = " to ".join(filter(None, [sink.settings.kind, sink.target]))
        if obstacle := next(filter(None, map(sink.obstacle, sink.recipients)), None):
            yield Finding(f"sink {definition.name}", "error", obstacle)
        else:
            yield Finding(f"sink {definition.name}", "ok", f"{where}; TEST SINK tries it")
