"""A root file system for the kernel to unpack at boot, made of this machine's own programs."""

import re
import stat
import subprocess
from pathlib import Path, PurePosixPath
from typing import Union


class Initramfs:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, bytes]] = {}

    def folder(self, name: Union[str, PurePosixPath]) -> None:
        path = PurePosixPath(name)
        for part in [*reversed(path.parents), path][1:]:
            self._entries.setdefault(str(part), (stat.S_IFDIR | 0o755, b""))

    def file(self, name: str, contents: Union[str, bytes]) -> None:
        self.folder(PurePosixPath(name).parent)
        data = contents.encode() if isinstance(contents, str) else contents
        self._entries[name] = (stat.S_IFREG | 0o755, data)

    def programs(self, *paths: str) -> None:
        """Programs and plugins, with the libraries that they need, each where it is here."""
        listing = subprocess.run(["ldd", *paths], check=True, capture_output=True, text=True).stdout
        for path in {*paths, *re.findall(r"(/\S+) \(0x", listing)}:
            self.file(path, Path(path).read_bytes())

    def modules(self, tree: Path, names: list[str]) -> list[str]:
        """Kernel modules and what they depend on. Returns their paths, in an order that loads."""
        known = {path.stem.replace("-", "_"): path for path in tree.rglob("*.ko")}
        order: list[str] = []

        def add(name: str) -> None:
            name = name.replace("-", "_")
            if name not in known:  # built in, or added already
                return
            data = known.pop(name).read_bytes()
            depends = re.search(rb"\0depends=([\w,-]+)", data)
            for other in depends[1].decode().split(",") if depends else []:
                add(other)
            order.append(f"/modules/{name}.ko")
            self.file(order[-1], data)
        for name in names:
            add(name)
        return order

    def write(self, path: Path) -> None:
        """As a cpio archive of the "newc" kind."""
        with path.open("wb") as out:
            entries = [*self._entries.items(), ("/TRAILER!!!", (0, b""))]
            for number, (name, (mode, data)) in enumerate(entries, 1):
                title = name[1:].encode() + b"\0"
                fields = [number, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(title), 0]
                for piece in (b"070701" + b"".join(b"%08x" % n for n in fields) + title, data):
                    out.write(piece + bytes(-len(piece) % 4))
