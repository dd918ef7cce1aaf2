"""The options that rsync has too are compared with rsync itself; also --keep-both, its habits, and
a job that cannot fit."""

import os
import random
import shlex
import subprocess

import pytest

from netlab import Unavailable
from netlab.util import need
from sending import errors
from trees import MiB, assert_same, make_file, make_tree, snapshot, temporaries

TREE = ["a.mov", "b.tmp", "café.mov", "notes 1.txt", "cache/x", "day1/a.mov", "day1/b.wav",
        "day1/cache/y.mov", "day1/raw/c.mov", "day2/cache", "day2/raw/deep/d.exr", "day2/day1/e"]
PATTERNS = ["*", "*/", "*.mov", "*.tmp", "cache", "cache/", "/cache", "/day1", "day1/", "day1/*",
            "/day1/***", "day?/raw", "raw/**", "**/raw/*.mov", "/day2/**/*.exr", "[ab].*",
            "[!a]*.mov", "notes 1.txt", "/*.mov", "raw/***", "day2/**"]


def rsync(*args):
    subprocess.run([need("rsync"), "-a", *map(str, args)], check=True)


def names(root):
    return sorted(snapshot(root))


def texts(root):
    return {path.name: path.read_text() for path in root.iterdir() if path.is_file()}


def test_filters_and_lists_choose_what_rsync_chooses(make_pair, tmp_path):
    pair = make_pair("ethernet", up=False)
    a, b = pair.a, pair.b
    source = make_tree(a.files / "shoot", {name: name for name in TREE})
    b.configure(f"[shares]\npool = {a.files}")
    pair.up()
    listed, dice = a.files / "list", random.Random(1)

    def compare(number, *options, reference=None):
        """Every other case is a get, where the peer does the choosing."""
        (tmp_path / str(number)).mkdir()
        rsync(*(reference or options), f"{source}/", tmp_path / str(number))
        if number % 2:
            a.run("get", "nas:pool/shoot", f"{number}/", *options)
        else:
            a.run("send", "shoot", f"nas:{number}", *options)
        copy = (a.files if number % 2 else b.inbox) / f"{number}/shoot"
        assert names(copy) == names(tmp_path / str(number)), (options, listed.read_bytes())

    for number in range(20):
        rules = [dice.choice("+--") + " " + each for each in dice.sample(PATTERNS, 4)]
        listed.write_text("# a comment\n\n" + "\n".join(rules[1:]))
        option = dice.choice(["--exclude-from", "--include-from"])
        compare(number, "--include", rules[0][2:], option, listed)
    compare(30, "--include", "*/", "--include", "*.mov", "--exclude", "*")
    for number, text in enumerate(["a.mov\nday1/raw/c.mov\n", "day2\n/cache/x\n./notes 1.txt",
                                   "day1/raw/\n;no\nday1/b.wav\nb.tmp\n", "", "café.mov\n"], 31):
        listed.write_text(text)
        compare(number, "--files-from", listed, "--exclude", "*.tmp")
    listed.write_bytes(b"notes 1.txt\0day2/cache\0")
    compare(36, "--files-from", listed, "--from0")

    plain = a.files / "plain"
    for number, (option, text) in enumerate([("--exclude-from", "café*\n*.tmp\n"),
                                             ("--files-from", "café.mov\nday1/a.mov\n")], 20):
        plain.write_text(text)
        for step, encoding in enumerate(["utf-8-sig", "utf-16"]):
            listed.write_text(text, encoding, newline="\r\n")
            compare(2 * number + step, option, listed, reference=(option, plain))

    make_tree(a.files / "accents", {"caf\u00e9": "1", "the\u0301": "2", b"\xff/caf\xc3\xa9": "3"})
    a.run("send", "accents", "nas:", "--exclude", "cafe\u0301", "--exclude", "th\u00e9")
    assert names(b.inbox / "accents") == [".", os.fsdecode(b"\xff")]

    summary = a.json("send", "shoot", "nas:", "--files-from", "-", input="gone\na.mov\n", code=1)
    assert list(errors(summary)) == ["shoot/gone"] and names(b.inbox / "shoot") == [".", "a.mov"]
    for line, text, cause in [("send shoot nas: --files-from -", "a\n../b\n", "line 2"),
                              ("send shoot nas: --mirror --files-from -", "a.mov \n", "blank"),
                              ("send shoot list nas: --files-from -", "a", "one source"),
                              ("send shoot nas: --files-from -", "a\0b\0", "--from0"),
                              ("send shoot nas: --files-from -", "a\n" * 262145, "262144 names"),
                              ("get nas:pool/shoot . --files-from -", "a\n" * 40000, "split"),
                              ("send shoot nas: --exclude-from gone", "", "the list gone")]:
        assert cause in a.run(*line.split(), input=text, code=2).err, line


