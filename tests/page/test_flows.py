"""Every flow of the page, in a real browser, with names that hold HTML."""

import os
from types import SimpleNamespace

import pytest

from netlab import wait_for
from netlab.browser import CONTROL, SHIFT, Browser, Page
from trees import MiB, assert_same, make_file, make_tree

HTML = "<img src=x id=injected onerror=alert(1)>"
CLIP = "<b>take \"1\" & 'co' [a].mov"
VIEWS = ["Files", "Jobs", "Wires", "Machines", "Shares", "Trash"]


def go(browser, side, place):
    browser.type(f"#{side} [name=path]", str(place))
    browser.press("Enter")
    browser.see(f"#{side}[aria-busy=false]", timeout=60)


def confirm(browser, verb):
    browser.click("dialog [type=submit]", verb)
    browser.gone("dialog")


@pytest.fixture
def sides(house, browser, request):
    """Two empty folders, `here` on the left and `there`, in the peer's share, on the right."""
    name = request.node.name[5:25]
    made = SimpleNamespace(here=house.desk.files / name, there=house.pool / name,
                           remote=f"nas:pool/{name}")
    made.here.mkdir()
    made.there.mkdir()

    def show():
        go(browser, "left", made.here)
        go(browser, "right", made.remote)
    made.show = show
    return made


def test_send_and_get(browser, sides, shot):
    make_tree(sides.here, {f"{HTML}/a.txt": "a", CLIP: "clip", b"back\\slash \xff": "odd",
                           "--command=x": "dash", "left out": "", ".hidden": ""})
    make_tree(sides.there, {f"from {HTML}": "theirs"})
    sides.show()
    assert browser.texts("#left .status") == ["5 items · 1 hidden"]
    browser.click("#left .row", HTML)
    for name in (CLIP, "back\\slash \\xff", "--command"):
        browser.click("#left .row", name, modifiers=CONTROL)
    browser.click("#left button", "Send")
    shot("send")
    confirm(browser, "Send")
    browser.see("#activity .item:has(.badge.good)", "4 files")
    browser.see("#right .row", CLIP)
    assert_same(sides.here / HTML, sides.there / HTML)
    assert (sides.there / os.fsdecode(b"back\\slash \xff")).read_text() == "odd"
    assert (sides.there / "--command=x").exists() and not (sides.there / "left out").exists()

    (sides.here / CLIP).unlink()
    browser.click("#right .row", f"from {HTML}")
    browser.click("#right .row", CLIP, modifiers=CONTROL)
    browser.click("#right button", "Get")
    confirm(browser, "Get")
    browser.see("#left .row", f"from {HTML}")
    wait_for((sides.here / CLIP).exists)
    assert (sides.here / f"from {HTML}").read_text() == "theirs"
    shot("files")
    browser.click("#right .row", HTML, times=2)
    browser.see("#right .row", "a.txt")


def test_the_keyboard_alone_will_do(browser, sides):
    make_tree(sides.here, {"a/inner": "1", "b": "2", "c": "3", "d": "4"})
    go(browser, "right", sides.remote)
    go(browser, "left", sides.here)
    browser.press("Tab", "Tab", "Tab", "Tab", "Tab", modifiers=SHIFT)
    browser.press("End", "/", "a", "Enter")
    browser.see("#left .row", "inner")
    browser.press("Backspace")
    browser.see("#left .status", "1 selected")
    browser.press("End", "Home", "Enter")
    browser.see("#left .row", "inner")
    browser.press("Backspace")
    browser.see("#left [aria-selected=true]", "a")
    browser.press("c")
    browser.press("ArrowDown", modifiers=SHIFT)
    browser.press("Tab", "Tab", "Tab", "Tab")
    browser.see(":focus", "Send")
    browser.press("Enter")
    browser.see("dialog", "Send 2 items")
    browser.press("Escape")
    browser.gone("dialog")
    browser.press("Enter")
    browser.see("dialog :focus", "Send")
    browser.press("Enter")
    browser.see("#right .status", "2 items")
    assert sorted(os.listdir(sides.there)) == ["c", "d"]
    browser.see("#left :focus", "Send")


