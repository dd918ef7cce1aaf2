"""What RFC 9110 and RFC 9112 require of the gateway."""

import re

import pytest

from calling import Stream, connect, read_to_end, ticket_for

pytestmark = pytest.mark.plain_ipv4


def test_the_gateway_keeps_the_rules_of_http(make_pair):
    pair = make_pair("thunderbolt", up=False)
    (pair.b.files / "clip").write_text("0123456789")
    pair.b.configure(f"[shares]\nfootage = {pair.b.files}")
    pair.b.up()
    address = pair.wire.b.address
    ticket = ticket_for(pair.a, address)

    def exchange(request):
        with connect(pair.a, address) as connection:
            connection.sendall(request)
            head, _, body = read_to_end(connection).decode().partition("\r\n\r\n")
        return int(head.split()[1]), head.lower(), body

    def ask(line, *headers, body=""):
        lines = [line, *headers, f"Authorization: Bearer {ticket} ", "", body]
        return exchange("\r\n".join(lines).encode())
    get, host = "GET /v1/files/footage/clip HTTP/1.1", "Host: nas"
    put, chunks = "PUT /v1/files/inbox/new HTTP/1.1", "Transfer-Encoding: chunked"
    etag = re.search(r"etag: (\S+)", ask(get, host)[1])[1]
    cases = [
        (200, get),
        (200, get.replace("1.1", "1.0")),
        (400, get, host, host),
        (400, get, "Host: two words"),
        (400, get, host, "Range : bytes=0-1"),
        (200, "GET http://nas:5201/v1/files/footage/clip HTTP/1.1", host),
        (200, get.replace("GET", "HEAD"), host, "Range: bytes=0-1"),
        (200, get, host, f'If-Match: "other", {etag}'),
        (200, get, host, "If-Match: *", 'If-None-Match: "other"'),
        (412, get, host, 'If-Match: "other"'),
        (412, get, host, f"If-Match: W/{etag}", "Range: bytes=99-"),
        (304, get, host, 'If-None-Match: "other"', f"If-None-Match: W/{etag}"),
        (400, put, host, "Content-Length: 0", "Content-Length: 5"),
        (400, put, host, chunks, "Transfer-Encoding: gzip"),
        (400, put.replace("1.1", "1.0"), chunks),
        (412, put, host, "Content-Length: 0", "If-Match: *"),
    ]
    assert [(ask(*request)[0], *request) for _, *request in cases] == cases
    assert not (pair.b.inbox / "new").exists()
    assert ask(put, host, "Content-Length: 2", "If-None-Match: *", body="ok")[0] == 201

    status, head, body = ask(get, host, f"If-None-Match: {etag}", "Range: bytes=0-1")
    assert (status, body) == (304, "") and etag in head
    assert re.findall(r"content-length: (\d+)", head) in ([], ["10"])

    status, head, _ = exchange(Stream(ticket, address).request.replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert status == 426 and re.search(r"connection: .*upgrade", head)
