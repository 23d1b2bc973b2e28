"""MERGE_ON for files."""

import json
from dataclasses import replace

import pytest

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import StageDef
from engine.stages.folder import Folder
from tests.support.loading import on_each
from tests.support.marks import everywhere, on_postgres, on_sqlite

KEYED = "id INTEGER PRIMARY KEY, name VARCHAR(20)"
MERGE = "MERGE_ON = (id)"


def csv(*rows, header="id,name"):
    return "\n".join([header, *rows]) + "\n"


def counts(files):
    return [(each["file"], each["rows_inserted"], each["rows_updated"]) for each in files]


@on_each
@pytest.mark.parametrize("columns", [KEYED, "id INTEGER, name VARCHAR(20)"])
async def test_later_files_win_and_a_corrected_file_replaces_its_rows(inbox, columns):
    await inbox.create(columns)
    inbox.drop("b.csv", csv("2,two", "3,c", "1,a"))
    inbox.drop("a.csv", csv("1,a", "2,b"))
    files = await inbox.copy("MERGE_ON = (ID)")
    assert counts(files) == [("a.csv", 2, 0), ("b.csv", 1, 1)]
    assert list(files[0])[-3:] == ["note", "rows_inserted", "rows_updated"]
    assert inbox.result.message == "Loaded 5 rows from 2 files; 3 inserted, 1 updated, 1 unchanged."
    assert await inbox.copy(MERGE) == []

    inbox.drop("b.csv", csv("2,two", "3,C", "1,a"))
    assert counts(await inbox.copy(MERGE)) == [("b.csv", 0, 1)]
    assert await inbox.rows() == [(1, "a"), (2, "two"), (3, "C")]


@on_sqlite
async def test_files_that_differ_only_in_numbers_are_merged_in_the_order_of_those(inbox):
    await inbox.create(KEYED)
    ids = ["0663f1c212a4b5678.csv", "0663f1c21a24b5678.csv"]  # these are in order as text
    names = [*ids, "day9/2.csv", "day9/10.csv", "day10/1.csv"]
    for name in names:
        inbox.drop(name, csv(f"1,{name}"))
    assert [each["file"] for each in await inbox.copy(MERGE)] == names
    assert await inbox.rows() == [(1, "day10/1.csv")]


@on_each
async def test_a_correction_that_is_taken_back_loads_again(inbox, monkeypatch):
    look = Folder.list  # on S3, the same content has the same version each time
    monkeypatch.setattr(Folder, "list", lambda *args: list(map(with_version, look(*args))))

    def with_version(file):
        return replace(file, version=(inbox.folder / file.path).read_text(), is_stable=True)

    monkeypatch.setattr(Folder, "is_unchanged", lambda *_: True)
    await inbox.create(KEYED)
    for name in ("old", "new", "old", "new"):
        inbox.drop("a.csv", csv(f"1,{name}"))
        await inbox.copy(MERGE)
        assert await inbox.rows() == [(1, name)]
        assert await inbox.copy(MERGE) == []


@on_each
async def test_a_grown_file_merges_only_its_new_lines(inbox):
    await inbox.create(KEYED)
    inbox.drop("a.csv", csv("1,a", "2,b"))
    await inbox.copy(MERGE)
    await inbox.connection.execute("UPDATE t SET name = 'mine' WHERE id = 2")
    inbox.drop("a.csv", csv("1,a", "2,b", "1,later", "3,c"))
    assert counts(await inbox.copy(MERGE)) == [("a.csv", 1, 1)]
    assert await inbox.rows() == [(1, "later"), (2, "mine"), (3, "c")]


@on_each
async def test_bad_rows_name_their_lines_and_follow_on_error(inbox):
    await inbox.create("id INTEGER, name VARCHAR(20) UNIQUE, n INTEGER CHECK (n > 0)")
    await inbox.connection.execute("INSERT INTO t VALUES (1, 'a', 1), (9, 'z', 1)")
    rows = ["1,a,5", "2,b,1", "02,again,1", ",empty,1", "3,z,1", "9,z,-1", "4,d,x", "5,e,1"]
    inbox.drop("a.csv", csv(*rows, header="id,name,n"))
    before = await inbox.rows()

    errors = await inbox.copy(f"{MERGE} VALIDATION_MODE = RETURN_ERRORS")
    assert [each["line"] for each in errors] == [4, 5, 6, 7, 8]
    assert errors[0]["error"].startswith("the key id = 2 is also that of line 3")
    assert (
        errors[1]["error"] == 'column "id": "" is empty, but MERGE_ON needs a value in this column.'
    )
    [file] = await inbox.copy(f"{MERGE} ON_ERROR = SKIP_FILE_5")
    assert (file["status"], file["rows_inserted"], file["rows_updated"]) == ("LOAD_FAILED", 0, 0)
    assert await inbox.rows() == before

    [file] = await inbox.copy(f"{MERGE} ON_ERROR = CONTINUE")
    assert (file["rows_loaded"], file["errors_seen"], file["first_error_line"]) == (3, 5, 4)
    assert counts([file]) == [("a.csv", 2, 1)]
    assert await inbox.rows() == [(1, "a", 5), (2, "b", 1), (5, "e", 1), (9, "z", 1)]