def test_folders_are_made_renamed_and_removed(house, browser, sides, shot):
    sides.show()
    for side, folder in (("left", sides.here), ("right", sides.there)):
        browser.click(f"#{side} button", "More")
        browser.click("button", "New folder")
        browser.type("dialog [name=name]", HTML)
        confirm(browser, "Create")
        assert (folder / HTML).is_dir()
    make_tree(sides.there / HTML, {"kept": "1"})
    browser.click("#right .row", HTML)
    browser.click("#right button", "More")
    shot("menu")
    browser.click("button", "Rename")
    browser.type("dialog [name=name]", "<b>june")
    confirm(browser, "Rename")
    browser.click("#right .row", "<b>june")
    browser.click("#right button", "More")
    browser.click("button", "Move to trash")
    confirm(browser, "Move to trash")
    browser.see("#right .note", "empty")
    assert "<b>june/kept" in house.nas.run("trash", "ls").out
    go(browser, "right", f"nas:pool/{HTML}")
    assert "nas" in browser.see("#right .note .bad")


def test_a_failed_job_says_why_and_is_retried(browser, sides, shot):
    make_tree(sides.here, {f"bad {HTML}": "new"})
    make_tree(sides.there, {f"bad {HTML}": "another"})
    sides.show()
    browser.click("#left .row", HTML)
    browser.click("#left button", "Send")
    confirm(browser, "Send")
    browser.see("#activity .item:has(.badge.bad)", "1 failed")
    assert not browser.texts("#activity progress")
    browser.click("#activity .item", f"bad {HTML}", button="Why?")
    assert "differ" in browser.see(".finding.error", HTML)
    shot("why")
    browser.press("Escape")
    (sides.there / f"bad {HTML}").unlink()
    browser.click("#activity .item", f"bad {HTML}", button="Retry")
    browser.see("#activity .item:has(.badge.good)", f"bad {HTML}")
    assert (sides.there / f"bad {HTML}").read_text() == "new"


def test_pause_resume_and_cancel(house, browser, sides, shot):
    name = f"slow {HTML}"
    make_file(sides.here / name, 32 * MiB)
    sides.show()
    browser.click("#left .row", name)
    browser.click("#left button", "Send")
    browser.click("summary")
    browser.type("[name=limit]", "fast")
    browser.click("[type=submit]")
    browser.see("dialog .notice.bad", "fast")
    browser.type("[name=limit]", "1M")
    confirm(browser, "Send")
    browser.see("#activity .item", "left")
    browser.click("nav a", "Wires")
    browser.see(".wire.thunderbolt.chosen:has(.flow)", "bit/s")
    browser.see(".wire.wifi:not(.chosen)")
    shot("wires")
    browser.click("nav a", "Jobs")
    for step, state in (("Pause", "paused"), ("Resume", "running"), ("Cancel", None)):
        browser.click("#jobs button", f"{step} {name}")
        wait_for(lambda: [job["state"] for job in house.desk.json("jobs")["jobs"]
                          if job["action"] == "send"] == [state] * bool(state), state)
    browser.see("#jobs .item", "Cancelled")
    assert not (sides.there / name).exists()


def test_a_mirror_shows_its_dry_run_first(browser, sides, shot):
    make_tree(sides.here / HTML, {"same": "1", "changed": "new", f"new {HTML}": "2"})
    make_tree(sides.there / HTML, {"changed": "older", f"gone {HTML}": "3"})
    sides.show()
    browser.click("#left .row", HTML)
    browser.click("#left button", "Mirror")
    browser.see("dialog", "This is a dry run")
    changes = browser.texts(".change")
    assert changes[0].startswith(f"Remove{HTML}/gone {HTML}")
    assert changes[1].startswith(f"Replace{HTML}/changed")
    assert (sides.there / HTML / f"gone {HTML}").exists()
    shot("mirror")
    confirm(browser, "Mirror")
    browser.see("#activity .item", "1 removed")
    assert_same(sides.here / HTML, sides.there / HTML)

    for path in (sides.here / HTML).iterdir():
        path.unlink()
    browser.click("#left button", "Mirror")
    browser.see("dialog .notice.bad", "empty")
    assert browser.texts("[type=submit]:disabled")
    browser.click("label", "Allow that")
    browser.see("dialog", "This is a dry run")
    assert browser.see(".total.remove strong") == "3"
    browser.click("button", "Cancel")
    assert len(os.listdir(sides.there / HTML)) == 3


