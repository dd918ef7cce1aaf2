"""Pairing by invitation, tickets, and the proofs that open a stream."""

import json
import socket
import ssl
import time
from contextlib import ExitStack

import pytest

from calling import PORT, Stream, connect, curl, read_to_end, refusals, sockets, ticket_for, url
from netlab import wait_for


def put(pair, ticket, name="x"):
    return curl(pair.a, url("https", pair.wire.b.address, f"/v1/files/inbox/{name}"), "-T-",
                ticket=ticket, input="x")


def forge(ticket, part):
    parts = ticket.split(".")
    parts[part] = parts[part][:-1] + ("1" if parts[part][-1] == "0" else "0")
    return ".".join(parts)


def in_tls(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection)


def streams(node):
    return node.call("gateway", "state")["streams"]


@pytest.mark.plain_ipv4
def test_only_a_paired_key_gets_hello_and_tickets(make_pair):
    pair = make_pair("thunderbolt")
    stranger, address = pair.lab.node(pair.a.host, "stranger"), pair.wire.b.address
    for node, scheme, certificate, paired in [(pair.a, "https", True, True),
                                              (pair.a, "https", False, False),
                                              (pair.a, "http", False, False),
                                              (stranger, "https", True, False)]:
        assert curl(node, url(scheme, address), certificate=certificate).json["paired"] == paired
        for path in "/v1/hello", "/v1/ticket":
            answer = curl(node, url(scheme, address, path), certificate=certificate)
            assert answer.status == (200 if paired else 403)
    hello = curl(pair.a, url("https", address, "/v1/hello"), certificate=True).json
    assert (hello["name"], hello["port"]) == ("nas", PORT)
    assert (address, "thunderbolt") in [(e["address"], e["link"]) for e in hello["endpoints"]]


def test_a_bad_ticket_gets_401_and_no_ticket_is_logged(pair):
    a, b = pair.a, pair.b
    b.call("gateway", "log_level", level="debug")
    ticket = a.run("ticket", "nas").out.strip()
    for bad in (None, "x", "fw1..", ticket[:-2], forge(ticket, 1), forge(ticket, 2),
                ticket_for(b, pair.wire.a.address)):
        answer = put(pair, bad)
        assert answer.status == 401 and "fourwire ticket" in answer.json["error"]
        assert answer.headers["www-authenticate"] == "Bearer"
    assert curl(a, url("https", pair.wire.b.address, "/v1/files/inbox/x"), "-T-", input="x",
                certificate=True).status == 401
    assert not list(b.inbox.iterdir())
    assert put(pair, ticket).status == 201
    assert ticket.split(".")[2][:16] not in a.logs() + b.logs()


def test_a_ticket_expires(make_pair):
    pair = make_pair("ethernet", b_config="[node]\nticket_lifetime = 2")

    def used_in_time():
        began, ticket = time.monotonic(), ticket_for(pair.a, pair.wire.b.address)
        status = put(pair, ticket).status
        assert status == 201 or time.monotonic() - began > 2
        return status == 201 and ticket
    ticket = wait_for(used_in_time, "a try within the ticket's lifetime", 60)
    time.sleep(2)
    answer = put(pair, ticket)
    assert answer.status == 401 and "expired" in answer.json["error"]
    with in_tls(connect(pair.a, pair.wire.b.address)) as connection:
        assert Stream(ticket, None).ask(connection)[0] == 401


def test_a_ticket_outlives_the_gateway_but_not_its_peer_or_the_boot(pair):
    a, b, address = pair.a, pair.b, pair.wire.b.address
    ticket = ticket_for(a, address)
    b.down()
    b.up()
    assert put(pair, ticket).status == 201
    b.run("peer", "remove", "desk")
    assert put(pair, ticket).status == 401
    b.trust(a)
    assert put(pair, ticket).status == 401

    ticket = ticket_for(a, address)
    assert put(pair, ticket, "y").status == 201
    b.down()
    (b.files / "boot_id").write_text("00000000-0000-0000-0000-000000000000\n")
    b.host.run("mount", "--bind", b.files / "boot_id", "/proc/sys/kernel/random/boot_id")
    b.up()
    assert put(pair, ticket, "z").status == 401


