"""A throwaway MariaDB server on loopback. HEADRACE_TEST_MYSQLD names MySQL's server instead."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.ports import free_port
from tests.support.process import wait_until

MISSING = (
    "MariaDB is not installed. Install it (Debian: apt-get install mariadb-server; "
    "macOS: brew install mariadb) to run these tests."
)
MYSQLD = os.environ.get("HEADRACE_TEST_MYSQLD")


def find_server():
    return MYSQLD or shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


class MariaDB:
    def __init__(self, folder, durable, options):
        self.folder = folder
        self.port = free_port()
        self._process = None
        common = [
            "--no-defaults",
            f"--datadir={folder / 'data'}",
            f"--tmpdir={folder}",
            f"--user={getpass.getuser()}",  # as root, it must be told to stay root
        ]
        if not MYSQLD:
            common.append("--innodb-log-file-size=16M")
        if not durable:
            common += ["--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync"]
            common += ["--sync-binlog=0"] if MYSQLD else ["--debug-no-sync"]
        self._command = [
            *(find_server(), *common, "--bind-address=127.0.0.1", f"--port={self.port}"),
            *(f"--socket={folder / 'socket'}", f"--pid-file={folder / 'pid'}"),
            *("--character-set-server=utf8mb4", "--default-time-zone=+00:00", *options),
            *(["--mysqlx=OFF"] if MYSQLD else []),
        ]
        install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal"]
        _run([MYSQLD, *common, "--initialize-insecure"] if MYSQLD else [*install, "--skip-test-db"])

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(self._command, stdout=output, stderr=output)

        def greets():
            assert self._process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0 and probe.recv(1)

        wait_until(greets, "MariaDB to start", timeout=60, every=0.05)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def url(self, database="mysql", user="root"):
        return f"mysql://{user}@127.0.0.1:{self.port}/{database}"

    def sql(self, text, database="mysql"):
        """Run statements in the server's own client, and return the rows as lists of text."""
        client = Path(MYSQLD).with_name("mysql") if MYSQLD else "mariadb"
        place = f"--socket={self.folder / 'socket'}"
        output = _run([client, "--no-defaults", place, "-uroot", "-BN", "-e", text, database])
        return [line.split("\t") for line in output.splitlines()]

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def running_mariadb(durable=False, options=()):
    """Run a server for the length of the block. Benchmarks ask for `durable`, which keeps fsync."""
    with tempfile.TemporaryDirectory(prefix="headrace-mariadb-") as folder:
        server = MariaDB(Path(folder), durable, options)
        try:
            server.start()
            yield server
        finally:
            server.stop()
