"""Records what a release stores and says, into a new folder beside this file:

    FOURWIRE_BUILD=build PYTHONPATH=lab:tests/integration python3 tests/compat/record.py

The keys in a recording were made for it, and protect nothing.
"""

import io
import json
import shutil
import struct
from pathlib import Path
from socket import inet_aton

import msgpack

import replaying
from netlab import Lab, wait_for
from rawpeer import Frame
from replaying import DESK, INBOX, NAS, SHARE
from sending import wait_idle
from trees import make_tree, temporaries

STORED = ["key.pem", "cert.pem", "name", "peers.json", "fourwire.conf"]
CONFIG = f"""[node]
port = 5201
encrypt = auto
inbox = {INBOX}
log_level = info
ticket_lifetime = 1h
retry = 10m
keep_partials = 7d
[shares]
footage = {SHARE}
[share footage]
writable = no
peers = desk"""
CALLS = [("gateway", "ping", {}), ("gateway", "state", {}), ("gateway", "invite", {}),
         ("gateway", "reload", {}), ("router", "log_level", {"level": "info"}),
         ("router", "route", {"peer": "desk"}), ("router", "route", {"peer": "nobody"}),
         ("router", "state", {}), ("discovery", "state", {}), ("supervisor", "state", {}),
         ("transfer", "inspect", {"peer": ""}), ("transfer", "partials", {"clear": False}),
         ("transfer", "state", {})]
UPLOAD = {"scheme": "http", "path": "/v1/files/inbox/put", "ticket": True, "options": ["-T", "-"],
          "body": "stored"}
REQUESTS = [
    {"scheme": "http", "path": "/v1/health"},
    {"scheme": "https", "path": "/v1/health", "certificate": True},
    {"scheme": "https", "path": "/v1/hello", "certificate": True},
    {"scheme": "https", "path": "/v1/ticket", "certificate": True},
    {"scheme": "https", "path": "/v1/ticket"},
    {"scheme": "http", "path": "/v1/files/footage/clip"},
    {"scheme": "https", "path": "/v1/files/footage/clip", "ticket": True, "options": ["-r", "2-4"]},
    UPLOAD, UPLOAD,
]


def tcp_from_desk(packets):
    """What desk sent on the one connection that asked for a stream."""
    flows = {}
    for packet in packets:
        if packet[12:14] == b"\x08\0" and packet[23] == 6 and packet[26:30] == inet_aton(DESK):
            port, _, sequence, _, words = struct.unpack_from(">HHIIB", packet, 34)
            if payload := packet[34 + (words >> 4) * 4:]:
                flows.setdefault(port, {})[sequence] = payload
    (flow,) = [flow for flow in flows.values() if flow[min(flow)].startswith(b"GET /v1/stream")]
    sent = b"".join(flow[sequence] for sequence in sorted(flow))
    assert len(sent) == max(flow) + len(flow[max(flow)]) - min(flow), "packets were lost; try again"
    return sent


def record_send(desk, nas, wire, source):
    with wire.capture() as seen:
        desk.run("send", source, "nas:", "--streams", 1)
        wait_idle(desk, nas)
    stream, frames = io.BytesIO(tcp_from_desk(seen.frames).partition(b"\r\n\r\n")[2][32:]), []
    while frame := replaying.read_frame(stream):
        frames.append({"type": Frame(frame[0][0]).name, "head": frame[0].hex(),
                       **({"data": replaying.squeeze(frame[1])} if frame[1] else {})})
    return frames


def empty_inbox(nas):
    nas.down()
    shutil.rmtree(nas.host.path(INBOX))
    nas.host.path(INBOX).mkdir()
    nas.up()


def record_streams(desk, nas, wire):
    """A whole job; what is left of another that stopped after one chunk; and its second run."""
    source = make_tree(desk.files / "trip", {"notes": "a small file", "day/film": replaying.FILM})
    (source / "latest").symlink_to("day/film")
    whole = record_send(desk, nas, wire, source)
    empty_inbox(nas)
    whole = {"frames": whole, "answers": replaying.play_stream(desk, whole)}
    film = record_send(desk, nas, wire, source / "day/film")
    start = film[:[frame["type"] for frame in film].index("CHUNK") + 1]

    def leave_half():
        empty_inbox(nas)
        replaying.play_stream(desk, start)
        nas.down()
        nas.up()
    leave_half()
    rest = record_send(desk, nas, wire, source / "day/film")
    leave_half()
    (part,) = temporaries(nas.host.path(INBOX))
    half = {"part": {part.name: replaying.squeeze(part.read_bytes())},
            "journals": {path.name: replaying.squeeze(path.read_bytes())
                         for path in (nas.home / "state/journal").iterdir()}}
    calls = record_calls(nas)
    return whole, {**half, "frames": rest, "answers": replaying.play_stream(desk, rest)}, calls


def record_calls(nas):
    calls = []
    for number, (service, method, body) in enumerate(CALLS, 1):
        sent = msgpack.packb({"version": 1, "id": number, "method": method, "job": "",
                              "body": msgpack.packb(body)})
        calls.append({"service": service, "method": method, "call": sent.hex(),
                      "reply": replaying.play_call(nas, service, sent).hex()})
    return calls


def record(lab):
    desk_host, nas_host, wire = replaying.cable(lab)
    nas_host.path(INBOX).mkdir()
    desk, nas = lab.node(desk_host), lab.node(nas_host, config=CONFIG)
    folder = Path(__file__).with_name(nas.run("--version").out.split()[1])
    desk.pair(nas)
    said = {"card": nas.card()}
    desk_host.ip(f"addr add 10.77.9.1/24 dev {wire.interface}")  # which only a hello can teach
    with replaying.beacon_socket(desk_host) as listener:
        nas.up(), desk.up()
        said["beacon"] = {"asks": replaying.next_beacon(listener, DESK, True).hex(),
                          "answer": replaying.next_beacon(listener, NAS, False).hex()}
    wait_for((nas.home / "state/endpoints.json").exists, "the endpoint cache")
    said["http"] = [{"request": request, "answer": replaying.play_request(desk, request)}
                    for request in REQUESTS]
    said["job"], said["half-done job"], said["ipc"] = record_streams(desk, nas, wire)
    folder.mkdir()
    (folder / "exchanges.json").write_text(json.dumps(said, indent=1) + "\n")
    for node, names in ((desk, STORED), (nas, [*STORED, "state/endpoints.json"])):
        for name in names:
            (folder / node.name / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(node.home / name, folder / node.name / name)


if __name__ == "__main__":
    with Lab() as made:
        record(made)
