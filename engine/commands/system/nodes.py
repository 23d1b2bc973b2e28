"""SHOW NODES."""

from collections import Counter
from dataclasses import replace

from engine.catalog import declared
from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.statements.sessions import ShowNodes
from engine.model.results import Result

_COLUMNS = (
    *("name", "status", "is_leader", "is_current", "runs", "config"),
    *("host", "pid", "url", "version", "start_time"),
)


async def _show(statement: ShowNodes, session: Session) -> Result:
    node = session.env.node
    in_force = declared.digest(await declared.in_force(session.env.store))
    started = [d.run for d in session.runner.drivers.values() if d.run.version]
    runs = Counter(run.node if node.shared else node.id for run in started)
    records = [
        {
            "name": member.id,
            "status": "DRAINING" if member.draining else "ACTIVE",
            "is_leader": member.id == node.leader,
            "is_current": member.id == node.id,
            "runs": runs[member.id],
            "config": "current" if member.config in ("", in_force) else "differs",
            "host": member.host,
            "pid": member.pid,
            "url": member.url,
            "version": member.version,
            "start_time": session.time(member.started_at),
        }
        for member in node.members.values()
    ]
    behind = [record["name"] for record in records if record["config"] == "differs"]
    notices = [
        f'The config of node "{name}" is not the one in force. Update and reload it.'
        for name in behind
    ]
    return replace(Result.of(_COLUMNS, records), notices=notices)


HANDLERS = [Handler(ShowNodes, _show, admin)]
