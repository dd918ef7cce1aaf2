"""Each option gives the same result by `send`, by `get`, in a local copy and between two peers."""

import os
import shutil

import pytest

from netlab import Lab
from trees import KiB, make_file, make_tree, snapshot, temporaries

OLD, THEN, NEW = 1_000_000_000, 1_100_000_000, 1_200_000_000
OPTIONS = ["", "--overwrite", "--update", "--keep-both", "--mirror", "--checksum",
           "--checksum --overwrite", "--checksum --keep-both", "--verify --keep-both",
           "--verify --mirror -v", "--update --mirror", "--mirror --exclude *.mov",
           "--acls --keep-both", "-x --overwrite --compress 9", "-n", "-n --keep-both",
           "-n --mirror", "-n --update"]
FIGURES = ("ok", "files", "bytes", "skipped", "failed", "removed", "moved")


@pytest.fixture(scope="module")
def shared():
    """`desk` has the command. Each of the others has its files as a writable share."""
    with Lab() as lab:
        nodes = [lab.node(lab.host(name)) for name in ("desk", "nas", "laptop")]
        for node in nodes:
            node.configure(f"[share pool]\npath = {node.files}\nwritable = true")
        for other in nodes[1:]:
            lab.wire(nodes[0].host, other.host, "ethernet")
            nodes[0].pair(other)
        for node in nodes:
            node.up()
        for other in nodes[1:]:
            nodes[0].wait_route(other, "ethernet")
        yield lab, nodes
        assert not lab.stop_nodes()


def date(root, time):
    for path in (root, *root.rglob("*")):
        os.utime(path, (time, time), follow_symlinks=False)


def lay_out(source, copy):
    """Small and large files that are new, the same, older, newer, moved and extra."""
    for root, seed, time in (source, 1, THEN), (copy, 2, OLD):
        for size, kind in (100, "txt"), (300 * KiB, "mov"):
            make_file(root / f"same.{kind}", size, 3)
            make_file(root / f"only{seed}/moved.{kind}", size + 1, 4)
            make_file(root / f"only{seed}.{kind}", size + 2, seed + 4)
            for name in "older", "newer", "d/hidden":
                make_file(root / f"{name}.{kind}", size, seed)
        make_tree(root, {"swapped" if seed == 1 else "swapped/inner": "x"})
        (root / "link").symlink_to(f"target{seed}")
        date(root, time)
    for pattern, time in ("newer.*", NEW), ("same.*", THEN), ("d/hidden.*", THEN):
        for path in copy.glob(pattern):
            os.utime(path, (time, time))


@pytest.mark.parametrize("options", OPTIONS)
def test_an_option_means_the_same_in_every_direction(request, shared, options):
    request.node.lab, (desk, nas, laptop) = shared
    directions = {"send": (desk, nas), "get": (nas, desk), "local": (desk, desk),
                  "between": (nas, laptop)}
    for what in "t", "t/older.txt", "t/only1.txt":
        results = {}
        for name, (sender, receiver) in directions.items():
            source, copy = sender.files / "from/t", receiver.files / "to/t"
            lay_out(source, copy)
            ends = [node.files / path if node is desk else f"{node.name}:pool/{path}"
                    for node, path in ((sender, f"from/{what}"),
                                       (receiver, "to" if what == "t" else "to/t"))]
            said = desk.run("get" if name == "get" else "send", *ends, *options.split(), "--json",
                            code=None)
            assert said.code in (0, 1) and not temporaries(copy), said.text
            # Folders' times are left out: a single file's arrival sets that of its folder.
            held = {path: facts if facts[-1] else facts[0] for path, facts in snapshot(copy).items()
                    if ".fourwire-trash-" not in path}
            results[name] = said.code, {key: said.json.get(key) for key in FIGURES}, held
            shutil.rmtree(source.parent)
            shutil.rmtree(copy.parent)
        for name, result in results.items():
            assert result == results["send"], f"{name} of {what}"
