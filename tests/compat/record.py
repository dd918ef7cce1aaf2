"""Records what a release stores and says, into its folder beside this file:

    FOURWIRE_BUILD=build PYTHONPATH=lab:tests/integration python3 tests/compat/record.py

A part that is there already is left alone. The keys in a recording were made for it, and protect
nothing.
"""

import io
import json
import shutil
import struct
import subprocess
from pathlib import Path
from socket import IPPROTO_TCP, IPPROTO_UDP, inet_aton

import msgpack

import replaying
from netlab import Lab, wait_for
from netlab.mesh import PORT, Mesh
from netlab.node import BUILD
from rawpeer import Frame
from replaying import DESK, INBOX, NAS, SHARE
from sending import wait_idle
from trees import make_tree, temporaries

STORED = ["key.pem", "cert.pem", "mesh-key.pem", "name", "peers.json", "fourwire.conf"]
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


def sent_by(address, protocol, packets):
    """What follows the IPv4 header."""
    return [packet[34:] for packet in packets if packet[12:14] == b"\x08\0" and
            packet[23] == protocol and packet[26:30] == inet_aton(address)]


def stream_from(address, packets):
    """The frames that one end sent on the only stream."""
    flows = {}
    for segment in sent_by(address, IPPROTO_TCP, packets):
        ports, sequence, _, words = struct.unpack_from(">IIIB", segment)
        if payload := segment[(words >> 4) * 4:]:
            flows.setdefault(ports, {})[sequence] = payload
    (flow,) = [flow for flow in flows.values()
               if flow[min(flow)].startswith((b"GET /v1/stream", b"HTTP/1.1 101"))]
    sent = b"".join(flow[sequence] for sequence in sorted(flow))
    assert len(sent) == max(flow) + len(flow[max(flow)]) - min(flow), "packets were lost; try again"
    proof = 32 if address == DESK else 48
    stream, frames = io.BytesIO(sent.partition(b"\r\n\r\n")[2][proof:]), []
    while frame := replaying.read_frame(stream):
        frames.append({"type": Frame(frame[0][0]).name, "head": frame[0].hex(),
                       **({"data": replaying.squeeze(frame[1])} if frame[1] else {})})
    return frames


def capture_job(desk, nas, wire, *command):
    with wire.capture() as seen:
        desk.run(*command, "--streams", 1, "--compress", "no")
        wait_idle(desk, nas)
    return seen.frames


def record_send(desk, nas, wire, source):
    return stream_from(DESK, capture_job(desk, nas, wire, "send", source, "nas:"))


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


def make_pair(lab):
    desk_host, nas_host, wire = replaying.cable(lab)
    nas_host.path(INBOX).mkdir()
    desk, nas = lab.node(desk_host), lab.node(nas_host, config=CONFIG)
    desk.pair(nas)
    return desk, nas, wire


def keep_home(node, folder, names):
    for name in names:
        (folder / node.name / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(node.home / name, folder / node.name / name)


def record_exchanges(lab, folder):
    desk, nas, wire = make_pair(lab)
    said = {"card": nas.card()}
    desk.host.ip(f"addr add 10.77.9.1/24 dev {wire.interface}")  # which only a hello can teach
    with replaying.beacon_socket(desk.host) as listener:
        nas.up(), desk.up()
        said["beacon"] = {"asks": replaying.next_beacon(listener, DESK, True).hex(),
                          "answer": replaying.next_beacon(listener, NAS, False).hex()}
    wait_for((nas.home / "state/endpoints.json").exists, "the endpoint cache")
    said["http"] = [{"request": request, "answer": replaying.play_request(desk, request)}
                    for request in REQUESTS]
    said["job"], said["half-done job"], said["ipc"] = record_streams(desk, nas, wire)
    keep_home(desk, folder, STORED)
    keep_home(nas, folder, [*STORED, "state/endpoints.json"])
    return said


def record_get(lab, _):
    desk, nas, wire = make_pair(lab)
    nas.host.path(f"{SHARE}/film").write_bytes(replaying.FILM)
    nas.up(), desk.up()
    packets = capture_job(desk, nas, wire, "get", "nas:footage/film", desk.files)
    return {"receiver": stream_from(DESK, packets), "source": stream_from(NAS, packets)}


def record_mesh(lab, folder):
    """Homes of their own, with the mesh on; and the datagram that opens a tunnel."""
    mesh = Mesh(lab)
    *hosts, wire = replaying.cable(lab)
    desk, nas = map(mesh.node, hosts)
    mesh.pair(desk, nas)
    mesh.up(nas)
    with wire.capture() as seen:
        mesh.up(desk)
        mesh.wait_ping(desk, nas)
    openings = [datagram[8:] for address in (DESK, NAS)
                for datagram in sent_by(address, IPPROTO_UDP, seen.frames)
                if datagram[2:4] == PORT.to_bytes(2, "big") and replaying.opens_ike(datagram[8:])]
    card = nas.card()  # which by now names its address in the mesh
    desk.run("peer", "add", card)
    for node in (desk, nas):
        keep_home(node, folder / "mesh", STORED)
    return {"card": card, "opening": openings[0].hex(),
            "addresses": {node.name: mesh.address(node) for node in (desk, nas)},
            "status": nas.json("mesh", "status")}


def record_kept(lab, folder):
    """Homes with a history, a job that waits, a schedule, an introducer and a trash."""
    desk, nas, _ = make_pair(lab)
    make_tree(desk.host.path(SHARE), {"notes": "a small file"})
    desk.configure(f"[job nightly]\nfrom = {SHARE}\nto = nas:nightly\nevery = 3650d")
    nas.configure("[node]\nkeep_trash = 3650d")
    desk.run("peer", "add", "--introducer", "--at", NAS, nas.card())
    nas.up(), desk.up()
    wait_for(lambda: desk.json("status")["schedules"][0]["record"]["last_success"], "the first run")
    for text in "first cut", "the second cut":
        desk.host.path(f"{SHARE}/cut").write_text(text)
        desk.run("send", f"{SHARE}/cut", "nas:", "--overwrite")
    trash = nas.json("trash", "ls")
    nas.down()
    waiting = desk.json("send", f"{SHARE}/cut", "nas:later", "--detach")["id"]
    jobs = desk.json("jobs", "--all")
    desk.down()
    keep_home(desk, folder / "kept", [*STORED, "state/jobs.db"])
    keep_home(nas, folder / "kept", [*STORED, *(
        path.relative_to(nas.home) for path in (nas.home / "state/trash").iterdir())])
    inbox = nas.host.path(INBOX)
    return {"waiting": waiting, "jobs": jobs, "trash": trash, "peers": desk.json("peers"),
            "inbox": {str(path.relative_to(inbox)): path.read_text()
                      for path in inbox.rglob("*") if path.is_file()}}


def main():
    version = subprocess.check_output([BUILD / "bin/fourwire", "--version"], text=True).split()[1]
    folder = Path(__file__).with_name(version)
    folder.mkdir(exist_ok=True)
    for name, record in (("exchanges", record_exchanges), ("get", record_get),
                         ("mesh", record_mesh), ("kept", record_kept)):
        if not (path := folder / f"{name}.json").exists():
            with Lab() as lab:
                path.write_text(json.dumps(record(lab, folder), indent=1) + "\n")


if __name__ == "__main__":
    main()
