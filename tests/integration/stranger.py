"""An unpaired caller with many addresses, for a host of the lab.

Each line of input is `KINDS COUNT`. It makes that many calls, of those kinds in turn, keeps the
latest open, and then prints a line.
"""

import collections
import ipaddress
import itertools
import random
import resource
import socket
import ssl
import struct
import sys
from contextlib import suppress

from calling import BEACONS, PORT

KEPT_OPEN = 3000
HEAD_MAX = 16384
UNFINISHED = (b"POST /v1/join HTTP/1.1\r\nHost: nas\r\nContent-Length: 16000\r\n" +
              b"A: b\r\n" * 1000 + b"\r\n" + b"{" * 15999)
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname, TLS.verify_mode = False, ssl.CERT_NONE


def client_hello():
    written = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        TLS.wrap_bio(ssl.MemoryBIO(), written).do_handshake()
    return written.read()


class Stranger:
    def __init__(self, network, target, fingerprint):
        """It has all the addresses of `network`. The fingerprint is that of a real peer."""
        self._target, self._fingerprint = target, fingerprint.encode()
        self._addresses = itertools.cycle(map(str, ipaddress.ip_network(network).hosts()))
        self._draw = random.Random(0)
        self._hello = client_hello()
        self._open = collections.deque()

    def _call(self, data=b"", tls=False):
        if len(self._open) == KEPT_OPEN:
            self._open.popleft().close()
        self._open.append(made := socket.socket())
        made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        made.settimeout(15)
        made.bind((next(self._addresses), 0))
        made.connect((self._target, PORT))
        if tls:
            self._open[-1] = made = TLS.wrap_socket(made)
        made.sendall(data)

    def _shout(self, data):
        with socket.socket(type=socket.SOCK_DGRAM) as made:
            made.bind((next(self._addresses), 0))
            made.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF,
                            struct.pack("8xi", socket.if_nameindex()[-1][0]))
            made.sendto(data, BEACONS)

    def _noise(self, most):
        return self._draw.randbytes(self._draw.randrange(most))

    def idle(self):
        self._call()

    def garbage(self):
        self._call(self._draw.choice((b"", b"\x16\x03\x01")) + self._noise(2000) + b"\r\n\r\n")

    def half_hello(self):
        self._call(self._hello[:100])

    def hello(self):
        """It costs the gateway a key exchange and a signature, and the caller nothing."""
        self._call(self._hello)

    def slow_head(self):
        self._call(b"GET /" + b"x" * (HEAD_MAX - 10))

    def slow_body(self):
        self._call(UNFINISHED)

    def slow_tls_body(self):
        self._call(UNFINISHED, tls=True)

    def forged_ticket(self):
        self._call(b"PUT /v1/files/inbox/x HTTP/1.1\r\nHost: nas\r\nContent-Length: 1\r\n"
                   b"Authorization: Bearer fw1.%s.%s\r\n\r\nx"
                   % (self._noise(90).hex().encode(), b"0" * 64))

    def datagram(self):
        self._shout(self._draw.choice((b"", b"4wir", b"4wir\x01\x40")) + self._noise(1200))

    def forged_beacon(self):
        """In the peer's name, with ever new addresses."""
        self._shout(b"4wir\x01\x40" + self._fingerprint + b"\xd1\x28" +
                    bytes([self._draw.randrange(128)]) + b"\x01\x00")


def main():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    stranger = Stranger(*sys.argv[1:])
    for line in sys.stdin:
        kinds, count = line.split()
        for kind in itertools.islice(itertools.cycle(kinds.split(",")), int(count)):
            # The gateway may turn it away at any point.
            with suppress(ConnectionError, ssl.SSLError, TimeoutError):
                getattr(stranger, kind)()
        print("done", flush=True)


if __name__ == "__main__":
    main()
