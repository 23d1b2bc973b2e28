"""Streams on a MySQL server whose settings stand in their way."""

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from tests.executors.mysql.capture.support import TRUST, login, stale, triggers
from tests.support.mariadb import MYSQLD, running_mariadb
from tests.support.marks import on_mysql

pytestmark = [on_mysql, pytest.mark.slow]
ADVICE = f"SET {'PERSIST' if MYSQLD else 'GLOBAL'} log_bin_trust_function_creators = 1"


@pytest.fixture(scope="module")
def mariadb():
    key = "--sql-require-primary-key=ON" if MYSQLD else "--innodb-force-primary-key=ON"
    with running_mariadb(options=["--log-bin=log", "--server-id=1", key]) as server:
        yield server


async def test_the_old_triggers_stay_while_new_ones_are_refused(stocked, mariadb):
    db = stocked
    async with login(db, mariadb):
        await db.stream()
        before = await triggers(db)
        await db.write(TRUST.format(0), "ALTER TABLE t ADD w INTEGER")
        for refused in (db.take("id"), db.stream("other")):
            with pytest.raises(HeadraceError, match=ADVICE):
                await refused
        assert await triggers(db) == before
        await db.write("INSERT INTO t VALUES (4, 'd', 40)", TRUST.format(1))
        assert await db.take("id, w") == [(4, 40)]
        assert await stale(db) is None


async def test_check_names_the_setting_and_the_grant(stocked, mariadb, tmp_path):
    async def warnings(user):
        url = mariadb.url(stocked.app.database, user)
        (tmp_path / "headrace.toml").write_text(f'[warehouses.main]\nurl = "{url}"\n')
        findings = check(load_config(tmp_path / "headrace.toml"))
        return " ".join([each.message async for each in findings if each.level == "warning"])

    async with login(stocked, mariadb):
        await stocked.stream()
        assert ADVICE not in await warnings(stocked.app.database)
    said = await warnings(stocked.app.database)
    assert ADVICE in said
    assert "GRANT PROCESS" in said
    assert await warnings("root") == ""


async def test_every_table_of_ours_has_a_primary_key(stocked):
    db = stocked
    await db.write(
        "CREATE TABLE child (id INTEGER PRIMARY KEY,"
        " FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)"
    )
    await db.stream("children", "child")
    await db.stream(show_initial_rows=True)
    await db.through_headrace("ALTER TABLE t RENAME COLUMN v TO w")
    await db.through_headrace("INSERT INTO t SELECT id + 3, w FROM (SELECT * FROM s) AS copy")
    assert await db.take("id") == [(1,), (2,), (3,)]
    assert await db.take("id, w") == [(4, "a"), (5, "b"), (6, "c")]
