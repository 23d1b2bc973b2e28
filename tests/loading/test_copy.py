"""Which files a COPY INTO takes, what it does about bad rows, and what it remembers."""

import asyncio
import os
from dataclasses import replace

import pytest

from engine.loading.purge import purge
from engine.model.errors import HeadraceError, WarehouseError
from engine.stages import folder
from tests.support.loading import ids, run_sql, table
from tests.support.marks import everywhere, on_postgres, on_sqlite

COLUMNS = "id INTEGER PRIMARY KEY, name TEXT CHECK (name <> 'no')"


@everywhere
async def test_a_file_is_known_by_its_path_and_content(inbox):
    await inbox.create("id INTEGER, name TEXT")
    path = inbox.drop("a.csv", table(1))
    [row] = await inbox.copy()
    assert (row["file"], row["status"], row["rows_loaded"]) == ("a.csv", "LOADED", 1)
    os.utime(path, (1, 1))
    assert await inbox.copy() == []
    assert inbox.result.message == "Loaded 0 rows from 0 files; 1 file loaded before."
    inbox.drop("a.csv", table(2))
    os.utime(path, (1, 1))
    [row] = await inbox.copy()
    assert "loaded again, whole" in row["note"]
    inbox.drop("b.csv", table(2))
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 2]
    [row] = await inbox.copy("FILES = ('b.csv')")
    assert row["status"] == "LOAD_SKIPPED"
    await inbox.copy("FILES = ('b.csv') FORCE = TRUE")
    assert await ids(inbox) == [1, 2, 2, 2]


@on_sqlite
async def test_a_file_is_the_same_through_another_stage_and_after_a_move(inbox):
    await inbox.create(COLUMNS)
    inbox.drop("north/a.csv", table(1))
    await inbox.copy()
    inbox.stage = replace(inbox.stage, url=f"file://{inbox.folder}/north/")
    assert await inbox.copy() == []
    (inbox.base / "moved").mkdir()
    inbox.folder.rename(inbox.base / "moved/inbox")
    inbox.base, inbox.stage = inbox.base / "moved", replace(inbox.stage, url="inbox")
    assert await inbox.copy() == []


@on_sqlite
async def test_an_untouched_file_is_not_read_again(inbox, monkeypatch):
    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(1))
    await inbox.copy()
    monkeypatch.setattr(folder, "_TIME_GRAIN_NS", -(10**9))
    await inbox.copy()
    monkeypatch.delattr(folder.Folder, "open")
    assert await inbox.copy() == []


@everywhere
async def test_the_record_commits_with_the_rows(inbox):
    await inbox.create(COLUMNS)
    path = inbox.drop("a.csv", table(1))
    await inbox.connection.begin()
    await inbox.run("COPY INTO t FROM @inbox PURGE = TRUE")
    await inbox.connection.rollback()
    assert path.exists()
    await inbox.copy("PURGE = TRUE")
    assert await ids(inbox) == [1]
    assert not path.exists()


@everywhere
async def test_two_loads_at_once_take_each_file_once(inbox):
    await inbox.create("id INTEGER, name TEXT")
    inbox.drop("0.csv", table(0))
    await inbox.copy()
    for number in range(1, 20):
        inbox.drop(f"{number}.csv", table(number))
    async with inbox.warehouse.connect() as other:
        await asyncio.gather(inbox.run("COPY INTO t FROM @inbox", other), inbox.copy())
    assert await ids(inbox) == list(range(20))


@everywhere
async def test_emptying_or_making_a_table_anew_clears_its_record(inbox):
    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(1))
    for script, loads in {
        "SELECT 1": 1,
        "DELETE FROM t": 0,
        f"CREATE TABLE IF NOT EXISTS t ({COLUMNS})": 0,
        "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t": 0,
        "TRUNCATE t" if inbox.connection.dialect == "mysql" else "TRUNCATE TABLE public.T": 1,
        f"DROP TABLE IF EXISTS t; CREATE TABLE t ({COLUMNS})": 1,
        f"ALTER TABLE t RENAME TO u; CREATE TABLE t ({COLUMNS})": 1,
    }.items():
        for sql in script.split("; "):
            await run_sql(inbox.connection, sql)
        assert len(await inbox.copy()) == loads, script
    assert await inbox.copy(sql="COPY INTO u FROM @inbox") == []
    await inbox.connection.execute("DROP TABLE t")
    await run_sql(inbox.connection, f"CREATE TABLE t ({COLUMNS})")
    assert len(await inbox.copy()) == 1


