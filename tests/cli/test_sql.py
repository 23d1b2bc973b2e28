"""`headrace sql` off a terminal, against a running service."""

import json
import signal
import ssl
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from tests.support.ports import free_port
from tests.support.process import HEADRACE, ServiceProcess, config_text, headrace

pytestmark = pytest.mark.slow

ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c"
COUNTING = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c)"


def start_sql(service, script, form="json"):
    """Start a client, and return it once the script's first statement has answered."""
    client = subprocess.Popen(
        [*HEADRACE, "sql", f"--format={form}", "-e", script],
        cwd=service.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert client.stdout.readline()
    return client


def test_json_has_a_line_for_each_statement_and_messages_go_to_stderr(served):
    script = "CREATE TASK lines AS SELECT 1; SELECT 1 AS N, NULL AS b; DESC TASK lines"
    done = served.cli("sql", "--format=json", "-e", script)
    _, selected, [task] = map(json.loads, done.stdout.splitlines())
    assert selected == [{"n": 1, "b": None}]
    assert datetime.fromisoformat(task["create_time"]).tzinfo
    assert "lines" in done.stderr
    assert done.returncode == 0


def test_columns_of_one_name_are_all_shown(served):
    done = served.cli("sql", "--format=csv", "-e", "SELECT 1 AS a, 2 AS A, 3 AS a")
    assert done.stdout.splitlines()[1] == "1,2,3"


def test_a_script_stops_at_its_first_failure_and_says_where(served, tmp_path):
    script = tmp_path / "load.sql"
    script.write_text("SELECT 1 AS n;\nCREATE TASK orphan\n  AFTER absent AS SELECT 1;\nSELECT 2;")
    done = served.cli("sql", "--format=csv", "-f", script)
    assert (done.returncode, done.stdout) == (1, "n\n1\n")
    assert done.stderr.startswith(f"{script}:3:9: ")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_piped_script_reads_the_same_however_it_was_saved(served, mark, newline):
    script = mark + "-- 站点\nSELECT 'é\n' AS a;\n".replace("\n", newline)
    done = served.cli("sql", "--format=json", input=script, env={"LC_ALL": "C"})
    assert done.stdout == '[{"a": "é\\n"}]\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("SELECT 1;\nSELECT 'é'".encode("latin-1"), "<stdin>:2:9: this is not UTF-8"),
        ("SELECT 1".encode("utf-16"), "<stdin>:1:1: this is not UTF-8"),
        (b" " * (16 * 2**20 + 1), "<stdin>: a script may be at most 16 MiB"),
    ],
    ids=["latin-1", "utf-16", "too long"],
)
def test_a_script_that_cannot_be_read_runs_not_at_all(served, content, message):
    done = served.cli("sql", input=content)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(message)


def test_an_empty_script_is_remarked_on(served):
    done = served.cli("sql", input="\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "<stdin> is empty.\n")


def test_several_scripts_share_a_session_that_ends_with_the_command(served):
    scripts = ["CREATE TABLE undone (n); BEGIN", "INSERT INTO undone VALUES (1)"]
    assert served.cli("sql", "-e", scripts[0], "-e", scripts[1]).returncode == 0
    served.sql("INSERT INTO undone VALUES (2)", timeout=10)
    assert served.sql("SELECT n FROM undone") == [{"n": 2}]


def test_a_url_needs_a_token_and_no_proxy_is_used(served, tmp_path):
    def ask(**env):
        proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
        args = ("sql", "--url", served.url + "/", "--format=csv", "-e", "SELECT 1 AS n")
        return headrace(*args, cwd=tmp_path, env=proxy | env)

    assert ask(HEADRACE_TOKEN=served.token + "\n").stdout == "n\n1\n"
    assert "needs a token" in ask().stderr
    assert "does not accept the token" in ask(HEADRACE_TOKEN="wrong").stderr


def test_the_admin_token_goes_to_no_other_address(served):
    assert served.cli("sql", "--url", served.url, "-e", "SELECT 1").returncode == 0
    elsewhere = served.cli("sql", "--url", f"http://127.0.0.1:{free_port()}", "-e", "SELECT 1")
    assert "needs a token" in elsewhere.stderr


def test_https_checks_the_certificate_and_notices_a_server_that_is_not_headrace(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>Welcome</html>")

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)

        def ask(*args, **env):
            threading.Thread(target=server.handle_request, daemon=True).start()
            url = f"https://127.0.0.1:{server.server_port}"
            return headrace(*args, "--url", url, cwd=tmp_path, env=env | {"HEADRACE_TOKEN": "t"})

        assert "certificate verify failed" in ask("sql", "-e", "SELECT 1").stderr
        assert "not one of Headrace's" in ask("sql", "-e", "1", SSL_CERT_FILE="ca.pem").stderr
        assert "not one of Headrace's" in ask("console", SSL_CERT_FILE="ca.pem").stderr


def test_a_databases_url_is_refused_without_repeating_its_password(tmp_path):
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db"
    done = headrace("sql", "--url", url, "-e", "", cwd=tmp_path, env={"HEADRACE_TOKEN": "t"})
    assert "service's own address" in done.stderr
    assert "hunter2" not in done.stderr


def test_ctrl_c_stops_the_statement_in_the_warehouse(served):
    script = f"CREATE TABLE stopped (n); BEGIN IMMEDIATE; INSERT INTO stopped {ENDLESS}"
    with start_sql(served, script) as client:
        client.stdout.readline()
        client.send_signal(signal.SIGINT)
        assert client.wait(30) == 130
    served.sql("INSERT INTO stopped VALUES (1)", timeout=10)
    assert served.value("SELECT count(*) FROM stopped") == 1


def test_a_service_that_dies_or_is_absent_is_a_failure(tmp_path):
    service = ServiceProcess(tmp_path, config_text(tmp_path / "main.db"))
    assert "Start it with" in service.cli("sql", "-e", "SELECT 1").stderr
    with service, start_sql(service, f"SELECT 1; {ENDLESS}") as client:
        service.kill()
        assert client.wait(30) == 1
        assert "connection to the service was lost" in client.stderr.read()
    after = service.cli("sql", "-e", "SELECT 1")
    assert after.returncode == 1
    assert f"No service answers at {service.url}" in after.stderr


def test_a_reader_that_leaves_early_causes_no_traceback(served):
    many = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 30000) "
    with start_sql(served, f"SELECT 1; {many} SELECT n FROM c") as client:
        client.stdout.close()
        assert (client.wait(30), client.stderr.read()) == (1, "")


