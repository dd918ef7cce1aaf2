"""This build opens what earlier releases stored, and answers what they said, as they did."""

import json
import shutil
import socket
import struct
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import msgpack
import pytest
import xxhash

import replaying
from calling import BEACONS
from fakegateway import FakeGateway, http
from netlab.mesh import ONLY_NET_ADMIN, PORT
from rawpeer import HEADER, Frame, RawSource, Standing, Verdict, digest, header, pack, unpack
from replaying import FILM, INBOX, NAS, SHARE
from trees import make_tree, temporaries

RELEASES = sorted(path.parent for path in Path(__file__).parents[1].glob("compat/*/exchanges.json"))
assert RELEASES
# What may differ between two right answers.
VOLATILE = {"ticket", "etag", "error"}
LATER = {"from_a_later_release": [1, {"nested": "x"}]}

pytestmark = pytest.mark.plain_ipv4


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def recorded(release, part):
    return json.loads((release / f"{part}.json").read_text())


def move_in(lab, homes, root=False):
    """Two nodes on a cable, not yet up."""
    *hosts, _ = replaying.cable(lab)
    nodes = [lab.blank_node(host, root=root) for host in hosts]
    for node in nodes:
        shutil.copytree(homes / node.name, node.home)
        for key in node.home.glob("*key.pem"):
            key.chmod(0o600)
    return nodes


@pytest.fixture
def old(release, lab):
    """Nodes in the homes that the release left, and what it `said`."""
    desk, nas = move_in(lab, release)
    nas.host.path(INBOX).mkdir()
    return SimpleNamespace(desk=desk, nas=nas, inbox=nas.host.path(INBOX),
                           said=recorded(release, "exchanges"))


def assert_keeps(then, now, values, where):
    """Every field of `then` is in `now` with its type, and with its value too if `values`."""
    assert type(now) is type(then), where
    if isinstance(then, dict):
        for key in then:
            assert key in now, f"{where}.{key} is gone"
            assert_keeps(then[key], now[key], values and key not in VOLATILE, f"{where}.{key}")
    elif isinstance(then, list):
        assert not values or len(now) == len(then), where
        for pair in zip(then, now):
            assert_keeps(*pair, values, f"{where}[]")
    else:
        assert not values or now == then, where


def edit_json(path, **fields):
    path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


def test_a_stored_home_opens_and_answers_calls_requests_and_beacons(old):
    for name in ("peers.json", "state/endpoints.json"):
        edit_json(old.nas.home / name, **LATER)
    old.nas.up()
    assert old.nas.card().split(",")[:5] == old.said["card"].split(",")[:5]
    (peer,) = old.nas.call("discovery", "state")["peers"]
    assert "10.77.9.1" in [endpoint["address"] for endpoint in peer["endpoints"]]

    for each in old.said["http"]:
        assert_keeps(each["answer"], replaying.play_request(old.desk, each["request"]), True,
                     each["request"]["path"])
    assert (old.inbox / "put").read_text() == "stored"

    for each in old.said["ipc"]:
        call, then = bytes.fromhex(each["call"]), bytes.fromhex(each["reply"])
        then, envelope = replaying.open_envelope(then), replaying.open_envelope(call)
        later = {**envelope, **LATER, "body": msgpack.packb({**envelope["body"], **LATER})}
        for message in (call, msgpack.packb(later)):
            now = replaying.open_envelope(replaying.play_call(old.nas, each["service"], message))
            assert (now["id"], now["fault"]) == (then["id"], then["fault"]), now
            assert_keeps(then, now, False, f"{each['service']} {each['method']}")

    asks, answer = (bytes.fromhex(old.said["beacon"][which]) for which in ("asks", "answer"))
    for beacon in (asks, asks + pack("a later field")):
        with replaying.beacon_socket(old.desk.host) as station:
            station.sendto(beacon, BEACONS)
            heard = replaying.next_beacon(station, NAS, False)
        assert heard[:4] == answer[:4] and unpack(heard[4:], "ntn") == unpack(answer[4:], "ntn")


