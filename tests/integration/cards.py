"""Camera cards, and the hash lists of their copies."""

import os
import random
import xml.etree.ElementTree as ElementTree

from trees import KiB, MiB, make_file, make_tree

SPACE = {"": "urn:ASC:MHL:v2.0"}
CLIP = "PRIVATE/M4ROOT/CLIP/C0001.MP4"
MAY_ERASE = "the card may be erased"


def make_card(root, seed=0, clips=2, size=MiB + 7, photo="a & <b> é.JPG"):
    """Cards with other seeds have the same names, sizes and times, as from one camera."""
    make_tree(root, {"PRIVATE/M4ROOT/MEDIAPRO.XML": "<MediaProfile/>", "PRIVATE/M4ROOT/EMPTY": "",
                     f"DCIM/{photo}": random.Random(seed).randbytes(3 * KiB)})
    (root / "MISC").mkdir(exist_ok=True)
    for number in range(1, clips + 1):
        make_file(root / CLIP.replace("0001", f"{number:04}"), size, 100 * seed + number)
    for path in root.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))
    return root


def contents(root):
    """Each file's bytes, without the histories."""
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*")
            if path.is_file() and "ascmhl" not in path.relative_to(root).parts}


def generations(root):
    """For each manifest, oldest first: {path: {kind: (hash, action)}}."""
    return [{entry.find("path", SPACE).text:
             {part.tag.split("}")[1]: (part.text, part.get("action")) for part in entry[1:]}
             for entry in ElementTree.parse(path).iterfind("hashes/hash", SPACE)}
            for path in sorted((root / "ascmhl").glob("*.mhl"))]


def offload(node, *args, to, code=0):
    """Returns the result, whose last line must agree with the exit code."""
    result = node.run("offload", *args, *(word for place in to for word in ("--to", place)),
                      code=code)
    result.last = result.out.splitlines()[-1]
    assert (MAY_ERASE in result.last) == (code == 0), result.text
    assert result.last.startswith("Do not erase the card: ") == (code != 0), result.text
    return result


def findings(node, *args, code=1):
    """What `verify` says of each path that is not as listed."""
    lines = node.run("verify", *args, "--json", code=code).lines
    return {line["path"]: line["type"] for line in lines if line.get("event") == "error"}
