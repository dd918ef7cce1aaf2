"""--mirror, the list of changes, folders that are passed over by digest, and `rm`."""

import os
import shutil
import struct
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import volumes
from rawpeer import Frame, RawSource, Verdict, pack, unpack
from trees import MiB, assert_same, make_file, make_tree, snapshot

SURVEY, FINDINGS = 16, 17
PLAN, BEGIN, END = 4, 6, 7
FOLDER, GONE, LISTED = 2, 3, 5


def trashed(root):
    """Maps each path that has a version in a trash beneath `root` to its contents."""
    return {str(path.relative_to(batch)): path.read_bytes()
            for batch in sorted(root.glob("**/.fourwire-trash-*/*"))
            for path in batch.rglob("*") if path.is_file()}


def changes(result):
    return {line["path"]: (line["action"], line.get("from") or line["reason"])
            for line in result.lines if line.get("event") in ("plan", "change")}


def open_route(pair, way):
    """A source, its copy, and the command that mirrors one to the other."""
    desk, nas = pair.a, pair.b
    if way == "get":
        top, source = desk.files / "got", make_tree(nas.files / "pool/src", {"keep": "k"})
        nas.run("share", "add", "pool", source.parent)
        words = ["get", "nas:pool/src", top]
    elif way == "relay":
        top, source = nas.inbox, make_tree(nas.files / "pool/src", {"keep": "k"})
        nas.run("share", "add", "pool", source.parent)
        words = ["send", "nas:pool/src", "nas:"]
    else:
        source = make_tree(desk.files / "src", {"keep": "k"})
        top = {"share": nas.files / "pool", "inbox": nas.inbox, "local": desk.files / "ssd"}[way]
        if way == "share":
            nas.run("share", "add", "pool", make_tree(top, {"beside": "b"}), "--writable")
        words = ["send", source, {"share": "nas:pool", "inbox": "nas:", "local": top}[way]]

    def run(*options, code=0):
        return desk.run(*words, "--json", *options, code=code)
    return SimpleNamespace(source=source, top=top, copy=top / "src", run=run,
                           mirror=lambda *options, code=0: run("--mirror", *options, code=code))


@pytest.mark.parametrize("way", ["share", "get", "local", "inbox", "relay"])
def test_a_mirror_replaces_swaps_moves_and_removes_as_its_dry_run_said(pair, way):
    route = open_route(pair, way)
    source = make_tree(route.source, {
        "edited": "old", "gone": "gone!", "dir/gone/deep": "deeper", "to-folder": "was a file",
        "to-file/inner": "was in a folder", "wrap": "moves beneath its own name", "mode": "m",
        "unwrap/x": "moves to its folder's name", "twin": "same size 1", "log": "rotated log",
        "log.1": "the older log", "locked/gone": "read-only", "locked/stays": "s"})
    make_file(source / "day 1/clip", 3 * MiB)
    (source / "hollow").mkdir()
    (source / "link").symlink_to("keep")
    (source / "locked").chmod(0o555)
    route.mirror()

    (source / "edited").write_text("newer")
    (source / "mode").chmod(0o600)
    for name in "gone", "to-folder", "link", "locked/gone":
        (source / name).unlink()
    for name in "dir/gone", "to-file", "hollow":
        shutil.rmtree(source / name)
    make_tree(source, {"to-folder/new": "n", "to-file": "now a file!!!", "other": "same size 2"})
    shutil.copystat(source / "twin", source / "other")
    (source / "twin").unlink()
    os.renames(source / "day 1", source / "june/first")
    os.renames((source / "wrap").rename(source / "aside"), source / "wrap/x")
    os.renames(source / "unwrap/x", source / "aside")
    (source / "aside").rename(source / "unwrap")
    (source / "log").rename(source / "log.1")

    before = snapshot(route.top)
    planned = route.mirror("--dry-run")
    assert snapshot(route.top) == before
    done = route.mirror("-v")
    assert_same(source, route.copy)
    gone, cleared = ("remove", "not in the source"), ("remove", "something else takes its place")
    assert changes(planned) == changes(done)
    assert changes(done).items() >= {
        "src/edited": ("update", "its size differs"), "src/mode": ("update", "its mode differs"),
        "src/gone": gone, "src/link": gone, "src/hollow": gone, "src/twin": gone,
        "src/to-folder": cleared, "src/to-file/inner": cleared, "src/other": ("copy", "new"),
        "src/june/first/clip": ("move", "src/day 1/clip"), "src/wrap/x": ("move", "src/wrap"),
        "src/unwrap": ("move", "src/unwrap/x"), "src/log.1": ("move", "src/log")}.items()
    assert [(run.json["moved"], run.json["removed"]) for run in (planned, done)] == [(4, 7)] * 2
    assert done.json["wire_bytes"] < MiB // 16
    assert trashed(route.top) == {
        "src/edited": b"old", "src/gone": b"gone!", "src/dir/gone/deep": b"deeper",
        "src/to-folder": b"was a file", "src/to-file/inner": b"was in a folder",
        "src/twin": b"same size 1", "src/log.1": b"the older log", "src/locked/gone": b"read-only"}
    assert not changes(route.mirror("-v"))
    (source / "june/first/clip").unlink()
    assert route.mirror().json["removed"] == 1
    assert way != "share" or (route.top / "beside").exists()


