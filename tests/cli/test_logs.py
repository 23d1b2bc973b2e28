import json
import subprocess
import sys

import pytest

# Logging is set up once for a whole process, so each case has its own.
PROGRAM = r"""
import logging, sys, structlog
from engine.cli.logs import configure_logging

configure_logging(open(sys.argv[2], "w"), "debug", sys.argv[1])
logging.getLogger("httpx").info("POST https://example.com/?token=hunter2")
logging.getLogger("uvicorn").warning("bad %s", "request")
try:
    password = "hunter" + "2"
    1 / 0
except ZeroDivisionError:
    structlog.get_logger().exception("failed", task="\x1b[2Jt")
"""


def log(style, path="/dev/stdout"):
    command = [sys.executable, "-c", PROGRAM, style, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_libraries_share_the_json_log():
    theirs, ours = map(json.loads, log("json").splitlines())
    assert (theirs["logger"], theirs["level"], theirs["event"]) == (
        "uvicorn",
        "warning",
        "bad request",
    )
    assert ours["task"] == "\x1b[2Jt"
    assert "ZeroDivisionError" in ours["exception"]


@pytest.mark.parametrize("style", ["text", "json"])
def test_the_log_shows_no_url_local_variable_or_escape(style):
    text = log(style)
    assert "ZeroDivisionError" in text
    assert "hunter2" not in text
    assert "\x1b" not in text


def test_a_log_that_cannot_be_written_raises_nothing():
    assert log("json", "/dev/full") == ""
