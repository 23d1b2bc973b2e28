from urllib.parse import unquote, urlsplit

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from tests.support.marks import on_postgres, on_sqlite

MAIN = '[warehouses.main]\nurl = "sqlite:///w.db"\n'
TASKS = """
[tasks.b]
after = ["a"]
sql = "INSERT INTO t VALUES (SYSTEM$GET_TASK_GRAPH_CONFIG('k'))"
when = "1 = 1"

[tasks.a]
schedule = "1 hour"
config = { k = "v" }
sql_file = "a.sql"
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[service]\n  time_zone = "UTC"',
            '2:3: service.time_zone: there is no such key. Did you mean "timezone"?',
        ),
        ("[servce]", '1:2: servce: there is no such key. Did you mean "service"?'),
        ("[service]\nlease = 15", '2:1: service.lease: "15" is not a duration'),
        ("[service]\nlease = 15s", "needs quotes"),
        ('[service]\ndata_dir = "~no-such-user"', "2:1: service.data_dir: the ~ at its start"),
        pytest.param("[service]\nlease = " + "1" * 5_000, "too long", id="long number"),
        pytest.param("[service]\nlease = 0x" + "f" * 5_000, "too long", id="long hexadecimal"),
        pytest.param("[service.lease" + ".a" * 600 + "]", "nest too deep", id="deep keys"),
        ('[service]\nlisten = "8470"', "a host and a port"),
        ("[service]\ndialect = “native”", "2:11: this is not valid TOML"),
        ('[service]\ndefault_warehouse = "mian"\n' + MAIN, 'Did you mean "main"?'),
        ("[warehouses.main]", '1:2: warehouses.main: the key "url" is missing'),
        ('[warehouses]\nurl = "x"', "[warehouses.NAME]"),
        ('[warehouses.w]\nurl = "oracle://u:hunter2@h"', "expected postgresql://"),
        ('[warehouses.w]\nurl = "postgres://u:a@hunter2/b@127.0.0.1/d"', "Percent-encode"),
        ('[warehouses.w]\nurl = "postgres://u:${PW}@127.0.0.1/d"', "write ${env:PW}"),
        ('[warehouses.w]\nurl = "${env:NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE is not set"),
        (
            '[sinks.s]\nkind = "webhook"\nurl = "http://127.0.0.1"\nsecrt = "hunter2"',
            "4:1: sinks.s.secrt",
        ),
        ('[tasks.a]\nsql = """\nretries = 1\nSELECT 1"""\nretries = -1', "5:1: tasks.a.retries"),
        ('[tasks.a]\nsql = "SELECT \'x"', "2:1: tasks.a.sql: at line 1, column 8"),
        ('[tasks.a]\ncron = "0 4 * * *"', 'Did you mean "schedule"?'),
        ("[tasks.a]\nretries = 1", '"sql" or "sql_file"'),
        ('[tasks.a]\nsql_file = "none.sql"', "2:1: tasks.a.sql_file: cannot read"),
        ('[tasks.a]\nsql = "SELECT 1"\n[tasks.A]\nsql = "SELECT 1"', "3:2: tasks.A"),
    ],
)
def test_a_mistake_gets_its_place_and_cause(tmp_path, text, message):
    (path := tmp_path / "config.toml").write_text(text, encoding="utf-8")
    with pytest.raises(HeadraceError) as refusal:
        load_config(path)
    assert str(refusal.value).startswith(f"{path}:")
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_secrets_and_paths_are_resolved_in_a_file_saved_on_windows(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_USER", "etl")
    (tmp_path / "password").write_text("hunter2\n")
    text = MAIN + '[warehouses.pg]\nurl = "postgres://${env:DB_USER}:${file:password}@127.0.0.1/d"'
    (tmp_path / "config.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / "config.toml")
    assert config.warehouse("MAIN").address == tmp_path / "w.db"
    assert config.warehouse("pg").address == "postgresql://etl:hunter2@127.0.0.1/d"
    assert "hunter2" not in repr(config)


@on_postgres
async def test_a_password_that_is_supplied_alone_is_taken_as_it_is(tmp_path, monkeypatch, address):
    monkeypatch.setenv("DB_PASSWORD", password := "p@ss/w#rd?%41: é")
    url = address.replace("@", ":${env:DB_PASSWORD}@")
    (path := tmp_path / "config.toml").write_text(f'[warehouses.main]\nurl = "{url}"')
    config = load_config(path)
    assert unquote(urlsplit(config.warehouse("main").address).password) == password
    assert {finding.level async for finding in check(config)} == {"ok"}


@on_sqlite
async def test_the_file_owns_what_it_declares(serve, tmp_path):
    (tmp_path / "a.sql").write_text("CREATE TABLE t (x TEXT);\n-- done\n")
    service = await serve(more=TASKS)
    await service.sql(
        "EXECUTE TASK a AWAIT; ALTER TASK a SUSPEND; CREATE TASK c AFTER b AS SELECT 1"
    )
    assert await service.column("SELECT x FROM t") == ["v"]
    for statement in (
        "DROP TASK b",
        "ALTER TASK a SET RETRIES = 1",
        "CREATE OR REPLACE TASK a AS SELECT 1",
    ):
        with pytest.raises(HeadraceError, match="declared in the config"):
            await service.sql(statement)
    before = await service.sql("SHOW TASKS")
    with pytest.raises(HeadraceError, match=r'config.toml:\d+:1: task "b" runs AFTER "aa"'):
        await service.reload(more=TASKS.replace('["a"]', '["aa"]').replace("1 hour", "2 hours"))
    assert await service.sql("SHOW TASKS") == before
    await service.reload(more=TASKS[TASKS.index("[tasks.a]") :].replace("1 hour", "2 hours"))
    rows = await service.sql("SHOW TASKS")
    assert [(row["name"], row["status"], row["schedule"]) for row in rows] == [
        ("a", "SUSPENDED", "2 hours"),
        ("c", "SUSPENDED", None),
    ]


async def test_check_finds_a_bad_graph_and_a_dead_warehouse_and_creates_nothing(tmp_path):
    dead = '[warehouses.dead]\nurl = "sqlite:///no/such/folder.db"\n'
    cycle = '[tasks.a]\nafter = "b"\nsql = "SELECT 1"\n[tasks.b]\nafter = "a"\nsql = "SELECT 1"'
    (path := tmp_path / "config.toml").write_text(MAIN + dead + cycle)
    errors = {f.subject: f.message async for f in check(load_config(path)) if f.level == "error"}
    assert errors.keys() == {"config", "warehouse dead"}
    assert "cycle" in errors["config"]
    assert list(tmp_path.iterdir()) == [path]


async def test_check_warns_of_a_config_with_no_warehouse(tmp_path):
    (path := tmp_path / "config.toml").write_text("[service]\n")
    [finding] = [f async for f in check(load_config(path)) if f.level != "ok"]
    assert (finding.subject, finding.level) == ("warehouses", "warning")