def reframed(frame, message, kind=None):
    head = bytes.fromhex(frame["head"])
    head = header(kind or head[0], len(message), int.from_bytes(head[4:8], "big"), message)
    return {**frame, "head": (head + message).hex()}


def message_of(frame):
    return bytes.fromhex(frame["head"])[HEADER:]


def store_half_done_job(old):
    """A journal names its part by the part's birth, which no copy can have: that is put right."""
    job = old.said["half-done job"]
    ((name, contents),) = job["part"].items()
    (old.inbox / name).write_bytes(replaying.unsqueeze(contents))
    born, inode = subprocess.check_output(["stat", "-c", "%.9W %i", old.inbox / name],
                                          text=True).split()
    birth = int(born.replace(".", "").replace(",", "")) or int(inode)
    (old.nas.home / "state/journal").mkdir()
    for name, contents in job["journals"].items():
        journal = replaying.unsqueeze(contents)
        size, halves = len(journal) // 2, []
        for half in (journal[:size], journal[size:]):
            record = half[16:16 + struct.unpack_from(">Q", half, 8)[0]]
            *before, old_birth = unpack(record, "nnttntnnn")
            if old_birth:
                record = pack(*before, birth) + record[len(pack(*before, old_birth)):]
                half = digest(record)[-8:] + struct.pack(">Q", len(record)) + record
            halves.append(half.ljust(size, b"\0"))
        (old.nas.home / "state/journal" / name).write_bytes(b"".join(halves))


def test_a_recorded_job_arrives_and_a_half_done_one_resumes(old):
    store_half_done_job(old)
    old.nas.up()
    job, rest = old.said["job"], old.said["half-done job"]
    assert replaying.play_stream(old.desk, job["frames"]) == job["answers"]
    assert (old.inbox / "trip/notes").read_text() == "a small file"
    assert (old.inbox / "trip/latest").read_bytes() == FILM

    assert sum(len(replaying.unsqueeze(frame["data"]))
               for frame in rest["frames"] if "data" in frame) < len(FILM)
    # As a later release would send it: with a frame of a new type, and a new field in each chunk.
    greeting, *frames = [reframed(frame, message_of(frame) + pack("a later field"))
                         if frame["type"] == "CHUNK" else frame for frame in rest["frames"]]
    unknown = reframed(greeting, b"later", kind=200)
    assert replaying.play_stream(old.desk, [greeting, unknown, *frames]) == rest["answers"]
    assert (old.inbox / "film").read_bytes() == FILM and not temporaries(old.inbox)

    newer = reframed(greeting, pack(2) + message_of(greeting)[1:])
    ((version, standing, _, reason),) = replaying.play_stream(old.desk, [newer])
    assert (version, standing) == (1, Standing.REFUSED) and "version 2" in reason


