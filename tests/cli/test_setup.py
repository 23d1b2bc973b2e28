"""`headrace init`, `headrace check` and config.example.toml."""

import re

import pytest

from tests.manual.pages import ROOT
from tests.support.ports import free_port
from tests.support.process import ServiceProcess, config_text, headrace

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "config.example.toml"


def on_a_free_port(config):
    return config.replace("127.0.0.1:8470", "127.0.0.1:0")


def test_init_writes_a_config_that_passes_check_and_never_overwrites(tmp_path):
    assert headrace("init", "new/etl", cwd=tmp_path).returncode == 0
    checked = headrace("check", "-c", "new/etl/config.toml", cwd=tmp_path)
    assert checked.returncode == 0
    assert re.search(r"^ok .*main", checked.stdout, re.MULTILINE)

    config = tmp_path / "new/etl/config.toml"
    config.write_text("# mine")
    again = headrace("init", cwd=config.parent)
    assert (again.returncode, config.read_text()) == (1, "# mine")


def test_the_starters_commented_sections_load_a_file(tmp_path):
    headrace("init", cwd=tmp_path)
    (tmp_path / "inbox").mkdir()
    starter = (tmp_path / "config.toml").read_text()
    config = re.sub(r"^# (\[|\w+ = )", r"\1", on_a_free_port(starter), flags=re.MULTILINE)
    with ServiceProcess(tmp_path, config) as service:
        service.sql("CREATE TABLE trips (id integer)")
        (tmp_path / "inbox" / "a.csv").write_text("id\n7\n")
        assert service.finished_run("load")["status"] == "SUCCEEDED"
        assert service.value("SELECT id FROM trips") == 7


def test_the_example_config_is_served_as_it_is(tmp_path):
    (tmp_path / "inbox").mkdir()
    env = {"OPS_HOOK": f"http://127.0.0.1:{free_port()}/"}
    with ServiceProcess(tmp_path, on_a_free_port(EXAMPLE.read_text()), env=env) as service:
        tasks = {row["name"]: row for row in service.sql("SHOW TASKS")}
        assert set(tasks) == {"load", "summarise", "flag_large_orders", "tidy"}
        assert tasks["summarise"]["predecessors"] == ["load"]
        assert tasks["tidy"]["next_run_time"]
        # The client needs none of the config's secrets.
        assert service.cli("sql", "-e", "SHOW TASKS").returncode == 0


def test_check_tries_every_warehouse_and_shows_no_password(tmp_path):
    down = f'[warehouses.down]\nurl = "postgresql://me:hunter2@127.0.0.1:{free_port()}/db"'
    config = config_text(tmp_path / "main.db", service='default_warehouse = "main"', more=down)
    (tmp_path / "config.toml").write_text(config)
    done = headrace("check", cwd=tmp_path)
    assert done.returncode == 1
    assert re.search(r"^ok .*main", done.stdout, re.MULTILINE)
    assert re.search(r"^error .*down", done.stdout, re.MULTILINE)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("command", ["check", "serve"])
def test_a_wrong_config_gets_one_message_with_its_place(tmp_path, command):
    (tmp_path / "config.toml").write_text('[service]\nlsten = "127.0.0.1:0"\n')
    done = headrace(command, cwd=tmp_path)
    assert done.returncode == 1
    [message] = done.stderr.splitlines()
    assert "config.toml:2:1: " in message
    assert 'Did you mean "listen"?' in message


@pytest.mark.parametrize("command", ["check", "serve", "sql"])
def test_a_missing_config_points_to_init(tmp_path, command):
    done = headrace(command, cwd=tmp_path)
    assert done.returncode == 1
    assert "headrace init" in done.stderr


def test_a_backup_needs_a_folder_and_none_of_the_services_secrets(tmp_path):
    env = {"WAREHOUSE_URL": "sqlite:///main.db"}
    with ServiceProcess(tmp_path, config_text("${env:WAREHOUSE_URL}"), env=env) as service:
        assert "no folder old" in service.cli("state", "backup", "old/copy.db").stderr
        assert service.cli("state", "backup", "copy.db").returncode == 0


def test_a_statement_without_its_flag_gets_advice(tmp_path):
    done = headrace("sql", "SHOW TASKS", cwd=tmp_path)
    assert (done.returncode, "write -e before" in done.stderr) == (2, True)
