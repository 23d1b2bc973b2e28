"""How fast the console draws a 1,000-task graph, and opens its pages over a long history."""

import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from playwright.sync_api import Page

from benchmarks.harness import Report, arguments, database, interleave, scratch, serving
from benchmarks.history import BUSY, fill
from tests.support.process import ServiceProcess
from tests.web.console.chromium import MISSING, find_chromium, running_chromium

_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"

MONITORS = ("schedules", "flows", "tasks")
OTHER_PAGES = {
    "overview": "/",
    "tasks": "/tasks",
    "the busiest task": f"/tasks/{BUSY}",
    "warehouses": "/warehouses",
    "task runs that failed": "/monitor/tasks?status=FAILED",
    "task runs of one task": "/monitor/tasks?task=flow_7_3",
    "task runs of one flow": "/monitor/tasks?flow=flow_77",
    "task runs, no row matching": "/monitor/tasks?trigger=BACKFILL",
    "task runs by duration": "/monitor/tasks?sort=-duration",
    "flow runs by duration": "/monitor/flows?sort=-duration",
}


@contextmanager
def logged_in(service: ServiceProcess) -> Iterator[Page]:
    with running_chromium() as browser:
        page = browser.new_context(base_url=service.url, timezone_id="UTC").new_page()
        bearer = {"Authorization": f"Bearer {service.token}"}
        page.goto(page.request.post("/api/v1/login-links", headers=bearer).json()["url"])
        yield page


def open_page(page: Page, address: str) -> float:
    """Milliseconds from asking for a page until it is painted, with its scripts run."""
    response = page.goto(address)
    assert response is not None
    assert response.ok, address
    return page.evaluate(f"{_PAINTED}.then(() => performance.now())")


def use_graph(page: Page, address: str, task: str) -> float:
    """Seconds to open a graph, find its last task and have that task's menu open."""
    began = time.perf_counter()
    page.goto(address)
    page.locator("[data-find]").fill(task)
    page.locator(".node.found").click(button="right")
    page.locator("#menu a").first.wait_for()
    return time.perf_counter() - began


def graphs(report: Report, tasks: int, repeats: int) -> None:
    pick = random.Random(7)
    shapes: dict[str, Callable[[int], list[int]]] = {
        "chain": lambda n: [n - 1],
        "fan": lambda n: [0],
        "mesh": lambda n: pick.sample(range(max(n - 60, 0), n), min(n, 3)),
    }
    with (
        scratch() as folder,
        serving(folder / "warehouse.db") as service,
        logged_in(service) as page,
    ):
        for shape, parents in shapes.items():
            script = [f"CREATE TASK {shape}0 AS SELECT 1"]
            for n in range(1, tasks):
                after = ", ".join(f"{shape}{parent}" for parent in parents(n))
                script.append(f"CREATE TASK {shape}{n} AFTER {after} AS SELECT 1")
            run = service.value(";".join([*script, f"EXECUTE TASK {shape}0 AWAIT"]))
            # The first sample of each counts too: it has the layout to work out.
            pages = {"run": f"/runs/{run}", "task": f"/tasks/{shape}0"}
            uses = {
                k: partial(use_graph, page, at, f"{shape}{tasks - 1}") for k, at in pages.items()
            }
            samples = interleave(uses, repeats, warm_up=False)
            for kind, seconds in samples.items():
                report.figure(f"{shape} of {tasks:,}, {kind} page", seconds, "s")
            report.target(f"{shape}, slowest", max(map(max, samples.values())), "s", at_most=2)


def history(report: Report, task_runs: int, repeats: int, state: str | None) -> None:
    setting = f'state = "{state}"' if state else ""
    with scratch() as folder, serving(folder / "warehouse.db", service=setting) as service:
        fill(service, task_runs, state)
        addresses = {f"monitor of {name}": f"/monitor/{name}" for name in MONITORS} | OTHER_PAGES
        with logged_in(service) as page:
            opens = {name: partial(open_page, page, at) for name, at in addresses.items()}
            measured = interleave(opens, repeats)
        for name, samples in measured.items():
            median = report.figure(name, samples, "ms")
            if name not in OTHER_PAGES:
                report.target(name, median, "ms", at_most=300)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tasks", type=int, default=1_000)
    parser.add_argument("--task-runs", type=int, default=1_000_000)
    parser.add_argument("--state", choices=("sqlite", "postgresql"), default="sqlite")
    args = parser.parse_args()
    if find_chromium() is None:
        sys.exit(MISSING)
    report = Report(f"Console in Chromium, {args.task_runs:,} task runs in {args.state}")
    graphs(report, args.tasks, args.repeats)
    with database() if args.state == "postgresql" else nullcontext() as state:
        history(report, args.task_runs, args.repeats, state)
    report.finish()


if __name__ == "__main__":
    main()
