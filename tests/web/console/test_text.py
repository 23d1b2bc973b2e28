"""What users type stays text: in statements, in pages and in exports."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.language.syntax.options import read_value
from engine.model.names import Name
from engine.web.console.formats import task_url, url
from engine.web.console.statements import Draft, spell

TEXT = st.text(st.sampled_from("'\"`\\;-/*$.{}() \nEe中"), max_size=12)
HOSTILE = "\"'><script>x</script><b {{7*7}} /../?#%41"


@given(st.one_of(TEXT, st.booleans(), st.integers(0, 10**9), st.lists(TEXT, min_size=1)))
def test_a_value_is_read_back_as_itself_and_nothing_more(value):
    cursor = Cursor.over(Source(str(Draft("{}", value))))
    assert read_value(cursor) == value
    assert cursor.done


@given(TEXT.filter(bool), st.one_of(st.just("public"), TEXT.filter(bool)))
def test_a_name_is_read_back_as_itself_and_nothing_more(name, schema):
    cursor = Cursor.over(Source(spell(Name(name, schema))))
    assert cursor.name() == Name(name, schema)
    assert cursor.done


async def test_hostile_names_sql_and_errors_are_text_on_every_page(service, admin):
    name, text = Name(HOSTILE), spell(HOSTILE)
    quoted = spell(name)
    await service.sql(f"""
        CREATE TABLE source (id INTEGER); CREATE STREAM {quoted} ON TABLE source;
        CREATE EVENT {quoted} ON FOLDER {text} COMMENT = {text};
        CREATE TASK {quoted} COMMENT = {text} AS SELECT {text} FROM {quoted}.{quoted};
        CREATE SCHEDULE {quoted} FOR {quoted} TITLE = {text}
            SCHEDULE = '1 day' NOTIFY_NOTE = {text};
        CREATE ROLE {quoted} COMMENT = {text}; CREATE USER {quoted} COMMENT = {text};
        GRANT MONITOR ON TASK {quoted} TO ROLE {quoted}
    """)
    started = await admin.act("run", name=str(name))
    run = started.response.headers["location"]
    await service.runs(quoted)
    addresses = [
        *("/", "/tasks", "/schedules", "/events", "/streams", "/users", "/audit", task_url(name)),
        *(f"{run}?view={view}" for view in ("graph", "list", "timeline")),
        *(f"/monitor/{each}" for each in ("schedules", "flows", "tasks")),
        *("/edit/schedule", "/edit/windows", url("/edit/schedule", key=f"schedule:{name.key}")),
        *(url(path, name=name) for path in ("/edit/task", "/edit/event", "/task-menu")),
        *(url("/task-explanation", name=name), url(f"{run}/menu", task=name)),
        *(
            url("/edit/user", name=HOSTILE),
            url("/worksheet", sql=HOSTILE),
            url("/tasks", q=HOSTILE),
        ),
    ]
    pages = [await admin.get(address) for address in addresses]
    pages.append(await admin.post("/worksheet", sql=f"SELECT {text} AS {quoted}"))
    pages.append(await admin.post("/actions/drop_task", name=str(name)))
    pages.append(await admin.post("/actions/run", name=str(name)))
    for page in pages:
        assert page.status == 200, page.response.url
        assert "&lt;script&gt;x&lt;/script&gt;&lt;b {{7*7}}" in page.response.text, (
            page.response.url
        )
        assert all("src" in script and not script["text"] for script in page.find(tag="script"))
        names = {name for element in page.elements for name in element}
        assert not any(name == "style" or name.startswith(("on", "hx-on", "<")) for name in names)
        policy = page.response.headers["content-security-policy"]
        assert "script-src 'self';" in policy
        assert "unsafe" not in policy
    await admin.act("drop", kind="schedule", name=str(name))
    await admin.act("drop_task", name=str(name))
    assert await service.sql("SHOW TASKS") == []


async def test_no_cell_of_an_export_is_a_formula(service, admin):
    names = ["=1+1", "+1", "-1", "@SUM", " =1", "＝1", "a;=1", "库存"]
    for name in names:
        await service.sql(f"CREATE TASK {spell(Name(name))} AS SELECT 1")
        await service.run(spell(Name(name)))
    response = await admin.client.get("/monitor/tasks/export")
    assert response.content.startswith(b"\xef\xbb\xbf")
    assert '"a;=1"' in response.text
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))[::-1]
    for column in ("task", "flow", "schedule"):
        assert [row[column] for row in rows] == [*(f"'{name}" for name in names[:6]), *names[6:]]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/monitor/tasks?page=-1&sort=1;DROP", 200),
        (f"/monitor/flows?page={'9' * 30}&executor=%25_!", 200),
        ("/monitor/tasks?status='--", 400),
        ("/monitor/tasks?to=9999-12-31&refresh=²", 400),
        ("/monitor/tasks?from=yesterday", 400),
        ("/sinks?status=x", 400),
        ("/tasks?q=%00", 400),
        ("/tasks/%ff", 404),
        ("/runs/none", 404),
        ("/nowhere", 404),
    ],
)
async def test_a_wrong_address_gets_a_page(admin, path, status):
    page = await admin.get(path)
    assert (page.status, bool(page.text())) == (status, True)
