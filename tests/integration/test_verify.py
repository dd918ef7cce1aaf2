"""`fourwire verify`, here and at a peer, with each kind of list."""

import hashlib
import os
import shutil
import unicodedata

from cards import CLIP, findings, make_card, offload
from trees import edit, make_tree

OLD_LIST = '<?xml version="1.0" encoding="{}"?>\n<hashlist version="1.1">{}</hashlist>'


def old_list(*entries, encoding="UTF-8"):
    return OLD_LIST.format(encoding, "".join(f"<hash><file>{path}</file>{rest}</hash>\n"
                                             for path, rest in entries))


def test_histories_here_and_at_a_peer(make_pair):
    pair = make_pair("ethernet", up=False)
    a, share = pair.a, pair.b.files / "shoots"
    make_tree(share, {"day/closed/secret": "x"})
    pair.b.configure(f"[share shoots]\npath = {share}\nwritable = true\n"
                     f"[share closed]\npath = {share}/day/closed\npeers = nobody\n")
    pair.up()
    offload(a, make_card(a.files / "A001"), make_card(a.files / "A002", 1), to=["nas:shoots/day"])
    carried = pair.wire.bytes()
    assert a.run("verify", "nas:shoots/day").out.startswith("Verified: 10 files")
    assert pair.wire.bytes() - carried < 200_000

    copy = share / "day/A001"
    edit(copy / CLIP, 5000, keep_time=True)
    (copy / "PRIVATE/M4ROOT/EMPTY").unlink()
    (copy / "MISC").rmdir()
    make_tree(copy, {"DCIM/new.JPG": "x", ".DS_Store": "x", "DCIM/._new.JPG": "x"})
    (copy / "PRIVATE/M4ROOT/MEDIAPRO.XML").unlink()
    (copy / "PRIVATE/M4ROOT/MEDIAPRO.XML").symlink_to(a.files / "A001/PRIVATE/M4ROOT/MEDIAPRO.XML")
    wanted = {CLIP: "changed", "PRIVATE/M4ROOT/EMPTY": "missing", "MISC": "missing",
              "DCIM/new.JPG": "new", "PRIVATE/M4ROOT/MEDIAPRO.XML": "unchecked"}
    assert findings(a, "nas:shoots/day/A001") == findings(a, copy) == wanted
    assert a.run("verify", copy, code=1).out.splitlines()[-1] == (
        "Not verified: 1 changed, 2 missing, 1 new, 1 unchecked, 2 unchanged.")
    for place, cause in [("nas:", "no share"), ("nas:closed", "no share"),
                         ("nas:shoots/..", "refused"),
                         ("nas:shoots/day/closed", "refused"), ("A001", "no history")]:
        assert cause in a.run("verify", place, code=1).err

    history = share / "day/A002/ascmhl"
    [manifest] = history.glob("*.mhl")
    manifest.write_text(manifest.read_text().replace("Fourwire", "Fivewire"))
    assert "has changed since its chain" in a.run("verify", "nas:shoots/day", code=1).err
    (history / "ascmhl_chain.xml").unlink()
    assert "lost its chain" in a.run("verify", "nas:shoots/day", code=1).err

    a.run("send", "A001", "nas:shoots/sent", "--receipt", "sent.xxh")
    for place in ("nas:shoots/sent", "nas:shoots/sent/A001"):
        assert findings(a, place, "--list", "sent.xxh", code=0) == {}
    edit(share / "sent/A001" / CLIP, 0)
    shutil.copy(a.files / "sent.xxh", share / "sent/receipt")
    assert findings(a, "nas:shoots/sent") == {f"A001/{CLIP}": "changed"}


def test_other_lists_and_bad_ones(lab):
    a = lab.node(lab.host("desk")).up()
    folder = make_tree(a.files / "f", {"sub/é": "one", "two": "two"})
    md5 = f"<md5>{hashlib.md5(b'one').hexdigest().upper()}</md5>"
    xxh32, xxh64 = (a.host.run("xxhsum", kind, folder / "two").stdout.split()[0]
                    for kind in ("-H0", "-H1"))
    one = ("sub/é", f"<size>3</size>{md5}")

    def check(text, code, name="list.mhl"):
        (folder / name).write_bytes(os.fsencode(text))
        result = a.run("verify", folder, code=code)
        (folder / name).unlink()
        return result.text

    for two in (f"<xxhash>{int(xxh32, 16)}</xxhash>", f"<xxhash64be>\n {xxh64} </xxhash64be>",
                f"<xxhash64>{bytes.fromhex(xxh64)[::-1].hex()}</xxhash64>",
                f"<sha1>{hashlib.sha1(b'two').hexdigest()}</sha1>"):
        check(old_list(one, ("./two", two)), 0)
    windows = old_list((unicodedata.normalize("NFD", "sub\\é"), md5), ("two", two))
    check("\ufeff\r\n" + windows.replace("\n", "\r\n"), 0, "LIST.MHL")
    check(old_list(one, ("two", two), encoding="UTF-16").encode("utf-16"), 0)
    sums = "".join(f"{hashlib.sha256(text).hexdigest().upper()} *./{path}\r\n\r\n"
                   for path, text in (("sub/é", b"one"), ("two", b"two")))
    check("\ufeff" + sums, 0, "sums.txt")
    assert "two: changed" in check(old_list(one, ("two", md5)), 1)
    assert "two: unchecked" in check(old_list(one, ("two", "<null/>")), 1)

    os.mkfifo(a.files / "outside")  # to open it would hang
    (folder / "link").symlink_to(a.files)
    assert "link/outside: missing" in check(old_list(one, ("link/outside", md5)), 1)
    entity = f'<!DOCTYPE hashlist [<!ENTITY e SYSTEM "{a.files}/outside">]>\n<hashlist'
    for text, cause in [
            (old_list(("../outside", md5)), "not a path inside"),
            (old_list((a.files / "outside", md5)), "not a path inside"),
            (old_list(("&e;", md5)).replace("<hashlist", entity), "DOCTYPE"),
            (old_list(one)[:-20], "cut short"), ("", "is empty"), (old_list(), "name no file"),
            (old_list(("a", "<md5>12</md5>")), "line 2: a hash"), ("<html/>", "not a hash list"),
            (old_list(("a" * 5000, md5)), "over the limit"),
            (old_list(("a", "<x>" * 100)), "64 levels"),
            (old_list(("a", "<x " + "".join(f'a{n}="" ' for n in range(10 ** 5)) + "/>")),
             "128 KiB")]:
        assert cause in check(text, 1)
    with (folder / "huge.mhl").open("wb") as huge:
        huge.truncate(2 << 30)
    assert "over the limit of 1" in a.run("verify", folder, code=1).err
