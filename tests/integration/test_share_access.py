"""What a share holds but must not serve; stalled shares; and folders that cannot be listed."""

import mmap
import os
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

import volumes
from calling import connect, curl, read_to_end, ticket_for, url
from footprint import peak_memory
from netlab import Unavailable, wait_for
from sending import carried, errors, running_jobs, send, start_send
from trees import MiB, assert_same, make_file, make_tree, snapshot, temporaries


def http(pair):
    address = pair.wire.b.address
    ticket = ticket_for(pair.a, address)
    return lambda path, *options: curl(pair.a, url("https", address, f"/v1/files/{quote(path)}"),
                                       *options, ticket=ticket)


def names(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")}


def assert_unreadable(pair, paths):
    ask = http(pair)
    for path in paths:
        for command in ["ls", f"nas:{path}"], ["get", f"nas:{path}", "got"]:
            pair.a.run(*command, code=1)
        assert ask(path).status in (403, 404), path
    assert not (pair.a.files / "got").exists()


def assert_unwritable(pair, paths):
    ask = http(pair)
    for path in paths:
        folder, name = path.rsplit("/", 1)
        source = make_tree(pair.a.files / "planted", {name: "planted"}) / name
        pair.a.run("send", source, f"nas:{folder}", "--overwrite", code=1)
        assert ask(path, "-T", source).status in (403, 409), path


def test_the_nodes_own_files_are_never_served_or_written(make_pair):
    pair = make_pair("ethernet", up=False)
    home, files = pair.b.home, make_tree(pair.b.files, {"plain": "plain"})
    os.link(home / "key.pem", files / "second name")
    pair.b.config.rename(files / "dotfile")
    pair.b.config.symlink_to(files / "dotfile")
    (home / "mesh-key.pem").unlink(missing_ok=True)
    (home / "mesh-key.pem").symlink_to(files / "later")
    (files / "bound").mkdir()
    pair.b.host.run("mount", "--bind", home, files / "bound")
    pair.b.configure(f"[share all]\npath = {home.parent}\nwritable = true\n"
                     f"[shares]\nhome = {home}\nlogs = {home}/state\nreceived = {pair.b.inbox}")
    pair.up()
    secrets = {path: path.read_bytes() for path in (home / "key.pem", files / "dotfile")}

    pair.a.run("get", "nas:all", ".", "--exclude", "outputs")
    assert names(pair.a.files / "all") == {"files", "files/plain"}
    assert "home" not in pair.a.run("ls", "nas:all").out
    assert_unreadable(pair, ["all/home", "all/home/key.pem", "all/files/second name", "logs",
                             "all/files/dotfile", "all/files/bound/key.pem", "home/key.pem"])
    assert_unwritable(pair, ["all/home/peers.json", "all/home/state/new", "all/files/dotfile",
                             "all/files/later", "all/files/bound/new"])
    tree = make_tree(pair.a.files / "home", {"key.pem": "planted"})
    pair.a.run("send", tree, "nas:all", "--overwrite", code=1)
    assert all(path.read_bytes() == data for path, data in secrets.items())
    assert not (files / "later").exists() and not list(home.rglob("new"))

    send(pair.a, pair.a.files / "all/files/plain")
    assert pair.a.run("get", "nas:received/plain", "-").out == "plain"


def test_an_inbox_that_is_the_data_folder_takes_none_of_the_nodes_files(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.configure(f"[node]\ninbox = {pair.b.home}")
    pair.up()
    files = make_tree(pair.a.files, dict.fromkeys(["plain", "removed-peers.json", "ui.token"], "x"))
    send(pair.a, files / "plain")
    for name in "removed-peers.json", "ui.token":
        pair.a.run("send", files / name, "nas:", code=1)
        assert not (pair.b.home / name).exists()


def test_globs_hold_no_memory_for_the_folders_that_they_pass(pair):
    deep, count = Path(*["d" * 250] * 12), 80
    for number in range(80):
        (pair.b.files / "share" / deep / f"{number:0250}").mkdir(parents=True)
    make_tree(pair.b.files / "share" / deep / "last", {f"f{n}": "" for n in range(count)})
    pair.b.configure(f"[shares]\nshare = {pair.b.files}/share")
    pair.b.reload()
    pair.a.run("get", f"nas:share/{'*/' * 13}f*", "by one/")
    before = peak_memory(pair.b)
    pair.a.run("get", *(f"nas:share/{'*/' * 13}f{n}" for n in range(count)), "got/")
    assert len(os.listdir(pair.a.files / "got")) == count
    assert peak_memory(pair.b) - before < 12 * MiB  # the paths that it passed are 21 MiB


def test_the_stricter_share_holds_wherever_it_is_reached_from(make_pair):
    pair = make_pair("ethernet", up=False)
    pool = make_tree(pair.b.files / "pool", {"open": "x", "a/boss/pay": "secret",
                                             "a/boss/memos/memo": "x", "archive/old": "old"})
    make_tree(pair.b.inbox, {"kept/old": "old"})
    (pool / "bound").mkdir()
    pair.b.host.run("mount", "--bind", pool / "a/boss", pool / "bound")
    pair.b.configure(f"[share pool]\npath = {pool}\nwritable = true\n"
                     f"[share boss]\npath = {pool}/a/boss\nwritable = true\npeers = boss\n"
                     f"[share unmade]\npath = {pool}/unmade\npeers = boss\n"
                     f"[shares]\narchive = {pool}/archive\nsame = {pool}/a/boss\n"
                     f"memos = {pool}/a/boss/memos\nold = {pair.b.inbox}/kept")
    pair.up()
    before = snapshot(pool), snapshot(pair.b.inbox)

    pair.a.run("get", "nas:pool", ".")
    assert names(pair.a.files / "pool") == {"open", "a", "archive", "archive/old"}
    assert_unreadable(pair, ["pool/a/boss", "pool/a/boss/pay", "pool/bound/pay", "same/pay"])
    assert_unwritable(pair, ["pool/a/boss/pay", "pool/bound/new", "pool/archive/old",
                             "pool/archive/deep/new", "pool/unmade/new"])
    pair.a.run("send", pair.a.files / "pool/open", "nas:kept", code=1)
    assert (snapshot(pool), snapshot(pair.b.inbox)) == before
    make_tree(pair.a.files / "pool", {"archive/new": "x", "fresh": "x"})
    failed = errors(pair.a.json("send", "pool/archive", "pool/fresh", "nas:pool", code=1))
    assert "read-only" in str(failed) and (pool / "fresh").exists()
    assert names(pool / "archive") == {"old"}
    assert pair.a.run("get", "nas:memos/memo", "-").out == "x"


def test_a_writable_share_stays_so_beside_a_read_only_one_of_its_folder(make_pair):
    pair = make_pair("ethernet", up=False)
    pool = make_tree(pair.b.files / "pool", {"old": "x"})
    pair.b.configure(f"[share edit]\npath = {pool}\nwritable = true\n[shares]\nview = {pool}")
    pair.up()
    new = make_tree(pair.a.files, {"new": "x"}) / "new"
    assert "read-only" in pair.a.run("send", new, "nas:view", code=1).err
    pair.a.run("send", new, "nas:edit")
    assert names(pool) == {"old", "new"}


def test_another_spelling_does_not_reach_a_stricter_share(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    pool = make_tree(pair.b.files / "pool", {"a/boss/pay": "secret"})
    shim(pair.b, pool, FOLD=1)
    pair.b.configure(f"[share pool]\npath = {pool}\nwritable = true\n"
                     f"[share boss]\npath = {pool}/a/boss\npeers = boss")
    pair.up()
    for path in "pool/a/BOSS", "pool/A/boss":
        assert pair.a.run("get", f"nas:{path}/pay", "-", code=1).data == b""
        pair.a.run("send", "-", "--name", "new", f"nas:{path}", input="x", code=1)
    assert names(pool) == {"a", "a/boss", "a/boss/pay"}


def test_a_stalled_share_holds_up_nothing_else(make_pair):
    pair = make_pair("ethernet", up=False)
    host, files = pair.b.host, make_tree(pair.b.files, {"real/f": "f", "fine/f": "f"})
    (files / "mount").mkdir()
    driver = host.spawn("bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", files / "real",
                        files / "mount", stderr=subprocess.DEVNULL)
    wait_for(lambda: host.path(files / "mount/f").exists() or driver.poll() is not None, "bindfs")
    if driver.poll() is not None:
        raise Unavailable("bindfs cannot mount here")
    pair.b.configure(f"[shares]\nsleepy = {files}/mount\nfine = {files}/fine")
    pair.up()
    driver.send_signal(signal.SIGSTOP)
    try:
        listing = pair.a.start("ls", "nas:sleepy")
        shares = pair.a.run("ls", "nas:", timeout=20)
        assert "fine" in shares.out and "'sleepy'" in shares.err
        [problem] = pair.b.call("transfer", "shares")["problems"]
        assert "'sleepy'" in problem and "does not answer" in problem
        assert "'sleepy'" in pair.b.run("doctor", code=1, timeout=30).text
        for command in ["partials"], ["trash", "ls"], ["reload"]:
            pair.b.run(*command, timeout=20)
        pair.a.run("get", "nas:fine/f", ".", timeout=20)
        send(pair.a, "f", timeout=20)
        assert "'sleepy'" in listing.wait(1, timeout=30).err
    finally:
        driver.send_signal(signal.SIGCONT)
    wait_for(lambda: not pair.a.run("ls", "nas:sleepy", code=None).code, "the share to answer")


def test_partials_leaves_a_waiting_job_alone(pair):
    source = make_file(pair.a.files / "film", 12 * MiB)
    job = start_send(pair.a, source, "--limit", "8M")
    carried(pair.wire, 4 * MiB, job)
    pair.wire.unplug()
    [partial] = wait_for(lambda: pair.b.json("partials")["partials"], "the listing")
    assert partial["path"].endswith("/film")
    assert not pair.b.json("partials", "--clear")["partials"]
    time.sleep(0.5)  # several turns of the job's own loop, in which it would have ended
    assert [each["state"] for each in running_jobs(pair.b)] == ["waiting"]
    assert temporaries(pair.b.inbox)
    pair.wire.plug()
    job.wait()
    assert_same(source, pair.b.inbox / "film")


def test_folders_that_cannot_be_listed(make_pair):
    pair = make_pair("ethernet", up=False)
    pool = make_tree(pair.b.files / "pool", {"way/in/f": "f", "box/f": "old"})
    boxes = [pool / "box", pair.b.files / "top", pair.a.files / "box"]
    for box in boxes:
        box.mkdir(exist_ok=True)
        box.chmod(0o1333)
    (pool / "way").chmod(0o111)
    pair.b.configure(f"[share pool]\npath = {pool}\nwritable = true\n"
                     f"[share top]\npath = {boxes[1]}\nwritable = true")
    pair.up()
    source = make_tree(pair.a.files, {"f": "new", "t/deep/g": "g"}) / "f"
    for where in "pool/box", "top", "top/made":
        pair.a.run("send", "f", "t", f"nas:{where}", "--overwrite")
    pair.a.run("get", "nas:pool/way/in/f", "box")
    ask = http(pair)
    assert ask("pool/way/in/f").data == b"f"
    assert ask("top/put", "-T", source).status == ask("pool/box/a/put", "-T", source).status == 201
    pair.a.run("send", "f", "nas:pool/way/made", code=1)
    assert {box.stat().st_mode & 0o7777 for box in boxes} == {0o1333}
    assert (pool / "way").stat().st_mode & 0o777 == 0o111
    for path in "pool/box/f", "top/f", "top/made/f", "top/put", "pool/box/a/put":
        assert (pair.b.files / path).read_text() == "new"
    assert (boxes[2] / "f").read_text() == "f"


def test_a_new_inbox_folder_that_is_nearly_a_shares_name_is_remarked_on(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.configure(f"[share srv]\npath = {pair.b.files}\nwritable = true\n"
                     f"[share payroll]\npath = {pair.b.files}/payroll\npeers = boss")
    pair.up()
    make_tree(pair.a.files, {"f": "f"})
    assert "'srv'" in pair.a.run("send", "f", "nas:svr/x", "--dry-run").text
    assert not os.listdir(pair.b.inbox)
    first = pair.a.run("send", "f", "nas:svr/x").text
    assert "'srv'" in first and "inbox/svr/x" in first
    for where in "svr/y", "payrol", "photos", "srv/svr":
        assert "did you mean" not in pair.a.run("send", "f", f"nas:{where}").text


@pytest.mark.parametrize("dry", [[], ["--dry-run"]], ids=["real", "dry"])
def test_a_job_that_cannot_write_says_so_and_leaves_no_folder(make_pair, dry):
    pair = make_pair("ethernet", up=False)
    pair.b.configure(f"[shares]\npool = {make_tree(pair.b.files, {'f': 'f'})}")
    pair.up()
    for root in pair.a.files, pair.b.inbox:
        make_tree(root, {"f": "f", "shut/x": "x"})
        (root / "shut").chmod(0o555)
    before = names(pair.a.files), names(pair.b.inbox)
    for command, words in [(["send", "f", "nas:shut/new"], "Permission denied"),
                           (["send", "f", "nas:f/new"], "is a file"),
                           (["get", "nas:pool/f", "shut/new"], "Permission denied"),
                           (["get", "nas:pool/missing", "new/deep"], "No such file"),
                           (["get", "nas:none/f", "new/deep"], "no share")]:
        assert words in pair.a.run(*command, *dry, code=1).err, command
    assert (names(pair.a.files), names(pair.b.inbox)) == before
    assert (pair.b.inbox / "shut").stat().st_mode & 0o777 == 0o555


def test_http_serves_a_file_of_no_size_and_obeys_the_umask(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.configure("[shares]\nproc = /proc")
    pair.b.wrapper = ["sh", "-c", 'umask 077; exec "$@"', "sh"]
    pair.b.inbox.chmod(0o2775)
    pair.up()
    ask = http(pair)
    assert ask("proc/version").data == Path("/proc/version").read_bytes()
    assert ask("inbox/new/f", "-T", "/etc/passwd").status == 201
    assert ask("inbox/f", "-T", "/etc/passwd").status == 201
    assert (pair.b.inbox / "f").stat().st_mode & 0o777 == 0o600
    assert (pair.b.inbox / "new").stat().st_mode & 0o7777 == 0o2700


@pytest.mark.plain_ipv4
def test_http_cuts_short_a_file_that_is_written_through_a_mapping(make_pair):
    pair = make_pair("thunderbolt", up=False)
    film = make_file(pair.b.files / "film", 32 * MiB)
    pair.b.configure(f"[shares]\npool = {pair.b.files}")
    pair.up()
    address = pair.wire.b.address
    with film.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = mapped[-1] = 1
        connection = connect(pair.a, address)
        connection.sendall("GET /v1/files/pool/film HTTP/1.1\r\nHost: nas\r\nAuthorization: "
                           f"Bearer {ticket_for(pair.a, address)}\r\n\r\n".encode())
        received = b""
        while len(received) < MiB:
            received += connection.recv(MiB)
        mapped[0] = mapped[-1] = 2
        assert len(received + read_to_end(connection)) < 32 * MiB


def test_a_peer_may_compare_with_what_it_put_in_the_inbox(pair):
    source = make_tree(pair.a.files, {"f": "mine"}) / "f"
    assert http(pair)("inbox/deep/f", "-T", source).status == 201
    assert pair.a.json("send", source, "nas:deep", "--checksum")["skipped"] == 1


def test_a_folder_or_upload_that_the_volume_forbids_is_refused_first(make_pair):
    pair = make_pair("ethernet", up=False)
    card = volumes.exfat(pair.b.host, pair.b.files / "card")
    pair.b.configure(f"[share card]\npath = {pair.b.files}/card\nwritable = true")
    pair.up()
    source = make_file(pair.a.files / "f", 2 * MiB)
    for dry in [], ["--dry-run"]:
        assert "':'" in pair.a.run("send", source, "nas:card/new/12:30", *dry, code=1).err
    answer = http(pair)("card/new/12:30", "-T", source)
    assert (answer.status, answer.uploaded) == (400, 0) and not os.listdir(card)
