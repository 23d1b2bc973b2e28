"""A throwaway PgBouncer on loopback, in front of the tests' own PostgreSQL server."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.ports import free_port
from tests.support.process import wait_until

MISSING = (
    "PgBouncer is not installed. Install it (Debian: apt-get install pgbouncer; "
    "macOS: brew install pgbouncer) to run these tests."
)

_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port}
{alias}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {folder}/users.txt
"""


def find_pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class PgBouncer:
    def __init__(self, server_port):
        self.port = free_port()
        self._server_port = server_port

    def url(self, direct):
        """Return the URL that reaches the same database through the pooler."""
        return direct.replace(f":{self._server_port}/", f":{self.port}/")

    def is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


@contextmanager
def running_pgbouncer(server_port, pool_mode="transaction", alias_for=None, **settings):
    """Run one for the length of the block. `settings` are those of pgbouncer.ini.

    The database `alias_for` can also be reached by the name "alias".
    """
    pooler = PgBouncer(server_port)
    with tempfile.TemporaryDirectory(prefix="headrace-pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users.txt").write_text('"postgres" ""\n')
        alias = f"alias = host=127.0.0.1 port={server_port} dbname={alias_for}" if alias_for else ""
        config = _CONFIG.format(
            server_port=server_port, port=pooler.port, folder=folder, alias=alias
        )
        config += "".join(f"{k} = {v}\n" for k, v in (settings | {"pool_mode": pool_mode}).items())
        (folder / "pgbouncer.ini").write_text(config)
        user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        process = subprocess.Popen([find_pgbouncer(), "--quiet", *user, folder / "pgbouncer.ini"])
        try:
            wait_until(lambda: process.poll() is not None or pooler.is_listening(), "PgBouncer")
            if process.poll() is not None:
                raise RuntimeError(f"PgBouncer ended with {process.returncode}")
            yield pooler
        finally:
            process.kill()
            process.wait()
