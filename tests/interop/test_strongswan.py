"""IKEv2 and ESP against strongSwan, with each side as the initiator."""

import os
import re
import socket
import struct
import threading
import time

import pytest

from netlab import wait_for
from netlab.strongswan import INTERFACE, PORT, StrongSwan

OURS4, THEIRS4, THEIRS6 = "10.99.0.1", "198.18.7.1", "2001:db8:7::1"
ROUTES = "routes = 198.18.7.0/24, 2001:db8:7::/48"
CREATE_CHILD_SA, RESPONSE = "@th,64,32 0 @th,240,8 36", "@th,250,1 1"  # for nftables

either_initiates = pytest.mark.parametrize("initiator", ["fourwire", "strongswan"])


class Scene:
    """A node and strongSwan on one wire. Only `initiator` knows the other's address."""

    def __init__(self, mesh, initiator, *, ours="", router=ROUTES, daemon="", ipv6=False,
                 accept=True, six=False, **options):
        self.mesh, self.initiator, self.options = mesh, initiator, options
        host = mesh.lab.host("a")
        self.edge = StrongSwan(mesh.lab, mesh.lab.host("edge"), daemon, six=six)
        addresses = (["2001:db8:1::1/64"], ["2001:db8:1::2/64"]) if ipv6 else None
        self.wire = mesh.lab.wire(host, self.edge.host, addresses=addresses)
        endpoint = self.wire.b.address if initiator == "fourwire" else None
        self.node = mesh.node(host, f"address = {OURS4}\n{ours}",
                              self.edge.router_section(endpoint, router))
        self.edge.host.ip(f"addr add {THEIRS4}/32 dev lo", f"addr add {THEIRS6}/128 dev lo")
        self.edge.start()
        if accept:
            self.accept()

    def accept(self):
        address = self.wire.a.address if self.initiator == "strongswan" else None
        self.edge.accept(self.node, address, **self.options)

    def initiate(self, check=True):
        self.mesh.up(self.node, only=["mesh"])
        if self.initiator == "strongswan":
            self.edge.initiate("a", check)
        return self

    def up(self):
        return self.initiate().wait()

    def wait(self):
        self.mesh.wait(self.node, "edge", tunnel="up")
        self.edge.wait_up()
        self.edge.host.ip(f"route replace {OURS4} dev {INTERFACE}",
                          f"route replace fdf4::/16 dev {INTERFACE}")
        self.mesh.wait_ping(self.node, THEIRS4)
        return self

    def peer(self):
        return self.mesh.peer(self.node, "edge")

    def sa(self):
        return self.edge.wait_up()[0]

    def child(self):
        return next(child for child in self.sa()["children"] if child["state"] == "INSTALLED")

    def rekey(self, what):
        """Has strongSwan rekey the "child" or the "ike" SA, and waits until the old one is gone."""
        current = self.child if what == "child" else self.sa
        old = current()["uniqueid"]
        self.edge.swanctl("--rekey", f"--{what}", "a")
        wait_for(lambda: current()["uniqueid"] != old and all(
            child["state"] in ("INSTALLED", "DELETED") for child in self.sa()["children"]),
            f"a new {what} SA", 30, 0.05)

    def wait_problem(self, text):
        wait_for(lambda: text in self.peer()["problem"], f"the problem to say {text!r}", 30, 0.1)

    def wait_log(self, text, times=1):
        wait_for(lambda: self.edge.log().count(text) >= times, f"charon to log {text!r}", 30)

    def assert_carries(self):
        self.mesh.wait_ping(self.node, THEIRS6, size=1300)
        self.mesh.wait_ping(self.edge.host, OURS4, size=1300, sender=THEIRS4)


