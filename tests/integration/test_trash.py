"""What a peer replaces is kept in a trash, until it expires or its space is needed."""

import os
import stat

import pytest

import volumes
from calling import curl, ticket_for, url
from netlab import Unavailable, wait_for
from sending import errors, send
from trees import KiB, MiB, assert_same, make_file, make_tree, snapshot


def versions(node, *path):
    return [line for line in node.run("trash", "ls", *path, "--json").lines if "id" in line]


def replace(node, content, name="db", to="nas:", **options):
    return node.json("send", "-", "--name", name, "--overwrite", to, input=content, **options)


def trash_of(folder):
    [trash] = folder.glob(".fourwire-trash-*")
    return trash


def with_pool(make_pair, size=None):
    """nas has the writable share `pool`, on a volume of that size."""
    pair = make_pair("ethernet", up=False)
    pair.path = pair.b.files / "pool"
    pair.path.mkdir()
    pair.pool = pair.b.host.tmpfs(pair.path, size) if size else pair.path
    pair.b.configure(f"[share pool]\npath = {pair.path}\nwritable = true")
    pair.up()
    return pair


def test_a_replaced_file_is_restored_and_nothing_is_destroyed(pair):
    db = make_tree(pair.b.inbox, {"db": "good"}) / "db"
    db.chmod(0o640)
    before = snapshot(db)
    replace(pair.a, "worse")
    replace(pair.a, "")
    first, second = versions(pair.b)
    assert [(each["path"], each["size"], each["peer"]) for each in (first, second)] == [
        ("inbox/db", 4, "desk"), ("inbox/db", 5, "desk")]
    assert first["expires"] - first["replaced"] == 30 * 86400
    assert stat.S_IMODE(trash_of(pair.b.inbox).stat().st_mode) == 0o700
    assert "inbox/db" in pair.b.run("trash", "ls").out

    assert "Restored inbox/db" in pair.b.run("trash", "restore", "inbox/db").out
    assert db.read_text() == "worse"
    assert pair.b.json("trash", "restore", "inbox/db", "--id", first["id"])["ok"]
    assert snapshot(db) == before and db.stat().st_nlink == 1
    assert [each["size"] for each in versions(pair.b)] == [0, 5]

    assert "no version" in pair.b.run("trash", "restore", "inbox/other", code=1).err
    assert "no such version" in pair.b.run("trash", "restore", "inbox/db", "--id", "7", code=1).err
    assert "inbox/db" in pair.b.run("trash", "restore", "db", code=2).err
    assert pair.b.json("trash", "empty") == {"ok": True, "files": 2, "bytes": 5}
    assert os.listdir(pair.b.inbox) == ["db"] and not versions(pair.b)


def test_a_tree_with_links_and_large_files_is_restored_whole(make_pair):
    pair = with_pool(make_pair)
    tree, copy = pair.a.files / "t", pair.pool / "in/t"

    def fill(seed):
        make_tree(tree, {os.fsencode(f"d{n % 7}/{n}") + b"\xff\n": "x" * seed for n in range(4200)})
        make_file(tree / "large", MiB + seed, seed)
        (tree / "link").unlink(missing_ok=True)
        (tree / "link").symlink_to(f"target {seed}")

    def files():
        return {name: facts for name, facts in snapshot(copy).items() if facts[0][0] != "d"}

    fill(1)
    pair.a.run("send", tree, "nas:pool/in")
    before = files()
    fill(2)
    pair.a.run("send", tree, "nas:pool/in", "--overwrite", "--dry-run")
    assert not versions(pair.b)
    pair.a.run("send", tree, "nas:pool/in", "--overwrite")
    assert_same(tree, copy)
    kept = versions(pair.b)
    assert len(kept) == len({each["path"] for each in kept}) == 4202
    assert [each["type"] for each in versions(pair.b, "pool/in/t/link")] == ["link"]
    assert pair.b.json("trash", "restore", "pool/in/t")["files"] == 4202
    assert files() == before


def test_no_peer_reaches_the_trash(make_pair):
    pair = with_pool(make_pair)
    make_tree(pair.pool, {"db": "secret"})
    replace(pair.a, "new", to="nas:pool")
    [old] = trash_of(pair.pool).glob("*/db")
    inner, name = old.relative_to(pair.pool), trash_of(pair.pool).name
    assert "trash" not in pair.a.run("ls", "nas:pool").out
    pair.a.run("get", "nas:pool", ".")
    pair.b.run("send", pair.pool, "desk:")
    assert os.listdir(pair.a.files / "pool") == os.listdir(pair.a.inbox / "pool") == ["db"]
    address = pair.wire.b.address
    ticket = ticket_for(pair.a, address)
    for path in inner, name, name.upper():
        for command in (["ls", f"nas:pool/{path}"], ["get", f"nas:pool/{path}", "got"],
                        ["send", "pool/db", f"nas:pool/{path}", "--overwrite"]):
            assert pair.a.run(*command, code=None).code in (1, 2), command
        for options in [], ["-T", pair.a.files / "pool/db"]:
            assert curl(pair.a, url("https", address, f"/v1/files/pool/{path}"), *options,
                        ticket=ticket).status == 400
    assert old.read_text() == "secret" and len(versions(pair.b)) == 1


