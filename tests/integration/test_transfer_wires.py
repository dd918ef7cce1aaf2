"""File bytes take the best wire, with that wire's protection, and move when it fails."""

import random
import time

import pytest

from netlab import wait_for
from sending import by_link, carried, errors, running_jobs, send, start_send, wait_idle
from trees import KiB, MiB, assert_same, make_file, make_tree, temporaries

MARKER = b"a sentence that gives the file away. "
CHATTER = 256 * KiB  # far more than probes and beacons come to


def marked_file(path, size):
    """Random but for the markers, so that it is not compressed, which would hide them too."""
    chance = random.Random(0)
    path.write_bytes(b"".join(chance.randbytes(4 * KiB - len(MARKER)) + MARKER
                              for _ in range(size // (4 * KiB))))
    return path


def test_bytes_take_each_wire_in_turn_as_the_better_ones_are_unplugged(house):
    a, b = house.a, house.b
    for link, kind, readable in [("thunderbolt", "thunderbolt", True), ("ethernet", "lan", False),
                                 ("wifi", "lan", False), ("tailnet", "tailnet", True)]:
        a.wait_route(b, link)
        tree = make_tree(a.files / link, {f"d{n % 7}/f{n}": MARKER * n for n in range(100)})
        marked_file(tree / "large", 4 * MiB)
        before = {name: wire.bytes() for name, wire in house.wires.items()}
        with house.wires[link].capture() as seen, house.tailnet.underlay[0].capture() as outside:
            summary = send(a, tree)
        assert_same(tree, b.inbox / link)
        assert [(route["kind"], route["link"]) for route in summary["routes"]] == [(kind, link)]
        for name, wire in house.wires.items():
            moved = wire.bytes() - before[name]
            assert moved > 4 * MiB if name == link else moved < CHATTER, name
        assert seen.size > CHATTER and (MARKER in seen) == readable
        assert MARKER not in outside and (outside.size > CHATTER) == (link == "tailnet")
        house.wires[link].unplug()
    assert not send(a, tree, code=3)["ok"]


@pytest.mark.parametrize("end", ["a_config", "b_config"])
def test_either_end_can_insist_on_encrypting_the_cable(make_pair, end):
    pair = make_pair("thunderbolt", **{end: "[node]\nencrypt = always"})
    source = marked_file(pair.a.files / "secret", 2 * MiB)
    with pair.wire.capture() as seen:
        send(pair.a, source)
    assert seen.size > CHATTER and MARKER not in seen
    assert_same(source, pair.b.inbox / "secret")


def test_a_running_job_starts_to_encrypt_when_its_node_is_told_to(make_pair):
    pair = make_pair("thunderbolt")
    job = start_send(pair.a, marked_file(pair.a.files / "secret", 48 * MiB), "--limit", "4M")
    carried(pair.wire, MiB, job)
    pair.a.configure("[node]\nencrypt = always")
    pair.a.reload()

    def is_encrypted():
        with pair.wire.capture() as seen:
            carried(pair.wire, MiB, job)
        return seen.size > CHATTER and MARKER not in seen
    wait_for(is_encrypted, "the job to use TLS")


def busy_streams(node):
    """How many of the host's TCP connections have delivered over half a MiB."""
    words = node.host.run("ss", "-Htin").stdout.split()
    return sum(int(w.partition(":")[2]) > MiB // 2 for w in words if w.startswith("bytes_acked:"))


@pytest.mark.parametrize("kind, flags, streams", [
    ("thunderbolt", [], 8), ("ethernet", [], 6), ("tailnet", [], 3),
    ("ethernet", ["--streams", 2], 2)])
def test_one_file_spreads_over_all_streams(make_pair, kind, flags, streams):
    pair = make_pair(kind)
    pair.wire.shape(200)
    job = start_send(pair.a, make_file(pair.a.files / "large", 96 * MiB), *flags)
    carried(pair.wire, 12 * MiB, job)
    wait_for(lambda: busy_streams(pair.a) == streams, f"{streams} busy streams")
    assert running_jobs(pair.a)[0]["routes"][0]["streams"] == streams


def corrupt(pair, which):
    """Changes four file bytes in packets that leave; a veth checks no checksum."""
    # The rule changes one place in a packet, and a whole small file fits in an offloaded one.
    pair.a.host.ip(f"link set dev {pair.wire.interface} gso_max_segs 1")
    pair.a.host.nft(f"""table inet noise {{
        chain leaving {{
            type filter hook postrouting priority 0
            meta l4proto tcp @th,1600,32 0x41414141 {which} counter @th,1600,32 set 0x42424242
        }}
    }}""")


@pytest.mark.parametrize("size", [20 * KiB, 8 * MiB])
def test_a_corrupt_chunk_is_sent_again(make_pair, size):
    pair = make_pair("thunderbolt")
    source = make_tree(pair.a.files, {"x": b"A" * size}) / "x"
    corrupt(pair, "numgen inc mod 1000000 0")
    send(pair.a, source, "--compress", "no")
    assert "packets 1 " in pair.a.host.run("nft", "list", "table", "inet", "noise").stdout
    assert_same(source, pair.b.inbox / "x")


def test_a_wire_that_always_corrupts_fails_the_file(make_pair):
    pair = make_pair("thunderbolt")
    corrupt(pair, "")
    tree = make_tree(pair.a.files / "t", {"small": b"A" * 20 * KiB, "large": b"A" * 4 * MiB})
    summary = send(pair.a, tree, "--retry", "2s", "--compress", "no", code=1)
    assert set(errors(summary)) == {"t/small", "t/large"}
    assert not (pair.b.inbox / "t/small").exists() and not (pair.b.inbox / "t/large").exists()


@pytest.mark.parametrize("loss", ["unplug", "remove", "cut"])
def test_a_job_moves_to_the_next_wire_and_encrypts_there(make_pair, loss):
    pair = make_pair("thunderbolt", "ethernet")
    source = marked_file(pair.a.files / "film", 32 * MiB)
    with pair.ethernet.capture() as seen:
        job = start_send(pair.a, source, "--limit", "20M")
        carried(pair.thunderbolt, 16 * MiB, job)
        getattr(pair.thunderbolt, loss)()
        summary = job.wait().json
    assert_same(source, pair.b.inbox / "film")
    assert list(by_link(summary)) == ["thunderbolt", "ethernet"]
    assert MiB < pair.ethernet.bytes() < 26 * MiB, "what was acknowledged is not sent again"
    assert seen.size > CHATTER and MARKER not in seen


def test_a_job_of_small_files_falls_through_every_wire(house):
    tree = house.a.files / "photos"
    for n in range(1200):
        make_file(tree / f"{n % 30}/{n}", 10 * KiB, n)
    job = start_send(house.a, tree, "--limit", "4M")
    for name in "thunderbolt", "ethernet", "wifi":
        carried(house.wires[name], MiB, job)
        house.wires[name].unplug()
    summary = job.wait().json
    assert list(by_link(summary)) == list(house.wires) and summary["files"] == 1200
    assert_same(tree, house.b.inbox / "photos")


def test_a_job_moves_back_up_and_stays(make_pair):
    pair = make_pair("thunderbolt", "wifi")
    pair.thunderbolt.remove()
    job = start_send(pair.a, make_file(pair.a.files / "film", 64 * MiB), "--limit", "4M")
    carried(pair.wifi, MiB, job)
    pair.thunderbolt.plug()
    carried(pair.thunderbolt, 4 * MiB, job)
    before = pair.wifi.bytes()
    carried(pair.thunderbolt, 4 * MiB, job)
    assert pair.wifi.bytes() - before < CHATTER


def test_a_slow_wire_is_not_a_cut(make_pair):
    pair = make_pair("ethernet", "wifi")
    pair.ethernet.shape(4)
    source = make_file(pair.a.files / "film", 2 * MiB + 1)
    assert list(by_link(send(pair.a, source))) == ["ethernet"]
    assert_same(source, pair.b.inbox / "film")


@pytest.mark.parametrize("end", ["source", "destination"])
def test_a_stalled_disk_is_not_a_cut(make_pair, shim, end):
    pair = make_pair("ethernet", "wifi", up=False)
    stall = pair.lab.folder / "stall"
    shim(*((pair.a, pair.a.files) if end == "source" else (pair.b, pair.b.inbox)), STALL=stall)
    pair.up()
    source = make_file(pair.a.files / "film", 48 * MiB)
    job = start_send(pair.a, source, "--limit", "60M")
    carried(pair.wire, MiB, job)
    stall.touch()
    time.sleep(4)  # longer than it takes to notice a cut
    assert job.is_running()
    stall.unlink()
    summary = job.wait().json
    assert list(by_link(summary)) == ["ethernet"] and summary["wire_bytes"] < 49 * MiB
    assert_same(source, pair.b.inbox / "film")


def test_a_job_waits_for_a_laptop_that_wakes_with_a_new_address(make_pair):
    pair = make_pair("wifi")
    source = make_file(pair.a.files / "film", 8 * MiB)
    job = start_send(pair.a, source, "--limit", "8M")
    carried(pair.wire, 2 * MiB, job)
    pair.wire.remove()
    wait_for(lambda: running_jobs(pair.a)[0]["state"] == "waiting", "the job to wait")
    pair.wire.b.addresses = ["10.77.1.99/24"]
    pair.wire.plug()
    job.wait()
    assert_same(source, pair.b.inbox / "film")


def test_with_no_wire_a_job_gives_up_after_the_stated_time(pair):
    source = make_file(pair.a.files / "film", 8 * MiB)
    job = start_send(pair.a, source, "--limit", "4M", "--retry", "2s")
    carried(pair.wire, 2 * MiB, job)
    began = time.monotonic()
    pair.wire.unplug()
    assert not job.wait(3, timeout=20).json["ok"]
    assert time.monotonic() - began >= 2
    assert not (pair.b.inbox / "film").exists()
    pair.wire.plug()
    pair.a.wait_route(pair.b, "ethernet")
    send(pair.a, source)
    assert_same(source, pair.b.inbox / "film")
    wait_idle(pair.b)
    assert not temporaries(pair.b.inbox)


def test_a_bond_uses_every_physical_wire_with_its_own_protection_and_pace(house):
    for wire, mbit in (house.thunderbolt, 150), (house.ethernet, 70), (house.wifi, 20):
        wire.shape(mbit)
    source = marked_file(house.a.files / "film", 48 * MiB)
    with house.thunderbolt.capture() as cable, house.ethernet.capture() as lan:
        links = by_link(send(house.a, source, "--bond"))
    assert_same(source, house.b.inbox / "film")
    assert links["thunderbolt"] > links["ethernet"] > links["wifi"] > CHATTER
    assert all(house.wires[name].bytes() > CHATTER for name in links)
    assert house.tailnet.bytes() < CHATTER
    assert MARKER in cable and MARKER not in lan and lan.size > CHATTER


def test_a_crawling_wire_does_not_hold_up_a_bond(make_pair):
    """At this rate the Wi-Fi would need minutes for the chunks that its streams take."""
    pair = make_pair("ethernet", "wifi")
    pair.ethernet.shape(200)
    source = make_file(pair.a.files / "film", 32 * MiB)
    job = start_send(pair.a, source, "--bond")
    carried(pair.ethernet, 1, job)
    pair.wifi.shape(0.1)
    job.wait(timeout=30)
    assert_same(source, pair.b.inbox / "film")


def test_a_bond_survives_the_loss_of_a_wire(make_pair):
    pair = make_pair("thunderbolt", "ethernet")
    for wire in pair.wires.values():
        wire.shape(100)
    source = make_file(pair.a.files / "film", 24 * MiB)
    job = start_send(pair.a, source, "--bond")
    carried(pair.ethernet, 2 * MiB, job)
    pair.thunderbolt.cut()
    job.wait()
    assert_same(source, pair.b.inbox / "film")


def test_clocks_a_day_apart_or_stepped_change_nothing(make_pair, shim):
    pair = make_pair("thunderbolt", "ethernet", up=False)
    clocks = [pair.lab.folder / "a.clock", pair.lab.folder / "b.clock"]

    def set_days(*days):
        for clock, ahead in zip(clocks, days):
            with clock.open("ab") as file:
                file.truncate(ahead * 86400)
    for node, clock in zip((pair.a, pair.b), clocks):
        shim(node, node.home, CLOCK=clock)
    set_days(1, 0)
    assert int(pair.a.host.run("date", "+%s", env=pair.a.env).stdout) > time.time() + 86000
    pair.up()
    source = make_file(pair.a.files / "film", 16 * MiB)
    began = time.monotonic()
    job = start_send(pair.a, source, "--limit", "10M")
    carried(pair.wire, 2 * MiB, job)
    set_days(0, 30)
    carried(pair.wire, 2 * MiB, job)
    pair.thunderbolt.unplug()  # new streams show their ticket again
    assert 0 < job.wait().json["seconds"] < time.monotonic() - began
    assert_same(source, pair.b.inbox / "film")
