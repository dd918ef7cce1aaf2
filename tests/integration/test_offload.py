"""`fourwire offload`, and above all its last line."""

import hashlib
import os
import signal
import stat
from types import SimpleNamespace

import volumes
from cards import CLIP, contents, findings, generations, make_card, offload
from netlab import stop_processes, wait_for
from trees import MiB, edit, make_file, make_tree, snapshot, temporaries


def drive(node, name, size="256m"):
    """A device of its own: its path for the node, and the test's way into it."""
    return node.files / name, node.host.tmpfs(node.files / name, size)


def test_copies_histories_and_second_cards(pair):
    a, inbox = pair.a, pair.b.inbox
    raid, on_raid = drive(a, "raid")
    card = make_card(a.files / "A001")
    make_tree(card, {".fseventsd/log": "the system's", ".DS_Store": "the Finder's",
                     "DCIM/._x": "a Mac's"})
    before = snapshot(card)
    both = [raid / "day", "nas:day"]
    copies = [on_raid / "day/A001", inbox / "day/A001"]

    result = offload(a, card, "--report", "A001.html", "--reread-source", to=both)
    assert result.last.startswith("2 copies are verified, and the card may be erased.")
    assert ".fseventsd: left out" in result.err and "left out" in result.last
    assert snapshot(card) == before
    wanted = {path: data for path, data in contents(card).items() if "fseventsd" not in path}
    for copy in copies:
        assert contents(copy) == wanted
        [listed] = generations(copy)
        assert set(listed) == set(wanted) - {".DS_Store"}
    digest = a.host.run("xxhsum", "-H2", card / CLIP).stdout.split()[0]
    assert listed[CLIP] == {"xxh128": (digest, "original")}
    page = (a.files / "A001.html").read_text()
    assert digest in page and "nas:day" in page and "a &#38; &#60;b&#62; é.JPG" in page

    # The same card with one more clip, and another hash, goes on in the same history.
    make_file(card / "PRIVATE/M4ROOT/CLIP/C0003.MP4", MiB, 3)
    (copies[1] / ".DS_Store").write_text("someone has looked")
    offload(a, card, "--hash", "MD5", "--report", "A001.html", to=both)
    assert (a.files / "A001.html.1").read_text() == page
    for copy in copies:
        second = generations(copy)[1]
        assert second[CLIP] == {"md5": (hashlib.md5(wanted[CLIP]).hexdigest(), "verified"),
                                "xxh128": (digest, "verified")}
        assert second["PRIVATE/M4ROOT/CLIP/C0003.MP4"]["md5"][1] == "original"
        assert findings(a, copy if copy.is_relative_to(inbox) else raid / "day/A001", code=0) == {}

    # Other cards of that name: alike in all but one byte, and with no name in common.
    alike = make_card(a.files / "second/A001", clips=4)
    (alike / "PRIVATE/M4ROOT/CLIP/C0003.MP4").write_bytes(
        (card / "PRIVATE/M4ROOT/CLIP/C0003.MP4").read_bytes())
    edit(alike / CLIP, MiB // 2, keep_time=True)
    unlike = make_tree(a.files / "third/A001", {"DCIM/other.JPG": "other"})
    kept = [snapshot(copy) for copy in copies]
    for other in (alike, unlike):
        for place in both:
            result = offload(a, other, to=[raid / "fresh", place], code=1)
            assert "another card" in result.last and "--as NAME" in result.last
            assert "overwrite" not in result.text
    assert [snapshot(copy) for copy in copies] == kept and not (on_raid / "fresh").exists()
    offload(a, alike, "--as", "A002", to=both)
    assert contents(inbox / "day/A002") == contents(alike)

    # What another node put in the inbox is neither named nor compared.
    make_tree(inbox / "private/A001", {"secret.txt": "x"})
    assert "secret" not in offload(a, card, to=["nas:private"], code=1).text


def test_what_counts_as_a_copy(pair):
    a = pair.a
    raid, on_raid = drive(a, "raid")
    card = make_card(a.files / "card", size=10)
    for places in ([raid / "one", raid / "two"], ["nas:one", "nas:two"], ["nas:same", "NAS:same/"],
                   [a.files / "here", "nas:here"]):
        last = offload(a, card, to=places, code=1).last
        assert "one device, and count as one" in last and "1 copy is verified" in last
    assert contents(pair.b.inbox / "two/card") == contents(on_raid / "two/card") == contents(card)
    last = offload(a, card, to=[raid / "one", raid / "two", "nas:one"]).last
    assert last.startswith("2 copies") and "count as one" in last
    assert "no second copy" in offload(a, card, to=["nas:one"]).last
    for places in [raid / "one"], [raid / "one", drive(a, "second")[0]]:
        assert "all in memory" in offload(a, card, to=places, code=1).last
    offload(a, card, to=[card / "DCIM", "nas:x"], code=2)
    assert not (card / "DCIM/card").exists()
    assert "on the card" in offload(a, card, "--report", card / "r.html", to=["nas:x"], code=2).last
    assert "not a report" in offload(a, card, "--report", card / CLIP, to=["nas:x"], code=2).last
    assert not (pair.b.inbox / "x").exists()

    # A source is no copy of itself, by whatever way it is reached.
    (a.files / "alias/card").mkdir(parents=True)
    a.host.run("mount", "--bind", card, a.files / "alias/card")
    assert "itself" in offload(a, card, to=["./alias"], code=2).last
    assert "itself" in offload(a, pair.b.inbox / "two/card" / CLIP, code=2,
                               to=[f"nas:two/card/{os.path.dirname(CLIP)}"]).last
    assert not generations(card)

    offload(a, card / CLIP, to=[raid / "loose", "nas:loose"])
    assert list(generations(pair.b.inbox / "loose")[0]) == ["C0001.MP4"]

    pair.b.down()
    last = offload(a, card, to=[raid / "alone", "nas:alone"], code=3).last
    assert "nas:alone" in last and "1 copy is verified" in last
    assert findings(a, raid / "alone/card", code=0) == {}


def test_what_was_not_copied_forbids_erasing(lab):
    a = lab.node(lab.host("desk")).up()

    def refused(name, spoil, reason):
        card = make_card(a.files / name, size=10)
        spoil(card)
        assert reason in offload(a, card, to=["./out"], code=1).last
        assert (a.files / "out" / name / CLIP).read_bytes() == (card / CLIP).read_bytes()
        return a.files / "out" / name

    assert not generations(refused("fifo", lambda card: os.mkfifo(card / "pipe"), "FIFO"))
    assert not generations(refused("file", lambda card: make_file(card / "x", 9).chmod(0), "x: "))
    assert not generations(refused("folder", lambda card: (card / "DCIM").chmod(0), "DCIM: "))
    refused("part", lambda card: make_file(card / f".fourwire-{'0' * 32}.part", 9), "never copied")
    for number, (name, cause) in enumerate([(b"a\x01", "control"), (b"a\xff", "not UTF-8")]):
        copy = refused(f"name{number}", lambda card: make_tree(card, {name: "x"}), cause)
        assert CLIP in generations(copy)[0] and (copy / os.fsdecode(name)).exists()
    (a.files / "empty").mkdir()
    assert "is the card mounted" in offload(a, "empty", to=["./out"], code=1).last

    # A source with a history is held to it.
    odd = {"tab\tand\r\nline ]]>": "x", " spaces ": "y"}
    card = make_tree(make_card(a.files / "first", size=10), odd)
    os.link(card / CLIP, card / "linked")
    card.chmod(0o555)
    offload(a, card, to=["./out"])
    card = a.files / "out/first"
    assert {*odd, "linked"} < set(generations(card)[0]) and findings(a, card, code=0) == {}
    edit(card / CLIP, 1)
    assert "history says" in offload(a, card, to=["./changed"], code=1).last
    assert generations(a.files / "changed/first")[1][CLIP]["xxh128"][1] == "failed"
    (card / CLIP).unlink()
    (card / "linked").unlink()
    assert "not on the card" in offload(a, card, to=["./missing"], code=1).last
    edit(next((card / "ascmhl").glob("*.mhl")), 200, b"0")
    assert "cannot use the hash list" in offload(a, card, to=["./damaged"], code=1).last
    assert contents(a.files / "damaged/first") == contents(card)


def test_interruptions(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    a, inbox = pair.a, pair.b.inbox
    card = make_card(a.files / "reader/A001", clips=3, size=6 * MiB)
    shim(a, card.parent, READ_MBPS=40)
    pair.up()
    raid, on_raid = drive(a, "raid")

    def begin(folder):
        job = a.start("offload", card, "--to", raid / folder, "--to", f"nas:{folder}")
        wait_for(lambda: (inbox / folder).exists() and temporaries(inbox / folder), "a clip",
                 every=0.005)
        return job

    job = begin("cancelled")
    job.signal(signal.SIGINT)
    assert job.wait(code=None).out.splitlines()[-1].startswith("Do not erase the card: interrupted")
    other = make_card(a.files / "other/A001", seed=1, clips=3, size=6 * MiB)
    assert "another card" in offload(a, other, to=["nas:cancelled"], code=1).last
    offload(a, card, to=[raid / "cancelled", "nas:cancelled"])
    assert contents(inbox / "cancelled/A001") == contents(card)

    job = begin("restarted")
    a.kill("transfer")
    assert "2 copies are verified" in job.wait().out.splitlines()[-1]

    job = begin("grown")
    make_tree(card, {"late.MP4": "recorded meanwhile"})
    assert "late.MP4: it appeared" in job.wait(code=1).out.splitlines()[-1]
    assert not generations(inbox / "grown/A001")

    small, on_small = drive(a, "small", "8m")
    last = offload(a, card, to=["nas:full", small], code=1).last
    assert "No space" in last and "1 copy is verified" in last
    assert findings(a, inbox / "full/A001", code=0) == {} and not generations(on_small / "A001")
    a.host.run("mount", "-o", "remount,size=64m", small)
    stored = a.json("offload", card, "--to", "nas:full", "--to", small, "--detach")
    assert "2 copies are verified" in a.run("wait", stored["id"]).out.splitlines()[-1]
    assert contents(on_small / "A001") == contents(card)


def test_a_stalled_destination_holds_up_no_other(pair):
    a, b = pair.a, pair.b
    raid, on_raid = drive(a, "raid")
    card = make_card(a.files / "A001", size=40 * MiB)
    pair.wire.shape(100)
    job = a.start("offload", card, "--to", raid, "--to", "nas:")
    wait_for(lambda: temporaries(b.inbox), "a clip", every=0.005)
    stalled = b.pid("transfer")
    stop_processes(stalled)
    try:
        wait_for(lambda: generations(on_raid / "A001"), "the other copy", timeout=30)
    finally:
        pair.wire.shape(None)
        os.kill(stalled, signal.SIGCONT)
    assert "2 copies are verified" in job.wait().out.splitlines()[-1]
    assert contents(b.inbox / "A001") == contents(card)


def test_a_stored_offload(pair):
    a, b = pair.a, pair.b
    raid, on_raid = drive(a, "raid")
    card = make_card(a.files / "A001", size=10)
    b.down()
    jobs = [a.json("offload", card, "--to", raid / day, "--to", f"nas:{day}", "--detach")["id"]
            for day in ("one", "two")]
    a.run("pause", jobs[1])
    wait_for(lambda: generations(on_raid / "one/A001"), "the local copy, while the peer is away")
    b.up()
    assert "2 copies are verified" in a.run("wait", jobs[0]).out.splitlines()[-1]
    assert len(generations(on_raid / "one/A001")) == len(generations(b.inbox / "one/A001")) == 1

    card.rename(a.files / "taken out")
    make_card(card, size=11)
    a.run("resume", jobs[1])
    last = a.run("wait", jobs[1], code=1).out.splitlines()[-1]
    assert last.startswith("Do not erase the card") and "not the card that this job" in last
    assert not (b.inbox / "two").exists()


def test_an_exfat_card(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    a, inbox = pair.a, pair.b.inbox
    card = a.files / "SONY"
    on_card = make_card(volumes.exfat(a.host, card), size=6 * MiB, photo="é.JPG")
    shim(a, card, READ_MBPS=40)
    pair.up()
    raid, on_raid = drive(a, "raid")
    assert stat.S_IMODE((on_card / CLIP).stat().st_mode) == 0o777
    last = offload(a, card, to=[raid, "nas:"]).last
    assert last == ("2 copies are verified, and the card may be erased. "
                    f"But {raid} is in memory, so a restart loses that copy.")
    for copy in (on_raid / "SONY", inbox / "SONY"):
        assert contents(copy) == contents(on_card)
        assert {stat.filemode(path.stat().st_mode) for path in [copy, *copy.rglob("*")]} == {
            "-rw-r--r--", "drwxr-xr-x"}
    assert "also holds DCIM/" in offload(a, card / "PRIVATE", to=[raid, "nas:"], code=1).last
    offload(a, card / "PRIVATE", card / "DCIM", card / "MISC", to=[raid, "nas:"])
    assert "on the card itself" in offload(a, card / "DCIM", to=[card / "MISC"], code=2).last

    job = a.start("offload", card, "--to", raid / "pulled", "--to", "nas:pulled")
    wait_for(lambda: (inbox / "pulled").exists() and temporaries(inbox / "pulled"), "a clip",
             every=0.005)
    a.host.run("umount", "--force", "--lazy", card)
    last = job.wait(code=1).out.splitlines()[-1]
    assert "is gone; put the card back" in last and "No copy is verified" in last
    assert not generations(inbox / "pulled/SONY")


def test_a_drive_that_corrupts(lab, shim):
    a = lab.node(lab.host("desk"))
    bad, flag, server = a.files / "bad", a.files / "rot", SimpleNamespace(env={})
    shim(server, a.files / "bad.backing", ROT=flag)
    on_bad = volumes.caching_bindfs(a.host, bad, server.env)
    a.up()
    card = make_card(a.files / "card")
    flag.touch()
    last = offload(a, card, to=["./good", bad], code=1).last
    assert str(bad) in last and "1 copy is verified" in last
    assert not (on_bad / "card" / CLIP).exists() and not generations(on_bad / "card")
    assert findings(a, "good/card", code=0) == {}
    flag.unlink()
    offload(a, card, to=["./good", bad])
    assert contents(a.files / "bad.backing/card") == contents(card)


def test_a_reader_that_gives_other_bytes(lab):
    """The first reading is of the kernel's pages, and the second of what lies beneath them."""
    a = lab.node(lab.host("desk"))
    card, beneath = a.files / "card", a.files / "card.backing"
    on_card = volumes.caching_bindfs(a.host, card, {})
    make_card(beneath)
    a.up()
    first = contents(on_card)
    edit(beneath / CLIP, 5, keep_time=True)
    assert contents(on_card) == first
    result = offload(a, card, "--reread-source", to=["./out"], code=1)
    assert f"{CLIP}: a second reading gave other bytes" in result.err
    assert "No copy is verified" in result.last and not generations(a.files / "out/card")
