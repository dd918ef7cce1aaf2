"""A peer's shares, managed from here; and this node's, edited by command."""

import json
import os
import stat
import subprocess

import volumes
from netlab.node import BUILD, REPOSITORY
from trees import make_tree


def names(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")
            if ".fourwire-trash" not in str(path)}


def lines(result):
    return [json.loads(line) for line in result.out.splitlines()]


def cause(node, *words):
    return lines(node.run(*words, "--json", code=1))[-1]["cause"]


def test_shares_are_added_and_removed_and_the_rest_of_the_config_stays(pair):
    desk, nas = pair.a, pair.b
    folder = make_tree(nas.files / "a ; # b", {"x": "x", "private/y": "y"})
    written = ("\ufeff; mine\n" + nas.config.read_text() + "\n[shares]  ; quick ones\n# old\n"
               f"Old = {nas.files}/old\n[Share  OLD]\n; why\nwritable = no").replace("\n", "\r\n")
    nas.config.write_bytes(written.encode())
    nas.config.chmod(0o640)
    nas.run("share", "add", "pool", folder.name, "--writable", "--peers", "desk,later")
    nas.run("share", "add", "private", folder / "private", "--peers", "none")
    assert nas.config.read_bytes().startswith(written.encode())
    assert b"\n" not in nas.config.read_bytes().replace(b"\r\n", b"")
    assert stat.S_IMODE(nas.config.stat().st_mode) == 0o640
    assert [line.get("path") for line in lines(desk.run("ls", "nas:pool", "--json"))] == ["x", None]
    assert lines(nas.run("share", "list", "--json"))[0]["shares"][1] == {
        "name": "pool", "path": str(folder), "writable": True, "peers": ["desk", "later"]}

    before = nas.config.read_bytes()
    (nas.files / "two\nlines").mkdir()
    for words, code, said in [
        (["add", "POOL", folder], 1, "exists"),
        (["add", "inbox", folder], 2, "no share can be named"),
        (["add", "a]\n[node", folder], 2, "name"),
        (["add", "new", folder / "x"], 1, "not a folder"),
        (["add", "new", folder / "gone"], 1, "No such file"),
        (["add", "new", "two\nlines"], 2, "line break"),
        (["add", "new", folder, "--peers", ""], 2, "names nobody"),
        (["remove", "new"], 1, "no share 'new'"),
        (["remove", "private"], 1, "inside the share 'pool'"),
    ]:
        assert said in nas.run("share", *words, code=code).err
    assert nas.config.read_bytes() == before

    for name in "old", "pool", "private":
        nas.run("share", "remove", name)
    left = nas.config.read_bytes()
    assert all(comment in left for comment in (b"; mine", b"; quick ones", b"# old", b"; why"))
    assert cause(desk, "ls", "nas:pool") == "no_share"
    assert names(folder) == {"x", "private", "private/y"}


def test_a_share_is_listed_and_rearranged_from_another_node(pair):
    desk, nas = pair.a, pair.b
    deep = "/".join("d" * 20)
    pool = make_tree(nas.files / "pool", {"a": "1" * 1234, "b": "2", f"{deep}/leaf": "3"})
    other = make_tree(nas.files / "other", {"kept": "4"})
    for share in pool, other:
        nas.run("share", "add", share.name, share, "--writable")
    listed = lines(desk.run("ls", "-R", "nas:pool", "--json"))[:-1]
    assert {entry["path"] for entry in listed} == names(pool)
    assert " 1234 " in desk.run("ls", "-lR", "nas:pool").out

    desk.run("mkdir", "nas:pool/x/y", "nas:pool/x/y")
    desk.run("mv", "nas:pool/a", "nas:pool/x/renamed")
    desk.run("mv", "nas:pool/x", "nas:pool/d", "nas:other")
    assert names(pool) == {"b"} and (other / "x/renamed").stat().st_size == 1234
    assert cause(desk, "mv", "nas:pool/b", "nas:other/kept") == "exists"
    assert cause(desk, "mv", "nas:pool/b", "nas:other/typo/") == "not_found"
    assert cause(desk, "mv", "nas:pool/gone", "nas:other") == "not_found"
    assert "inside it" in desk.run("mv", "nas:other/x", "nas:other/x/y", code=1).err
    assert (other / "kept").read_text() == "4" and (pool / "b").read_text() == "2"

    spaces = lines(desk.run("df", "nas:", "--json"))[0]["shares"]
    volume = os.statvfs(pool)
    assert [(space["share"], space["size"]) for space in spaces] == [
        (name, volume.f_blocks * volume.f_frsize) for name in ("pool", "other")]


