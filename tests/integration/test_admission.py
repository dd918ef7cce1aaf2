"""Who the gateway lets in, on which wire, and with what protection."""

import base64
import hashlib
import json
import socket
import subprocess
from contextlib import ExitStack

import pytest

from calling import PORT, UNANSWERED, connect, curl, read_to_end, refusals, sockets, ticket_for, url
from netlab import wait_for


def health(node, scheme, address, *options, **more):
    """(class, plain), or None if the connection was closed unanswered."""
    answer = curl(node, url(scheme, address), *options, **more)
    if not answer.status:
        assert answer.exit in (*UNANSWERED, 35, 55)
        return None
    return answer.json["class"], answer.json["plain"]


def put(node, scheme, address, ticket, name, *options):
    return curl(node, url(scheme, address, f"/v1/files/inbox/{name}"), "-T-", *options,
                ticket=ticket, input="x").status


@pytest.mark.plain_ipv4
def test_each_wire_gets_its_row(house):
    a, b = house.a, house.b
    cable, lan = house.thunderbolt.b, house.ethernet.b
    ticket = ticket_for(a, lan.address)
    for number, (address, kind, plain) in enumerate([
            (cable.address, "thunderbolt", True),
            (f"{cable.link_local}%25tb0", "thunderbolt", True),
            ("100.64.0.2", "tailnet", True),
            ("fd7a:115c:a1e0::2", "tailnet", True),
            (lan.address, "lan", False),
            (f"{lan.link_local}%25eth0", "lan", False),
            (house.wifi.b.address, "lan", False)]):
        assert health(a, "https", address, certificate=True) == (kind, plain), address
        assert health(a, "http", address) == ((kind, True) if plain else None), address
        assert put(a, "https", address, ticket, f"tls{number}") == 201
        assert put(a, "http", address, ticket, f"plain{number}") == (201 if plain else 0)
    assert len(list(b.inbox.iterdir())) == 7 + 4
    assert f"refused plain from {house.ethernet.a.address} on eth0" in b.logs("gateway")

    b.configure("[node]\nencrypt = always")
    b.reload()
    for address, kind in (cable.address, "thunderbolt"), ("100.64.0.2", "tailnet"):
        assert health(a, "http", address) is None
        assert health(a, "https", address, certificate=True) == (kind, False)


@pytest.mark.linux_only("Darwin cannot tell; test_portable.py has its rules")
def test_the_arrival_interface_decides_not_the_address(house):
    a, cable, lan = house.a, house.thunderbolt.b.address, house.ethernet.b.address
    for address, interface, gateway in (cable, "eth0", lan), ("100.64.0.2", "eth0", lan), \
                                       (lan, "tb0", cable):
        a.host.ip(f"route add {address}/32 via {gateway} dev {interface} onlink")
        assert health(a, "http", address) is None
        assert health(a, "https", address, certificate=True) == ("lan", False)
        a.host.ip(f"route del {address}/32")


def test_ethernet_with_tailnet_addresses_and_callers_that_are_not_private(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas, addresses=(["100.64.0.1/24"], ["100.64.0.2/24"]))
    lab.wire(desk, nas, "thunderbolt", addresses=(["203.0.113.1/24"], ["203.0.113.2/24"]))
    a, b = lab.node(desk), lab.node(nas).up()
    assert health(a, "http", "100.64.0.2") is None
    assert health(a, "https", "100.64.0.2") == ("lan", False)
    for scheme in "http", "https":
        assert health(a, scheme, "203.0.113.2") is None
        assert health(b, scheme, "127.0.0.1") is None
    assert refusals(b) == {"needs_tls": 1, "not_private": 2, "unknown_link": 2}
    log = b.logs("gateway")
    assert "refused 203.0.113.1 on tb0" in log and "refused 127.0.0.1 on lo (unknown)" in log

    b.configure("[links]\neth0 = ignore")
    b.reload()
    wait_for(lambda: curl(a, url("https", "100.64.0.2")).exit == 7, "the listener to go")


