"""What compresses is compressed on a slow wire, in both directions, and nothing else is."""

import random

from sending import send
from trees import KiB, MiB, assert_same, make_file, make_tree


def prose(size, seed=0):
    """Words drawn by chance from a few hundred, which zstd shrinks to about a third."""
    chance = random.Random(0)
    words = [chance.randbytes(chance.randint(2, 5)).hex() for _ in range(300)]
    return " ".join(random.Random(seed).choices(words, k=size // 4))[:size]


def sent(pair, *args):
    """The summary, and the bytes that the wire itself counted."""
    before = pair.wire.bytes()
    summary = send(pair.a, *args)
    return summary, pair.wire.bytes() - before


def test_a_slow_wire_carries_text_compressed_and_footage_as_it_is(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.configure(f"[share all]\npath = {pair.b.files}")
    pair.up()
    # So slow that a receiver which is late on a busy machine still has to wait for a frame.
    pair.wire.shape(10)
    tree = make_tree(pair.a.files / "t", {"large": prose(2 * MiB), "empty": "", **{
        f"d{n % 5}/f{n}": prose(1000, n) for n in range(1000)}})
    summary, counted = sent(pair, tree)
    assert_same(tree, pair.b.inbox / "t")
    assert summary["wire_bytes"] < counted < summary["bytes"] * 0.4
    assert summary["saved_by_compression"] > summary["bytes"] - summary["wire_bytes"]
    assert pair.b.json("jobs", "--all")["jobs"][0]["saved_by_compression"] > summary["bytes"] / 2

    # On its own, a file's request, reply and outcome take over 120 bytes.
    notes = make_tree(pair.a.files / "notes", {f"n{n}": "x" for n in range(2000)})
    assert send(pair.a, notes)["wire_bytes"] < 2000 * 40

    film = make_file(pair.a.files / "film", 900 * KiB)
    summary = send(pair.a, film)
    assert summary["bytes"] < summary["wire_bytes"] < summary["bytes"] * 1.005
    assert_same(film, pair.b.inbox / "film")

    sizes = {}
    for level in ("no", "1", "19"):
        source = make_tree(pair.a.files, {level: prose(512 * KiB)}) / level
        sizes[level] = send(pair.a, source, "--compress", level)["wire_bytes"]
        assert_same(source, pair.b.inbox / level)
    assert sizes["19"] < sizes["1"] < 256 * KiB < 512 * KiB < sizes["no"]

    log = make_tree(pair.b.files, {"log": prose(2 * MiB)}) / "log"
    shown = pair.a.run("get", "nas:all/log", ".")
    assert "\n  compression saved 1." in shown.text
    assert_same(log, pair.a.files / "log")


def test_thunderbolt_is_not_compressed_unless_it_proves_slow(make_pair):
    pair = make_pair("thunderbolt")
    tree = make_tree(pair.a.files, {"short": prose(100 * KiB), "long": prose(12 * MiB)})
    assert not send(pair.a, tree / "short")["saved_by_compression"]
    pair.wire.shape(50)
    assert send(pair.a, tree / "long", "--streams", 1)["saved_by_compression"] > 2 * MiB
    assert_same(tree / "long", pair.b.inbox / "long")


def test_a_limit_counts_what_crosses_the_wire(pair):
    source = make_tree(pair.a.files, {"log": prose(8 * MiB)}) / "log"
    summary = send(pair.a, source, "--limit", "2M")
    assert_same(source, pair.b.inbox / "log")
    assert summary["wire_bytes"] < summary["bytes"] * 0.4
    assert summary["wire_bytes"] / summary["seconds"] < 2 * MiB * 1.1
    assert summary["bytes"] / summary["seconds"] > 2 * MiB * 1.1


def test_a_damaged_block_is_sent_again(make_pair):
    pair = make_pair("thunderbolt")
    pair.wire.shape(50)
    source = make_tree(pair.a.files, {"log": prose(MiB)}) / "log"
    pair.a.host.ip(f"link set dev {pair.wire.interface} gso_max_segs 1")
    pair.a.host.nft("""table inet noise {
        chain leaving {
            type filter hook postrouting priority 0
            meta l4proto tcp meta length > 1400 numgen inc mod 1000000 40 counter \\
                @th,1600,32 set 0x42424242
        }
    }""")
    assert send(pair.a, source, "--compress", 5)["saved_by_compression"] > MiB / 2
    assert "packets 1 " in pair.a.host.run("nft", "list", "table", "inet", "noise").stdout
    assert_same(source, pair.b.inbox / "log")
