"""The units in deploy/, as systemd reads them."""

import os
import shutil
import subprocess

import pytest

from tests.manual.pages import ROOT
from tests.support.process import HEADRACE

UNIT = ROOT / "deploy" / "headrace.service"

pytestmark = pytest.mark.skipif(
    not shutil.which("systemd-analyze"), reason="needs systemd (Debian: apt-get install systemd)"
)


def analyze(tmp_path, *args, extra=""):
    unit = tmp_path / UNIT.name
    text = UNIT.read_text().replace("/opt/headrace/bin/headrace", f'"{HEADRACE[0]}"')
    unit.write_text(text + extra)
    done = subprocess.run(["systemd-analyze", *args, unit], capture_output=True, text=True)
    # It exits with 0 after ignoring a line, and also reports on the machine's other units.
    return done.returncode, [line for line in done.stderr.splitlines() if UNIT.name in line]


def test_systemd_accepts_every_line(tmp_path):
    assert analyze(tmp_path, "verify") == (0, [])
    assert analyze(tmp_path, "verify", extra="[Service]\nWatchdogSecs=1\n")[1]


def test_the_unit_is_hardened(tmp_path):
    exposure_of_at_most_two = ("security", "--offline=true", "--threshold=20")
    assert analyze(tmp_path, *exposure_of_at_most_two) == (0, [])


@pytest.mark.parametrize(
    ("name", "patience"), [("headrace.service", "1h"), ("headrace-worker.service", "infinity")]
)
def test_a_slow_start_is_waited_for_and_many_connections_fit(tmp_path, name, patience):
    (unit := tmp_path / name).write_text(UNIT.with_name(name).read_text())
    shown = subprocess.run(
        ["systemd-analyze", "verify", unit],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"},  # which prints the settings as read
        capture_output=True,
        text=True,
    ).stdout
    assert f"TimeoutStartSec: {patience}\n" in shown
    assert "LimitNOFILESoft: 65536\n" in shown
