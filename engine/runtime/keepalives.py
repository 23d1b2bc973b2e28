"""Notice a peer that has gone without closing its connection."""

import socket
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Keepalives:
    """TCP keepalives that give up after a minute. 0 is the system's value, often two hours."""

    enabled: bool = True
    idle: int = 30
    interval: int = 10
    count: int = 3
    user_timeout_ms: int = 0

    def apply(self, connection: Any) -> None:
        """`connection` is a transport's socket."""
        if connection.family == socket.AF_UNIX:
            return
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, self.enabled)
        for name, value in (
            ("TCP_KEEPIDLE", self.idle),
            ("TCP_KEEPINTVL", self.interval),
            ("TCP_KEEPCNT", self.count),
            ("TCP_USER_TIMEOUT", self.user_timeout_ms),
        ):
            if value and hasattr(socket, name):  # macOS lacks two of them
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
