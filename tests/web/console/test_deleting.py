"""A deletion's dialog tells what else it does, before it does anything."""

import re

import pytest

from tests.web.console.test_forms import FLOWS, audit_count

SETUP = f"""{FLOWS}; CREATE TASK d AFTER a, b AS SELECT 1; CREATE SCHEDULE s FOR a TITLE = 'Dawn';
    CREATE EVENT e ON FOLDER '.'; ALTER TASK z SET EVENT = e;
    CREATE ROLE r; CREATE USER u; GRANT ROLE r TO USER u; CREATE TOKEN FOR u;
    GRANT OWNERSHIP ON TASK z TO ROLE r; GRANT MONITOR ON TASK a TO ROLE r"""


@pytest.mark.parametrize(
    ("verb", "fields", "told"),
    [
        (
            "drop_task",
            {"name": "a"},
            [
                'Task "b" has no predecessor left, and is suspended.',
                'Its schedule "s" is dropped with it.',
                "Task “d” no longer waits for it.",
                "Role “r” loses a grant.",
            ],
        ),
        ("drop_role", {"name": "r"}, ['Without an owner, "z" will fail', "User “u” loses it."]),
        ("drop_user", {"name": "u"}, ["is revoked."]),
        ("revoke", {"name": "z", "role": "r", "privilege": "OWNERSHIP"}, ['"z" will fail']),
    ],
)
async def test_the_harm_is_told_first(service, admin, verb, fields, told):
    await service.sql(SETUP)
    before = await audit_count(service), await service.sql("SHOW TASKS")
    effects = (await admin.post(f"/actions/{verb}", **fields)).text("effects")
    assert [each for each in told if each not in effects] == [], effects
    assert (await audit_count(service), await service.sql("SHOW TASKS")) == before


async def test_a_deletion_that_would_be_refused_says_so_first(service, admin):
    await service.sql(SETUP)
    [alert] = (await admin.post("/actions/drop", kind="event", name="e")).find(role="alert")
    assert 'cannot be dropped while it starts task "z"' in alert["text"]


async def test_a_schedule_is_called_by_its_title(service, admin):
    await service.sql(SETUP)
    await admin.act("disable", kind="schedule", name="s")
    assert (await admin.get("/schedules")).text("toasts") == "“Dawn” is disabled."
    running = await admin.post("/actions/run_with", kind="schedule", name="s")
    assert running.text("dialog-title") == "Run “Dawn”"
    dialog = await admin.post("/actions/drop", kind="schedule", name="s")
    assert dialog.text("dialog-title") == "Delete “Dawn”?"
    await admin.post("/actions/drop", **{e["name"]: e["value"] for e in dialog.find(tag="input")})
    assert (await admin.get("/schedules")).text("toasts") == "“Dawn” is deleted."


async def test_ownership_is_listed_with_a_roles_grants(service, admin):
    await service.sql(SETUP)
    assert "OWNERSHIP task z" in (await admin.get("/users")).text("roles-held")


@pytest.mark.parametrize(
    ("verb", "fields", "failing"),
    [
        ("drop_task", {"name": "a"}, "caller"),
        ("drop_user", {"name": "u"}, "borrower"),
        ("revoke", {"name": "main", "role": "r", "privilege": "WAREHOUSE"}, "borrower z"),
    ],
)
async def test_the_tasks_that_would_fail_are_named(service, admin, verb, fields, failing):
    await service.sql(f"""{SETUP}; GRANT USAGE ON WAREHOUSE main TO ROLE r;
        CREATE TASK caller AS EXECUTE FLOW a; CREATE TASK borrower EXECUTE AS USER u AS SELECT 1""")
    effects = (await admin.post(f"/actions/{verb}", **fields)).text("effects")
    assert sorted(re.findall(r"Task “(\w+)” will fail", effects)) == failing.split()