def test_what_a_mirror_removed_here_is_restored(browser, sides):
    make_tree(sides.there / "cut", {"kept": "1"})
    gone = make_tree(sides.here / "cut", {HTML: "mine"}) / HTML
    sides.show()
    browser.click("#right .row", "cut")
    browser.click("#right button", "Mirror")
    confirm(browser, "Mirror")
    wait_for(lambda: not gone.exists())
    browser.gone("#activity progress")
    browser.click("#left .row", "cut")
    browser.click("#left button", "More")
    browser.click("button", "Show this folder's trash")
    browser.click("#trash .item", HTML, button="Restore")
    browser.see(".toast", "Restored")
    assert gone.read_text() == "mine"


def test_offload_gives_its_verdict(house, browser, sides, shot):
    card = make_tree(sides.here / f"A001 {HTML}", {f"DCIM/{CLIP}": "footage"})
    drive = house.desk.host.tmpfs(sides.here / "drive")
    sides.show()
    browser.click("#left .row", "A001", times=2)
    browser.see("#left .row", "DCIM")
    browser.click("#left button", "Offload")
    browser.type("dialog :focus", str(sides.here / "drive"))
    shot("offload")
    confirm(browser, "Offload")
    assert "verified" in browser.see("#activity .item:not(:has(progress))", "A001")
    for copy in (drive, sides.there):
        assert (copy / card.name / "DCIM" / CLIP).read_text() == "footage"
        assert (copy / card.name / "ascmhl").is_dir()
    (sides.there / card.name / "DCIM" / CLIP).write_text("damaged")
    browser.click("#right .row", "A001")
    browser.click("#right button", "More")
    browser.click("button", "Check against")
    browser.click("#activity .item:has(.badge.bad)", "verify", button="Why?")
    browser.see(".finding.error", CLIP)
    shot("verify")


def test_files_dropped_from_the_desktop(house, browser, sides, shot):
    clip = make_file(sides.here / CLIP, 5 * MiB)
    folder = make_tree(sides.here / HTML, {"inner/a": "a", "empty": ""})
    sides.show()
    browser.drop("#right .listing", "", clip, folder)
    browser.see("#drops .item:has(.badge.good)", "3 of 3 sent")
    assert (sides.there / CLIP).read_bytes() == clip.read_bytes()
    assert (sides.there / HTML / "inner/a").read_text() == "a"
    assert (sides.there / HTML / "empty").read_text() == ""

    browser.drop(".peer", "nas", clip)
    browser.see("#drops .item:has(.badge.good)", "inbox")
    first = (house.nas.inbox / CLIP).read_bytes()
    make_file(clip, 6 * MiB, seed=1)
    browser.drop(".peer", "nas", clip)
    browser.see("#drops .item:has(.badge.bad)", CLIP)
    assert (house.nas.inbox / CLIP).read_bytes() == first
    shot("drop")
    browser.click("#drops button", "Replace")
    browser.see("#drops .item:has(.badge.good)", "1 of 1 sent")
    assert (house.nas.inbox / CLIP).read_bytes() == clip.read_bytes()


