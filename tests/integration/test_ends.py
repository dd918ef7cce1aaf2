"""The ends of a job: local folders, several sources and globs on a peer, and two peers."""

import signal
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from netlab import wait_for
from rawpeer import Closed, RawSource, Verdict
from sending import running_jobs
from trees import assert_same, make_file, make_tree, temporaries

MIB = 1 << 20


def refusal(node, *args, **options):
    result = node.run(*args, code=None, **options)
    assert result.code, result.text
    return result.err


def await_done(node, size):
    wait_for(lambda: any(job["bytes_done"] > size for job in running_jobs(node)),
             f"{size} bytes to be done")


def make_shoot(root):
    make_tree(root, {f"day{n % 3}/clip{n}": f"clip {n}" for n in range(300)})
    make_file(root / "large.mov", 5 * MIB + 7)
    (root / "link").symlink_to("large.mov")
    return root


def test_a_local_folder_is_a_destination(lab):
    desk = lab.node(lab.host("desk"))
    desk.run("up", "--detach")
    shoot, ssd = make_shoot(desk.files / "shoot"), desk.files / "ssd"
    summary = desk.json("send", "shoot", "ssd/", cwd=desk.files)
    assert (summary["files"], summary["destination"]) == (302, f"{ssd}/shoot")
    assert_same(shoot, ssd / "shoot")
    assert desk.json("get", shoot, ssd)["skipped"] == 302
    (shoot / "day0/clip0").write_text("changed")
    assert "on this machine: it exists and differs" in refusal(desk, "send", shoot, ssd)
    desk.run("send", "--overwrite", shoot, ssd)
    assert_same(shoot, ssd / "shoot")
    assert [old.read_text() for old in ssd.glob(".fourwire-trash-*/**/clip0")] == ["clip 0"]
    (shoot / "day0/clip3").unlink()
    desk.run("send", "--mirror", shoot, ssd)
    assert_same(shoot, ssd / "shoot")
    assert [old.read_text() for old in ssd.glob(".fourwire-trash-*/**/clip3")] == ["clip 3"]
    desk.run("send", "--name", "piped", "--command", "echo hello", ssd)
    assert (ssd / "piped").read_text() == "hello\n"

    (desk.files / "alias").symlink_to("shoot")
    make_tree(desk.files, {"x/x/file": "kept"})
    for args, reason in [(("shoot", "ssd"), "with the colon"),
                         (("shoot", "./"), "its own copy"),
                         (("shoot", "shoot/"), "into itself"),
                         (("shoot", "alias/day1/new"), "into itself"),
                         (("x/x", "./"), "inside the copy"),
                         (("shoot", "gone/backup"), "gone is missing")]:
        assert reason in refusal(desk, "send", *args, cwd=desk.files)

    make_file(desk.files / "long.mov", 16 * MIB)
    job = desk.start("send", "--limit", "8M", desk.files / "long.mov", ssd)
    await_done(desk, 2 * MIB)
    job.signal(signal.SIGINT)
    job.wait(1)
    assert desk.json("send", desk.files / "long.mov", ssd)["wire_bytes"] < 15 * MIB
    assert_same(desk.files / "long.mov", ssd / "long.mov")
    assert not temporaries(ssd)


def test_an_unmounted_drive_is_refused(lab):
    host = lab.host("desk")
    usual = Path("/run/media/ann/SSD")
    host.path(usual).mkdir(parents=True)
    desk = lab.node(host)
    make_tree(desk.files, {"shoot/a": "a"})
    shoot, drive = desk.files / "shoot", desk.files / "drive"
    mounted = host.tmpfs(drive)
    desk.up()
    for folder in usual, usual / "june", usual.with_name("Other"):
        assert "no drive is mounted" in refusal(desk, "send", shoot, folder)
    desk.run("send", shoot, drive / "june")
    assert_same(shoot, mounted / "june/shoot")
    desk.down()
    host.run("umount", drive)
    assert "is not mounted" in refusal(desk.up(), "send", shoot, drive / "june")
    assert not list(drive.iterdir()) and not list(host.path(usual).iterdir())


