"""A real `headrace serve` process, for tests and benchmarks that signal, kill or measure it."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.warehouses import url_of

#: CI names an installed wheel's command here.
HEADRACE = [
    os.environ.get("HEADRACE_UNDER_TEST") or str(Path(sys.executable).with_name("headrace"))
]

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class StatementFailed(Exception):
    """The service refused a statement. The text is its message."""


def wait_until(probe, what="the condition", timeout=60, every=0.01):
    """Return the first true value of `probe()`. Another process cannot be handed a clock."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(every)
    return value


def headrace(*args, cwd, env=None, input=""):
    """Run a `headrace` command to its end, and check that it printed no traceback."""
    done = subprocess.run(
        [*HEADRACE, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=input.encode() if isinstance(input, str) else input,
        capture_output=True,
        timeout=60,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def config_text(address, *, service="", warehouse="", more=""):
    """A config on a free port whose warehouse `main` is a SQLite path or a PostgreSQL URL.

    `service` and `warehouse` are more lines for those sections, and `more` is further sections.
    """
    url = url_of(address)
    return (
        f'[service]\nlisten = "127.0.0.1:0"\n{service}\n\n'
        f'[warehouses.main]\nurl = "{url}"\n{warehouse}\n\n{more}\n'
    )


class ServiceProcess:
    """Serves `config` from `folder`. As a context manager it starts ready and ends killed.

    with ServiceProcess(tmp_path, config_text(address)) as service:
        service.sql("EXECUTE TASK t")
        service.kill()
        service.start()
    """

    def __init__(self, folder, config, *, command=HEADRACE, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "config.toml"
        self.config.write_text(config, encoding="utf-8")
        self.command = command
        self.process = None
        self.url = self.token = None
        self._env = os.environ | (env or {})
        self._log = self.folder / "service.log"
        self._url_file = self.folder / "data" / "service.url"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, kind, error, traceback):
        self.kill()
        if kind:
            print(self.log[-8000:], file=sys.stderr)

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that the service has written, over every start."""
        return self._log.read_text(encoding="utf-8", errors="replace")

    def logged(self, event):
        """Return the log's records whose event begins with `event`."""
        lines = self.log.split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"].startswith(event)]

    def start(self, *, wait=True):
        self._url_file.unlink(missing_ok=True)  # a killed service leaves its address behind
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve"],
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            self.wait_ready()

    def wait_ready(self):
        wait_until(self._is_ready, "the service to be ready")
        self.token = (self.folder / "data" / "admin.token").read_text().strip()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        """kill -9, unless it has ended already."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self, timeout=30):
        """Drain with SIGTERM and return the exit status."""
        self.signal(signal.SIGTERM)
        return self.process.wait(timeout)

    def results(self, sql, timeout=150):
        """Run a script and return the API's result for each statement."""
        request = urllib.request.Request(
            f"{self.url}/api/v1/sql",
            json.dumps({"sql": sql}).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        try:
            with _DIRECT.open(request, timeout=timeout) as reply:
                return json.load(reply)["results"]
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise StatementFailed(json.load(refusal)["error"]["message"]) from None

    def sql(self, sql, timeout=150):
        """Run a script and return its last statement's rows, as dicts."""
        return self.results(sql, timeout)[-1]["rows"]

    def value(self, sql):
        """Return the first column of the first row."""
        return next(iter(self.sql(sql)[0].values()))

    def finished_run(self, flow, timeout=30):
        """Wait for the newest run of `flow` to end, and return its row of SHOW RUNS."""

        def probe():
            runs = self.sql(f"SHOW RUNS FOR {flow} LIMIT 1")
            return runs and runs[0]["status"] not in ("SCHEDULED", "EXECUTING") and runs[0]

        return wait_until(probe, f"a run of {flow} to end", timeout, every=0.03)

    def cli(self, *args, **options):
        """Run another `headrace` command in the service's folder."""
        return headrace(*args, cwd=self.folder, **options)

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the service ended with {self.process.returncode}:\n{self.log}")
        try:
            self.url = self._url_file.read_text().strip()
            with _DIRECT.open(f"{self.url}/healthz", timeout=5) as reply:
                return reply.status == 200
        except (OSError, ValueError):
            return False
