import pytest

FLOWS = """
    CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1;
    CREATE TASK c AFTER b RETRIES = 2 QUERY_TAG = 'kept' AS SELECT 1; CREATE TASK z AS SELECT 1
"""
# The sink is named, and never sent anything.
SINK = '[sinks.ops]\nkind = "webhook"\nurl = "http://hook.invalid"\n'
MAIL = '[sinks.ops]\nkind = "email"\nhost = "mail.invalid"\nfrom = "headrace@example.com"\n'


async def audit_count(service):
    return len(await service.sql("SHOW AUDIT LOG"))


async def test_a_mistake_marks_its_field_keeps_what_was_typed_and_changes_nothing(service, admin):
    await service.sql(FLOWS)
    task = {"name": "new", "body": "SELECT 1", "comment": "typed"}
    schedule = {"flows": "a", "prefix": "typed"}
    event = {"name": "new", "path": "inbox", "comment": "typed"}
    cases = [
        ("/edit/task", task, {"name": "A"}),
        ("/edit/task", task, {"body": "SELECT 'open"}),
        ("/edit/task", task, {"body": ""}),
        ("/edit/task", task, {"retries": "many"}),
        ("/edit/task", task, {"condition": "TRUE AS DROP TABLE t"}),
        ("/edit/task", task, {"warehouse": "gone"}),
        ("/edit/task?name=b", {"comment": "typed"}, {"after": ["a", "c"]}),
        ("/edit/task?name=b", {"body": "SELECT 'typed'"}, {"retry_delay": "soon"}),
        ("/edit/schedule", schedule, {"time": "8h"}),
        ("/edit/schedule", schedule, {"zone": "Paris"}),
        ("/edit/schedule", schedule | {"period": "cron"}, {"cron": "0 0 31 2 *"}),
        ("/edit/schedule", schedule | {"period": "interval"}, {"every": "often"}),
        ("/edit/schedule", schedule | {"period": "yearly", "month": "4"}, {"day": "31"}),
        ("/edit/schedule", schedule | {"notify_on": "FAILURE"}, {"notify": []}),
        ("/edit/schedule", schedule, {"event": "gone"}),
        ("/edit/schedule", schedule, {"deadline": "noon"}),
        ("/edit/event", event, {"pattern": ".*csv"}),
        ("/edit/event", event, {"windows": "08:00 to 09:00"}),
        ("/edit/event", event | {"kind": "table", "column": "at"}, {"table": "gone"}),
        ("/edit/user", {"name": "new", "comment": "typed", "password": "s3cret"}, {"email": "x"}),
    ]
    before = await audit_count(service)
    for address, typed, wrong in cases:
        page = await admin.edit(address, **(typed | wrong))
        assert (page.status, page.mistakes) == (400, list(wrong)), (wrong, page.text())
        kept = {name: value for name, value in (typed | wrong).items() if name != "password"}
        for name, value in kept.items():
            assert page.form().get(name, []) == (value if isinstance(value, list) else [value])
        assert "s3cret" not in page.response.text
    assert await audit_count(service) == before


async def test_a_form_that_is_saved_untouched_runs_nothing(serve, browse):
    served = await serve(more=SINK)
    timings = ["90 seconds", "USING CRON 05 4 * * *", "USING CRON 0 0 L 2 * europe/paris"]
    timings += ["USING CRON 0 0 12 ? * WED", "USING CRON 0 8 * * 1,3", "USING CRON @daily"]
    await served.sql(f"""{FLOWS}; CREATE USER u EMAIL = 'u@example.com'; GRANT ROLE admin TO USER u;
        CREATE TABLE "Odd" (at TIMESTAMP); CREATE EVENT t ON TABLE "Odd" (at) EVERY = '1h';
        CREATE EVENT f ON FOLDER '.' PATTERN = ('a,b', '*.csv') WINDOWS = ('08:00-09:00 every 1m')
            TIMEZONE = 'UTC+8' NODE = 'elsewhere';
        ALTER TASK z SET SCHEDULE = '1 day' NOTIFY_ON = FAILURE COMMENT = ' two\nlines ';
        ALTER TASK z MODIFY WHEN 1 > 0""")
    for number, timing in enumerate(timings):
        options = f"SCHEDULE = '{timing}' NOTIFY = (OPS) NOTIFY_USERS = (U) NOTIFY_NOTE = 'a\nb'"
        await served.sql(f"CREATE SCHEDULE s{number} FOR a {options} EVENT = F")
    admin, before = await browse(served), await audit_count(served)
    for address in (
        *("/edit/task?name=c", "/edit/task?name=z", "/edit/user?name=u"),
        *("/edit/event?name=t", "/edit/event?name=f", "/edit/windows?events=f"),
        *("/edit/schedule?key=task:z", *(f"/edit/schedule?key=schedule:s{n}" for n in range(6))),
    ):
        page = await admin.edit(address)
        assert (page.status, await audit_count(served)) == (303, before), (address, page.text())


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO t VALUES (1);\r\nINSERT INTO t VALUES (2) -- the last",
        "BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); COMMIT;",
        "BEGIN INSERT INTO t VALUES (1); END; INSERT INTO t VALUES (2);;",
    ],
)
async def test_every_statement_of_a_body_waits_for_the_task_to_run(service, admin, body):
    await service.sql("CREATE TABLE t (n INTEGER); CREATE TASK old AS SELECT 1")
    await admin.edit("/edit/task", name="new", body=body)
    await admin.edit("/edit/task?name=old", body=body)
    assert await service.column("SELECT n FROM t") == []
    await service.sql("EXECUTE TASK new AWAIT; EXECUTE TASK old AWAIT")
    assert await service.column("SELECT n FROM t") == [1, 2, 1, 2]