@pytest.mark.parametrize("size", [10, MiB])
def test_get_keeps_both_and_what_is_newer(make_pair, size):
    pair = make_pair("ethernet", up=False)
    source, copy = make_file(pair.b.files / "pool/cut", size), pair.a.files / "cut"
    pair.b.configure(f"[share pool]\npath = {source.parent}")
    pair.up()
    os.utime(source, (2000, 2000))
    copy.write_text("mine")
    assert pair.a.json("get", "nas:pool/cut", ".", "--update")["skipped"] == 1
    for skipped in 0, 1:
        assert pair.a.json("get", "nas:pool/cut", ".", "--keep-both")["skipped"] == skipped
    assert {path.name: path.read_bytes() for path in pair.a.files.iterdir()} == {
        "cut": b"mine", "cut (version 2)": source.read_bytes()}


def test_update_is_rsyncs_and_keep_both_loses_nothing(pair, tmp_path):
    a, b = pair.a, pair.b
    times = {"older": 1000, "newer": 3000, "same": 2000}
    source = make_tree(a.files / "cut", {name: "source" for name in [*times, "absent"]})
    for path in source.iterdir():
        os.utime(path, (2000, 2000))
    copies = [b.inbox / "cut", a.files / "local/cut", tmp_path / "cut"]
    for copy in copies:
        make_tree(copy, {name: "other" for name in times})
        for name, time in times.items():
            os.utime(copy / name, (time, time))
    a.run("send", "cut", "nas:", "-u")
    a.run("send", "cut", "local/", "--update")
    rsync("-u", source, tmp_path)
    assert texts(copies[0]) == texts(copies[1]) == texts(copies[2])
    assert [texts(copies[0])[name] for name in times] == ["source", "other", "source"]

    make_tree(source, {"older": "changed"})
    advice = a.run("send", "cut", "nas:", code=1).err
    assert "--overwrite to replace it, losing what is there" in advice and "--keep-both" in advice

    wanted = {}
    for version, name in enumerate(["cut.tar.gz", "cut (version 2).tar.gz",
                                    "cut (version 3).tar.gz"]):
        make_tree(a.files, {"cut.tar.gz": f"take {version}"})
        wanted[name] = f"take {version}"
        for _ in range(2):
            a.run("send", "cut.tar.gz", "nas:both", "--keep-both")
            assert texts(b.inbox / "both") == wanted
    for seed in range(2):
        film = make_file(a.files / "film.mov", MiB, seed)
        a.run("send", film, "nas:large", "--keep-both")
    assert_same(film, b.inbox / "large/film (version 2).mov")
    assert (b.inbox / "large/film.mov").read_bytes() != film.read_bytes()
    assert "do not go together" in a.run("send", "cut", "nas:", "-u", "--keep-both", code=2).err


def rights(root):
    listing = subprocess.run([need("getfacl"), "-nRP", "."], cwd=root, check=True, text=True,
                             capture_output=True).stdout
    return sorted(listing.split("\n\n")), os.lstat(root / "link")[4:6]