def test_shares_and_the_trash(house, browser, sides, shot):
    shared = make_tree(sides.here / HTML, {CLIP: "first"})
    sides.show()
    browser.click("#left .row", HTML)
    browser.click("#left button", "More")
    browser.click("button", "Share this folder")
    browser.type("dialog [name=name]", HTML)
    browser.click("[type=submit]")
    browser.see("dialog .notice.bad")
    browser.type("dialog [name=name]", "cuts")
    browser.click("label", "Let them write")
    confirm(browser, "Share")
    assert "Read and write" in browser.see("#shares .item", HTML)
    shot("shares")

    make_tree(sides.there, {CLIP: "second"})
    house.nas.run("send", "--overwrite", sides.there / CLIP, "desk:cuts")
    browser.click("nav a", "Trash")
    browser.see("#trash .item", CLIP)
    shot("trash")
    browser.click("#trash .item", CLIP, button="Restore")
    browser.see(".toast", f"Restored {CLIP}")
    assert (shared / CLIP).read_text() == "first"
    browser.see("#trash .item", "by desk")
    browser.click("button", "Restore all")
    confirm(browser, "Restore")
    assert (shared / CLIP).read_text() == "second"
    browser.click("button", "Empty")
    confirm(browser, "Delete for good")
    browser.see("#trash", "The trash is empty")

    browser.click("nav a", "Shares")
    browser.click("#shares button", "Stop sharing cuts")
    confirm(browser, "Stop sharing")
    assert "cuts" not in house.nas.run("ls", "desk:").out


def test_scheduled_jobs(house, browser, sides, shot):
    source = make_tree(sides.here / HTML, {"a": "1"})
    sides.show()
    browser.click("#left .row", HTML)
    browser.click("#left button", "More")
    browser.click("button", "on a schedule")
    browser.type("dialog [name=name]", "nightly")
    browser.type("[name=every]", "often")
    browser.click("[type=submit]")
    browser.see("dialog .notice.bad", "often")
    browser.type("[name=every]", "1h")
    shot("schedule")
    confirm(browser, "Save")
    assert HTML in browser.see("#schedules .item", "Last success")
    assert (sides.there / HTML / "a").exists()

    house.desk.configure("on_failure = true")
    house.desk.reload()
    browser.click("#schedules button", "Pause")
    browser.click("#schedules button", "Resume")
    browser.click("#schedules button", "Edit")
    browser.type("[name=exclude]", "*.tmp")
    browser.click("label", "Mirror")
    browser.click("[type=submit]")
    browser.see("dialog", "already equal")
    assert "mirror" not in house.desk.config.read_text()
    confirm(browser, "Save")
    assert "mirror = yes" in house.desk.config.read_text()
    assert "on_failure = true" in house.desk.config.read_text()
    make_tree(source, {"b": "2", "c.tmp": "3"})
    browser.click("#schedules button", "Run now")
    browser.see("#jobs .item", "1 already there")
    assert sorted(os.listdir(sides.there / HTML)) == ["a", "b"]
    shot("jobs")
    browser.click("#schedules button", "Delete")
    confirm(browser, "Delete")
    assert "nightly" not in house.desk.config.read_text()


def test_pairing_both_ways(house, browser, shot):
    host = house.lab.host("laptop")
    house.lab.wire(house.desk.host, host, "ethernet")
    laptop = house.lab.node(host).up()
    browser.click("nav a", "Machines")
    browser.click("button", "Invite")
    browser.click("[type=submit]")
    invitation = browser.see("textarea[readonly]")
    shot("invite")
    laptop.run("join", input=invitation)
    browser.see(".toast", "Paired with laptop")
    browser.click("button", "Unpair laptop")
    confirm(browser, "Unpair")
    assert "laptop" not in house.desk.run("peers").out

    laptop.run("peer", "remove", "desk")
    browser.click("button", "Join")
    browser.type("[name=invitation]", HTML)
    browser.click("[type=submit]")
    browser.see("dialog .notice.bad")
    browser.type("[name=invitation]", laptop.run("invite").out)
    browser.click("label", "Let it introduce")
    confirm(browser, "Join")
    assert "introducer" in browser.see("#machines .item", "Ethernet")
    shot("machines")
    house.desk.run("peer", "remove", "laptop")
    laptop.down()


