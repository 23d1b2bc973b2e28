"""One run's attempts, and which come next. Pure: the same code starts, recovers and repairs."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from engine.catalog import repeats
from engine.catalog.flow import Flow
from engine.catalog.readers import readers_of
from engine.model.ids import new_id
from engine.model.runs import Attempt, Run, Status, is_backfilling
from engine.runs.attempts.receipt_keys import ReceiptKeys
from triggers.predecessor import Decision, Progress, Verdict

#: The message of a task that is skipped for that reason.
SUSPENDED = "it is suspended"
#: The error code of a suspended task that fails, so that its flow stops and keeps its rows.
ROWS_STAGED = "ROWS_STAGED"

_ENDINGS = {
    Status.FAILED: "failed",
    Status.SKIPPED: "was skipped",
    Status.CANCELLED: "was cancelled",
}


class RunProgress:
    """Decides a run's next attempts. The caller stores them, and runs those that are open."""

    def __init__(
        self,
        run: Run,
        flow: Flow,
        attempts: Sequence[Attempt],
        pauses: Callable[[str], bool],
        receipt_keys: ReceiptKeys = lambda task, now: None,
    ) -> None:
        #: Each task's last attempt in this run.
        self.latest = {attempt.task_key: attempt for attempt in attempts}
        self._in_doubt = {attempt.task_key for attempt in attempts if attempt.is_in_doubt}
        self.cancelled_by = run.cancelled_by
        self._run = run
        self.flow = flow
        self.hidden: repeats.Hidden = {}
        #: Whether the warehouses answered as the run ended. None if they have not been asked.
        self.was_answered: bool | None = None
        self._verdict: repeats.Verdict | None = None
        self._root = flow.root.name.key
        self._pauses = pauses
        self._receipt_keys = receipt_keys
        self._rounds = flow.root.settings.task_auto_retry_attempts
        self._round = max((attempt.round for attempt in self.latest.values()), default=0)
        self._open = {key for key, attempt in self.latest.items() if not attempt.status.is_final}
        #: Failed tasks that wait for the graph's next automatic retry.
        self._held = [key for key, attempt in self.latest.items() if self._holds(attempt)]
        suspended = {
            key
            for key, member in flow.members.items()
            if not member.active and key != self._root and self.status(key) is not Status.SUCCEEDED
        }
        self._progress = Progress(flow.graph, suspended)

    def status(self, task: str) -> Status | None:
        if attempt := self.latest.get(task):
            return attempt.status
        carried = self._run.carried.get(task, {}).get("status")
        return Status(carried) if carried else None

    def return_value(self, task: str) -> Any:
        if attempt := self.latest.get(task):
            return attempt.return_value
        return self._run.carried.get(task, {}).get("return_value")

    def begin(self, now: int) -> list[Attempt]:
        started = {*self._open, *self._held}
        finished = {
            key: status is Status.SUCCEEDED
            for key in self.flow.graph.parents
            if key not in started and (status := self.status(key))
        }
        return self._follow(self._progress.begin(started, finished), now) + self._if_quiet(now)

    def finish(self, attempt: Attempt, now: int) -> list[Attempt]:
        key = attempt.task_key
        self.latest[key], self._verdict = attempt, None
        self._open.remove(key)
        if attempt.is_in_doubt:
            self._in_doubt.add(key)
        again = attempt.status is Status.FAILED and attempt.retryable and not self.cancelled_by
        new = []
        if again and attempt.retries_left:
            task = self.flow.task(key)
            due = now + task.retry_delay(task.retries - attempt.retries_left + 1)
            new = [self._add(key, now, due_time=due, retries_left=attempt.retries_left - 1)]
        elif self._holds(attempt):
            self._held.append(key)
        elif key != self.flow.finalizer:
            new = self._follow(self._progress.finish(key, attempt.status is Status.SUCCEEDED), now)
        return new + self._if_quiet(now)

    def result(self) -> tuple[Status, str | None]:
        statuses = {key: self.status(key) for key in self.flow.members}
        if Status.CANCELLED in statuses.values() and self.cancelled_by:
            return Status.CANCELLED, f"cancelled by {self.cancelled_by}"
        failed = [key for key, status in statuses.items() if status and status.is_failure]
        if failed:
            own = [self.latest[key] for key in failed if key in self.latest]
            first = min(own, key=lambda attempt: attempt.end_time or 0, default=None)
            cause = f'task "{self.flow.task(failed[0]).name}" is still to be repaired.'
            if first:
                cause = f'task "{first.task}" failed: {first.message}'
            more = f" ({len(failed) - 1:,} more failed)" if len(failed) > 1 else ""
            return Status.FAILED, cause + more
        if statuses[self._root] is Status.SKIPPED:
            root = self.latest.get(self._root)
            return Status.SKIPPED, root.message if root else None
        return Status.SUCCEEDED, None

    def verdict(self) -> repeats.Verdict:
        """Say, once it has ended, which tasks are given the run's window or changes again."""
        if not readers_of(self.flow).tasks:
            return repeats.Verdict()
        if self._verdict is None:
            statuses = {key: self.status(key) for key in self.flow.members}
            in_doubt = {key for key in self._in_doubt if statuses[key] is not Status.SUCCEEDED}
            suspended = set(filter(self._was_suspended, statuses))
            self._verdict = repeats.judge(self.flow, statuses, in_doubt, self.hidden, suspended)
        return self._verdict

    def may_have_committed(self) -> set[str]:
        ran = {key for key in self.flow.members if self.status(key) is Status.SUCCEEDED}
        return ran | self._in_doubt

    def set_hidden_writes(self, hidden: repeats.Hidden, was_answered: bool) -> None:
        self.hidden, self.was_answered, self._verdict = hidden, was_answered, None

    def _was_suspended(self, task: str) -> bool:
        if attempt := self.latest.get(task):
            return attempt.message == SUSPENDED
        return "suspended" in self._run.carried.get(task, {})

    def _holds(self, attempt: Attempt) -> bool:
        in_graph = attempt.task_key != self.flow.finalizer
        failed = attempt.status is Status.FAILED and attempt.retryable
        has_run = attempt.error_code != ROWS_STAGED
        return failed and in_graph and has_run and attempt.round < self._rounds

    def _follow(self, decisions: Iterable[Decision], now: int) -> list[Attempt]:
        new = []
        queue = deque(decisions)
        while queue:
            task, verdict, parent = queue.popleft()
            if verdict is not Verdict.RUN:
                new.append(self._close(task, now, Status.SKIPPED, self._reason(verdict, parent)))
            elif self.cancelled_by:
                reason = f"cancelled by {self.cancelled_by}"
                new.append(self._close(task, now, Status.CANCELLED, reason))
                queue += self._progress.finish(task, False)
            else:
                new.append(self._add(task, now))
        return new

    def _if_quiet(self, now: int) -> list[Attempt]:
        if self._open:
            return []
        new = self._wind_up(now)
        if self._open or not readers_of(self.flow).tasks or is_backfilling(self._run):
            return new
        # As with any task that fails before it has had its staged rows, the flow then stops.
        deprived = sorted(self.verdict().deprived)
        return new + [self._fail(k, now) for k in deprived if not self.flow.members[k].goes_without]

    def _fail(self, key: str, now: int) -> Attempt:
        name, run = self.flow.task(key).name.sql, self._run.id
        message = (
            "it was suspended, and the next run would replace the rows that were staged for it or "
            "a task after it. To stage them again would repeat other rows. To pass them on: "
            f"ALTER TASK {name} RESUME; ALTER RUN '{run}' RETRY. To go without such rows for as "
            f"long as it stays suspended: ALTER RUN '{run}' FORCE SUCCESS {name}"
        )
        return self._close(key, now, Status.FAILED, message, error_code=ROWS_STAGED)

    def _wind_up(self, now: int) -> list[Attempt]:
        """Once no attempt is open, retry the graph's failed tasks, or else run its finalizer."""
        held, self._held = self._held, []
        if held and not self.cancelled_by:
            self._round += 1
            return [self._add(key, now) for key in held]
        new = [row for key in held for row in self._follow(self._progress.finish(key, False), now)]
        key = self.flow.finalizer
        if key is None or key in self.latest:
            return new
        if self.status(self._root) is Status.SKIPPED:
            return [*new, self._close(key, now, Status.SKIPPED, "the root was skipped")]
        if not self.flow.members[key].active:
            return [*new, self._close(key, now, Status.SKIPPED, SUSPENDED)]
        return [*new, self._add(key, now)]

    def _reason(self, verdict: Verdict, parent: str | None) -> str:
        if parent is None:
            return SUSPENDED
        if parent not in self.flow.members:
            return f'its predecessor "{parent}" is in another flow'
        ending = _ENDINGS.get(self.status(parent) or Status.SKIPPED, "did not succeed")
        ending = "is suspended" if verdict is Verdict.ORPHANED else ending
        return f'its predecessor "{self.flow.task(parent).name}" {ending}'

    def _close(self, key: str, now: int, status: Status, reason: str, **fields: Any) -> Attempt:
        return self._add(key, now, status=status, message=reason, end_time=now, **fields)

    def _add(self, key: str, now: int, **fields: Any) -> Attempt:
        task = self.flow.task(key)
        before = self.latest.get(key)
        attempt_id = new_id(now)
        receipt = before.receipt if before else self._run.carried.get(key, {}).get("receipt")
        fields.setdefault("retries_left", task.retries)
        if "status" not in fields:
            pauses = before is None and self._pauses(key)
            fields["status"] = Status.PAUSED if pauses else Status.SCHEDULED
            self._open.add(key)
        self._verdict = None
        self.latest[key] = attempt = Attempt(
            id=attempt_id,
            run_id=self._run.id,
            flow_key=self._run.flow_key,
            task=str(task.name),
            task_key=key,
            attempt=before.attempt + 1 if before else 1,
            scheduled_time=self._run.scheduled_time,
            create_time=now,
            receipt=receipt or self._receipt_keys(key, now) or attempt_id,
            round=self._round,
            **fields,
        )
        return attempt