class Traffic:
    """Numbered datagrams each way, a few at a time so that no queue can overflow. All must arrive,
    and within one session."""
    WINDOW = 8

    def __init__(self, scene):
        self.scene = scene
        self.sockets = [scene.node.host.socket(kind=socket.SOCK_DGRAM),
                        scene.edge.host.socket(kind=socket.SOCK_DGRAM)]
        for own, address in zip(self.sockets, (OURS4, THEIRS4)):
            own.bind((address, 7000))
        self.rounds, self.failure, self.stopping = 0, None, False
        self.thread = threading.Thread(target=self.run)

    def one_round(self):
        batch = {f"{self.rounds} {n}".encode() for n in range(self.WINDOW)}
        for own, target in zip(self.sockets, (THEIRS4, OURS4)):
            for datagram in batch:
                own.sendto(datagram, (target, 7000))
        for own in self.sockets:
            assert {own.recv(100) for _ in batch} == batch

    def run(self):
        try:
            while not self.stopping:
                self.one_round()
                self.rounds += 1
                time.sleep(0.001)
        except (OSError, AssertionError) as error:
            self.failure = error

    def flows(self):
        goal = self.rounds + 5
        wait_for(lambda: self.rounds >= goal or self.failure, "traffic", 30)

    def __enter__(self):
        self.thread.start()
        self.flows()
        self.sessions = self.scene.peer()["sessions"]
        return self

    def __exit__(self, *_):
        self.flows()
        sessions = self.scene.peer()["sessions"]
        self.stopping = True
        self.thread.join()
        for own in self.sockets:
            own.close()
        assert not self.failure, f"round {self.rounds} lost a packet: {self.failure!r}"
        assert sessions == self.sessions


@either_initiates
@pytest.mark.parametrize("ike, esp", [("aes256gcm16-prfsha256-x25519", "aes256gcm16"),
                                      ("chacha20poly1305-prfsha384-ecp256", "chacha20poly1305")])
def test_each_cipher_prf_and_group(mesh, initiator, ike, esp):
    scene = Scene(mesh, initiator, ike=ike, esp=esp, ipv6="chacha" in esp).up()
    scene.assert_carries()
    assert scene.peer()["suite"] == ike
    assert scene.child()["encr-alg"] == ("CHACHA20_POLY1305" if "chacha" in esp else "AES_GCM_16")
    assert ("initiator" in scene.sa()) == (initiator == "strongswan")
    assert "with ED25519 successful" in scene.edge.log()
    if initiator == "fourwire" and "ecp256" in ike:
        assert "DH group CURVE_25519 unacceptable, requesting ECP_256" in scene.edge.log()


def test_a_first_guess_at_the_group_that_we_refuse(mesh):
    scene = Scene(mesh, "strongswan", ike="aes256gcm16-prfsha384-modp2048-ecp256",
                  esp="chacha20poly1305-ecp384-x25519").up()
    assert "peer didn't accept DH group MODP_2048, it requested ECP_256" in scene.edge.log()
    assert scene.peer()["suite"] == "aes256gcm16-prfsha384-ecp256"
    scene.rekey("child")
    assert scene.child()["dh-group"] == "CURVE_25519"
    scene.assert_carries()


def half_open(stranger, address, port):
    """Sends an IKE_SA_INIT request that will never be followed up; True if it drew a cookie."""
    def payload(following, body):
        return struct.pack("!BxH", following, 4 + len(body)) + body
    transforms = bytes.fromhex("0300000c 01000014 800e0100 03000008 02000005 00000008 0400001f")
    body = (payload(34, payload(0, bytes([1, 1, 0, 3]) + transforms))
            + payload(40, bytes([0, 31, 0, 0]) + os.urandom(32)) + payload(41, os.urandom(32))
            + payload(41, struct.pack("!I", 16388) + os.urandom(20))
            + payload(41, struct.pack("!I", 16389) + os.urandom(20))
            + payload(0, struct.pack("!IH", 16431, 5)))
    header = os.urandom(8) + bytes(8) + struct.pack("!4BII", 33, 0x20, 34, 8, 0, 28 + len(body))
    stranger.sendto(bytes(4) + header + body, (address, port))
    return stranger.recv(2000)[36:40] == struct.pack("!I", 16390)


def test_we_return_a_cookie(mesh):
    scene = Scene(mesh, "fourwire",
                  daemon="cookie_threshold = 1\nhalf_open_timeout = 300\nblock_threshold = 0")
    with scene.node.host.socket(kind=socket.SOCK_DGRAM) as stranger:
        wait_for(lambda: half_open(stranger, scene.wire.b.address, PORT), "a cookie")
    scene.initiate()
    mesh.wait(scene.node, "edge", tunnel="up")
    assert "parsed IKE_SA_INIT request 0 [ N(COOKIE) SA KE" in scene.edge.log()