@pytest.mark.linux_only("POSIX ACLs")
def test_owners_need_the_receivers_consent_and_then_match_rsyncs(make_pair, tmp_path):
    if os.geteuid():
        raise Unavailable("giving a file away needs root")
    pair = make_pair("ethernet", up=False)
    a, b = pair.a, pair.b
    source = make_tree(a.files / "home", {"docs/letter": "1", "plain": "2"})
    make_file(source / "film", MiB)
    (source / "link").symlink_to("plain")
    for name, ids in {"docs": (1, 2), "docs/letter": (54321, 54322), "film": (2, 0),
                      "link": (3, 3)}.items():
        os.chown(source / name, *ids, follow_symlinks=False)
    for name, acl in {"docs": "u:1:rx,d:g:2:rwx", "film": "u:54321:rw,g::-"}.items():
        subprocess.run([need("setfacl"), "-m", acl, source / name], check=True)
    a.root = b.root = True
    pair.up()
    assert "`owners = yes`" in a.run("send", "home", "nas:no", "--owners").err
    assert {path.lstat().st_uid for path in (b.inbox / "no").rglob("*")} == {0}

    b.down()
    b.configure("[node]\nowners = yes")
    b.up()
    a.run("send", "home", "nas:unasked")
    assert {path.lstat().st_uid for path in (b.inbox / "unasked").rglob("*")} == {0}
    for _ in range(2):
        rsync("-A", source, tmp_path)
        assert not a.run("send", "home", "nas:", "--owners", "--acls", "--overwrite").err
        assert rights(b.inbox / "home") == rights(tmp_path / "home")
        os.chown(source / "plain", 7, 7)
        os.chown(source / "link", 8, 8, follow_symlinks=False)
        subprocess.run(["setfacl", "-b", source / "film"], check=True)
        subprocess.run(["setfacl", "-m", "u:9:r", source / "docs/letter"], check=True)


@pytest.mark.linux_only("tmpfs")
def test_a_job_that_cannot_fit_is_refused_before_it_fills_the_disk(pair):
    a, b = pair.a, pair.b
    b.host.run("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", b.inbox)
    inbox = b.host.path(b.inbox)
    make_file(a.files / "film", 17 * MiB)
    for number in range(12):
        make_file(a.files / f"takes/{number}", 2 * MiB, number)
    for name, options in (("film", []), ("film", ["-n"]), ("takes", ["-n"]),
                          ("takes", ["--limit", "4M"])):
        summary = a.json("send", name, "nas:", "--compress", "no", *options, code=1)
        assert summary["cause"] == "no_space" and "needs at least" in errors(summary)[""]
    assert pair.wire.bytes() < 4 * MiB
    b.run("partials", "--clear")
    assert not temporaries(inbox)

    with (a.files / "holes").open("wb") as file:
        file.truncate(100 * MiB)
    a.run("send", "holes", "nas:")
    for seed in range(4):  # the trash gives way
        film = make_file(a.files / "film", 6 * MiB, seed)
        a.run("send", "film", "nas:", "--overwrite")
    assert_same(film, inbox / "film")


def test_a_habit_gets_one_line_that_says_what_to_type(lab):
    desk = lab.node(lab.host("desk"))
    for line, advice in [
        ("send -avz x nas:", "-z: drop it"),
        ("send -avh x nas:", "add --overwrite to replace files that differ, losing their old"),
        ("get -P nas:x/y .", "-P: drop it"),
        ("send x nas: --delete", "use --mirror, which moves to the trash"),
        ("send --del x nas:", "use --mirror"),
        ("send -e 'ssh -p 22' x nas:", "no ssh is used"),
        ("send --bwlimit=500 x nas:", "--limit 5M"),
        ("send --compress x y nas:", "--compress needs auto"),
        ("send -C x nas:", "--exclude-from"),
        ("send x me@nas:dir", "write nas:SHARE/PATH"),
        ("get nas::module .", "PEER:SHARE/PATH"),
    ]:
        result = desk.run(*shlex.split(line), code=2)
        assert advice in result.err and result.err.count("\n") == 1, line
