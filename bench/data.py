"""What the benchmarks copy, and the check of a copy."""

import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from netlab import LabError

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30
FILES_PER_FOLDER = 500


@dataclass
class Source:
    path: Path
    files: int
    size: int


def make_file(path: Path, size: int) -> Source:
    """Random bytes, so that neither compression nor holes help any tool."""
    with path.open("wb") as file:
        for start in range(0, size, 4 * MiB):
            file.write(os.urandom(min(4 * MiB, size - start)))
    return Source(path, 1, size)


def warm(folder: Path, size: int) -> None:
    """A virtual machine gives idle memory back to its host, and whoever touches it next pays
    seconds for that. This pays before the clock starts."""
    path = folder / "warm"
    block = bytes(MiB)
    with path.open("ab") as file:
        for _ in range((size * 5 // 4 - file.tell()) // MiB):
            file.write(block)
    path.unlink()


def recycle(copy: Path, folder: Path) -> None:
    """Removes a copy. A single file keeps its memory from the host until the next `warm`."""
    if copy.is_file():
        copy.replace(folder / "warm")
    else:
        remove(copy)


def make_tree(path: Path, files: int, least: int, most: int) -> Source:
    """File sizes are spread evenly from `least` to `most`, and are the same in every run."""
    sizes = random.Random(0)
    total = 0
    for number in range(files):
        folder = path / f"d{number // FILES_PER_FOLDER:04}"
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        total += make_file(folder / f"f{number:07}", sizes.randint(least, most)).size
    return Source(path, files, total)


def make_empty_files(path: Path, files: int) -> Source:
    """All in one folder."""
    path.mkdir()
    for number in range(files):
        os.mknod(f"{path}/f{number:07}", 0o644)
    return Source(path, files, 0)


def listing(path: Path, fields: str) -> list[bytes]:
    """A line of find's -printf fields for all that is not a folder."""
    found = subprocess.run(["find", path, "!", "-type", "d", "-printf", f"%P {fields}\\n"],
                           stdout=subprocess.PIPE, check=True)
    return sorted(found.stdout.splitlines())


def verify(source: Source, copy: Path) -> None:
    """Fails unless the copy has the same names and the same bytes."""
    if source.size == 0:
        # Reading a million empty files would prove no more than their sizes do.
        if not copy.exists() or listing(source.path, "%y %s") != listing(copy, "%y %s"):
            raise LabError(f"{copy} does not hold the same files as its source")
        return
    compare = ["diff", "-rq"] if source.path.is_dir() else ["cmp"]
    done = subprocess.run([*compare, str(source.path), str(copy)], capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"the copy is wrong: {(done.stdout + done.stderr)[:1000]}")


def remove(path: Path) -> None:
    subprocess.run(["rm", "-rf", path], check=True)
