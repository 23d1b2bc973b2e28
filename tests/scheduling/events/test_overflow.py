import json
import signal

import pytest

from tests.support.process import ServiceProcess, config_text, wait_until

FILES = 50_000
CONFIG = """
[events.e]
kind = "folder"
path = "inbox"
settle = "0s"

[tasks.t]
event = "e"
sql = "INSERT INTO seen VALUES (SYSTEM$EVENT('files'))"
"""


@pytest.mark.slow
def test_files_that_overflow_the_kernels_queue_are_each_found_once(tmp_path):
    (tmp_path / "inbox").mkdir()
    with ServiceProcess(tmp_path, config_text(tmp_path / "w.db", more=CONFIG)) as service:
        service.sql("CREATE TABLE seen (files text)")
        service.signal(signal.SIGSTOP)
        names = [f"{n:05}.csv" for n in range(FILES)]
        for name in names:
            (tmp_path / "inbox" / name).touch()
        service.signal(signal.SIGCONT)
        service.finished_run("t", timeout=90)
        service.kill()
        (tmp_path / "inbox/last.csv").touch()
        service.start()
        wait_until(lambda: service.sql("SELECT 1 FROM seen WHERE files LIKE '%last.csv%'"))
        given = [json.loads(row["files"]) for row in service.sql("SELECT files FROM seen")]
    assert [file["path"] for files in given for file in files] == [*names, "last.csv"]
