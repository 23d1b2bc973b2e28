import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ports import free_port

KERNELS_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")


@pytest.mark.skipif(not KERNELS_RANGE.exists(), reason="only Linux has this file")
def test_the_kernel_cannot_give_a_port_to_another_socket():
    low, high = map(int, KERNELS_RANGE.read_text().split())
    assert not low <= free_port() <= high


def test_no_port_is_given_twice_in_a_process_or_between_two():
    ours = [free_port() for _ in range(150)]
    script = "from tests.support.ports import *; print(*(free_port() for _ in range(150)))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert len({*ours, *map(int, printed.split())}) == 300


def test_a_port_that_something_listens_on_is_passed_over(monkeypatch):
    taken, free = free_port(), free_port()
    monkeypatch.setattr("tests.support.ports._own_ports", iter([taken, free]))
    with socket.create_server(("127.0.0.1", taken)):
        assert free_port() == free