def test_a_mirror_spares_what_it_must_and_refuses_a_likely_mistake(pair):
    route = open_route(pair, "share")
    source, copy = route.source, route.copy
    make_tree(source, {f"many/{n}": str(n) for n in range(120)} | {"shut/a": "a", "odd": "o"})
    route.mirror()
    make_tree(copy, {"x.tmp": "", "extra/y.tmp": "", "extra/z": "", "shut/extra": "", "own/s": ""})
    pair.b.run("share", "add", "own", copy / "own", "--writable")

    (source / "new").write_text("cannot be read")
    (source / "new").chmod(0)
    assert "stays at the destination" in route.mirror("--exclude", "*.tmp", code=1).out
    assert (copy / "extra/z").exists()
    (source / "new").unlink()
    (source / "shut").chmod(0)
    assert route.mirror("--exclude", "*.tmp", code=1).json["removed"] == 1
    assert trashed(route.top).keys() == {"src/extra/z"}
    assert all((copy / name).exists() for name in ("x.tmp", "extra/y.tmp", "shut/extra", "own/s"))
    (source / "shut").chmod(0o755)

    (source / "many").rename(source / "moved")
    assert route.mirror().json["moved"] == 120
    shutil.rmtree(source / "moved")
    (source / "odd").write_text("changed")
    before = snapshot(copy)
    assert route.mirror(code=1).json["cause"] == "refused"
    planned = route.mirror("--dry-run", code=1)
    assert planned.json["cause"] == "refused" and "src/moved/119" in changes(planned)
    assert snapshot(copy) == before
    assert route.mirror("--force").json["removed"] == 120

    shutil.rmtree(source)
    source.mkdir()
    assert "is empty" in route.mirror(code=1).json["errors"][-1]["reason"]
    assert route.mirror("--force").json["removed"] == 3
    assert [path.name for path in copy.iterdir()] == ["own"]


def test_a_peer_removes_and_moves_in_the_inbox_only_what_it_sent(pair):
    route = open_route(pair, "inbox")
    make_tree(route.source, {"mine": "1", "edited": "2"})
    route.mirror()
    make_tree(route.copy, {"private/letter": "a guess", "edited": "by its owner"})
    (route.copy / "hollow").mkdir()
    for name in "mine", "edited":
        (route.source / name).unlink()
    make_tree(route.source, {"probe": "a guess"})
    result = route.mirror("-v")
    assert changes(result) == {"src/mine": ("remove", "not in the source"),
                               "src/probe": ("copy", "new")}
    assert "letter" not in result.out and "only what it sent" in result.out
    assert snapshot(route.copy).keys() >= {"private/letter", "edited", "hollow"}


def test_a_mirror_minds_volumes(pair):
    desk = pair.a
    source = make_tree(desk.files / "src", {"Take/clip": "footage", "note": "n"})
    (source / "disk").mkdir()
    desk.host.run("mount", "-t", "tmpfs", "none", source / "disk")
    make_tree(desk.host.path(source / "disk"), {"far": "f"})
    card = volumes.exfat(desk.host, desk.files / "card")

    def mirror(*options, what=source, code=0):
        return desk.json("send", "--mirror", what, desk.files / "card", *options, code=code)
    assert mirror("-x")["files"] == 2 and mirror()["files"] == 3 and mirror("-x")["removed"] == 0
    mirror(what=source / "disk")
    desk.host.run("umount", source / "disk")
    assert mirror(code=1)["cause"] == mirror(what=source / "disk", code=1)["cause"] == "no_volume"
    assert (card / "src/disk/far").exists() and (card / "disk/far").exists()

    (source / "Take").rename(source / "take")
    (source / "note").rename(source / "noTe").write_text("changed too")
    assert mirror("--force")["moved"] == 1
    assert snapshot(card / "src").keys() == snapshot(source).keys()
    assert trashed(card) == {"src/note": b"n", "src/disk/far": b"f"}


