"""A Temporal server on loopback, and the configs and processes of a service's workers."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.ports import free_port
from tests.support.process import HEADRACE, wait_until
from tests.support.service import Served
from tests.support.warehouses import url_of

MISSING = (
    "Temporal's CLI is not installed. Put `temporal` on PATH, or run: "
    "micromamba create -y -p .venv/tools -c conda-forge temporalio-cli"
)


def find_temporal():
    beside = Path(sys.prefix, "tools", "bin")
    return shutil.which("temporal") or shutil.which("temporal", path=beside)


class TemporalServer:
    """With no UI and no telemetry. A `durable` one remembers its activities when it restarts."""

    def __init__(self, folder, *, durable=False, listing=False):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._flags = ["--db-filename", "temporal.db"] if durable else []
        if not listing:  # the index behind the lists in Temporal's UI is half of its work
            unlisted = "history.visibilityProcessorSchedulerWorkerCount=0"
            self._flags += ["--dynamic-config-value", unlisted]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [find_temporal(), "server", "start-dev", "--headless", "--log-level", "error"]
        with (self.folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--ip", "127.0.0.1", "--port", str(self.port), *self._flags],
                cwd=self.folder,
                env={"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                stdout=log,
                stderr=log,
            )
        wait_until(self._listens, "Temporal to start", every=0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "temporal.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True


def queued_config(server, queue, address=None, *, service="", warehouse="", temporal="", more=""):
    """A config whose warehouse `main` is on a queue. With no `address` it is a service's."""
    url = url_of(address)
    return (
        f'[service]\nlisten = "127.0.0.1:0"\n{service}\n\n'
        f'[temporal]\naddress = "{server.address}"\n{temporal}\n\n'
        f'[warehouses.main]\ntask_queue = "{queue}"\n{warehouse}\n'
        + (f'url = "{url}"\n' if url else "")
        + f"\n{more}\n"
    )


class Dispatcher(Served):
    """A service that holds no URL."""

    def __init__(self, folder, server, queue, **sections):
        self._route = server, queue
        super().__init__(folder, None, **sections)

    def configure(self, **sections):
        self.folder.mkdir(parents=True, exist_ok=True)
        text = queued_config(*self._route, **sections)
        (self.folder / "config.toml").write_text(text, encoding="utf-8")


class WorkerProcess:
    """Starts at once, without waiting. As a context manager it ends killed."""

    def __init__(self, folder, config, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "config.toml").write_text(config, encoding="utf-8")
        with (self.folder / "worker.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*HEADRACE, "worker"],
                cwd=self.folder,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return (self.folder / "worker.log").read_text(encoding="utf-8", errors="replace")

    def logged(self, event):
        records = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [record for record in records if record["event"].startswith(event)]

    def is_ready(self):
        assert self.process.poll() is None, self.log
        return bool(self.logged("ready"))

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()