@pytest.mark.plain_ipv4
def test_a_stream_is_passed_on_only_after_a_fresh_proof(make_pair):
    pair = make_pair("thunderbolt")
    a, b, address = pair.a, pair.b, pair.wire.b.address
    ticket = ticket_for(a, address)
    for stream in (Stream(forge(ticket, 1), address), Stream(forge(ticket, 2), address),
                   Stream(ticket, "10.77.1.99"), Stream(ticket, None)):
        with connect(a, address) as connection:
            assert stream.ask(connection)[0] == 401
    assert streams(b) == 0

    stream = Stream(ticket, address)
    with connect(a, address) as connection:
        status, proof = stream.ask(connection)
        assert status == 101 and streams(b) == 0
        connection.sendall(proof)
        wait_for(lambda: streams(b) == 1, "the stream to be passed on")
    with connect(a, address) as replay:
        assert stream.ask(replay)[0] == 101
        replay.sendall(proof)
        assert read_to_end(replay) == b""
    assert streams(b) == 1 and refusals(b) == {"ticket": 5}

    stream.request = stream.request.replace(b"fourwire/1", b"fourwire/2")
    with connect(a, address) as connection:
        assert stream.ask(connection)[0] == 426


def test_an_early_proof_holds_only_for_its_own_tls_connection(pair):
    a, b, address = pair.a, pair.b, pair.wire.b.address
    ticket = ticket_for(a, address)

    def with_early(value):
        stream = Stream(ticket, None)
        stream.request = stream.request[:-2] + f"Fourwire-Early: {value}\r\n\r\n".encode()
        return stream

    with in_tls(connect(a, address)) as connection:
        stream = with_early("00" * 40)
        status, proof = stream.ask(connection)
        assert status == 101 and connection.recv(1) == b""
    stream.request = stream.request.replace(b"00" * 40, proof.hex().encode())
    with in_tls(connect(a, address)) as replay:
        assert stream.ask(replay)[0] == 101 and replay.recv(1) == b""
    for bad in "00" * 31, "zz" * 32, "0" * 65, "00" * (32 + 4097):
        with in_tls(connect(a, address)) as connection:
            assert with_early(bad).ask(connection)[0] == 400
    assert streams(b) == 0 and refusals(b)["ticket"] == 2


def test_many_streams_from_one_address_end_when_their_peer_is_removed(pair):
    a, b, address = pair.a, pair.b, pair.wire.b.address
    ticket = ticket_for(a, address)
    with ExitStack() as stack:
        opened = []
        for number, connection in enumerate(sockets(a, 32 * 8)):
            connection.connect((address, PORT))
            opened.append(stack.enter_context(in_tls(connection)))
            status, proof = Stream(ticket, None, job=f"job{number // 8}x").ask(opened[-1])
            assert status == 101
            opened[-1].sendall(proof)
        wait_for(lambda: streams(b) == len(opened), "all streams")
        b.run("peer", "remove", "desk")
        assert not b.call("gateway", "state")["connections"]
    assert b.logs("gateway").count("job=job7x streams from desk") == 1
    assert "no longer paired: " in b.logs("gateway")


@pytest.mark.plain_ipv4
def test_an_invitation_pairs_once_and_only_the_key_that_calls(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    address = lab.wire(desk, nas, "thunderbolt").b.address
    a, other, b = lab.node(desk), lab.node(desk, "other"), lab.node(nas)
    b.configure(f"[shares]\nwork = {b.files}\n[share work]\npeers = other")
    b.up()
    namesake = lab.node(desk, "desk")

    def invite():
        return b.call("gateway", "invite")["invitation"]

    def join(node, secret, card=None, scheme="https", certificate=True):
        body = json.dumps({"secret": secret, "card": card or node.card()})
        return curl(node, url(scheme, address, "/v1/join"), "-d", body,
                    certificate=certificate).status

    secret = invite().split(",")[1]
    assert join(a, "0" * 32) == 403
    assert join(a, secret, scheme="http") == 403
    assert join(a, secret, certificate=False) == 403
    assert join(a, secret, card=other.card()) == 403
    assert join(a, secret, card="nonsense") == 400
    assert not b.call("discovery", "state")["peers"]
    assert join(a, secret) == 200
    assert curl(a, url("https", address), certificate=True).json["paired"]
    assert join(other, secret) == 403
    a.configure("[node]\nname = boss")
    assert ",boss," in a.card() and join(a, invite().split(",")[1]) == 200

    invitation = invite()
    assert join(namesake, invitation.split(",")[1]) == 409
    other.up().run("join", input=invitation)
    assert {peer["name"] for peer in b.call("discovery", "state")["peers"]} == {"desk", "other-2"}
    assert secret not in b.logs()
    assert "calls itself other, which [share work] lists" in b.logs()
