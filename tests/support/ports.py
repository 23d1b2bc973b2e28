"""Ports on loopback for servers that cannot pick their own, and for addresses that must refuse.

A port found by binding to port 0 is not safe for this. Once it is closed, the kernel may give it
to any other socket, before the server starts or while a test has the server stopped. These ports
are below the range that the kernel gives out, and each test process has blocks of its own.
"""

import atexit
import socket
from contextlib import suppress

_BLOCK = 100
_PORTS = range(10_000, 16_000)


def _claim(first):
    """Keep other processes off the block that starts at `first`. Return False if one has it.

    The claim is the UDP port of that number, which leaves TCP's free and ends with the process.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind(("127.0.0.1", first))
    except OSError:
        claim.close()
        return False
    atexit.register(claim.close)
    return True


_own_ports = (
    port for first in _PORTS[::_BLOCK] if _claim(first) for port in range(first, first + _BLOCK)
)


def free_port():
    """Return a port that nothing listens on, and that no other call in any live process returns."""
    for port in _own_ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"no port is left from {_PORTS[0]} to {_PORTS[-1]}")
