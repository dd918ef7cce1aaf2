"""Calls a gateway as docs/http.md describes, with curl or a bare socket."""

import hmac
import json
import os
import socket
import sys
from types import SimpleNamespace

PORT = 5201
BEACONS = ("239.255.52.1", 25201)
UNANSWERED = (52, 56)  # curl: an empty reply, or a reset

MAKE_SOCKETS = """import socket, sys
back = socket.socket(fileno=int(sys.argv[1]))
for _ in range(int(sys.argv[2])):
    with socket.socket() as made:
        socket.send_fds(back, [b"."], [made.fileno()])"""


def curl(node, url, *options, ticket=None, certificate=False, input=None):
    """Runs curl on the node's host. `status` is 0 if there was no HTTP answer."""
    body, head = node.new_file(".body"), node.new_file(".head")
    if ticket:
        options += ("-H", f"Authorization: Bearer {ticket}")
    if certificate:
        options += ("--cert", node.home / "cert.pem", "--key", node.home / "key.pem")
    done = node.host.run("curl", "-qsgk", "--noproxy", "*", "--path-as-is", "-m", "20", "-o", body,
                         "-D", head, "-w", "%{http_code} %{size_upload}", *options, url,
                         check=False, input=input)
    status, uploaded = map(int, done.stdout.split())
    data = body.read_bytes()
    fields = [line.partition(": ") for line in head.read_text().splitlines()]
    headers = {name.lower(): value for name, _, value in fields}
    is_json = headers.get("content-type") == "application/json" and data.startswith(b"{")
    return SimpleNamespace(exit=done.returncode, status=status, uploaded=uploaded, data=data,
                           headers=headers, json=json.loads(data) if is_json else None)


def url(scheme, address, path="/v1/health"):
    return f"{scheme}://{f'[{address}]' if ':' in address else address}:{PORT}{path}"


def ticket_for(node, address):
    return curl(node, url("https", address, "/v1/ticket"), certificate=True).json["ticket"]


def refusals(node):
    """The gateway's counters that are not zero."""
    counts = node.call("gateway", "state")["refusals"]
    return {each["reason"]: each["count"] for each in counts if each["count"]}


def connect(node, address):
    made = node.host.socket()
    made.connect((address, PORT))
    return made


def sockets(node, count):
    """Many TCP sockets of the node's host, for the price of one process."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        node.host.spawn(sys.executable, "-ISc", MAKE_SOCKETS, theirs.fileno(), count,
                        pass_fds=[theirs.fileno()])
        ours.settimeout(15)
        made = [socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) for _ in range(count)]
    for each in made:
        each.settimeout(15)
    return made


def read_to_end(connection):
    """All that comes until the other end closes or resets."""
    data = bytearray()
    try:
        while piece := connection.recv(65536):
            data += piece
    except ConnectionResetError:
        pass
    return bytes(data)


class Stream:
    """The dialling end of the stream handshake. `dialled` is None under TLS."""

    def __init__(self, ticket, dialled, job="feed"):
        _, claims, secret = ticket.split(".")
        self._secret, self._nonce = bytes.fromhex(secret), os.urandom(16)
        self._place = bytes(19)
        if dialled:
            self._place = b"\4" + PORT.to_bytes(2, "big") + socket.inet_aton(dialled) + bytes(12)
        credentials = f"fw1.{claims}.{self._nonce.hex()}.{self._proof(1, bytes(16)).hex()}"
        self.request = ("GET /v1/stream HTTP/1.1\r\nHost: nas\r\nConnection: Upgrade\r\n"
                        f"Upgrade: fourwire/1\r\nFourwire-Job: {job}\r\n"
                        f"Authorization: Fourwire {credentials}\r\n\r\n").encode()

    def _proof(self, step, gateway_nonce):
        covered = b"fourwire/1" + bytes([step]) + self._place + self._nonce + gateway_nonce
        return hmac.digest(self._secret, covered, "sha256")

    def ask(self, connection):
        """Returns the status, and after a 101 the proof that we owe."""
        connection.sendall(self.request)
        with connection.makefile("rb") as answer:
            status = int(answer.readline().split()[1])
            while answer.readline().strip():
                pass
            if status != 101:
                return status, b""
            nonce, proof = answer.read(16), answer.read(32)
        assert proof == self._proof(2, nonce)
        return status, self._proof(3, nonce)