@on_each
async def test_a_key_that_is_twice_in_a_file_undoes_the_statement(inbox):
    await inbox.create("region VARCHAR(9), id INTEGER, name TEXT")
    inbox.drop("a.csv", csv("eu,1,a", "us,1,b", header="region,id,name"))
    inbox.drop("b.csv", csv("eu,7,old", "us,7,x", "eu,7,new", header="region,id,name"))
    said = "b.csv, line 4: the key region = 'eu', id = 7 is also that of line 2"
    with pytest.raises(HeadraceError, match=said):
        await inbox.copy("MERGE_ON = (region, id)")
    assert await inbox.rows() == []


@on_sqlite
async def test_every_repeat_of_a_key_counts(inbox):
    await inbox.create(KEYED)
    inbox.drop("a.json", json.dumps([{"id": n % 2, "name": str(n)} for n in range(7)]))
    [file] = await inbox.copy(f"{MERGE} ON_ERROR = CONTINUE")
    assert (file["rows_parsed"], file["errors_seen"]) == (7, 5)
    assert await inbox.rows() == [(0, "0"), (1, "1")]


@on_each
async def test_a_column_that_a_file_lacks_keeps_its_values(inbox):
    await inbox.create("id INTEGER PRIMARY KEY, name TEXT, note TEXT, n INTEGER NOT NULL DEFAULT 7")
    await inbox.connection.execute("INSERT INTO t VALUES (1, 'a', 'x', 1), (2, 'b', 'y', 2)")
    inbox.drop("a.csv", csv("1,A", "3,C"))
    records = [{"id": 2}, {"id": 3, "n": 3, "name": "c"}, {"id": 4, "name": "d"}]
    inbox.drop("b.json", json.dumps(records))
    assert counts(await inbox.copy(MERGE)) == [("a.csv", 1, 1), ("b.json", 1, 2)]
    rows = [(1, "A", "x", 1), (2, None, "y", 2), (3, "c", None, 3), (4, "d", None, 7)]
    assert await inbox.rows() == rows


@on_each
async def test_only_new_rows_need_a_required_column(inbox):
    await inbox.create("id INTEGER PRIMARY KEY, name VARCHAR(9) NOT NULL, n INTEGER")
    await inbox.connection.execute("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)")
    inbox.drop("a.csv", csv("1,10", header="id,n"))
    inbox.drop("b.json", json.dumps([{"id": 2, "n": 20}]))
    assert counts(await inbox.copy(MERGE)) == [("a.csv", 0, 1), ("b.json", 0, 1)]
    inbox.drop("c.csv", csv("1,11", "3,30", header="id,n"))
    [file] = await inbox.copy(f"{MERGE} ON_ERROR = CONTINUE")
    assert (file["errors_seen"], file["first_error_line"]) == (1, 3)
    assert "name" in file["first_error"]
    assert await inbox.rows() == [(1, "a", 11), (2, "b", 20)]


@on_each
async def test_unique_values_may_change_places_beside_a_bad_row(inbox):
    await inbox.create("id INTEGER PRIMARY KEY, name VARCHAR(20) UNIQUE CHECK (name <> 'bad')")
    await inbox.connection.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    inbox.drop("a.csv", csv("1,b", "3,bad", "2,a"))
    [file] = await inbox.copy(f"{MERGE} ON_ERROR = CONTINUE")
    assert (file["errors_seen"], file["first_error_line"], file["rows_updated"]) == (1, 3, 2)
    assert await inbox.rows() == [(1, "b"), (2, "a")]


@on_each
async def test_it_works_with_a_transform_metadata_purge_and_a_stage_s_options(inbox):
    await inbox.create("code VARCHAR(9) PRIMARY KEY, cents INTEGER, source TEXT")
    inbox.stage = StageDef(Name("inbox"), "inbox", copy_options={"merge_on": ["code"]})
    sql = "COPY INTO t (code, cents) FROM (SELECT upper($1), $2 * 100 FROM @inbox)"
    options = "INCLUDE_METADATA = (source = METADATA$FILENAME) PURGE = TRUE"
    for name, rows in (("a.csv", "x,1\ny,2\n"), ("b.csv", "X,3\n")):
        path = inbox.drop(name, rows)
        await inbox.copy(options, sql)
        assert not path.exists()
    assert await inbox.rows() == [("X", 300, "b.csv"), ("Y", 200, "a.csv")]