@pytest.mark.parametrize(("after", "flow"), [(["a"], "a"), (["b", "a"], "a"), (["z"], "z")])
async def test_a_task_takes_new_predecessors_and_keeps_the_rest(service, admin, after, flow):
    await service.sql(FLOWS)
    await admin.edit("/edit/task?name=c", after=after, retries="", condition="1 > 0")
    [task] = await service.sql("DESC TASK c")
    assert (task["predecessors"], task["flow"], task["status"]) == (after, flow, "ACTIVE")
    assert (task["options"], task["condition"]) == ({"query_tag": "kept"}, "1 > 0")


async def test_an_edited_task_still_executes_as_its_user(service, admin):
    await service.sql("CREATE USER low; CREATE TASK t EXECUTE AS USER low AS SELECT 1")
    await admin.edit("/edit/task?name=t", body="SELECT 2", retries="1")
    await admin.edit("/edit/schedule?key=task:t", title="renamed")
    [task] = await service.sql("DESC TASK t")
    assert (task["definition"], task["options"]["execute_as_user"]) == ("SELECT 2", "low")


async def test_the_maxcompute_dialect_needs_no_setting_typed(serve, browse):
    served = await serve(service='dialect = "maxcompute"')
    admin = await browse(served)
    await admin.edit("/edit/task", name="t", body="SELECT 1")
    assert await served.column("SHOW TASKS") == ["t"]
    await admin.act("drop_task", name="t")
    assert await served.column("SHOW TASKS") == []


async def test_the_wizard_runs_the_statements_that_it_shows(serve, browse):
    served = await serve(more=MAIL)
    await served.sql(f"{FLOWS}; CREATE SCHEDULE a FOR a; CREATE USER u EMAIL = 'u@example.com'")
    admin = await browse(served)
    form = (await admin.get("/edit/schedule?flow=a&flow=z")).form() | {
        "enabled": "",
        "notify_on": "COMPLETION",
        "notify": "ops",
        "notify_users": "u",
        "notify_to": "x@example.com，y@example.com",
        "attach_log": "on",
        "time": "８：30",
    }
    [shown] = (await admin.post("/edit/schedule/statements", **form)).find(tag="pre")
    await admin.post("/edit/schedule", **form)
    ran = (await served.column("SHOW AUDIT LOG LIMIT 4", "statement"))[::-1]
    assert shown["text"] == ";\n\n".join(ran) + ";"
    [made] = await served.sql('DESC SCHEDULE "a 2"')
    assert (made["title"], made["status"]) == ("a", "SUSPENDED")
    assert made["schedule"] == "USING CRON 30 8 * * * UTC"
    assert made["options"]["notify_to"] == ["x@example.com", "y@example.com"]

    await admin.edit(
        "/edit/schedule?key=schedule:a 2", notify_on="NEVER", period="none", enabled="on"
    )
    [edited] = await served.sql('DESC SCHEDULE "a 2"')
    assert (edited["notify_on"], edited["schedule"], edited["status"]) == ("NEVER", None, "ACTIVE")


async def test_what_the_config_owns_says_so_and_cannot_be_edited(serve, browse):
    more = (
        '[events.e]\nkind = "folder"\npath = "."\n[tasks.t]\nsql = "SELECT 1"\nschedule = "1 day"'
    )
    served = await serve(more=more)
    admin = await browse(served)
    run = (await served.run("t"))["run_id"]
    for address in (
        "/tasks",
        "/tasks/t",
        "/task-menu?name=t",
        "/schedules",
        "/events",
        f"/runs/{run}",
    ):
        html = (await admin.get(address)).response.text
        assert "The config file owns this" in html
        assert not any(
            offer in html for offer in ('?name=t">Edit', "?name=e", "/edit/schedule?key", "/drop")
        )
        assert "/edit/task?name" not in html
    for address in ("/edit/task?name=t", "/edit/schedule?key=task:t", "/edit/event?name=e"):
        page = await admin.get(address)
        assert (page.status, "The config file owns" in page.text()) == (403, True)
    assert (await admin.post("/edit/task", task="t", body="SELECT 2")).status == 403


