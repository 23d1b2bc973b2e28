"""Keep a flow from running while a fresh run could repeat or lose the rows of another."""

from collections.abc import Sequence

from engine.catalog.readers import readers_of
from engine.model.runs import Attempt, Run
from engine.model.streams import STREAM
from engine.runs.parts import RunnerPart
from engine.runs.progress import RunProgress
from engine.runs.repair import repetition
from engine.runs.windows import next_starts
from engine.scheduling import forgotten_runs
from engine.scheduling.events.backlog import withhold
from engine.store.base import Write
from engine.store.queries import events, repairs
from engine.store.queries.runs import attempts_of


class FlowBlocks(RunnerPart):
    async def refusal(self, run: Run) -> str | None:
        if run.continues:  # a repair has rules of its own
            return None
        flow = self.env.catalog.flow(run.flow_key)
        reads_input = bool(readers_of(flow).tasks)
        if (reads_input or self._may_keep_stream_rows()) and (block := await self._block_on(run)):
            return block.refusal
        if reads_input and (reason := await forgotten_runs.catch_up(self.env, run, flow)):
            return reason
        return await forgotten_runs.may_have_run(self.env, run, flow)

    async def ending(self, run: Run, attempts: Sequence[Attempt]) -> Sequence[Write]:
        if not run.status.is_failure:
            is_lifted = run.continues and run.version
            return [repairs.lift(run), events.release_refused(run)] if is_lifted else ()
        if not attempts:
            return ()
        progress = self.runner.drivers[run.id].progress
        if not (reason := repetition.unsettled(run, progress)):
            return ()
        return [repairs.block(run, reason, is_provisional=progress.was_answered is False)]

    def _may_keep_stream_rows(self) -> bool:
        """Only a table that cannot roll back keeps a stream's rows without its being consumed."""
        executors = (each.executor for each in self.env.config.warehouses.values())
        return bool(self.env.catalog.of(STREAM)) and any(e and e.may_keep_writes for e in executors)

    async def _block_on(self, run: Run) -> repairs.Block | None:
        block = await repetition.block_on(self.env.store, run)
        if not (block and block.is_provisional):
            return block
        await self._ask_again(run.flow_key, block)
        return await repetition.block_on(self.env.store, run)

    async def _ask_again(self, flow_key: str, block: repairs.Block) -> None:
        """Judge the run that blocks a flow, whose warehouse was away when it ended."""
        store = self.env.store
        run = await repairs.last_started(store, flow_key, block.group_id)
        if run and run.status.is_failure:  # otherwise a repair is under way
            flow = await self.runner.versions.load(run.version or "")
            attempts = await attempts_of(store, run.id, logs=False)
            progress = RunProgress(run, flow, attempts, pauses=lambda task: False)
            await repetition.ask_warehouses(self.env, run, progress)
            if not (reason := repetition.unsettled(run, progress)):
                settled = [*next_starts(run, progress), *withhold(run, progress)]
                await store.write(*settled, repairs.lift(run), events.release_refused(run))
            elif progress.was_answered is not False:
                await store.write(repairs.block(run, reason))
