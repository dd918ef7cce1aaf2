"""Makes a round's source, and what the destination has beforehand."""

import os
import random
import shutil

from trees import KiB

OLD_TIME = 1_000_000_000
LETTERS = bytes(b"etaoin s"[n % 8] for n in range(256))


def _write(path, data, sparse=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(len(data))
        file.seek(len(data) // 2 if sparse else 0)
        file.write(data[file.tell():])


def _copy(path, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(path, to)


def _earlier(draw, how, data):
    cut = draw.randrange(len(data) + 1)
    if how == "edited":
        return data[:cut] + draw.randbytes(9 * KiB) + data[cut + 9 * KiB:]
    if how == "shifted":
        return draw.randbytes(777) + data[cut:] + data[:cut // 2]
    return draw.randbytes(max(len(data), 8))


def lay_out(plan, tree, copy):
    draw, swapped = random.Random(plan.seed), []
    for n, file in enumerate(plan.files):
        path, old = tree / file.path, copy / file.path
        if file.old != "extra":
            path.parent.mkdir(parents=True, exist_ok=True)
        data = draw.randbytes(file.size)
        if file.kind == "symlink":
            path.symlink_to("nowhere")
        elif file.kind == "hardlink":
            os.link(tree / plan.files[0].path, path)
        elif file.old != "extra":
            _write(path, data.translate(LETTERS) if file.kind == "text" else data,
                   file.kind == "sparse")
            # Files of one size differ in their times, however coarse the clock.
            os.utime(path, (OLD_TIME + 1000 + n,) * 2)
        if file.old == "same":
            _copy(path, old)
        elif file.old == "moved":
            _copy(path, copy / draw.choice(("", "a", "gone/deep")) / f"was-{path.name}")
        elif file.old == "swapped":
            swapped.append(file.path)
        elif file.old:
            old = old / "inner" if file.old == "folder" else old
            data = data if file.old == "extra" else path.read_bytes()
            _write(old, _earlier(draw, file.old, data))
            os.utime(old, (OLD_TIME + n,) * 2)
    for name, other in zip(swapped, swapped[1:] + swapped[:1]):
        _copy(tree / name, copy / other)


def turn_into(tree, staged, old, new):
    """Changes a watched tree, name by name, into the staged one. `old` and `new` list the two."""
    spare = staged.with_name(staged.name + "-spare")
    spare.mkdir()
    leaving = {version: (tree / path).rename(spare / str(n))
               for n, (path, version) in enumerate(old.items()) if path not in new}
    for folder, _, _ in os.walk(tree, topdown=False):
        if not os.listdir(folder) and not (staged / os.path.relpath(folder, tree)).is_dir():
            os.rmdir(folder)
    for path, version in new.items():
        if old.get(path) != version:
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            leaving.pop(version, staged / path).rename(tree / path)
