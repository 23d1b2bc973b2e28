"""History is found by a task's name, so taking a dropped task's name must not disclose it."""

from engine.catalog.edit import Edit
from engine.commands.sessions.session import Session
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.users import DROPPED_TASK
from engine.store.base import Write

_OF_ITS_RUNS = "run_id IN (SELECT id FROM runs WHERE flow_key = ?)"
_SET_ASIDE = (
    "UPDATE attempts SET task_key = ? WHERE task_key = ?",
    f"UPDATE attempts SET flow_key = ? WHERE {_OF_ITS_RUNS}",
    "UPDATE runs SET flow_key = ? WHERE flow_key = ?",
    "UPDATE outbox SET flow_key = ? WHERE flow_key = ?",
)


def take_name(edit: Edit, name: Name, session: Session) -> None:
    """Before a task is created, file another owner's history where only the admin role finds it."""
    former = edit.get(DROPPED_TASK, name)
    if former:
        edit.drop(DROPPED_TASK, name)
    if session.access.is_admin or (former and session.access.owns(former)):
        return
    if session.runner.flow_queue(name.key):
        raise HeadraceError(
            f'a dropped task named "{name}" is still running. Wait, or choose another name.',
            near=[name.name],
        )
    # No name's key has a lone quote.
    edit.extra_writes += [Write(sql, (f'{name.key}"', name.key)) for sql in _SET_ASIDE]