def test_csv_has_any_number_of_rows_and_other_formats_keep_their_limit(served):
    query = f"{COUNTING} SELECT n, '=' || n AS f FROM c LIMIT 150000"
    done = served.cli("sql", "--format=csv", "-e", f"{query}; SELECT 1 AS next")
    rows = [f"{n},'={n}" for n in range(1, 150_001)]
    assert done.stdout.splitlines() == ["n,f", *rows, "", "next", "1"]
    assert done.stderr.startswith("In 150,000 values, a formula got a leading '")
    assert done.returncode == 0
    assert "more than 100,000 rows" in served.cli("sql", "--format=json", "-e", query).stderr


def test_an_error_part_way_says_that_the_csv_is_incomplete(served):
    query = f"{COUNTING} SELECT n, abs(-9223372036854775807 - (n = 600000)) FROM c"
    done = served.cli("sql", "--format=csv", "-e", query)
    assert done.returncode == 1
    assert done.stdout.endswith(",9223372036854775807\n")
    assert "The output is incomplete" in done.stderr
    assert "integer overflow" in done.stderr
    whole = served.cli("sql", "--format=csv", "-e", "SELECT 1; SELECT nothing")
    assert "incomplete" not in whole.stderr


@pytest.mark.parametrize("how", ["ctrl-c", "closed pipe", "lost service"])
def test_an_endless_csv_can_be_stopped(tmp_path, how):
    script = f"CREATE TABLE t AS SELECT 1 AS x; {COUNTING} SELECT n FROM c CROSS JOIN t"
    service = ServiceProcess(tmp_path, config_text(tmp_path / "main.db"))
    with service, start_sql(service, script, "csv") as client:
        assert client.stdout.readline() == "1\n"
        if how == "closed pipe":
            client.stdout.close()
        else:
            client.send_signal(signal.SIGINT) if how == "ctrl-c" else service.kill()
            client.stdout.read()
        assert client.wait(30) == (130 if how == "ctrl-c" else 1)
        said = client.stderr.read()
        assert said == "" if how == "closed pipe" else "The output is incomplete" in said
        if how != "lost service":  # this waits for every reader of the file
            service.sql("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE; COMMIT", timeout=20)


def test_a_script_loads_none_of_the_heavy_libraries(served):
    program = (
        "import sys; from engine.cli.main import main;"
        "main(['sql', '-e', 'SELECT 1 AS answered']); print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=served.folder, text=True)
    heavy = {"anyio", "asyncio", "httpx", "prompt_toolkit", "pydantic", "sqlglot", "structlog"}
    assert "answered" in printed
    assert heavy.isdisjoint(printed.split())


def test_numbers_keep_their_digits(tmp_path, postgres):
    digits = ["12.50", "0.00001", "123456789012345678901234.56"]
    with ServiceProcess(tmp_path, config_text(postgres.new_database())) as service:
        done = service.cli("sql", "--format=csv", "-e", f"SELECT {', '.join(digits)}")
    assert done.stdout.splitlines()[1].split(",") == digits
