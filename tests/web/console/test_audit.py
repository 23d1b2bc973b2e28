"""The audit log says what was typed and what became of it, and finds it again."""

import pytest

from tests.support.marks import everywhere


async def outcomes(service):
    return (await service.column("SHOW AUDIT LOG LIKE 'INSERT%'", "outcome"))[::-1]


@everywhere
async def test_a_write_that_was_rolled_back_is_marked(service, admin):
    insert = "INSERT INTO t VALUES ({})".format
    await service.sql(f"CREATE TABLE t (i INTEGER PRIMARY KEY); {insert(1)}")
    await service.sql(f"BEGIN; {insert(2)}; ROLLBACK; BEGIN; {insert(3)}; COMMIT")
    await service.sql(f"BEGIN; {insert(4)}")  # its session ends with the script
    script = {"sql": f"BEGIN; {insert(5)}; {insert(1)}; COMMIT"}
    await admin.client.post("/api/v1/sql", json=script, headers={"X-CSRF-Token": admin.csrf})
    assert await service.column("SELECT i FROM t ORDER BY i") == [1, 3]
    assert await outcomes(service) == ["DONE", "ROLLED BACK", "DONE", "ROLLED BACK", "ROLLED BACK"]
    rows = (await admin.get("/audit", q="INSERT")).rows
    assert ["Rolled back" in row for row in rows] == [True, True, False, True, False]


async def test_a_load_is_rolled_back_with_its_transaction_and_a_definition_is_not(serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a.csv").write_text("i\n1\n")
    service = await serve(more='[stages.inbox]\nurl = "inbox"')
    await service.sql("CREATE TABLE t (i INTEGER)")
    await service.sql("BEGIN; COPY INTO t FROM @inbox; CREATE ROLE r; ROLLBACK")
    entries = await service.sql("SHOW AUDIT LOG LIMIT 3")
    assert [(row["action"], row["outcome"]) for row in entries] == [
        ("ROLLBACK", "DONE"),
        ("CREATE ROLE", "DONE"),
        ("COPY INTO", "ROLLED BACK"),
    ]


async def test_a_statement_about_a_user_is_kept_as_typed_without_its_secret(service):
    for typed, kept in {
        "create or replace user Ann with password 'hunter2'": None,
        "CREATE USER IF NOT EXISTS ann IDENTIFIED BY = 'hunter2' COMMENT 'x'": None,
        "CREATE OR ALTER USER secret PASSWORD = 'hunter2'": None,
        "ALTER USER IF EXISTS ann UNSET PASSWORD, EMAIL": None,
        "ALTER USER ann /* was hunter2 */ SET COMMENT = 'x'": "ALTER USER ann SET COMMENT = 'x'",
        "ALTER USER ann PASSWORD -- hunter2\n$$hunter2$$": "ALTER USER ann PASSWORD '***'",
        "CREATE TABLE t (password /* hunter2 */ , i)": "CREATE TABLE t (password , i)",
        "DROP TABLE /* ticket 7 */ t": None,
    }.items():
        await service.sql(typed)
        found = await service.value("SHOW AUDIT LOG LIMIT 1", "statement")
        assert found == (kept or typed.replace("hunter2", "***"))


@pytest.mark.parametrize(
    "typed", ['DROP USER "olga"', "drop\n\tuser  Olga", "DROP USER IF EXISTS 'olga'"]
)
async def test_a_search_finds_a_statement_however_it_was_spelled(service, admin, typed):
    await service.sql(
        "CREATE USER olga; CREATE USER ann; DROP USER ann; GRANT ROLE admin TO USER olga"
    )
    await service.sql("CREATE ROLE hers", "olga")
    await service.sql(typed)
    for search in ("DROP USER olga", "drop  user `olga`"):
        [row] = (await admin.get("/audit", q=search)).rows
        assert row.endswith(" ".join(typed.split()))
    assert await service.sql("SHOW AUDIT LOG LIKE '%userolga%'") == []
    page = await admin.get("/audit", user="olga")
    assert page.find(tag="option", value="olga")
    assert len(page.rows) == 1


async def test_a_secret_in_a_quoted_body_is_masked(service, admin):
    body = "ALTER ROLE etl PASSWORD 'hunter2' -- hunter2"
    await admin.edit("/edit/task", name="typed", body=body)
    await service.sql(f"CREATE TASK quoted AS $${body}$$")
    for entry in await service.column("SHOW AUDIT LOG", "statement"):
        assert entry.endswith("'ALTER ROLE etl PASSWORD ''***'''")
    assert await service.column("SHOW TASKS", "definition") == [f"$${body}$$", body]