def test_we_ask_for_a_cookie_under_load(mesh):
    scene = Scene(mesh, "strongswan")
    mesh.up(scene.node, only=["mesh"])
    stopping = threading.Event()
    with scene.edge.host.socket(kind=socket.SOCK_DGRAM) as stranger:
        def load():
            while not stopping.wait(0.06):
                half_open(stranger, scene.wire.a.address, 13000)
        wait_for(lambda: half_open(stranger, scene.wire.a.address, 13000), "a cookie", 30, 0.002)
        loader = threading.Thread(target=load)
        loader.start()
        try:
            said = scene.edge.initiate("a")
        finally:
            stopping.set()
            loader.join()
    assert "parsed IKE_SA_INIT response 0 [ N(COOKIE) ]" in said
    scene.wait()


@either_initiates
def test_fragments_and_distinguished_names(mesh, initiator):
    def name(last):
        return "C=CH, " + "".join(f"OU=Unit {n}, " for n in range(13)) + f"CN={last}"
    # The two ends encode a name in different string types, and we also pass over its case.
    expected = name("edge").upper() if initiator == "strongswan" else name("edge")
    scene = Scene(mesh, initiator, daemon="fragment_size = 300",
                  router=f"{ROUTES}\nlocal_id = {name('a')}\nremote_id = {expected}",
                  local_id=name("edge"), remote_id=name("a")).up()
    assert "splitting IKE message" in scene.edge.log()
    assert "reassembled fragmented IKE message" in scene.edge.log()


@either_initiates
def test_narrowing_and_other_identities(mesh, initiator):
    scene = Scene(mesh, initiator, router="local_id = keyid:0a0b0c\nremote_id = EDGE.example",
                  local_id="edge.example", remote_id="@#0a0b0c", local_ts="198.18.7.0/24",
                  remote_ts=f"{OURS4}/32", ours="rekey_child = 2s\naccept_routes = true").up()
    wait_for(lambda: scene.peer()["child_rekeys"], "a rekey", 30, 0.1)
    assert (scene.child()["local-ts"], scene.child()["remote-ts"]) == (["198.18.7.0/24"],
                                                                       [f"{OURS4}/32"])
    mesh.wait_ping(scene.node, THEIRS4)


@either_initiates
@pytest.mark.parametrize("esp", ["aes256gcm16", "aes256gcm16-ecp256"], ids=["plain", "pfs"])
def test_strongswan_rekeys_under_traffic(mesh, initiator, esp):
    scene = Scene(mesh, initiator, esp=esp).up()
    with Traffic(scene) as traffic:
        for what in ("child", "ike", "child", "ike"):
            scene.rekey(what)
            traffic.flows()
    assert scene.child().get("dh-group") == ("ECP_256" if "ecp256" in esp else None)
    peer = scene.peer()
    assert (peer["child_rekeys"], peer["ike_rekeys"]) == (2, 2)


@pytest.mark.parametrize("initiator, esp", [("fourwire", "aes256gcm16-ecp256"),
                                            ("strongswan", "aes256gcm16")])
def test_we_rekey_under_traffic(mesh, initiator, esp):
    scene = Scene(mesh, initiator, esp=esp, ours="rekey_child = 1s\nrekey_ike = 2s").up()

    def rekeyed():
        peer = scene.peer()
        return (peer["child_rekeys"] >= before["child_rekeys"] + 2
                and peer["ike_rekeys"] > before["ike_rekeys"])
    with Traffic(scene):
        before = scene.peer()
        wait_for(rekeyed, "rekeys", 60, 0.2)
    assert scene.child().get("dh-group") == ("ECP_256" if "ecp256" in esp else None)


@pytest.mark.parametrize("what", ["child", "ike"])
def test_rekeys_that_collide(mesh, what):
    """Requests are held up until both ends have asked, and responses until both have answered."""
    scene = Scene(mesh, "fourwire").up()
    host = scene.edge.host

    def hold(flags):
        for each in (host, scene.node.host):
            each.nft(f"""table inet hold {{}}
                delete table inet hold
                table inet hold {{ chain arriving {{
                    type filter hook input priority 0
                    udp dport {{ {PORT}, 13000 }} {CREATE_CHILD_SA} {flags} counter drop
                }}; }}""")

    def wait_held(where):
        wait_for(lambda: "packets 0" not in where.run("nft", "list table inet hold").stdout,
                 "a message to be held up", 30, 0.05)

    with Traffic(scene):
        hold("")
        scene.node.configure(f"[mesh]\nrekey_{what} = 1s")
        scene.node.reload()
        wait_held(host)
        scene.edge.swanctl("--rekey", f"--{what}", "a")
        wait_held(scene.node.host)
        hold(RESPONSE)
        wait_held(host)
        wait_held(scene.node.host)
        for each in (host, scene.node.host):
            each.nft("delete table inet hold")
        scene.wait_log(f"detected {what.upper()}_REKEY collision with {what.upper()}_REKEY")
        before = scene.peer()[f"{what}_rekeys"]
        wait_for(lambda: scene.peer()[f"{what}_rekeys"] > before, "the next rekey", 60, 0.2)
        # It may hold a redundant SA for 30 s more, if it deleted the old one before we had heard.
        wait_for(lambda: [[child["state"] for child in sa["children"]].count("INSTALLED")
                          for sa in scene.edge.sas() if sa["state"] == "ESTABLISHED"] == [1],
                 "one IKE SA with one child", 30, 0.1)