def test_an_introduced_peer_beyond_a_router(house, browser):
    desk, nas, host = house.desk, house.nas, house.lab.host("studio")
    near, far = house.wires[1], house.lab.wire(nas.host, host, "ethernet", ipv6=False)
    nas.host.sysctl("net.ipv4.ip_forward", 1)
    desk.host.ip(f"route add {far.b.address} via {near.b.address}")
    host.ip(f"route add {near.a.address} via {far.a.address}")
    studio = house.lab.node(host).up()
    studio.run("join", "--introducer", input=nas.run("invite").out)
    desk.run("peer", "add", "--introducer", nas.card())
    browser.click("nav a", "Machines")
    browser.see("#machines .item", "introduced by nas")
    browser.see("#machines .side", "routed")
    desk.run("peer", "add", "--no-introducer", nas.card())
    browser.gone("#machines .item", "studio")
    nas.run("peer", "remove", "studio")
    studio.down()


def test_a_folder_of_100000_entries(house, browser, sides, shot):
    names = [f"frame {number}.dpx" for number in range(99_999)] + [f"last {HTML}"]
    folder = house.desk.host.tmpfs(sides.here)
    for name in names:
        os.mknod(f"{folder}/{name}")
    house.desk.run("share", "add", "frames", sides.here)
    go(browser, "left", sides.here)
    browser.see("#left .status", "100,000 items")
    assert browser.texts("#left [role=option] .name")[:11] == names[:11]
    browser.press("End")
    browser.see("#left [aria-selected=true]", HTML)
    browser.press("a", modifiers=CONTROL)
    browser.see("#left .status", "100,000 selected")
    assert len(browser.texts("#left .row")) < 50
    shot("large")
    browser.type("#left [name=filter]", "frame 4242.")
    browser.see("#left .status", "1 selected")

    other = Browser(house.nas)
    with Page(house.nas) as page:
        other.open(page.url)
        other.see("#right .row", "frames")
        go(other, "right", "desk:frames")
        other.see("#right .status", "100,000 items")
    other.see("#trouble", "does not answer")
    other.close()
    house.desk.run("share", "remove", "frames")


def test_phone_width_and_the_dark(browser, sides, shot):
    make_tree(sides.here, {HTML * 4: "1", "footage/a": "", CLIP: "2"})
    sides.show()
    browser.click("#left .row", CLIP)
    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(background)
    browser.use_scheme("dark")
    assert browser.evaluate(background) != light
    shot("dark")
    browser.resize(360, 1100)
    for view in reversed(VIEWS):
        browser.click("nav a", view)
        browser.see("nav [aria-current]", view)
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360, view
        shot(f"phone-{view}")
    browser.click("#left button", "Send")
    confirm(browser, "Send")
    browser.see("#right .row", CLIP)


def test_the_token_leaves_the_address_and_a_wrong_one_is_explained(house, browser):
    assert browser.evaluate("location.href") == f"{house.page.origin}/"
    browser.open(f"{house.page.origin}/#token={'0' * 32}")
    browser.see("#trouble", "Open the address that `fourwire ui` printed")
    browser.open(house.page.url)
    browser.see("#health", "Ready")


def test_a_stopped_node_is_started(house, browser):
    house.desk.down()
    browser.click("#trouble button", "Start it")
    browser.see("#health", "Ready")
    browser.see("#right .row", "pool")


def test_the_meshs_paths(mesh, shot):
    a, b, c = mesh.steered_line()
    browser = Browser(a)
    mesh.wait(a, c, via="b")
    with Page(a) as page:
        browser.open(page.url)
        browser.see("#name", "a")
        browser.click("nav a", "Wires")
        assert "b → c" in browser.see("#policies", "● steering")
        browser.see("#paths text", "via b")
        assert len(browser.texts(".hop.chosen")) == 2
        browser.see(".hop.chosen", " ms")
        browser.see("#ways .warn", wait_for(lambda: mesh.peer(a, c)["direct_advice"]))
        shot("mesh", browser)
    browser.close()
    assert not browser.problems
