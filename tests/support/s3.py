"""A throwaway SeaweedFS on loopback, which speaks S3 and checks keys."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.ports import free_port
from tests.support.process import wait_until

MISSING = (
    "SeaweedFS is not installed. Put `weed` on PATH, or run "
    "`micromamba create -y -p .venv/tools -c conda-forge seaweedfs`, to run these tests."
)
#: An identity's key id and secret.
WRITER = ("WRITERKEYID7Q", "writer-secret-4be1c9")
READER = ("READERKEYID3M", "reader-secret-90ad27")
#: The one bucket that needs no keys.
PUBLIC = "public"

_SERVERS = ("master", "volume", "filer", "s3")


def find_weed():
    return shutil.which("weed", path=f"{os.environ['PATH']}:{Path(sys.prefix, 'tools', 'bin')}")


def stage_table(url, endpoint, keys=WRITER, name="inbox", more=""):
    """Return a stage's table for a config."""
    lines = [f"[stages.{name}]", f'url = "{url}"', f'endpoint = "{endpoint}"']
    if keys:
        lines += [f'access_key_id = "{keys[0]}"', f'secret_access_key = "{keys[1]}"']
    return "\n".join([*lines, more, ""])


class Bucket:
    """A prefix of one test's own, as the program that delivers its files sees it."""

    def __init__(self, endpoint, filer, name):
        self._filer = filer
        self.endpoint = endpoint
        self.name = name
        self.prefix = f"{uuid.uuid4().hex[:8]}/in/"
        self.url = f"s3://{name}/{self.prefix}".rstrip("/")
        self.store = S3Store(
            name,
            aws_endpoint_url_s3=endpoint,
            access_key_id=WRITER[0],
            secret_access_key=WRITER[1],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def stage(self, keys=WRITER, **options):
        return stage_table(self.url, self.endpoint, keys, **options)

    def put(self, path, content=""):
        """Its S3 port takes one write in the server's first 15 s, so this uses the filer's."""
        address = quote(f"/buckets/{self.name}/{self.prefix}{path}")
        self._filer.put(address, content=content).raise_for_status()

    def put_all(self, contents):
        for path, content in contents.items():
            self.put(path, content)

    def delete(self, path):
        self.store.delete(self.prefix + path)

    def paths(self):
        objects = self.store.list(self.prefix).collect()
        return sorted(each["path"].removeprefix(self.prefix) for each in objects)


class SeaweedFS:
    def __init__(self, ports, filer):
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self._filer = filer

    def bucket(self, name="private"):
        return Bucket(self.endpoint, self._filer, name)

    def is_ready(self):
        with suppress(httpx.HTTPError, BaseError):
            for name in (PUBLIC, "private"):  # to the filer, a bucket is a folder
                self._filer.post(f"/buckets/{name}/")
            return self.bucket().paths() == []


def _identities():
    def identity(name, keys, *actions):
        credentials = [{"accessKey": keys[0], "secretKey": keys[1]}]
        return {"name": name, "credentials": credentials, "actions": actions}

    return [
        identity("writer", WRITER, "Admin", "Read", "List", "Write"),
        identity("reader", READER, "Read", "List"),
        {"name": "anonymous", "actions": [f"Read:{PUBLIC}", f"List:{PUBLIC}"]},
    ]


@contextmanager
def running_seaweedfs():
    with tempfile.TemporaryDirectory(prefix="weed") as name:
        folder = Path(name)
        ports = {
            f"{each}.{port}": free_port() for each in _SERVERS for port in ("port", "port.grpc")
        }
        (folder / "s3.json").write_text(json.dumps({"identities": _identities()}))
        command = [
            *(find_weed(), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"),
            *(f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
            *(f"-filer.localSocket={folder / 'filer'}", f"-s3.localSocket={folder / 's3'}"),
            *("-filer.saveToFilerLimit=4000000", "-volume.minFreeSpace=0"),
            *(f"-{option}={port}" for option, port in ports.items()),
        ]
        env = {"HOME": name, "TMPDIR": name}  # so that it finds no settings of the user's
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        filer = httpx.Client(base_url=f"http://127.0.0.1:{ports['filer.port']}", trust_env=False)
        try:
            server = SeaweedFS(ports, filer)

            def serves():
                assert process.poll() is None, (folder / "log").read_text()
                return server.is_ready()

            wait_until(serves, "SeaweedFS to start", timeout=90)
            yield server
        finally:
            filer.close()
            process.kill()
            process.wait()
            for each in _SERVERS:  # no option moves these
                port = ports[f"{each}.port.grpc"]
                Path(f"/tmp/seaweedfs-{each}-grpc-{port}.sock").unlink(missing_ok=True)