def test_managing_a_share_stays_within_its_rights(pair):
    desk, nas = pair.a, pair.b
    pool = make_tree(nas.files / "pool", {"x/secret/s": "s", "x/plain": "p", "seen/r": "r"})
    outside = make_tree(nas.files / "outside", {"o": "o"})
    (pool / "link").symlink_to(outside)
    nas.run("share", "add", "pool", pool, "--writable")
    nas.run("share", "add", "secret", pool / "x/secret", "--peers", "none")
    nas.run("share", "add", "seen", pool / "seen")
    make_tree(nas.inbox, {"sent": "i"})
    before = names(nas.files)
    for path in ["pool", "pool/x", "pool/x/secret", "pool/x/secret/s", "secret/s", "seen/r",
                 "pool/seen/r", "pool/link/o", "pool/../outside/o", "inbox/sent", "sent"]:
        desk.run("mv", f"nas:{path}", "nas:pool/taken", code=1)
    for path in ["seen/new", "pool/seen/new", "pool/x/secret/new", "pool/link/new", "inbox/new",
                 "pool/.fourwire-trash-0"]:
        desk.run("mkdir", f"nas:{path}", code=1)
        desk.run("mv", "nas:pool/x/plain", f"nas:{path}", code=1)
    assert names(nas.files) == before and names(nas.inbox) == {"sent"}
    assert "secret" not in desk.run("ls", "-R", "nas:pool").out + desk.run("df", "nas:").out


def test_a_name_is_respelt_on_a_volume_that_merges_case(pair):
    card = volumes.exfat(pair.b.host, pair.b.files / "card")
    make_tree(card, {"take/one": "1", "two": "2"})
    pair.b.run("share", "add", "card", pair.b.files / "card", "--writable")
    pair.a.run("mv", "nas:card/take", "nas:card/TAKE")
    assert cause(pair.a, "mv", "nas:card/TAKE/one", "nas:card/TWO") == "exists"
    assert names(card) == {"TAKE", "TAKE/one", "two"} and (card / "two").read_text() == "2"

    # These are two names to exFAT, and one to a Mac.
    make_tree(card, {"caf\u00e9": "3", "CAFE\u0301": "4"})
    assert cause(pair.a, "mv", "nas:card/caf\u00e9", "nas:card/cafe\u0301") == "exists"
    assert (card / "CAFE\u0301").read_text() == "4"


def test_the_shell_completes_a_peers_paths_as_text(pair):
    pool = make_tree(pair.b.files / "pool", {"day 1/a": "", "d$(reboot)": "", "d\x1b[2J": ""})
    pair.b.run("share", "add", "pool", pool)
    script = """source "$1/fourwire.bash"; compopt() { :; }; COMP_WORDBREAKS=:
        COMP_LINE=$2 COMP_POINT=${#2}; _fourwire; printf '%s\\n' "${COMPREPLY[@]}" """
    env = {**os.environ, **pair.a.env, "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    for line, offered in [("nas:p", {"pool/"}), (r"nas:pool/day\ 1/", {r"pool/day\ 1/a"}),
                          ("nas:pool/d", {r"pool/day\ 1/", r"pool/d\$\(reboot\)"})]:
        argv = ["bash", "-c", script, "bash", REPOSITORY / "packaging/completion"]
        done = subprocess.run([*argv, f"fourwire get {line}"], env=env, text=True,
                              capture_output=True, check=True)
        assert set(done.stdout.splitlines()) == offered