def test_we_check_liveness_and_outlast_a_restart(mesh):
    scene = Scene(mesh, "fourwire").up()
    # Packets that go unanswered make us check.
    with scene.node.host.socket(kind=socket.SOCK_DGRAM) as sender, \
            scene.edge.host.socket(kind=socket.SOCK_DGRAM) as sink:
        sink.bind((THEIRS4, 9))

        def after_a_packet(check):
            return lambda: sender.sendto(b".", (THEIRS4, 9)) and check()
        wait_for(after_a_packet(lambda: re.search(r"generating INFORMATIONAL response \d+ \[ \]",
                                                  scene.edge.log())), "our check", 30, 0.1)
        scene.edge.crash()
        wait_for(after_a_packet(lambda: scene.peer()["tunnel"] == "silent"), "silence", 30, 0.1)
    scene.edge.start()
    scene.wait()


def test_its_liveness_checks_and_deletion_from_each_end(mesh):
    # It checks only when it hears nothing, and these selectors keep Babel's hellos from it.
    scene = Scene(mesh, "strongswan", options="dpd_delay = 1s", remote_ts=f"{OURS4}/32").up()
    wait_for(lambda: re.search(r"sending DPD request.*parsed INFORMATIONAL response \d+ \[ \]",
                               scene.edge.log(), re.DOTALL), "an answered check", 30, 0.1)
    for what, told in (("--ike", "ended the session"), ("--child", "deleted the tunnel")):
        scene.edge.swanctl("--terminate", what, "a")
        wait_for(lambda: f"is down: the peer {told}" in scene.node.logs(), "the end", 30, 0.1)
        scene.edge.wait_down()
        scene.edge.initiate("a")
        scene.wait()
    scene.node.down()
    scene.edge.wait_down()


def test_initial_contact_clears_what_a_crash_left(mesh):
    scene = Scene(mesh, "fourwire").up()
    scene.node.crash()
    scene.up()
    assert "received INITIAL_CONTACT" in scene.edge.log()


@either_initiates
@pytest.mark.parametrize("misled", ["fourwire", "strongswan"])
def test_a_wrong_key_is_refused(mesh, initiator, misled):
    scene = Scene(mesh, initiator,
                  router=f"{ROUTES}\nlocal_id = a.example\nremote_id = edge.example",
                  local_id="edge.example", remote_id="a.example", accept=False)
    other = StrongSwan(mesh.lab, mesh.lab.host("other")).public_key
    address = scene.wire.a.address if initiator == "strongswan" else None
    if misled == "strongswan":
        scene.edge.connect("a", other, address, **scene.options)
    else:
        scene.accept()
        scene.edge.public_key.write_text(other.read_text())
    scene.initiate(check=False)
    scene.wait_problem("signed with another key" if misled == "fourwire"
                       else "refused this node's key or identity")
    assert scene.peer()["tunnel"] == "down"
    scene.node.down()
    wait_for(lambda: not any(sa["children"] for sa in scene.edge.sas()), "no child to be left")


@pytest.mark.parametrize("initiator, options, problem", [
    ("fourwire", {"ike": "aes128-sha256-modp2048"}, "no proposal in common"),
    ("strongswan", {"esp": "aes128-sha256"}, "no proposal in common"),
])
def test_a_mismatch_is_named(mesh, initiator, options, problem):
    scene = Scene(mesh, initiator, **options).initiate(check=False)
    scene.wait_problem(problem)
    assert scene.peer()["tunnel"] == "down"