@on_sqlite
@pytest.mark.parametrize(
    ("content", "sql", "said"),
    [
        ("name\na\n", "t FROM @inbox", 'the file lacks "id", which MERGE_ON names'),
        ('{"id": 1}\n{"name": "a"}\n', "t FROM @inbox", "line 2: .* MERGE_ON needs a value"),
        ("x,a\n", "t FROM (SELECT TRY_TO_NUMBER($1), $2 FROM @inbox)", 'line 1: column "id"'),
        ("1,a\n", "t FROM (SELECT nullif($1, '1'), $2 FROM @inbox)", "MERGE_ON needs a value"),
        ("a\n", "t (name) FROM @inbox", 'column "id", which the statement does not fill'),
        ("1,a\n", "t FROM @inbox ON_CHANGE = REPLACE", "would delete them first"),
        ("1,a\n", "t FROM @inbox DELETE_MISSING = TRUE", "cannot tell which rows are missing"),
    ],
)
async def test_what_cannot_be_merged_is_refused(inbox, content, sql, said):
    await inbox.create(KEYED)
    inbox.drop("a.txt", content)
    with pytest.raises(HeadraceError, match=said):
        await inbox.copy(MERGE, f"COPY INTO {sql}")
    assert await inbox.rows() == []


@on_each
@pytest.mark.parametrize("replacement", ["twin", "backup"])
async def test_after_an_update_only_a_full_copy_of_the_table_keeps_the_record(inbox, replacement):
    await inbox.create(KEYED)
    inbox.drop("a.csv", csv(*(f"{n},x" for n in range(9))))
    await inbox.copy(MERGE)
    await inbox.connection.execute("CREATE TABLE backup AS SELECT * FROM t")
    inbox.drop("b.csv", csv("5,changed"))
    await inbox.copy(MERGE)
    await inbox.connection.execute("CREATE TABLE twin AS SELECT * FROM t")

    await inbox.connection.execute("DROP TABLE t")
    await inbox.connection.execute(f"ALTER TABLE {replacement} RENAME TO t")
    if replacement == "twin":
        assert await inbox.copy(MERGE) == []
    else:
        with pytest.raises(HeadraceError, match="may lack some of the rows"):
            await inbox.copy(MERGE)


@everywhere
async def test_rows_may_refer_to_later_ones_and_keep_their_children(inbox):
    if inbox.connection.dialect == "sqlite":
        await inbox.connection.execute("PRAGMA foreign_keys = ON")
    await inbox.create(
        "id INTEGER PRIMARY KEY, boss INTEGER,"
        " FOREIGN KEY (boss) REFERENCES t (id) ON DELETE CASCADE"
    )
    inbox.drop("a.csv", csv("1,3", "2,99", "3,", header="id,boss"))
    inbox.drop("b.csv", csv("3,3", header="id,boss"))
    files = await inbox.copy(f"{MERGE} ON_ERROR = CONTINUE")
    assert [each["first_error_line"] for each in files] == [3, None]
    assert await inbox.rows() == [(1, 3), (3, 3)]


@pytest.mark.parametrize("dialect", ["postgresql", "duckdb"])
async def test_a_sequence_numbers_only_the_new_rows(inbox):
    await inbox.connection.execute("CREATE SEQUENCE numbers")
    await inbox.create("n INTEGER PRIMARY KEY DEFAULT nextval('numbers'), id INTEGER, name TEXT")
    inbox.drop("a.csv", csv("10,a"))
    inbox.drop("b.csv", csv("10,A", "20,b"))
    await inbox.copy(MERGE)
    assert await inbox.rows() == [(1, 10, "A"), (2, 20, "b")]


@on_postgres
async def test_the_locks_of_a_load_do_not_grow_with_its_files(inbox):
    await inbox.create(KEYED)
    held = []
    for count in (2, 12):
        for number in range(count):
            inbox.drop(f"{count}-{number}.csv", csv(f"{number},{count}"))
        async with inbox.connection.transaction():
            await inbox.copy(MERGE)
            held += await inbox.rows(
                "SELECT count(DISTINCT relation) FROM pg_locks WHERE pid = pg_backend_pid()"
                " AND mode = 'AccessExclusiveLock' AND relation::regclass::text NOT LIKE 'headr%'"
            )
    assert held[1] <= held[0]


@on_each
async def test_a_task_merges_by_the_key_that_the_config_gives(serve):
    service = await serve(
        more='[stages.inbox]\nurl = "inbox"\ncopy_options = { merge_on = ["id"] }'
    )
    await service.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER CHECK (n > 0))")
    await service.sql("CREATE TASK load AS COPY INTO t FROM @inbox ON_ERROR = CONTINUE")
    (folder := service.folder / "inbox").mkdir(exist_ok=True)
    for rows in (["1,1", "2,0"], ["1,5", "2,2"]):
        (folder / "a.csv").write_text(csv(*rows, header="id,n"))
        await service.sql("EXECUTE TASK load AWAIT")
    assert await service.column("SELECT n FROM t ORDER BY id") == [5, 2]