async def test_a_user_is_made_given_roles_and_changes_their_own_password(service, admin, browse):
    await admin.act("new_role", name="ops.eu")
    await admin.edit("/edit/user", name="li.na", password=" it's ", roles=["ops.eu", "admin"])
    await admin.edit("/edit/user?name=li.na", roles="ops.eu", email="li@example.com")
    [user] = await service.sql('DESC USER "li.na"')
    assert (user["roles"], user["email"]) == (["ops.eu"], "li@example.com")
    li = await browse(service, logged_in=False)
    await li.log_in("li.na", " it's ")
    assert (await li.act("password", password="new", again="nwe")).mistakes == ["again"]
    await li.act("password", current=" it's ", password="new", again="new")
    assert (await li.log_in("li.na", "new")).status == 303
    assert await service.value("SHOW AUDIT LOG LIMIT 1", "user") == "li.na"


@pytest.mark.parametrize(
    "body",
    [
        "-- Why.\nSELECT 1\n-- The end.",
        "  /* first */ SELECT 1; -- one\n\nSELECT 'it''s'; -- two\n",
        "# MySQL's comment\nSELECT $$;$$;",
    ],
)
async def test_sql_is_stored_and_reopened_as_it_was_typed(service, admin, body):
    condition = "-- Only then.\n1 > 0 -- always"
    await service.sql("CREATE TASK old AS SELECT 1")
    await admin.edit("/edit/task", name="new", body=body, condition=condition)
    await admin.edit("/edit/task?name=old", body=body, condition=condition)
    for name in ("new", "old"):
        [task] = await service.sql(f"DESC TASK {name}")
        assert (task["definition"], task["condition"]) == (body, condition)
        reopened = (await admin.get(f"/edit/task?name={name}")).form()
        assert reopened["body"] == [body.replace("\n", "\r\n")]


async def test_a_mistake_in_sql_names_the_editors_line(admin):
    page = await admin.edit("/edit/task", name="t", body="\n-- a\nSELECT 1;\nCOMMIT")
    assert page.text("n-body").startswith("Line 4: a task's body is one transaction")


@pytest.mark.parametrize(
    "timing",
    [
        {"period": ["daily"]},
        {"period": ["weekly"], "weekdays": ["1", "0"]},
        *({"period": ["monthly"], "day": [day]} for day in ("1", "28", "31", "L")),
        {"period": ["yearly"], "month": ["12"], "day": ["31"]},
    ],
    ids=str,
)
async def test_a_timing_at_24_00_reopens_as_it_was_entered(service, admin, timing):
    await service.sql(FLOWS)
    entered = timing | {"time": ["24:00"], "zone": ["UTC+8"]}
    await admin.edit("/edit/schedule", flows="a", **entered)
    reopened = (await admin.get("/edit/schedule?key=schedule:a")).form()
    assert {name: reopened[name] for name in entered} == entered
    before = await service.value("DESC SCHEDULE a", "schedule")
    await admin.edit("/edit/schedule?key=schedule:a", time="23:00")
    assert await service.value("DESC SCHEDULE a", "schedule") == before.replace("END", "23")


async def test_gmt_plus_8_is_eight_hours_ahead(service, admin):
    await service.sql(FLOWS)
    form = (await admin.get("/edit/schedule?flow=a")).form() | {"zone": "GMT+8"}
    tested = await admin.post("/edit/schedule/test", **form)
    assert tested.find(tag="strong")[0]["text"] == "At 08:00, every day (UTC+8)"
    await admin.post("/edit/schedule", **form)
    assert (await service.value("DESC SCHEDULE a", "next_run_time")).hour == 0


async def test_a_sink_named_by_an_integration_is_shown_kept_and_can_be_removed(serve, browse):
    served = await serve(more=SINK)
    await served.sql("CREATE TASK t SCHEDULE = '1 day' ERROR_INTEGRATION = ops AS SELECT 1")
    admin, address = await browse(served), "/edit/schedule?key=task:t"
    page = await admin.get(address)
    assert (page.form()["error_integration"], "Never" in page.text()) == (["ops"], False)
    await admin.edit(address, notify_subject="Late")
    options = {"notify_subject": "Late"}
    assert await served.value("DESC TASK t", "options") == options | {"error_integration": "ops"}
    await admin.edit(address, error_integration="")
    assert await served.value("DESC TASK t", "options") == options


