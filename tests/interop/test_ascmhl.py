"""The ASC's reference tool verifies and continues our histories, and we do the same with its."""

import os
import shutil
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from netlab import Unavailable

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/integration"))
from cards import CLIP, SPACE, findings, generations, make_card, offload  # noqa: E402
from trees import edit, make_tree  # noqa: E402

TOOL = Path(os.environ.get("FOURWIRE_PEERS", ROOT / "build/peers")).resolve() / "ascmhl"
KINDS = ["xxh128", "xxh64", "xxh3", "md5", "sha1", "c4"]
VALIDATE = """
import sys
from lxml import etree
schema = etree.XMLSchema(file=sys.argv[1])
assert sys.argv[2:]
for path in sys.argv[2:]:
    schema.assertValid(etree.parse(path))
"""


@pytest.fixture
def desk(lab):
    """A node on a host with no wire at all, so the tool's look for updates goes nowhere."""
    if not (TOOL / "xsd").exists():
        raise Unavailable("ascmhl is not there; run scripts/ascmhl")
    return lab.node(lab.host("desk")).up()


def ascmhl(node, *args, check=True):
    program = "ascmhl" if args[0] in ("create", "flatten") else "ascmhl-debug"
    return node.host.run(TOOL / "bin" / program, *args, check=check)


def assert_sound(node, folder):
    """By the schemas, by the tool, and by us."""
    for pattern, schema in (("*.mhl", "ASCMHL.xsd"),
                            ("ascmhl_chain.xml", "ASCMHLDirectory__combined.xsd")):
        node.host.run(TOOL / "bin/python", "-c", VALIDATE, TOOL / "xsd" / schema,
                      *folder.rglob(pattern))
    ascmhl(node, "verify", folder)
    assert findings(node, folder, code=0) == {}


def folder_hashes(folder, generation):
    root = ElementTree.parse(sorted((folder / "ascmhl").glob("*.mhl"))[generation])
    return {entry.findtext("path", ".", SPACE):
            [(part.tag, part.text) for name in ("content", "structure")
             for part in entry.find(name, SPACE)]
            for entry in [root.find("processinfo/roothash", SPACE),
                          *root.iterfind("hashes/directoryhash", SPACE)]}


@pytest.mark.parametrize("kind", KINDS)
def test_it_verifies_and_continues_ours(desk, kind):
    offload(desk, make_card(desk.files / "A001"), "--hash", kind, to=["./one"])
    copy = desk.files / "one/A001"
    assert_sound(desk, copy)
    ascmhl(desk, "create", "-h", kind, copy)
    ours, theirs = generations(copy)
    assert theirs == {path: {kind: (hashes[kind][0], "verified")} for path, hashes in ours.items()}
    assert folder_hashes(copy, 0) == folder_hashes(copy, 1) and "MISC" in folder_hashes(copy, 0)
    edit(copy / CLIP, 9)
    assert ascmhl(desk, "verify", copy, check=False).returncode
    assert findings(desk, copy) == {CLIP: "changed"}


def test_we_verify_and_continue_its_nested_histories(desk):
    day = desk.files / "day"
    make_card(day / "A001", 1)
    make_card(day / "cards/A002", 2)
    make_tree(day, {"notes.txt": "notes", "A001/scratch.tmp": "ignored"})
    ascmhl(desk, "create", "-h", "md5", "-i", "*.tmp", day / "A001")
    ascmhl(desk, "create", "-h", "c4", day / "cards/A002/PRIVATE")
    ascmhl(desk, "create", "-h", "xxh64", day / "cards/A002")
    ascmhl(desk, "create", "-h", "xxh64", "-i", "*.tmp", day)
    (day / "notes.txt").rename(day / "renamed.txt")
    ascmhl(desk, "create", "-h", "xxh64", "--detect_renaming", day)
    (day / "A001/scratch.tmp").write_text("still ignored")
    assert findings(desk, day, code=0) == {}

    offload(desk, day, to=["./one"])
    copy = desk.files / "one/day"
    assert_sound(desk, copy)
    for nested in (".", "A001", "cards/A002", "cards/A002/PRIVATE"):
        assert generations(copy / nested)[:-1] == generations(day / nested)
        assert {action for hashes in generations(copy / nested)[-1].values()
                for _, action in hashes.values()} == {"verified"}
    assert (copy / "A001/scratch.tmp").exists()

    # It takes the copy on, and agrees with each directory hash that we wrote.
    kinds = [tag.split("}")[1] for tag, _ in folder_hashes(copy, -1)["."]]
    result = ascmhl(desk, "create", *(word for kind in set(kinds) for word in ("-h", kind)), copy)
    assert "should have hash" not in result.stdout + result.stderr
    for nested in (".", "cards/A002"):
        assert folder_hashes(copy / nested, -2) == folder_hashes(copy / nested, -1)
    offload(desk, copy, to=["./two"])
    assert_sound(desk, desk.files / "two/day")

    ascmhl(desk, "flatten", day / "A001", desk.files)
    [flat] = desk.files.rglob("packinglist_*.mhl")
    assert findings(desk, day / "A001", "--list", flat) == {"scratch.tmp": "new"}
    shutil.rmtree(copy / "cards/A002/PRIVATE/ascmhl")
    assert set(findings(desk, copy).values()) == {"missing", "new"}


def test_a_new_history_refers_to_those_beneath_it(desk):
    ascmhl(desk, "create", make_card(desk.files / "day/A001"))
    offload(desk, "day", to=["./one"])
    copy = desk.files / "one/day"
    assert_sound(desk, copy)
    assert generations(copy) == [{}] and len(generations(copy / "A001")) == 2
    assert "A001/ascmhl/0002_A001_" in next((copy / "ascmhl").glob("*.mhl")).read_text()
