"""A throwaway PostgreSQL server on loopback. HEADRACE_TEST_INITDB names another version's."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.ports import free_port

MISSING = (
    "PostgreSQL is not installed. Install it (Debian: apt-get install postgresql; "
    "macOS: brew install postgresql) to run these tests."
)


def find_programs():
    """Return the folder that holds initdb, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = os.environ.get("HEADRACE_TEST_INITDB") or (
        debian[-1] if debian else shutil.which("initdb")
    )
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, folder, durable, primary=None):
        self.folder = folder
        self.port = free_port()
        self._durable = durable
        self._programs = find_programs()
        self._user = {}
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if primary:
            self._run("pg_basebackup", "-D", "data", "-d", primary.url(), "-c", "fast", "-R", "-N")
        else:
            self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -N 300 -c timezone=UTC"
        options += "" if self._durable else " -F"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def fill_disk(self):
        """Make every write to a file fail, until the next start. The server soon panics."""
        pid = (self.folder / "data" / "postmaster.pid").read_text().split()[0]
        for each in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            # Only a process's own user may set its limits, and a session may have ended since.
            command = ["prlimit", "--pid", each, "--fsize=0:"]
            subprocess.run(command, capture_output=True, check=each == pid, **self._user)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        version = int((self.folder / "data" / "PG_VERSION").read_text())
        quickly = ["--strategy=file_copy"] if version >= 15 else []
        self._run("createdb", f"--maintenance-db={self.url()}", *quickly, name)
        return self.url(name)

    def drop_database(self, url):
        self._run("dropdb", f"--maintenance-db={self.url()}", "--force", url.rpartition("/")[2])

    def _run(self, program, *args):
        command = [self._programs / program, *args]
        # A change of user makes Python copy its whole process, so the clients go without.
        user = self._user if program in ("initdb", "pg_basebackup", "pg_ctl") else {}
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **user)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")


@contextmanager
def running_postgres(durable=False, primary=None):
    """Run a server for the length of the block. Benchmarks ask for `durable`, which keeps fsync.

    With a `primary`, it is that server's standby.
    """
    with tempfile.TemporaryDirectory(prefix="headrace-pg-") as folder:
        server = Postgres(Path(folder), durable, primary)
        server.start()
        try:
            yield server
        finally:
            if (server.folder / "data" / "postmaster.pid").exists():
                server.stop()