def test_a_missing_volume_is_noticed_whatever_is_left_in_its_place(pair):
    desk = pair.a
    route = open_route(pair, "local")
    disk = make_tree(route.source / "disk", {"stray": "beneath the mount"})
    desk.host.run("mount", "-t", "tmpfs", "none", disk)
    make_tree(desk.host.path(disk), {"far": "f", "sub/deep": "d"})
    route.run()
    assert route.mirror().json["skipped"] == 3
    desk.host.run("umount", disk)
    names = make_tree(desk.files, {"names": "disk/far\ndisk/sub/\n"}) / "names"
    for options in [], ["--files-from", names]:
        assert route.mirror(*options, code=1).json["cause"] == "no_volume"
    shutil.rmtree(disk)
    for listed in "disk/far", "disk/":
        names.write_text(listed)
        assert route.mirror("--files-from", names, code=1).json["cause"] == "no_volume"
    assert route.mirror(code=1).json["cause"] == "no_volume"
    route.mirror("--exclude", "disk")
    assert not trashed(route.top)
    route.mirror("--force")
    assert_same(route.source, route.copy)


def test_with_one_file_system_a_listed_name_stays_on_a_volume_in_the_copy(pair):
    route = open_route(pair, "local")
    (route.source / "disk").mkdir()
    route.mirror()
    pair.a.host.run("mount", "-t", "tmpfs", "none", route.copy / "disk")
    disk = make_tree(pair.a.host.path(route.copy / "disk"), {"far": "f"})
    names = make_tree(pair.a.files, {"names": "disk/far\n"}) / "names"
    route.mirror("-x", "--files-from", names)
    assert (disk / "far").exists()


def test_a_mirror_never_takes_one_of_its_sources_for_an_extra(pair):
    desk, nas = pair.a, pair.b
    pool = make_tree(nas.files / "pool", {"a/x/1": "1", "b/x/2": "2", "x/x/3": "3", "x/4": "4"})
    nas.run("share", "add", "pool", pool, "--writable")
    nas.run("share", "add", "same", pool, "--writable")
    got = make_tree(desk.files / "got", {"x/2": "2"})
    before = snapshot(pool), snapshot(got)
    for words, reason in [(("get", "nas:pool/[ab]/x", got), "two sources"),
                          (("send", "nas:pool/x/*", "nas:pool"), "lies inside"),
                          (("send", "nas:pool/x/x", "nas:same"), "lies inside")]:
        assert reason in desk.run(*words, "--mirror", code=None).err
        assert (snapshot(pool), snapshot(got)) == before


def test_an_unchanged_folder_costs_a_digest_and_no_change_is_missed(pair):
    route = open_route(pair, "share")
    source = make_tree(route.source, {f"{n % 7}/{n % 3}/{n}": str(n) for n in range(400)})
    (source / "link").symlink_to("keep")
    route.run()
    time.sleep(2.1)  # then the nodes remember what they read of these files
    for options in [], ["--mirror"], ["--mirror"]:
        again = route.run(*options).json
        assert again["skipped"] == again["files"] == 402 and again["wire_bytes"] < 2000

    os.setxattr(source / "1/1/1", "user.tag", b"blue")
    os.setxattr(route.copy / "2/2/2", "user.tag", b"stray")
    time.sleep(2.1)
    assert changes(route.mirror("-v")).keys() == {"src/1/1/1", "src/2/2/2"}

    file, copy = source / "3/0/3", route.copy / "3/0/3"
    for change in [lambda: os.utime(file, ns=(1, 1)), lambda: file.chmod(0o600), copy.unlink,
                   lambda: os.setxattr(file, "user.tag", b"red"), lambda: file.parent.chmod(0o700),
                   lambda: os.link(file, source / "5/twin")]:
        change()
        result = route.run("--overwrite", "-v")
        assert len(changes(result)) == 1 and result.json["wire_bytes"] < 8000
        assert_same(source, route.copy)
    assert os.getxattr(copy, "user.tag") == b"red" and copy.samefile(route.copy / "5/twin")
    same_time = (source / "0/0/0").stat().st_mtime_ns
    os.utime(make_tree(source, {"0/0/0": "x"}) / "0/0/0", ns=(same_time, same_time))
    assert changes(route.mirror("-c", "-v")) == {"src/0/0/0": ("update", "its contents differ")}