@pytest.mark.parametrize(
    "wrong",
    [
        *(
            {"notify_to": text}
            for text in ("13800000000", "a@", "c@example.com。", "a@b.cn c@d.cn")
        ),
        {"notify_users": "u"},
    ],
    ids=str,
)
async def test_a_recipient_whom_no_chosen_sink_can_reach_is_marked(serve, browse, wrong):
    served = await serve(more=MAIL)
    await served.sql(f"{FLOWS}; CREATE USER u PHONE = '13800000000'; CREATE SCHEDULE s FOR z")
    admin, fields = await browse(served), {"notify_on": "FAILURE", "notify": "ops"} | wrong
    for address in ("/edit/schedule?flow=a", "/edit/schedule?key=schedule:s"):
        page = await admin.edit(address, **fields)
        assert page.mistakes == list(wrong)
        assert "None of the chosen sinks can reach" in page.text()
    assert await served.column("SHOW SCHEDULES", "options") == [{}]


async def test_what_a_later_choice_hid_is_not_saved(serve, browse):
    served = await serve(more=MAIL)
    await served.sql(FLOWS)
    admin = await browse(served)
    await admin.edit("/edit/schedule?flow=a", notify="ops", notify_to="x@example.com")
    assert list(await served.value("DESC SCHEDULE a", "options")) == ["schedule"]


async def test_listening_windows_name_their_zone_and_keep_an_events_own(service, admin):
    await service.sql("""
        CREATE EVENT e ON FOLDER '.' TIMEZONE = 'Asia/Shanghai'
            WINDOWS = ('01:00-02:00', '03:00-04:00 every 1m')""")
    assert "Asia/Shanghai" in (await admin.get("/events")).rows[0]
    form = (await admin.get("/edit/windows")).form()
    assert (form["timezone"], form["start"]) == (["UTC"], [""])
    await admin.post("/edit/windows", **form | {"events": "e", "start": "05:00", "end": "06:00"})
    [event] = await service.sql("SHOW EVENTS")
    assert event["windows"] == ["01:00-02:00", "03:00-04:00 every 1m", "05:00-06:00"]
    assert event["options"]["timezone"] == "Asia/Shanghai"
    assert (await admin.get("/edit/windows?events=e")).form()["timezone"] == ["Asia/Shanghai"]


async def test_saving_a_task_says_when_a_paused_run_will_not_use_it(service, admin):
    await service.sql(f"{FLOWS}; ALTER TASK b SET BREAKPOINT; EXECUTE TASK a AWAIT")
    for name, is_told in (("b", True), ("z", False)):
        await admin.edit(f"/edit/task?name={name}", body="SELECT 2")
        said = (await admin.get("/tasks")).text("toasts")
        assert ("keeps the earlier definitions" in said) == is_told


async def test_a_sink_with_nobody_to_send_to_is_marked(serve, browse):
    served = await serve(more=MAIL)
    await served.sql(FLOWS)
    admin, fields = await browse(served), {"notify_on": "FAILURE", "notify": "ops"}
    assert (await admin.edit("/edit/schedule?flow=a", **fields)).mistakes == ["notify_users"]
    await admin.edit("/edit/schedule?flow=a", notify_to="a@example.com\r\nb@example.com", **fields)
    options = await served.value("DESC SCHEDULE a", "options")
    assert options["notify_to"] == ["a@example.com", "b@example.com"]


@pytest.mark.parametrize(
    "typed", ["*.csv, *.txt", "*.csv；*.txt", "*.csv、*.txt", "*.csv\r\n*.txt"]
)
async def test_patterns_and_windows_are_read_as_people_type_them(service, admin, typed):
    await service.sql("CREATE EVENT e ON FOLDER '.' PATTERN = ('a,b*.csv')")
    windows = "7：00-8：00，9:00-10:00"
    await admin.edit("/edit/event?name=e", pattern=f"a,b*.csv\r\n{typed}", windows=windows)
    [event] = await service.sql("SHOW EVENTS")
    assert event["options"]["pattern"] == ["a,b*.csv", "*.csv", "*.txt"]
    assert event["windows"] == ["07:00-08:00", "09:00-10:00"]
    assert (await admin.edit("/edit/event?name=e", pattern="*.{csv,txt}")).mistakes == ["pattern"]


async def test_in_the_snowflake_dialect_an_enabled_schedule_stays_enabled(serve, browse):
    served = await serve(service='dialect = "snowflake"')
    await served.sql("CREATE TASK t SCHEDULE = '5 minutes' AS SELECT 1; ALTER TASK t RESUME")
    admin = await browse(served)
    await admin.edit("/edit/schedule?key=task:t", every="10 minutes")
    [task] = await served.sql("DESC TASK t")
    assert (task["schedule"], task["status"]) == ("10 minutes", "ACTIVE")
    assert "suspended" not in (await admin.get("/tasks")).text("toasts")
    page = await admin.edit("/edit/schedule?flow=t", period="interval", every="1s")
    assert page.mistakes == ["every"]
