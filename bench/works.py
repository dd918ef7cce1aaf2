"""The works of the matrix: a source, and what the destination holds beforehand."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from . import data
from .data import GiB, KiB, MiB, Source
from .report import amount
from .session import Session

HEADERS = Path("/usr/include")
# A work that is sized to its wire fills it for about this long.
WIRE_SECONDS = 2
SMALL_FILE_MEAN = 4 * KiB
LONG_AGO = 1e9


@dataclass
class Work:
    title: str
    source: Source
    old: Optional[Path] = None  # the source itself, if it is unchanged
    most_bytes: Optional[float] = None  # on a slow wire, as a multiple of those of rsync -az
    repeats: int = 1  # multiplies the runs


class Works:
    """Makes each work for a wire of `mbit`, which is 0 if it is unshaped."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._made: dict[str, Work] = session.made

    def _once(self, name: str, make: Callable[[Path], Work]) -> Work:
        if name not in self._made:
            self._made[name] = make(self._session.path(f"work-{name}"))
        return self._made[name]

    def _bytes(self, mbit: int, most: int) -> int:
        return self._session.scaled(min(most, mbit * 125_000 * WIRE_SECONDS or most))

    def headers(self, _: int) -> Work:
        """Its regular files, as not every tool copies links."""
        def make(path: Path) -> Work:
            files = sorted(file for folder, _, names in os.walk(HEADERS) for name in names
                           if not (file := Path(folder, name)).is_symlink())
            files = files[:self._session.scaled(len(files))]
            random.Random(0).shuffle(files)  # tmpfs lists them as they were made, and ext4 does not
            for file in files:
                copy = path / file.relative_to(HEADERS)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy)
            source = Source(path, len(files), sum(file.stat().st_size for file in files))
            return Work(f"{HEADERS}, first copy", source, most_bytes=0.9)
        return self._once("headers", make)

    def unchanged(self, mbit: int) -> Work:
        source = self.headers(mbit).source
        return Work(f"{HEADERS}, unchanged", source, source.path, most_bytes=0.25)

    def _changed(self, name: str, title: str, fill: Callable[[Path], object],
                 change: Callable[[Path], None]) -> Work:
        def make(path: Path) -> Work:
            old = self._session.path(f"work-{name}-old")
            fill(old)
            os.utime(old, (LONG_AGO, LONG_AGO))
            shutil.copyfile(old, path)
            change(path)
            size = path.stat().st_size
            return Work(title.format(amount(old.stat().st_size)), Source(path, 1, size), old, 0.9)
        return self._once(name, make)

    def _written(self, name: str, size: int) -> Work:
        def write(path: Path) -> None:
            places = range(0, path.stat().st_size - 4 * KiB, 4 * KiB)
            with path.open("r+b") as file:
                for place in random.Random(0).sample(places, min(150, len(places) // 100 + 1)):
                    file.seek(place)
                    file.write(os.urandom(4 * KiB))
        return self._changed(name, "an image of {}, 150 writes",
                             lambda path: data.make_file(path, self._session.scaled(size)), write)

    def writes(self, _: int) -> Work:
        return self._written("writes", 64 * MiB)

    def large_writes(self, _: int) -> Work:
        return self._written("large-writes", 2 * GiB)

    def insertions(self, _: int) -> Work:
        def insert(path: Path) -> None:
            image, chance = bytearray(path.read_bytes()), random.Random(0)
            for _ in range(20):
                place = chance.randrange(len(image))
                image[place:place] = chance.randbytes(chance.randint(10, 200))
            path.write_bytes(image)
        return self._changed("insertions", "an image of {}, 20 insertions",
                             lambda path: data.make_file(path, self._session.scaled(64 * MiB)),
                             insert)

    def database(self, _: int) -> Work:
        rows, chance = self._session.scaled(400_000), random.Random(0)

        def note() -> str:
            return f"clip {chance.randbytes(48).hex()}, graded and ready for review"

        def fill(path: Path) -> None:
            with closing(sqlite3.connect(path)) as base, base:
                base.execute("CREATE TABLE clips (id INTEGER PRIMARY KEY, note TEXT)")
                base.executemany("INSERT INTO clips VALUES (?, ?)",
                                 ((row, note()) for row in range(rows)))

        def update(path: Path) -> None:
            with closing(sqlite3.connect(path)) as base, base:
                changed = chance.sample(range(rows), rows // 1000)
                base.executemany("UPDATE clips SET note = ? WHERE id = ?",
                                 [(note(), row) for row in changed])
        return self._changed("database", "an SQLite file of {}, 0.1% of rows", fill, update)

    def footage(self, mbit: int) -> Work:
        size = self._bytes(mbit, 2 * GiB)
        source = self._session.big if not mbit else data.make_file(
            self._session.path(f"work-footage-{mbit}"), size)
        return Work(f"{amount(size)}, incompressible", source, most_bytes=1.005)

    def small(self, mbit: int) -> Work:
        files = self._bytes(mbit, 50_000 * SMALL_FILE_MEAN) // SMALL_FILE_MEAN
        source = self._session.small if files >= self._session.scaled(50_000) else data.make_tree(
            self._session.path(f"work-small-{mbit}"), files, 1, 2 * SMALL_FILE_MEAN)
        return Work(f"{source.files:,} small files", source)

    def tiny(self, _: int) -> Work:
        return self._once("tiny", lambda path: Work("one file of 1 KiB", data.make_file(path, KiB),
                                                    repeats=3))


# By the name that --works takes.
WORKS: dict[str, Callable[[Works, int], Work]] = {
    make.__name__.replace("_", "-"): make for make in (
        Works.headers, Works.unchanged, Works.writes, Works.insertions, Works.database,
        Works.footage, Works.small, Works.tiny, Works.large_writes)}