def test_get_takes_several_sources_and_globs(pair):
    desk, nas = pair.a, pair.b
    make_tree(nas.files, {name: name for name in [
        "pool/a.mov", "pool/é.mov", "pool/.hidden.mov", "pool/x/y", "pool/take[1].wav",
        "pool/take1.wav", "pool/d1/c.mov", "pool/d2/e.mov", "pool/private/p.mov", "other/z"]})
    (nas.files / "pool/link").symlink_to("private")
    nas.configure(f"[share pool]\npath = {nas.files}/pool\n"
                  f"[share other]\npath = {nas.files}/other\n"
                  f"[share private]\npath = {nas.files}/pool/private\npeers = nobody\n")
    nas.reload()

    def get(*sources):
        folder = Path(tempfile.mkdtemp(dir=desk.files))
        desk.run("get", *sources, folder)
        return sorted(path.name for path in folder.iterdir())
    assert get("nas:pool/*.mov", "nas:pool/x", "nas:other/z") == ["a.mov", "x", "z", "é.mov"]
    assert get("nas:pool/?.mov", "nas:pool/.*") == [".hidden.mov", "a.mov", "é.mov"]
    assert get("nas:pool/take[1].wav") == ["take[1].wav"]
    assert get("nas:pool/take[0-9].wav") == ["take1.wav"]
    assert get("nas:pool/*/*.mov") == ["c.mov", "e.mov"]
    assert desk.run("get", "nas:pool/a*", "-").out == "pool/a.mov"
    for args, reason in [(("nas:pool/x", "nas:pool/*.mxf", "new"), "nothing matches"),
                         (("nas:pool/priv*", "new"), "nothing matches"),
                         (("nas:pool/*.mov", "-"), "only one file"),
                         (("nas:pool/x", "./local", "new"), "all be on one machine")]:
        assert reason in refusal(desk, "get", *args, cwd=desk.files)
    assert not (desk.files / "new").exists()


def test_two_peers_are_the_ends(make_pair):
    """`nas` and `vault` have no wire between them, and are not paired with each other."""
    pair = make_pair("thunderbolt", up=False)
    desk, nas, lab = pair.a, pair.b, pair.lab
    host = lab.host("vault")
    lab.wire(desk.host, host, "ethernet")
    vault = lab.node(host)
    desk.pair(vault)
    pool = nas.files / "pool"
    shoot = make_shoot(pool / "shoot")
    nas.configure(f"[share pool]\npath = {pool}\nwritable = true\n")
    small = host.tmpfs(vault.files / "small", "1m")
    vault.configure(f"[share small]\npath = {vault.files}/small\nwritable = true\n")
    pair.up()
    vault.up()
    desk.wait_route(vault, "ethernet")

    assert "large.mov" in desk.run("send", "-n", "nas:pool/shoot", "vault:").out
    summary = desk.json("send", "--verify", "nas:pool/shoot", "vault:")
    assert (summary["files"], summary["destination"]) == (302, "inbox/shoot")
    assert_same(shoot, vault.inbox / "shoot")
    assert desk.json("get", "nas:pool/sh*", "vault:")["skipped"] == 302
    (shoot / "day0/clip0").write_text("changed")
    assert "on vault: it exists and differs" in refusal(desk, "send", "nas:pool/shoot", "vault:")
    desk.run("send", "--overwrite", "nas:pool/shoot", "vault:")
    assert_same(shoot, vault.inbox / "shoot")
    (shoot / "day0/clip3").unlink()
    (shoot / "large.mov").rename(shoot / "day1/large.mov")
    result = desk.run("send", "--mirror", "-v", "nas:pool/shoot", "vault:")
    assert "shoot/day0/clip3" in result.text and "moved" in result.text
    assert_same(shoot, vault.inbox / "shoot")
    (shoot / "day1/large.mov").rename(shoot / "large.mov")
    desk.run("send", "--exclude", "day*", "nas:pool/shoot", "nas:pool/again")
    assert sorted(path.name for path in (pool / "again/shoot").iterdir()) == ["large.mov", "link"]
    for args, reason in [(("nas:pool/shoot", "nas:pool"), "one within the other"),
                         (("nas:pool/sh*", "nas:pool/shoot/day0"), "one within the other"),
                         (("nas:pool/missing", "vault:new"), "on nas: "),
                         (("nas:pool/shoot", "vault:small"), "No space")]:
        assert reason in refusal(desk, "send", *args)
    assert not (small / "shoot/large.mov").exists()

    long = make_file(pool / "long.mov", 24 * MIB)
    job = desk.start("send", "--json", "--limit", "8M", "nas:pool/long.mov", "vault:")
    for step, node in enumerate((nas, vault, desk), 1):
        await_done(desk, step * 5 * MIB)
        node.kill("transfer")
    job.wait()
    assert_same(long, vault.inbox / "long.mov")
    wait_for(lambda: not running_jobs(nas) and not running_jobs(vault), "both peers' jobs to end")
    assert not temporaries(vault.inbox) and not (vault.inbox / "new").exists()

    with closing(RawSource(nas)) as source:
        job = desk.start("send", "--overwrite", "nas:pool/asked", "vault:")
        stream = source.accept(job, features=["between-peers"])
        assert stream.whole("asked", b"fine").verdict == Verdict.DONE
        with suppress(Closed):
            stream.whole("long.mov", b"not asked for", replace=True)
        assert "not asked for" in source.hang_up(job).err
    assert_same(long, vault.inbox / "long.mov")
