"""GET /metrics, in Prometheus's text format."""

from collections.abc import Sequence

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.commands.sessions.session import Session
from engine.commands.system.metrics import Reading, readings

#: Each family's type and help, by its name after "headrace_".
FAMILIES = {
    "runs": ("counter", "Runs that this node has ended."),
    "task_runs": ("counter", "Tasks in those runs, by the status of their last attempt."),
    "task_retries": ("counter", "Attempts after a task's first."),
    "warnings": ("counter", "Warnings of those tasks, such as for a file that a load skipped."),
    "skipped_ticks": ("counter", "Ticks that were skipped or missed, and so made no run."),
    "flow_duration_seconds": ("summary", "Time from a run's start to its end."),
    "flow_lateness_seconds": ("summary", "Time from when a run was due to its start."),
    "run_duration_seconds": ("histogram", "Time from a run's start to its end, over all flows."),
    "run_lateness_seconds": ("histogram", "Time from when a run was due, over all flows."),
    "flow_active": ("gauge", "0 while a flow's root is suspended."),
    "last_success_timestamp_seconds": ("gauge", "The planned time of a flow's last success."),
    "runs_unrepaired": ("gauge", "Failed runs that nothing has made good. A healthy flow has 0."),
    "runs_queued": ("gauge", "Runs that wait for another run of their flow."),
    "runs_executing": ("gauge", "Runs under way."),
    "runs_paused": ("gauge", "Runs that wait at a breakpoint."),
    "warehouse_tasks_running": ("gauge", "This node's tasks that hold a slot in a warehouse."),
    "warehouse_tasks_queued": ("gauge", "This node's tasks that wait for a slot."),
    "warehouse_max_concurrency": ("gauge", "A warehouse's slots."),
    "credits": ("counter", "Credits of all ended runs. They are accounting, not a bill."),
    "watcher_up": ("gauge", "0 while an event's watcher is broken, or its node is away."),
    "watcher_state": ("gauge", "1 for the state that a watcher is in."),
    "watcher_last_look_timestamp_seconds": ("gauge", "When this node's watcher last looked."),
    "stream_up": ("gauge", "0 while a stream is stale, or cannot be read."),
    "stream_backlog_rows": ("gauge", "Changes that wait in a stream."),
    "stream_backlog_age_seconds": ("gauge", "How long the oldest of them has waited."),
    "outbox_pending": ("gauge", "Notifications that a sink has yet to deliver."),
    "outbox_age_seconds": ("gauge", "How long the oldest of them has waited."),
    "outbox_failed": ("gauge", "Alerts that wait for a sink to be mended, or failed in a day."),
    "state_up": ("gauge", "0 while Headrace's own state cannot be read or written."),
}


async def _metrics(request: Request) -> Response:
    found = await readings(Session(request.app.state.parts, request.user))
    text = await anyio.to_thread.run_sync(_render, found)
    return Response(text, media_type="text/plain; version=0.0.4")


def _render(found: Sequence[Reading]) -> bytes:
    from prometheus_client import Metric, generate_latest
    from prometheus_client.registry import Collector

    families = {
        name: Metric(f"headrace_{name}", text, kind) for name, (kind, text) in FAMILIES.items()
    }
    for family, labels, value, suffix in found:
        families[family].add_sample(f"headrace_{family}{suffix}", labels, float(value))

    # What a caller gets depends on their grants, so no registry outlives a scrape.
    class Scrape(Collector):
        def collect(self) -> list[Metric]:
            return [family for family in families.values() if family.samples]

    return generate_latest(Scrape())


ROUTES = [Route("/metrics", _metrics)]