@pytest.mark.parametrize("way", ["share", "get"])
def test_a_mirror_keeps_to_its_rules_and_its_list(pair, way):
    route = open_route(pair, way)
    source = make_tree(route.source, {"a/old": "moves", "a/gone": "g", "b/gone": "h", "c.log": ""})
    route.mirror()
    (source / "a/old").rename(source / "b/new")
    for name in "a/gone", "b/gone", "c.log":
        (source / name).unlink()
    make_tree(source, {"unlisted": "u", "keep.log": "k", "d.log": "d"})
    lists = make_tree(pair.a.files, {"names": "a/old\r\nb/new\r\na/gone\r\n", "rules": "*.log\n"})
    assert changes(route.mirror("-v", "--files-from", lists / "names")) == {
        "src/b/new": ("move", "src/a/old"), "src/a/gone": ("remove", "not in the source")}
    assert changes(route.mirror("-v", "--include", "keep.log", "--exclude-from",
                                lists / "rules")).keys() == {
        "src/unlisted", "src/keep.log", "src/b/gone"}


def test_a_source_removes_only_in_a_mirror_and_within_what_was_asked_for(make_pair):
    pair = make_pair("thunderbolt")
    here = make_tree(pair.a.files / "here", {"t/x": "x", "u/y": "y"})
    outside = make_tree(pair.a.files / "outside", {"z": "z"})
    (here / "t/link").symlink_to(outside)
    before = snapshot(pair.a.files)

    def survey(step, serial, *names):
        named = [pack(0, path, kind, True) for path, kind in names]
        return pack(step, serial, 0, len(named), *named)

    def run(*requests, options=("--mirror",)):
        """Each answer is a refusal's reason, or the findings."""
        job = pair.a.start("get", "nas:share/t", here, "--streams", 1, *options)
        stream = source.accept(job, features=["survey"])
        answers = []
        for request in requests:
            stream.put(SURVEY, request)
            kind, message = stream.take()
            assert kind == FINDINGS or (kind, message[0]) == (Frame.REPLY, Verdict.FATAL)
            answers.append(message if kind == FINDINGS else unpack(message, "nt")[1])
        source.hang_up(job)
        return answers

    top, rest = ("t", FOLDER), [survey(BEGIN, 2), survey(END, 3)]
    with closing(RawSource(pair.b)) as source:
        assert "out of turn" in run(survey(PLAN, 1, top, ("t", LISTED)), options=["--overwrite"])[0]
        assert "out of turn" in run(survey(END, 1))[0]
        assert "out of turn" in run(survey(PLAN, 1, ("t", GONE)))[0]
        assert "not asked for" in run(survey(PLAN, 1, ("u", LISTED)))[0]
        assert ".." in run(survey(PLAN, 1, top, ("t/../u", GONE)))[0]
        run(survey(PLAN, 1, top, ("t/link/z", GONE)), *rest)
        assert snapshot(pair.a.files).keys() == before.keys()
        *_, answer, repeated = run(survey(PLAN, 1, top, ("t/x", GONE)), *rest, rest[-1])
        assert answer == repeated and trashed(here) == {"t/x": b"x"}


def test_rm_puts_files_in_the_trash_within_the_shares_rights(pair):
    desk, nas = pair.a, pair.b
    sidecar = struct.pack(">II16xH6I32x", 0x51607, 0x20000, 2, 9, 50, 32, 2, 82, 0)
    pool = make_tree(nas.files / "pool", {
        "a": "1", "._a": sidecar, "d/e/f": "2", "d/g": "3", "x/secret/s": "s", "x/plain": "p",
        "seen/r": "r", "m/file": "m"})
    outside = make_tree(nas.files / "outside", {"o": "o"})
    (pool / "d/link").symlink_to(outside)
    (pool / "d/e").chmod(0o555)
    (pool / "m/disk").mkdir()
    nas.host.run("mount", "--bind", outside, pool / "m/disk")
    nas.run("share", "add", "pool", pool, "--writable")
    nas.run("share", "add", "secret", pool / "x/secret", "--peers", "none")
    nas.run("share", "add", "seen", pool / "seen")
    make_tree(nas.inbox, {"sent": "i"})
    before = snapshot(pool)
    for path in ["pool", "pool/x", "pool/x/secret/s", "seen/r", "pool/seen/r", "pool/d/link/o",
                 "pool/../outside/o", "inbox/sent", "pool/m", "pool/m/disk", "pool/missing"]:
        desk.run("rm", "-r", f"nas:{path}", code=1)
    assert "-r" in desk.run("rm", "nas:pool/d", code=1).err
    assert snapshot(pool) == before

    assert "1 file" in desk.run("rm", "nas:pool/a").out
    assert desk.run("rm", "-r", "nas:pool/d", "--json").lines[0]["files"] == 3
    assert trashed(pool) == {"a": b"1", "._a": sidecar, "d/e/f": b"2", "d/g": b"3"}
    assert not (pool / "d").exists() and (outside / "o").exists()
    nas.run("trash", "restore", "pool/d")
    assert (pool / "d/e/f").read_text() == "2"
