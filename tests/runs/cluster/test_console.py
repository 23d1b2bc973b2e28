"""Forms on a state that several nodes share."""

import asyncio

import pytest

from tests.web.console.visitor import Visitor


@pytest.fixture
async def browser(node):
    """Two nodes, and one login that reaches each of them."""
    nodes = await node("a"), await node("b")
    visitors = [Visitor(each.service.url) for each in nodes]
    await visitors[0].log_in("admin", await nodes[0].value("CREATE TOKEN FOR admin"))
    visitors[1].client.cookies, visitors[1].csrf = visitors[0].client.cookies, visitors[0].csrf
    await nodes[0].sql("CREATE TASK x AS SELECT 1; CREATE TASK y AS SELECT 1")
    yield nodes[0], *visitors
    for visitor in visitors:
        await visitor.client.aclose()


async def test_a_form_that_reaches_both_nodes_is_saved_once(browser):
    served, on_a, on_b = browser
    form = (await on_a.get("/edit/schedule?flow=x&flow=y")).form()
    answers = await asyncio.gather(*(each.post("/edit/schedule", **form) for each in (on_a, on_b)))
    assert [answer.status for answer in answers] == [303, 303]
    assert await served.column("SHOW SCHEDULES") == ["x", "y"]


async def test_forms_that_race_on_two_nodes_are_each_saved_whole_or_refused(browser):
    served, on_a, on_b = browser
    answers = await asyncio.gather(
        on_a.edit("/edit/task?name=x", after="y", comment="moved"),
        on_b.edit("/edit/task?name=y", after="x", comment="moved"),
    )
    assert sorted(answer.status for answer in answers) == [303, 400]
    tasks = [
        (bool(task["predecessors"]), task["comment"]) for task in await served.sql("SHOW TASKS")
    ]
    assert set(tasks) == {(False, None), (True, "moved")}