@on_postgres
async def test_a_truncate_clears_the_record_only_of_tables_that_it_empties(inbox):
    await inbox.connection.execute(
        "CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1)"
    )
    await inbox.load("id INTEGER REFERENCES p, name TEXT", table(1))
    inbox.drop("p.csv", "id\n2\n")
    await inbox.copy(sql="COPY INTO p FROM @inbox/p")
    with pytest.raises(WarehouseError, match="foreign key"):
        await run_sql(inbox.connection, "TRUNCATE p")
    assert await inbox.copy(sql="COPY INTO p FROM @inbox/p") == []
    await run_sql(inbox.connection, "TRUNCATE p CASCADE")
    await inbox.connection.execute("INSERT INTO p VALUES (1)")
    assert len(await inbox.copy(sql="COPY INTO t FROM @inbox/a")) == 1


@on_sqlite
async def test_purge_spares_a_file_that_has_changed_and_may_be_repeated(inbox):
    await inbox.create(COLUMNS)
    for number, name in enumerate("abc"):
        inbox.drop(f"{name}.csv", table(number))
    inbox.drop("d.csv", table(7, "bad"))
    loaded = await inbox.run("COPY INTO t FROM @inbox PURGE = TRUE ON_ERROR = CONTINUE")
    inbox.drop("a.csv", table(9))
    os.utime(inbox.folder / "b.csv", (1, 1))
    assert await purge(loaded.purge) == await purge(loaded.purge) == []
    assert sorted(path.name for path in inbox.folder.iterdir()) == ["a.csv", "d.csv"]


@on_sqlite
async def test_files_are_chosen_by_prefix_pattern_name_and_size(inbox):
    await inbox.create("id INTEGER, name TEXT")
    names = ["a 1.csv", "north/week_1.csv", "north/week_2.txt", "northeast/week_3.csv"]
    for name in [*names, ".hidden", "b.csv.part", "~$c.xlsx", ".git/d.csv", "_temporary/e.csv"]:
        inbox.drop(name, table(1))
    for source, chosen in {
        "@inbox": names,
        "@inbox/north": names[1:],
        "@inbox/north/": names[1:3],
        "'@inbox/a 1'": names[:1],
        "@inbox/south/": [],
        "@inbox/.git/": [],
        r"@inbox PATTERN = '.*week_\\d\.csv'": [names[1], names[3]],
        "@inbox PATTERN = '.*/north/.*'": names[1:3],
        "@inbox/north/ PATTERN = 'week.*txt'": [names[2]],
        "@inbox PATTERN = 'week'": [],
        "@inbox/north FILES = ('week_2.txt', './week_2.txt')": [names[2]],
        "@inbox SIZE_LIMIT = 1": names[:1],
    }.items():
        rows = await inbox.copy("FORCE = TRUE", f"COPY INTO t FROM {source}")
        assert [row["file"] for row in rows] == chosen, source


@on_sqlite
async def test_a_load_never_leaves_the_stage(inbox):
    await inbox.create(COLUMNS)
    (inbox.base / "outside").mkdir()
    (inbox.base / "outside/a.csv").write_text(table(1))
    (inbox.folder / "file.csv").symlink_to(inbox.base / "outside/a.csv")
    (inbox.folder / "folder").symlink_to(inbox.base / "outside")
    os.mkfifo(inbox.folder / "pipe.csv")
    private = inbox.drop("config.toml", table(2))
    inbox.context["is_private"] = lambda path: path == private
    assert {row["status"] for row in await inbox.copy()} == {"LOAD_SKIPPED"}
    for source, message in {
        "@inbox/../outside/": "leave the stage",
        "@inbox FILES = ('../outside/a.csv')": "leave the stage",
        f"@inbox FILES = ('{inbox.base}/outside/a.csv')": "no such file",
        "@inbox/folder/": "link",
        "@inbox FILES = ('file.csv')": "link",
        "@inbox FILES = ('folder/a.csv')": "link",
        "@inbox FILES = ('config.toml')": "belongs to Headrace",
        "@inbox FILES = ('a.tmp')": "temporary",
    }.items():
        with pytest.raises(HeadraceError, match=message):
            await inbox.copy(sql=f"COPY INTO t FROM {source}")
    assert await ids(inbox) == []


@everywhere
async def test_a_name_that_is_not_utf8_loads_once(inbox):
    await inbox.create(COLUMNS)
    inbox.drop(os.fsdecode("订单.csv".encode("gbk")), table(1))
    assert [row["status"] for row in await inbox.copy()] == ["LOADED"]
    assert await inbox.copy() == []


@on_sqlite
async def test_files_that_are_unsettled_changing_or_empty_wait(inbox):
    await inbox.create(COLUMNS)
    inbox.drop("empty.csv", "")
    growing = inbox.drop("growing.csv", table(1) + "2")
    inbox.drop("settled.csv", table(3))
    inbox.drop("unsettled.csv", table(4))

    def admits(path):
        if path == growing:
            growing.write_text(table(1, 2))
        return path.name != "unsettled.csv"

    inbox.context["admits"] = admits
    assert [row["status"] for row in await inbox.copy()].count("LOAD_SKIPPED") == 3
    assert await ids(inbox) == [3]
    del inbox.context["admits"]
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 3, 4]


