import csv
import re
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from importlib.resources import files

import httpx
import pytest

from engine.cli.demo import trips
from tests.support.process import HEADRACE, headrace


def logs_in(link):
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        return "load_trips" in browser.get(link).text


def test_a_days_file_is_the_same_every_time(tmp_path):
    contents = set()
    for _ in range(2):
        trips.deliver(tmp_path, 3)
        contents.add((tmp_path / "trips-2026-06-04.csv").read_bytes())
    assert len(contents) == 1


@pytest.mark.slow
def test_the_report_agrees_with_the_files_and_a_second_demo_carries_on(tmp_path):
    for day in ("2026-06-01", "2026-06-02"):
        done = headrace("demo", "--exit", "--port=0", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("SUCCEEDED") == 5
        assert f"trips-{day}.csv arrived" in done.stdout

    rows = []
    for file in (tmp_path / "demo" / "inbox").iterdir():
        rows += csv.DictReader(file.read_text(encoding="utf-8").splitlines())
    with closing(sqlite3.connect(tmp_path / "demo" / "warehouse.db")) as warehouse:
        report = dict(warehouse.execute("SELECT day, trips FROM report"))
        stations = dict(warehouse.execute("SELECT name, departures FROM stations"))
        mirrored = warehouse.execute("SELECT * FROM repairs ORDER BY bike").fetchall()
    with closing(sqlite3.connect(tmp_path / "demo" / "workshop.db")) as workshop:
        assert workshop.execute("SELECT * FROM repairs ORDER BY bike").fetchall() == mirrored
    assert {status for *_, status in mirrored} == {"waiting", "mended"}
    assert all(bike in done.stdout for bike, *_ in mirrored)
    exported = (tmp_path / "demo" / "reports" / "report.csv").read_text().splitlines()
    assert {row["day"]: int(row["trips"]) for row in csv.DictReader(exported)} == report
    assert report == Counter(row["started_at"][:10] for row in rows)
    assert stations == Counter(row["from_station"] for row in rows)


@pytest.mark.slow
def test_what_the_demo_suggests_works_and_ctrl_c_stops_it(tmp_path):
    command = [*HEADRACE, "demo", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = demo.stdout.readline()
                assert line, said
                said += line
            assert logs_in(re.search(r"http\S+/login\S+", said)[0])
            second = headrace("console", "-c", "demo/config.toml", cwd=tmp_path)
            assert logs_in(second.stdout.strip())
            assert "sql -c demo/config.toml" in said
            script = said.partition("and try:")[2].partition("More files")[0]
            tried = headrace("sql", "-c", "demo/config.toml", cwd=tmp_path, input=script)
            assert tried.returncode == 0, tried.stderr
            assert "Central Station" in tried.stdout
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()


@pytest.mark.slow
def test_a_flow_that_fails_fails_the_demo(tmp_path):
    headrace("demo", "--exit", "--port=0", cwd=tmp_path)
    with (tmp_path / "demo" / "flow.sql").open("a") as flow:
        flow.write("DROP TABLE stations;")
    done = headrace("demo", "--exit", "--port=0", cwd=tmp_path)
    assert done.returncode == 1
    assert "no such table: stations" in done.stdout


@pytest.mark.slow
def test_a_demo_whose_config_has_one_database_carries_on(tmp_path):
    ours, folder = files("engine.cli.demo"), tmp_path / "demo"
    folder.mkdir()
    config = re.sub(r"\[warehouses.workshop]\n.*", "", (ours / "config.toml").read_text())
    (folder / "config.toml").write_text(config)
    (folder / "flow.sql").write_text((ours / "flow.sql").read_text().partition("-- The file")[0])
    done = headrace("demo", "--exit", "--port=0", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "The published report:" in done.stdout
    assert "workshop" not in done.stdout


def test_the_demo_leaves_a_real_project_alone(tmp_path):
    headrace("init", cwd=tmp_path)
    done = headrace("demo", "--dir=.", "--exit", "--port=0", cwd=tmp_path)
    assert done.returncode == 1
    assert [file.name for file in tmp_path.iterdir()] == ["config.toml"]
