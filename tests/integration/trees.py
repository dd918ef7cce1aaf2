"""Makes and edits files, and compares trees."""

import hashlib
import os
import random
import stat
from pathlib import Path

KiB, MiB = 1 << 10, 1 << 20
PERIOD = 1000003


def make_file(path, size, seed=0):
    """Bytes that depend on the seed alone. They repeat at a prime length, so no chunks agree."""
    path.parent.mkdir(parents=True, exist_ok=True)
    block = random.Random(seed).randbytes(min(size, PERIOD))
    with path.open("wb") as file:
        for offset in range(0, size, PERIOD):
            file.write(block[:size - offset])
    return path


def make_tree(root, files):
    """`files` maps relative paths to their text or bytes."""
    for name, content in files.items():
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))
    return root


def edit(path, offset, data=b"edit", keep_time=False):
    """Writes over part of a file, in place."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _describe(path):
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return "link", os.readlink(path)
    content = None
    if stat.S_ISREG(status.st_mode):
        content = status.st_size, hashlib.sha1(path.read_bytes()).hexdigest()
    return stat.filemode(status.st_mode), status.st_mtime_ns, content


def snapshot(root):
    """Maps each path at or under `root` to its type, mode, time and content. Follows no link."""
    found = {".": _describe(root)}
    if not root.is_symlink():
        for folder, folders, files in os.walk(root):
            for name in folders + files:
                path = Path(folder, name)
                found[str(path.relative_to(root))] = _describe(path)
    return found


def assert_same(source, copy):
    """Two files or trees agree in names, types, contents, modes, times and link targets."""
    ours, theirs = snapshot(source), snapshot(copy)
    wrong = [f"{name!a}: {ours.get(name)} became {theirs.get(name)}"
             for name in sorted({*ours, *theirs}) if ours.get(name) != theirs.get(name)]
    assert not wrong, f"{len(wrong)} differences:\n" + "\n".join(wrong[:10])


def temporaries(root):
    return sorted(root.rglob(".fourwire-*.part"))