@pytest.mark.plain_ipv4
def test_a_cable_that_the_caller_does_not_call_thunderbolt_needs_tls_for_files(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    address = lab.wire(desk, nas, "ethernet", b_kind="thunderbolt").b.address
    a, b = lab.node(desk), lab.node(nas)
    a.pair(b)
    a.up(), b.up()
    ticket = ticket_for(a, address)
    assert health(a, "http", address) == ("thunderbolt", False)
    assert health(a, "https", address, certificate=True) == ("thunderbolt", False)
    assert put(a, "http", address, ticket, "x") == 403
    assert put(a, "https", address, ticket, "x") == 201


@pytest.mark.plain_ipv4
def test_a_replugged_cable_is_plain_at_the_first_answer(make_pair):
    pair = make_pair("thunderbolt", "ethernet")
    a, b, cable = pair.a, pair.b, pair.thunderbolt
    # Without beacons, only the gateway's question can tell it the new address.
    b.host.nft("table inet quiet { chain in { type filter hook input priority 0;"
               " meta l4proto udp drop; }; }")
    cable.remove()
    cable.a.addresses, cable.b.addresses = ["169.254.9.1/16"], ["169.254.9.2/16"]
    cable.plug()
    for node, end in (a, cable.a), (b, cable.b):
        wait_for(lambda: end.addresses[0] in json.dumps(node.call("discovery", "state")["links"]))
    index = b.host.interface("tb0")["ifindex"]
    wait_for(lambda: [each["index"] for each in b.call("gateway", "state")["listeners"]
                      if each["interface"] == "tb0"] == [index], "the new listener")
    assert health(a, "https", "169.254.9.2", certificate=True) == ("thunderbolt", True)


@pytest.mark.plain_ipv4
def test_without_discovery_there_is_no_plain(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    address = lab.wire(desk, nas, "thunderbolt").b.address
    a, b = lab.node(desk), lab.node(nas).up("--without", "discovery")
    assert not curl(a, url("http", address)).status
    for _ in range(2):
        discovery = b.start(program="fourwire-discovery")
        wait_for(lambda: curl(a, url("http", address)).status == 200, "plain")
        discovery.process.terminate()
        discovery.wait()
        assert health(a, "http", address) is None
        assert health(a, "https", address) == ("thunderbolt", False)


def test_tls_is_1_3_with_the_pinned_key_and_no_resumption(pair):
    def s_client(*options):
        return pair.a.host.run("openssl", "s_client", "-connect", f"{pair.wire.b.address}:{PORT}",
                               "-ign_eof", *options, check=False,
                               input="GET /v1/health HTTP/1.1\r\nHost: nas\r\n\r\n").stdout

    said = s_client("-msg")
    assert "TLSv1.3" in said and "200 OK" in said and "NewSessionTicket" not in said
    key = subprocess.run(["openssl", "x509", "-pubkey", "-noout"], input=said, text=True,
                         capture_output=True, check=True).stdout.splitlines()[1]
    pin = hashlib.sha256(base64.b64decode(key)).digest()
    assert pair.a.call("discovery", "state")["peers"][0]["tls_sha256"] == pin.hex()
    assert curl(pair.a, url("https", pair.wire.b.address), "--pinnedpubkey",
                "sha256//" + base64.b64encode(pin).decode()).status == 200

    with open("/proc/cpuinfo") as cpu:
        best = "AES_128_GCM" if "aes" in cpu.read().split() else "CHACHA20"
    assert f"Cipher is TLS_{best}" in said
    assert "Cipher is TLS_CHACHA20" in s_client(
        "-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256")
    assert "200 OK" not in s_client("-tls1_2")
    assert "200 OK" not in s_client("-groups", "ffdhe8192")
    assert refusals(pair.b) == {"handshake": 2}


def test_a_key_update_does_not_stall_a_request(pair):
    client = pair.a.host.spawn("openssl", "s_client", "-connect", f"{pair.wire.b.address}:{PORT}",
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, bufsize=0)
    client.stdin.write(b"K\n")
    assert b"KEYUPDATE\n" in iter(client.stderr.readline, b"")
    client.stdin.write(b"GET /v1/health HTTP/1.1\r\nHost: nas\r\n\r\n")
    assert b"200 OK" in client.stdout.read()
    client.communicate()


def test_refusals_are_rationed_and_a_silent_caller_is_none(pair):
    a, b, address = pair.a, pair.b, pair.wire.b.address
    connect(a, address).close()
    assert health(a, "https", address)
    assert not refusals(b) and "refused" not in b.logs("gateway")
    a.host.run("curl", "-qs", "--noproxy", "*", url("http", address, "/[1-40]"), check=False)
    assert refusals(b) == {"needs_tls": 40}
    assert b.logs("gateway").count("refused") == 20


@pytest.mark.plain_ipv4
def test_garbage_and_slow_requests(make_pair):
    pair = make_pair("thunderbolt")
    a, address = pair.a, pair.wire.b.address
    for garbage in b"\x16" + bytes(500), b"x" * 20000, b"\xff\xfe\r\n\r\n":
        with connect(a, address) as connection:
            connection.sendall(garbage)
            assert b"200" not in read_to_end(connection)
    with connect(a, address) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in b"GET /v1/hea", b"lth HTTP/1.1\r\nHost: nas\r\n\r":
            connection.sendall(piece)
            assert "waiting" in [c["stage"] for c in pair.b.call("gateway", "state")["connections"]]
        connection.sendall(b"\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 200")
    for path, options, status in [("/", (), 404), ("/v1/health", ("-XPUT",), 405),
                                  ("/v1/health", ("-HFourwire-Job: a b",), 400),
                                  ("/v1/join", ("-d", "x" * 20000), 413)]:
        answer = curl(a, url("https", address, path), *options)
        assert answer.status == status and answer.json["error"]


@pytest.mark.plain_ipv4
def test_blank_lines_before_a_request_count_towards_its_head(make_pair):
    pair = make_pair("thunderbolt")
    for size, answer in (100, b"HTTP/1.1 200"), (20000, b""):
        with connect(pair.a, pair.wire.b.address) as connection:
            connection.sendall(b"\r\n\r\nGET /v1/health HTTP/1.1\r\nA: %s\r\n\r\n" % (b"b" * size))
            assert read_to_end(connection)[:12] == answer
    assert refusals(pair.b)["bad_request"] == 1


@pytest.mark.plain_ipv4
def test_idle_callers_cost_no_thread_lock_nobody_out_and_are_dropped(make_pair):
    pair = make_pair("thunderbolt")
    a, b, address = pair.a, pair.b, pair.wire.b.address
    with ExitStack() as stack:
        idle = [stack.enter_context(each) for each in sockets(a, 520)]
        for connection in idle:
            connection.connect((address, PORT))
        idle[-1].sendall(b"GET /v1/he")
        idle[-2].sendall(b"POST /v1/join HTTP/1.1\r\nHost: nas\r\nContent-Length: 9\r\n\r\n{")
        assert read_to_end(idle[7]) == b""
        assert health(a, "https", address)
        assert len(b.call("gateway", "state")["connections"]) <= 512
        with open(f"/proc/{b.pid('gateway')}/status") as status:
            assert int(status.read().partition("Threads:")[2].split()[0]) < 20
        assert [read_to_end(connection) for connection in idle[-3:]] == [b""] * 3
    assert refusals(b)["too_slow"] == 2


def test_a_port_in_use_is_named(lab):
    node = lab.node(lab.host("nas"))
    for family, address in (socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::"):
        with node.host.socket(family) as other:
            other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            other.bind((address, PORT))
            other.listen()
            said = node.start(program="fourwire-gateway").wait(1).err
            assert f"port {PORT} is already in use" in said and "[node] port" in said


def test_a_new_port_holds_after_a_reload(pair):
    pair.b.configure("[node]\nport = 5300")
    pair.b.reload()
    assert curl(pair.a, f"https://{pair.wire.b.address}:5300/v1/health").status == 200
    assert curl(pair.a, url("https", pair.wire.b.address)).exit == 7
