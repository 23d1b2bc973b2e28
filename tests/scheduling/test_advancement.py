"""A flow's advancement, against a plain reading of the rule, with restarts at any point."""

from graphlib import CycleError

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.catalog.flow import Flow, Member
from engine.catalog.forest import Forest
from engine.model.names import Name
from engine.model.objects import ADMIN
from engine.model.runs import Run, Status, Trigger
from engine.model.tasks import TaskDef
from engine.runs.progress import RunProgress

RUN = Run("r", "0", "0", "task:0", "0", Trigger.MANUAL, "admin", 0, 0, "r")


@st.composite
def flows(draw):
    size = draw(st.integers(1, 10))
    parents = [set()] + [draw(st.sets(st.integers(0, n - 1), min_size=1)) for n in range(1, size)]
    suspended = draw(st.sets(st.integers(1, size), max_size=3))
    endings = st.sampled_from([Status.SUCCEEDED] * 4 + [Status.FAILED, Status.SKIPPED])
    return parents, suspended, [draw(endings) for _ in parents]


@settings(max_examples=300)
@given(flows(), st.randoms(use_true_random=False))
@pytest.mark.slow
def test_each_task_ends_as_the_rule_says(case, random):
    parents, suspended, endings = case
    expected, should_run = [], []
    for n, above in enumerate(parents):
        active = [expected[parent] for parent in above if parent not in suspended]
        runs = n == 0 or (n not in suspended and set(active) == {Status.SUCCEEDED})
        expected.append(endings[n] if runs else Status.SKIPPED)
        should_run += [str(n)] * runs

    definitions = [
        TaskDef(Name(str(n)), "SELECT 1", tuple(Name(str(parent)) for parent in above))
        for n, above in enumerate(parents)
    ]
    flow = Flow([Member(each, ADMIN, n not in suspended) for n, each in enumerate(definitions)])
    stored, executed = {}, []
    progress = None
    while True:
        if progress is None or random.random() < 0.3:
            progress = RunProgress(RUN, flow, stored.values(), lambda task: False)
            stored |= {attempt.id: attempt for attempt in progress.begin(0)}
        ready = [attempt for attempt in stored.values() if not attempt.status.is_final]
        if not ready:
            break
        attempt = random.choice(ready)
        executed.append(attempt.task_key)
        stored[attempt.id] = ended = attempt._replace(status=endings[int(attempt.task_key)])
        stored |= {new.id: new for new in progress.finish(ended, 0)}

    assert sorted(executed) == sorted(should_run)
    assert sorted((int(a.task_key), a.status) for a in stored.values()) == list(enumerate(expected))
    assert (progress.result()[0] is Status.FAILED) == (Status.FAILED in expected)


def dropping(forest, task):
    below = {c: tuple(up for up in forest.links[c] if up != task) for c in forest.below(task)}
    return forest.plan({task: None} | below)


def test_dropping_a_root_moves_only_the_tasks_beside_its_largest_branch():
    forest = Forest()
    chain = {f"t{n}": (f"t{n - 1}",) if n else () for n in range(50)}
    forest.apply(forest.plan(chain | {"leaf": ("t0",)}))
    move = dropping(forest, "t0")
    assert move.roots.keys() == {"t0", "t1", "leaf"}
    forest.apply(move)
    assert (forest.roots["t49"], forest.sizes["t1"], forest.sizes["leaf"]) == (("t1",), 49, 1)


@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.sets(st.integers(0, 6), max_size=2) | st.none()),
        min_size=15,
        max_size=40,
    )
)
@pytest.mark.slow
def test_roots_kept_step_by_step_equal_roots_worked_out_afresh(edits):
    forest = Forest()
    for task, links in edits:
        if links is None:
            forest.apply(dropping(forest, str(task)))
            continue
        try:
            known = tuple(str(link) for link in links if str(link) in forest.links)
            forest.apply(forest.plan({str(task): known}))
        except CycleError:
            continue

    def roots(task):
        return set().union(*map(roots, forest.links[task])) or {task}

    assert {task: set(each) for task, each in forest.roots.items()} == {
        task: roots(task) for task in forest.links
    }
    for root, size in forest.sizes.items():
        assert size == sum(root in roots(task) for task in forest.links)
