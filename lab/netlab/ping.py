"""ICMP echo from a host, for IPv4 and IPv6."""

import os
import select
import socket
import struct
import time
from typing import Optional

from .host import Host

EVERY = 0.1  # seconds between requests


def _checksum(data: bytes) -> int:
    """RFC 1071."""
    return 0xffff - (int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff or 0xffff)


class Pinger:
    def __init__(self, host: Host, address: str, sender: Optional[str] = None) -> None:
        self._address, self._ipv6 = address, ":" in address
        self._socket = host.socket(socket.AF_INET6 if self._ipv6 else socket.AF_INET,
                                   socket.SOCK_RAW,
                                   socket.IPPROTO_ICMPV6 if self._ipv6 else socket.IPPROTO_ICMP)
        if sender:
            self._socket.bind((sender, 0))

    def _send(self, body: bytes) -> None:
        kind = 128 if self._ipv6 else 8
        header = struct.pack("!BxH", kind, _checksum(bytes([kind, 0]) + body))
        try:
            self._socket.sendto(header + body, (self._address, 0))
        except OSError:
            pass  # no route yet, which is one way of not being answered

    def _receive(self, seconds: float) -> bytes:
        """The body of the next echo reply, or nothing."""
        if not select.select([self._socket], [], [], max(seconds, 0))[0]:
            return b""
        packet = self._socket.recv(1 << 16)
        message = packet if self._ipv6 else packet[4 * (packet[0] & 15):]
        return message[4:] if message[0] == (129 if self._ipv6 else 0) else b""

    def first_answer(self, size: int = 56, timeout: float = 1) -> Optional[float]:
        """The round trip of the first request whose data comes back whole, in seconds."""
        sent: dict[bytes, float] = {}
        due = time.monotonic()
        deadline = due + timeout
        while time.monotonic() < deadline:
            if time.monotonic() >= due:
                body = os.urandom(4 + size)
                sent[body] = time.monotonic()
                due = sent[body] + EVERY
                self._send(body)
            reply = self._receive(min(due, deadline) - time.monotonic())
            if reply in sent:
                return time.monotonic() - sent[reply]
        return None

    def __enter__(self) -> "Pinger":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
