"""TLS secrets stay secret, no key is used for too long, and no peer takes every connection."""

import socket
import ssl

from calling import PORT, Stream, connect, curl, sockets, ticket_for, url
from netlab import wait_for
from routing import start
from trees import MiB, make_file

KEY_RECORDS = 1 << 18  # TLS_KEY_RECORDS
PER_PEER = 480  # CONNECTIONS_PER_PEER
PUTS = 20
KEY_UPDATE = 24


def client():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def head(method, path, ticket, *lines):
    return "\r\n".join([f"{method} /v1/files/{path} HTTP/1.1", "Host: nas",
                        f"Authorization: Bearer {ticket}", *lines, "", ""]).encode()


def test_sslkeylogfile_is_ignored(make_pair):
    pair = make_pair("ethernet", up=False)
    log = pair.a.files / "secrets"
    for node in pair.a, pair.b:
        node.env.update(SSLKEYLOGFILE=str(log), FOURWIRE_CONFINE="off")
    pair.up()
    pair.a.run("send", make_file(pair.a.files / "note", 10), "nas:")
    assert not log.exists()


def test_a_long_put_is_asked_for_a_new_key(pair):
    address, size = pair.wire.b.address, KEY_RECORDS * 5 // 4
    context, updates = client(), []

    def note(_connection, _direction, _version, content, kind, data):
        if content == 22 and kind == KEY_UPDATE:
            updates.append(data[-1])
    with context.wrap_socket(connect(pair.a, address)) as tls:
        tls.sendall(head("PUT", "inbox/x", ticket_for(pair.a, address), f"Content-Length: {size}"))
        for _ in range(size):
            tls.send(b"x")
        context._msg_callback = note
        tls.context = context
        assert b" 201 " in tls.recv(4096)
    assert updates == [1] and (pair.b.inbox / "x").read_bytes() == b"x" * size


def test_a_long_get_changes_its_key(pair):
    size = KEY_RECORDS * 512 + MiB
    with (pair.b.files / "film").open("wb") as film:
        film.truncate(size)
    pair.b.configure(f"[shares]\nwork = {pair.b.files}")
    pair.b.reload()
    address, request = pair.wire.b.address, pair.a.files / "request"
    request.write_bytes(head("GET", "work/film", ticket_for(pair.a, address)))
    # Records of 512 bytes bring the limit within reach.
    said = pair.a.host.run("sh", "-c", f"""openssl s_client -connect {address}:{PORT} -quiet \
        -maxfraglen 512 -state 2>{request}.log <{request} | wc -c
        grep -c 'read server key update' {request}.log""").stdout.split()
    assert size < int(said[0]) < size + 1000 and int(said[1]) == 1


def test_one_peer_cannot_take_every_connection(pair):
    address, context = pair.wire.b.address, client()
    other = pair.lab.node(pair.a.host, "other", config="[node]\nport = 5202")
    other.pair(pair.b)
    start(other)
    ticket, held = ticket_for(pair.a, address), []
    for number, made in enumerate(sockets(pair.a, PER_PEER)):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        made.connect((address, PORT))
        held.append(context.wrap_socket(made))
        if number < PUTS:
            held[-1].sendall(head("PUT", f"inbox/{number}", ticket, "Content-Length: 1",
                                  "Expect: 100-continue"))
            assert b" 100 " in held[-1].recv(4096)
        else:
            status, proof = Stream(ticket, None).ask(held[-1])
            assert status == 101
            held[-1].sendall(proof)
    wait_for(lambda: sum(each["peer"] == "desk" for each in
                         pair.b.call("gateway", "state")["connections"]) == PER_PEER, "the limit")
    refused = curl(pair.a, url("https", address, "/v1/files/work/x"), ticket=ticket)
    assert refused.status == 429 and "limit for one peer" in refused.json["error"]
    other.run("send", make_file(other.files / "note", 10), "nas:")
    for each in held:
        each.close()
