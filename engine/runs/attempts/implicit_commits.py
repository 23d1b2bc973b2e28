"""Bodies that are not one transaction, because their database commits at DDL by itself."""

from dataclasses import dataclass

from engine.language.body import Body
from engine.model.errors import HeadraceError, OutcomeUnknown
from engine.model.tasks import TaskDef
from engine.warehouse.executor import Executor


@dataclass(frozen=True, slots=True)
class ImplicitCommit:
    """The first statement of a body at which its database commits."""

    database: str
    word: str

    @property
    def notice(self) -> str:
        return (
            f"{self.database} commits at {self.word}, so this body runs as with AUTOCOMMIT = TRUE: "
            "a failure keeps the statements before it, and an interrupted attempt ends as "
            f'"outcome unknown". To commit exactly once, move the {self.word} to a task of its own.'
        )

    def after(self, failure: HeadraceError) -> OutcomeUnknown:
        """The task did not ask for AUTOCOMMIT, so its RETRIES may count on a rollback."""
        return OutcomeUnknown(
            f"{failure.message.rstrip('.')}. {self.database} commits at {self.word}, so the rows "
            "that the body had written stay, and a retry would write them again. Look at the "
            "warehouse, then use RETRY LAST or FORCE SUCCESS. If the body is safe to repeat, set "
            "AUTOCOMMIT = TRUE."
        )

    def refuse_consumes(self, task: TaskDef) -> None:
        if task.settings.consumes:
            raise HeadraceError(
                f"CONSUMES needs the body to be one transaction, but {self.database} commits at "
                f"{self.word}. Move the {self.word} to a task of its own.",
                near=["CONSUMES"],
            )


def implicit_commit(task: TaskDef, body: Body, executor: Executor | None) -> ImplicitCommit | None:
    """Find the statement that gives a body the AUTOCOMMIT rules although its task did not ask."""
    if executor is None or task.autocommit:
        return None
    word = next((tokens[0].word for tokens in body.sql if executor.syntax.commits(tokens)), None)
    return ImplicitCommit(executor.title, word) if word else None
