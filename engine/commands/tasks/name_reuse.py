"""History is found by a task's name, so taking a dropped task's name must not disclose it."""

from engine.catalog.edit import Edit
from engine.commands.sessions.session import Session
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.users import DROPPED_TASK
from engine.store.queries.run_history import set_aside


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
    edit.extra_writes += set_aside(name.key)
