"""PUT and GET with curl and a ticket."""

import os
import signal
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from calling import connect, curl, read_to_end, ticket_for, url
from netlab import wait_for
from trees import MiB, make_file, make_tree, temporaries

pytestmark = pytest.mark.plain_ipv4


@pytest.fixture
def web(make_pair):
    """`ask(path, *curl_options)` calls nas, which has the shares footage, drop and private."""
    pair = make_pair("thunderbolt", up=False)
    shares = pair.b.files
    for name in "footage", "drop", "private":
        (shares / name).mkdir()
        pair.b.configure(f"[shares]\n{name} = {shares / name}")
    pair.b.configure("[share drop]\nwritable = true\n"
                     "[share private]\nwritable = true\npeers = laptop")
    small = pair.b.host.tmpfs(shares / "small", "1m")
    pair.b.configure(f"[shares]\nsmall = {shares / 'small'}\n[share small]\nwritable = true")
    pair.b.up()
    address = pair.wire.b.address
    ticket = ticket_for(pair.a, address)

    def ask(path, *options, scheme="https", **more):
        return curl(pair.a, url(scheme, address, f"/v1/files/{path}"), *options, ticket=ticket,
                    **more)

    def begin(method, path, *headers):
        connection = connect(pair.a, address)
        lines = [f"{method} /v1/files/{path} HTTP/1.1", "Host: nas",
                 f"Authorization: Bearer {ticket}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection

    return SimpleNamespace(a=pair.a, b=pair.b, shares=shares, small=small, ask=ask, begin=begin)


def test_put_stores_any_body_under_any_name_once(web):
    big = make_file(web.a.files / "big", 9 * MiB + 1)
    empty = make_file(web.a.files / "empty", 0)
    for scheme in "http", "https":
        for name, source, options in [("big", big, ()), ("empty", empty, ()),
                                      ("chunked", big, ("-HTransfer-Encoding: chunked",)),
                                      ("eager", big, ("-HExpect:",))]:
            answer = web.ask(f"inbox/{scheme}/new/{name}", "-T", source, *options, scheme=scheme)
            assert (answer.status, answer.json["size"]) == (201, source.stat().st_size)
            assert (web.b.inbox / scheme / "new" / name).read_bytes() == source.read_bytes()
    for name in b"a b%#?+:\n", b"\xff\xfe", b"n" * 255:
        assert web.ask(f"inbox/{quote(name)}", "-T-", input="odd").status == 201
        assert (web.b.inbox / os.fsdecode(name)).read_text() == "odd"
    assert web.ask("drop/x", "-T-", input="shared").status == 201
    assert web.ask("inbox/drop/x", "-T-", input="mine").status == 201
    assert (web.shares / "drop/x").read_text() == "shared"

    answer = web.ask("drop/x", "-T", big)
    assert (answer.status, answer.uploaded) == (409, 0)
    assert web.ask("drop/x", "-T", big, "-HExpect:").status == 409
    assert (web.shares / "drop/x").read_text() == "shared"
    assert not temporaries(web.b.inbox)


def test_a_disk_that_cannot_sync_folders_takes_a_put(make_pair, shim):
    pair = make_pair("thunderbolt", up=False)
    shim(pair.b, pair.b.inbox, FILES_SYNC=1)
    pair.b.up()
    address = pair.wire.b.address
    answer = curl(pair.a, url("http", address, "/v1/files/inbox/new/x"), "-T-", input="kept",
                  ticket=ticket_for(pair.a, address))
    assert answer.status == 201 and (pair.b.inbox / "new/x").read_text() == "kept"


def test_nothing_outside_is_written_or_read(web):
    outside = make_tree(web.b.files / "outside", {"secret": "s"})
    make_tree(web.shares, {"private/x": "p", "footage/folder/x": "f"})
    make_tree(web.b.inbox, {"there": "t"})
    for folder in web.b.inbox, web.shares / "footage":
        (folder / "out").symlink_to(outside)
        (folder / "link").symlink_to(outside / "secret")
    os.mkfifo(web.shares / "footage/fifo")
    for path, status in [("inbox/../x", 400), ("inbox/a/%2e%2e/%2e%2e/x", 400),
                         ("inbox//tmp/x", 400), ("inbox/a%00b", 400), ("inbox", 400),
                         ("inbox/.", 400), ("inbox/" + "n" * 256, 400), ("inbox/out/x", 409),
                         ("inbox/link", 409), ("inbox/there/x", 409), ("footage/x", 403),
                         ("private/y", 404), ("nowhere/x", 404),
                         ("inbox/" + "a/" * 2100 + "x", 414)]:
        answer = web.ask(path, "-XPUT", "-dx")
        assert answer.status == status and answer.json["error"], path
    assert web.ask("inbox/x", "-XPUT").status == 411
    assert web.ask("inbox/x", "-XPUT", "-dx", "-HContent-Range: bytes 5-5/6").status == 400
    assert sorted(path.name for path in web.b.inbox.iterdir()) == ["link", "out", "there"]
    assert [path.name for path in outside.iterdir()] == ["secret"]
    for path in ["footage/out/secret", "footage/link", "footage/fifo", "footage/folder", "footage",
                 "footage/missing", "private/x", "inbox/there", ""]:
        assert web.ask(path).status == 404, path
    assert web.ask("footage/../outside/secret").status == 400


def test_a_cut_body_leaves_no_file(web):
    for header, body, cut in [("Content-Length: 100", b"x" * 99, "close"),
                              ("Transfer-Encoding: chunked", b"3\r\nabc\r\n", "close"),
                              ("Transfer-Encoding: chunked", b"3\r\nabc\r\n", "kill")]:
        with web.begin("PUT", "inbox/cut", header, "Expect: 100-continue") as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
            connection.sendall(body)
            wait_for(lambda: temporaries(web.b.inbox)[0].stat().st_size, "the first bytes")
            assert web.ask("inbox/cut", "-T-", input="rival").status == 409
            if cut == "kill":
                web.b.kill("gateway", signal.SIGKILL)
        wait_for(lambda: not temporaries(web.b.inbox), "the temporary file to go")
        assert not list(web.b.inbox.iterdir())


def test_what_a_killed_transfer_leaves_of_an_upload_is_listed_and_cleared(web):
    with web.begin("PUT", "inbox/in/cut", "Content-Length: 100") as connection:
        connection.sendall(b"x" * 99)
        wait_for(lambda: temporaries(web.b.inbox), "the upload")
        web.b.kill("transfer", signal.SIGKILL)
    [left] = wait_for(lambda: web.b.json("partials", code=None).get("partials"), "the listing")
    assert (left["path"], left["peer"]) == (str(web.b.inbox / "in"), "desk")
    web.b.run("partials", "--clear")
    assert not temporaries(web.b.inbox)


def test_removing_a_peer_ends_its_upload(web):
    with web.begin("PUT", "inbox/x", "Content-Length: 2") as connection:
        wait_for(lambda: temporaries(web.b.inbox), "the upload")
        web.b.run("peer", "remove", "desk")
        assert b"201" not in read_to_end(connection)
    wait_for(lambda: not list(web.b.inbox.iterdir()), "an empty inbox")


def test_a_full_disk_says_so(web):
    big = make_file(web.a.files / "big", 4 * MiB)
    for options in (), ("-HTransfer-Encoding: chunked",):
        answer = web.ask("small/big", "-T", big, *options)
        assert answer.status == 507 and "No space" in answer.json["error"]
        assert not list(web.small.iterdir())


def test_get_with_ranges(web):
    data = make_file(web.shares / "footage/a b/clip", 9 * MiB + 5).read_bytes()
    make_file(web.shares / "footage/empty", 0)
    path, size = "footage/a%20b/clip", len(data)
    for scheme in "http", "https":
        whole = web.ask(path, scheme=scheme)
        assert (whole.status, whole.data) == (200, data)
        for asked, first, end in ("5-9", 5, 10), ("300000-", 300000, size), ("-3", size - 3, size):
            part = web.ask(path, "-r", asked, scheme=scheme)
            assert (part.status, part.data) == (206, data[first:end])
            assert part.headers["content-range"] == f"bytes {first}-{end - 1}/{size}"
    outside = web.ask(path, "-r", f"{size}-")
    assert (outside.status, outside.headers["content-range"]) == (416, f"bytes */{size}")
    assert web.ask(path, "-I").headers["content-length"] == str(size)
    empty = web.ask("footage/empty")
    assert (empty.status, empty.data) == (200, b"")

    same_version = f"-HIf-Range: {whole.headers['etag']}"
    assert web.ask(path, "-r5-9", same_version).status == 206
    make_file(web.shares / "footage/a b/clip", size, seed=1)
    assert web.ask(path, "-r5-9", same_version).status == 200


def test_a_file_that_changes_gives_a_short_body_not_a_torn_one(web):
    clip = web.shares / "footage/clip"
    with clip.open("wb") as file:
        file.truncate(256 * MiB)
    with web.begin("GET", "footage/clip") as connection, clip.open("r+b", buffering=0) as file:
        answer = connection.recv(1000)
        file.seek(128 * MiB)
        file.write(b"new")
        answer += read_to_end(connection)
    assert answer.startswith(b"HTTP/1.1 200") and len(answer) < 128 * MiB


def test_without_transfer_the_answer_is_503(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.up("--without", "transfer")
    address = pair.wire.b.address
    ticket = ticket_for(pair.a, address)
    answer = curl(pair.a, url("https", address, "/v1/files/x/y"), ticket=ticket)
    assert answer.status == 503 and "transfer" in answer.json["error"]
