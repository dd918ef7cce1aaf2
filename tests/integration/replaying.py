"""Plays what tests/compat/record.py kept of a release against running nodes."""

import base64
import socket
import struct
import time
import zlib
from contextlib import contextmanager

import msgpack
import zmq

import calling
from calling import BEACONS
from rawpeer import HEADER, Frame, Verdict, unpack

# Each host has a /run of its own, so these name nothing of the machine that records or replays.
INBOX, SHARE = "/run/inbox", "/run/footage"
DESK, NAS = "10.77.1.1", "10.77.1.2"
FILM = b"".join(b"%015d\n" % (block // 4096) for block in range(40000))


def squeeze(data):
    return base64.b64encode(zlib.compress(data, 9)).decode()


def unsqueeze(text):
    return zlib.decompress(base64.b64decode(text))


def cable(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas, "thunderbolt", ipv6=False)
    nas.path(SHARE).mkdir()
    nas.path(f"{SHARE}/clip").write_text("0123456789")
    return desk, nas, wire


def read_frame(source):
    """The header with its message, and the data; None at the end."""
    header = source.read(HEADER)
    if len(header) < HEADER:
        return None
    first, size = struct.unpack_from(">II", header)
    return header + source.read(first & 0xffffff), source.read(size)


def bytes_of(frame):
    return bytes.fromhex(frame["head"]) + (unsqueeze(frame["data"]) if "data" in frame else b"")


@contextmanager
def open_stream(desk):
    """A stream to nas, as a function that sends a recorded frame and one that reads a frame."""
    handshake = calling.Stream(calling.ticket_for(desk, NAS), NAS)
    with calling.connect(desk, NAS) as connection, connection.makefile("rb") as source:
        status, proof = handshake.ask(connection)
        assert status == 101
        connection.sendall(proof)

        def take():
            head, data = read_frame(source)
            return take() if head[0] in (Frame.PULSE, Frame.RETIRE) else (head, data)
        yield lambda frame: connection.sendall(bytes_of(frame)), take


def kind_of(frame):
    return int(frame["head"][:2], 16)


def is_request(frame):
    return Frame.OFFER <= kind_of(frame) <= Frame.FINISH


def play_stream(desk, frames):
    """Sends the frames as desk, each once the last is answered, and returns the final answers."""
    with open_stream(desk) as (put, take):
        def answer():
            return take()[0][HEADER:]
        answers, deadline = [], time.monotonic() + 30
        for frame in frames:
            put(frame)
            if kind_of(frame) == Frame.JOB:
                answers.append(unpack(answer(), "nnnt"))
            elif kind_of(frame) == Frame.SURVEY:
                assert take()[0][0] == Frame.FINDINGS
            elif is_request(frame):
                verdict, _, runs, _, start, end = unpack(answer(), "ntnnnn")
                # What an earlier run left is still being read.
                while verdict == Verdict.BUSY and time.monotonic() < deadline:
                    put(frame)
                    verdict, _, runs, _, start, end = unpack(answer(), "ntnnnn")
                if verdict == Verdict.PENDING:
                    verdict = unpack(answer(), "nn")[1]
                answers.append([Verdict(verdict).name] + ([start, end] if runs else []))
        return answers


def play_receiver(desk, frames):
    """Sends the frames of a `get` as desk, each reply after a request. Returns what it was sent."""
    with open_stream(desk) as (put, take):
        taken = []
        for frame in frames:
            if kind_of(frame) == Frame.REPLY:
                taken.append(take())
            put(frame)
            if kind_of(frame) == Frame.JOB:
                taken.append(take())
            if taken[-1][0][0] == Frame.FINISH:
                return taken


def opens_ike(datagram):
    """The marker that tells IKE from ESP, and a request for IKE_SA_INIT."""
    return datagram[:4] == bytes(4) and datagram[22:24] == bytes([34, 0x08])


def play_request(desk, request):
    ticket = calling.ticket_for(desk, NAS) if request.get("ticket") else None
    got = calling.curl(desk, calling.url(request["scheme"], NAS, request["path"]),
                       *request.get("options", ()), ticket=ticket, input=request.get("body"),
                       certificate=request.get("certificate", False))
    for header in ("date", "content-length") if got.json else ("date",):
        got.headers.pop(header, None)
    return {"status": got.status, "body": got.json or got.data.decode(),
            "headers": {name: value for name, value in got.headers.items() if value}}


def play_call(node, service, message):
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 15000
        dealer.connect(f"ipc://{node.home}/run/{service}.calls")
        dealer.send(message)
        return dealer.recv()


def open_envelope(message):
    envelope = msgpack.unpackb(message)
    return {**envelope, "body": msgpack.unpackb(envelope["body"]) if envelope["body"] else {}}


def beacon_socket(host):
    """On desk's end of the cable."""
    made = host.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind(BEACONS)
    made.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP,
                    socket.inet_aton(BEACONS[0]) + socket.inet_aton(DESK))
    made.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(DESK))
    return made


def next_beacon(listener, sender, asks):
    while True:
        datagram, (address, _) = listener.recvfrom(1024)
        if address == sender and unpack(datagram[4:], "ntnnn")[4] == asks:
            return datagram
