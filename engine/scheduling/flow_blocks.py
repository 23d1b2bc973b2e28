"""Keep a flow from running while a fresh run could repeat or lose the rows of a failed one."""

from collections.abc import Sequence

from engine.catalog.readers import readers_of
from engine.model.runs import Attempt, Run
from engine.runs import repetition
from engine.runs.parts import Part
from engine.scheduling import forgotten_runs
from engine.store import events, flow_blocks
from engine.store.base import Write


class FlowBlocks(Part):
    async def refusal(self, run: Run) -> str | None:
        if run.continues:  # a repair has rules of its own
            return None
        flow = self.env.catalog.flow(run.flow_key)
        if readers_of(flow).tasks:
            reason = await repetition.blocked(self.env.store, run)
            if reason := reason or await forgotten_runs.take_in(self.env, run, flow):
                return reason
        return await forgotten_runs.may_have_run(self.env, run, flow)

    async def ending(self, run: Run, attempts: Sequence[Attempt]) -> Sequence[Write]:
        if not run.status.is_failure:
            is_lifted = run.continues and run.version
            return [flow_blocks.lift(run), events.release_refused(run)] if is_lifted else ()
        reason = attempts and repetition.unsettled(run, self.runner.drivers[run.id].tally)
        return [flow_blocks.block(run, reason)] if reason else ()


PARTS = [FlowBlocks]