def test_versions_expire(make_pair):
    pair = make_pair("ethernet", b_config="[node]\nkeep_trash = 2s")
    make_tree(pair.b.inbox, {"db": "old"})
    replace(pair.a, "new")
    assert trash_of(pair.b.inbox)
    wait_for(lambda: os.listdir(pair.b.inbox) == ["db"], "the version to expire")


@pytest.mark.parametrize("how", ["file", "pipe", "put", "small files"])
def test_the_oldest_gives_way_when_space_runs_short(make_pair, how):
    pair = with_pool(make_pair, "16m")
    for name in "abc":
        make_file(pair.pool / name, 4 * MiB)
        replace(pair.a, "new", name, "nas:pool")
    source = make_file(pair.a.files / "new", 6 * MiB)
    if how == "file":
        pair.a.run("send", source, "nas:pool")
    elif how == "pipe":
        replace(pair.a, source.read_bytes(), "new", "nas:pool")
    elif how == "put":
        address = pair.wire.b.address
        assert curl(pair.a, url("https", address, "/v1/files/pool/new"), "-T", source,
                    ticket=ticket_for(pair.a, address)).status == 201
    else:
        source = make_tree(pair.a.files / "t", {str(n): "x" * 16 * KiB for n in range(384)})
        pair.a.run("send", source, "nas:pool")
        assert_same(source, pair.pool / "t")
    assert source.is_dir() or (pair.pool / "new").read_bytes() == source.read_bytes()
    assert [each["path"] for each in versions(pair.b)] == ["pool/b", "pool/c"]
    assert f"trash was removed: {pair.path}/a" in pair.b.logs()


def test_a_file_that_cannot_fit_costs_no_version(make_pair):
    pair = with_pool(make_pair, "8m")
    make_file(pair.pool / "db", 2 * MiB)
    replace(pair.a, "new", to="nas:pool")
    huge = make_file(pair.a.files / "huge", 12 * MiB)
    assert "space" in pair.a.run("send", huge, "nas:pool", code=1).text
    assert [each["path"] for each in versions(pair.b)] == ["pool/db"]


@pytest.mark.parametrize("volume", ["tmpfs", "bind", "exfat", "bindfs", "rclone"])
def test_a_volume_inside_a_share_has_its_own_trash(make_pair, volume):
    pair = make_pair("ethernet", up=False)
    host, mount = pair.b.host, pair.b.inbox / "a/disk"
    mount.mkdir(parents=True)
    if volume == "tmpfs":
        host.tmpfs(mount)
    elif volume == "bind":
        host.run("mount", "--bind", make_tree(pair.b.files, {"real/x": ""}) / "real", mount)
    else:
        getattr(volumes, volume)(host, mount)
    pair.up()
    disk = host.path(mount)
    replace(pair.a, "good", to="nas:a/disk/deep")
    replace(pair.a, "bad", to="nas:a/disk/deep")
    assert (disk / "deep/db").read_text() == "bad"
    assert [old.read_text() for old in trash_of(disk).glob("*/deep/db")] == ["good"]
    pair.b.down()
    pair.b.up()
    pair.b.run("trash", "restore", "inbox/a/disk/deep/db")
    assert (disk / "deep/db").read_text() == "good"
    assert [each["size"] for each in versions(pair.b)] == [3]


def test_a_file_whose_version_cannot_be_kept_is_not_replaced(pair):
    make_tree(pair.b.inbox, {"db": "good", "sub/db": "good"})
    replace(pair.a, "first")
    trash = trash_of(pair.b.inbox)
    pair.b.run("trash", "empty")
    trash.symlink_to(pair.b.files)
    assert "cannot be kept" in errors(replace(pair.a, "bad", code=1))["db"]
    assert (pair.b.inbox / "db").read_text() == "first" and not os.listdir(pair.b.files)
    replace(pair.a, "new", to="nas:sub")
    assert [each["path"] for each in versions(pair.b)] == ["inbox/sub/db"]


def test_another_users_file_is_kept_too(pair):
    db = make_tree(pair.b.inbox, {"db": "theirs"}) / "db"
    try:
        os.chown(db, 12345, 12345)
    except OSError as refusal:
        raise Unavailable("giving a file away needs root") from refusal
    send(pair.a, make_tree(pair.a.files, {"db": "ours"}) / "db", "--overwrite")
    assert db.read_text() == "ours" and db.stat().st_nlink == 1
    pair.b.run("trash", "restore", "inbox/db")
    assert db.read_text() == "theirs" and db.stat().st_uid == 12345


def test_a_later_formats_versions_are_left_alone(pair):
    make_tree(pair.b.inbox, {"db": "old"})
    replace(pair.a, "new")
    later = make_tree(trash_of(pair.b.inbox), {"2-5-desk/db": "later"}) / "2-5-desk/db"
    assert pair.b.json("trash", "empty")["files"] == 1
    assert later.exists() and not versions(pair.b)


def test_a_version_is_restored_in_a_read_only_folder(pair):
    tree, copy = make_tree(pair.a.files / "t", {"f": "old"}), pair.b.inbox / "t"
    tree.chmod(0o555)
    send(pair.a, tree)
    (tree / "f").write_text("newer")
    send(pair.a, tree, "--overwrite")
    pair.b.run("trash", "restore", "inbox/t/f")
    assert (copy / "f").read_text() == "old" and copy.stat().st_mode & 0o777 == 0o555