def test_a_recorded_get_is_served_and_is_taken_in(release, old):
    said = recorded(release, "get")
    old.nas.host.path(f"{SHARE}/film").write_bytes(FILM)
    old.nas.up(), old.desk.up()
    requests = list(filter(replaying.is_request, said["source"]))
    _, *served = replaying.play_receiver(old.desk, said["receiver"])
    assert [Frame(head[0]).name for head, _ in served] == [frame["type"] for frame in requests]
    assert b"".join(data for _, data in served) == FILM

    with closing(RawSource(old.nas)) as source:
        job = old.desk.start("get", "nas:footage/film", old.desk.files, "--streams", 1)
        stream = source.accept(job)
        verdicts = [stream.ask(Frame[frame["type"]], message_of(frame),
                               replaying.bytes_of(frame)[len(frame["head"]) // 2:]).verdict
                    for frame in requests]
        assert verdicts == [Verdict.WANT] + [Verdict.DONE] * (len(requests) - 1)
        job.wait()
    assert (old.desk.files / "film").read_bytes() == FILM


def test_stored_mesh_homes_keep_their_addresses_and_answer_a_recorded_opening(release, mesh):
    said = recorded(release, "mesh")
    desk, nas = move_in(mesh.lab, release / "mesh", root=True)
    desk.wrapper = nas.wrapper = ONLY_NET_ADMIN
    mesh.up(nas)
    opening = bytes.fromhex(said["opening"])
    with desk.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as caller:
        caller.sendto(opening, (NAS, PORT))
        answer = caller.recv(2048)
    chosen_proposal, response = 33, 0x20
    assert answer[:12] == opening[:12] and (answer[20], answer[23]) == (chosen_proposal, response)

    mesh.up(desk)
    mesh.wait_ping(desk, said["addresses"]["nas"], sender=said["addresses"]["desk"])
    mesh.wait(nas, desk)
    assert_keeps(said["status"], nas.json("mesh", "status"), False, "mesh status")

    stored = json.loads((desk.home / "peers.json").read_text())
    desk.run("peer", "remove", "nas")
    desk.run("peer", "add", said["card"])
    assert_keeps(stored, json.loads((desk.home / "peers.json").read_text()), True, "peers.json")


@pytest.mark.parametrize("kept", [path for path in RELEASES if (path / "kept").exists()],
                         ids=lambda path: path.name)
def test_stored_jobs_their_history_and_the_trash_are_whole(kept, lab):
    said = recorded(kept, "kept")
    desk, nas = move_in(lab, kept / "kept")
    inbox = make_tree(nas.host.path(INBOX), said["inbox"])
    for trash in inbox.glob(".fourwire-trash-*"):
        trash.chmod(0o700)
    make_tree(desk.host.path(SHARE), {"cut": "the last cut"})
    assert_keeps(said["peers"], desk.json("peers"), False, "peers")
    desk.up()
    now = desk.json("jobs", "--all")
    assert_keeps([job for job in said["jobs"]["jobs"] if job["ended"]],
                 [job for job in now["jobs"] if job["ended"]], True, "the history")
    assert_keeps(said["jobs"]["schedules"][0]["record"], now["schedules"][0]["record"], True,
                 "the schedule")
    nas.up()
    desk.run("wait", said["waiting"])
    assert (inbox / "later/cut").read_text() == "the last cut"
    assert nas.json("trash", "ls") == said["trash"]
    nas.run("trash", "restore", f"{INBOX}/cut")
    assert (inbox / "cut").read_text() == "first cut"


def test_recorded_answers_are_understood_and_a_newer_major_version_is_named(old):
    answers = {each["request"]["path"]: {**each["answer"]["body"], **LATER}
               for each in old.said["http"] if each["request"].get("certificate")}
    health = answers.pop("/v1/health")
    with FakeGateway(old.nas, NAS) as gateway:
        gateway.answer = http(health)
        gateway.others = {path: http(body) for path, body in answers.items()}
        old.desk.up()
        assert not old.desk.wait_route(old.nas, "thunderbolt")["tls"]
        assert old.desk.run("ticket", "nas").out.strip() == answers["/v1/ticket"]["ticket"]
        gateway.answer = http({**health, "version": 2})
        assert "version 2 of the protocol" in old.desk.wait_route(old.nas, None)["reason"]


def test_a_recorded_card_pairs_and_newer_cards_and_files_are_refused(old):
    def checked(line):
        return f"{line},{xxhash.xxh32_hexdigest(line)}"
    card, desk = old.said["card"], old.desk
    stored = json.loads((desk.home / "peers.json").read_text())
    for line in (card, checked(card.rpartition(",")[0] + ",later=field")):
        desk.run("peer", "remove", "nas")
        desk.run("peer", "add", line)
        assert_keeps(stored, json.loads((desk.home / "peers.json").read_text()), True, "peers.json")
    newer = checked(card.rpartition(",")[0].replace("fourwire1", "fourwire2"))
    assert "later release" in desk.run("peer", "add", newer, code=2).err
    edit_json(desk.home / "peers.json", version=2)
    before = (desk.home / "peers.json").read_text()
    assert "later release" in desk.run("peer", "add", card, code=2).err
    assert (desk.home / "peers.json").read_text() == before