@everywhere
async def test_an_abort_undoes_every_file_and_a_mended_one_loads(inbox):
    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(1))
    inbox.drop("b.csv", table(2, "two"))
    await inbox.connection.begin()
    await inbox.connection.execute("INSERT INTO t VALUES (0, 'earlier')")
    with pytest.raises(HeadraceError, match=r'b.csv, line 3: column "id": "two" is not a whole'):
        await inbox.copy()
    assert await ids(inbox) == [0]
    inbox.drop("b.csv", table(2))
    await inbox.copy()
    assert await ids(inbox) == [0, 1, 2]


@everywhere
@pytest.mark.parametrize("bad", ["two,x", "1,x", "2,no", "2,x,y"])
async def test_each_on_error_mode_draws_its_line(inbox, bad):
    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(1) + f"{bad}\n" * 2 + table(*range(3, 10)).partition("\n")[2])
    for mode, loaded in {
        "SKIP_FILE": 0,
        "SKIP_FILE_2": 0,
        "'SKIP_FILE_19%'": 0,
        "SKIP_FILE_3": 8,
        "'SKIP_FILE_20%'": 8,
        "'continue'": 8,
    }.items():
        [row] = await inbox.copy(f"ON_ERROR = {mode}")
        assert row["status"] == ("PARTIALLY_LOADED" if loaded else "LOAD_FAILED"), mode
        assert (row["rows_parsed"], row["rows_loaded"], row["first_error_line"]) == (10, loaded, 3)
        assert len(await ids(inbox)) == loaded == inbox.result.rows_affected
        if loaded:
            assert row["errors_seen"] == 2
            assert await inbox.copy(f"ON_ERROR = {mode}") == []
            await run_sql(inbox.connection, "TRUNCATE t")


@everywhere
async def test_a_row_that_the_warehouse_refuses_is_found_in_a_long_file(inbox):
    await inbox.create(COLUMNS)
    numbers = [*range(20_000), 5, *range(20_000, 30_000)]
    inbox.drop("a.csv", 'Title\n\nid,name\n-1,"two\nlines"\n' + table(*numbers).partition("\n")[2])
    [row] = await inbox.copy("ON_ERROR = CONTINUE")
    assert (row["rows_loaded"], row["errors_seen"]) == (30_001, 1)
    where = (row["first_error_line"], row["first_error_column_name"], row["first_error_value"])
    assert where == (20_006, "id", "5")
    assert await ids(inbox) == list(range(-1, 30_000))


@everywhere
async def test_validation_lists_errors_or_rows_and_loads_nothing(inbox):
    await inbox.create(COLUMNS)
    path = inbox.drop("a.csv", table(1, 2, "three", 1))
    rows = await inbox.copy("VALIDATION_MODE = RETURN_ERRORS PURGE = TRUE")
    assert [(row["line"], row["column_name"], row["value"]) for row in rows] == [
        (4, "id", "three"),
        (5, "id", "1"),
    ]
    rows = await inbox.copy("VALIDATION_MODE = RETURN_2_ROWS")
    assert rows == [{"id": 1, "name": "x"}, {"id": 2, "name": "x"}]
    with pytest.raises(HeadraceError, match="line 4"):
        await inbox.copy("VALIDATION_MODE = RETURN_3_ROWS")
    assert await ids(inbox) == []
    assert path.exists()
    await inbox.copy("ON_ERROR = CONTINUE")
    assert await inbox.copy("VALIDATION_MODE = RETURN_ERRORS") == []
    assert [row["line"] for row in await inbox.copy("VALIDATION_MODE = RETURN_ALL_ERRORS")] == [4]


@on_sqlite
async def test_a_statement_overrides_the_options_of_its_stage(inbox):
    await inbox.create(COLUMNS)
    inbox.stage = replace(
        inbox.stage, file_format={"field_delimiter": ";"}, copy_options={"on_error": "SKIP_FILE"}
    )
    inbox.drop("a.csv", "1,x\n")
    inbox.drop("b.csv", "2;x\n")
    assert [row["file"] for row in await inbox.copy("RETURN_FAILED_ONLY = TRUE")] == ["a.csv"]
    await inbox.copy("FILE_FORMAT = (TYPE = CSV)")
    assert await ids(inbox) == [1, 2]


@everywhere
async def test_a_long_load_tells_its_progress_and_can_be_cancelled(inbox, monkeypatch):
    monkeypatch.setattr("engine.loading.copy._PROGRESS_SECONDS", 0)
    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(*range(200_000)))
    said = []
    inbox.context["progress"] = lambda text: (said.append(text), len(said) == 2 and load.cancel())
    load = asyncio.ensure_future(inbox.copy())
    with pytest.raises(asyncio.CancelledError):
        await load
    assert said[1].startswith("a.csv (1 of 1): ")
    assert await ids(inbox) == []
